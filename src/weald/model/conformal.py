"""Calibrates intervals and sets on rows that the trees did not see."""

from dataclasses import replace

import numpy as np

from weald.forest.forest import Forest
from weald.forest.growth import grow_trees
from weald.forest.ranks import rank_table
from weald.forest.settings import Sampling, Settings, Targets, tree_seeds
from weald.forest.threads import thread_count
from weald.model.held_out import HeldOut
from weald.model.model import Model
from weald.model.uncertainty import Intervals, Ladder, Sets, class_misses, with_scores
from weald.tables.features import Features, take_rows


def calibrate(
    model: Model,
    held_out: HeldOut,
    features: Features,
    targets: Targets,
    *,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> Model:
    """The model, able to give intervals or sets.

    `held_out.rows` picks from the other arguments. `targets` are as the trees saw them: logs for a log
    target, and indices for classes. Rows whose score is NaN or whose weight is 0 are left out.
    """
    weights = np.ones(len(held_out.rows)) if targets.weights is None else targets.weights[held_out.rows]
    used = np.flatnonzero(np.isfinite(held_out.scores).all(axis=1) & (weights > 0))
    if not len(used):
        return replace(model, uncertainty=None)
    rows, scores, weights = held_out.rows[used], held_out.scores[used], weights[used]
    parts: list[Intervals | Sets] = []
    for output, truth in enumerate(targets.values[:, rows]):
        if model.outputs.classes:
            misses = class_misses(model.outputs.probabilities(model.link(scores))[output])
            parts.append(Sets(_ladder(misses[np.arange(len(rows)), truth], weights)))
            continue
        errors, counts = np.abs(truth - scores[:, output]), np.zeros(model.schema.n_features + 1, np.int64)
        table, threads = with_scores(take_rows(features, rows), scores[:, output]), thread_count(n_jobs)
        sampling, settings = Sampling(len(rows), min(len(rows), 4000)), Settings(min_leaf=25)
        sizes = Targets(errors[None] + 0.05 * errors.mean() + 1e-300)
        trees = grow_trees(
            rank_table(table, counts, threads), sizes, settings, sampling, tree_seeds(0, 24), threads
        )
        spread = Forest(trees, counts, settings.criterion)
        misses = errors / spread.predict_out_of_bag(table, sampling, n_jobs)[:, 0]
        parts.append(Intervals(spread, _ladder(np.nan_to_num(misses, nan=1.0), weights)))
    return replace(model, uncertainty=tuple(parts))


def _ladder(misses: np.ndarray, weights: np.ndarray) -> Ladder:
    order = np.argsort(misses)
    return Ladder(
        weights[order].cumsum() / (weights.sum() + weights @ weights / weights.sum()), misses[order]
    )
