"""Scores rows as honestly as a model allows, and measures the error on them."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from weald.evaluation.dataset import Dataset
from weald.model.model import Model
from weald.model.record import Assessment
from weald.tasks.task import Task

Method = Literal[
    "out of bag",
    "out of group",
    "latest rows",
    "holdout",
    "cross-validation",
    "given rows",
    "new rows",
    "training rows",
]

_MOST_UNFAIRNESS = 0.1  # The share of the weight that may go unscored, beyond the share of the rows.


class HeldOut(NamedTuple):
    """Scores of some rows of a table, and how those rows were kept from the trees that scored them."""

    kind: Method
    rows: np.ndarray  # Ascending positions in the table.
    scores: np.ndarray  # (rows, width), before the link.

    @classmethod
    def where_scored(cls, kind: Method, scores: np.ndarray) -> HeldOut:
        """From every row's scores, which are NaN where all the trees saw the row."""
        rows = np.flatnonzero(~np.isnan(scores[:, 0]))
        return cls(kind, rows, scores[rows])

    def only(self, wanted: np.ndarray) -> HeldOut:
        """`wanted` is a mask over the whole table."""
        return HeldOut(self.kind, self.rows[wanted[self.rows]], self.scores[wanted[self.rows]])


def out_of_bag_kind(groups: np.ndarray | None) -> Method:
    return "out of bag" if groups is None else "out of group"


def how_to_score(
    model: Model, data: Dataset, n_jobs: int | None
) -> tuple[Method, list[np.ndarray], np.ndarray]:
    """The method, each term's bags if that is out of bag, and the rows that it can score."""
    counted = data.relative_weights > 0
    if not model.was_fitted_on(data.features):
        return "given rows", [], np.flatnonzero(counted)
    bags = [term.bags(n_jobs) for term in model.terms] if all(term.is_traced for term in model.terms) else []
    scorable = counted & bool(bags)
    for bag in bags:
        scorable &= np.unpackbits(np.bitwise_and.reduce(bag), count=data.n_rows, bitorder="little") == 0
    if np.count_nonzero(scorable) < 2:
        return "training rows", [], np.flatnonzero(counted)
    if _leaves_out_heavy_rows(model, scorable):
        raise ValueError(
            "These are the training rows. They were drawn in proportion to their weights, so the heavy ones "
            "are seldom out of bag, and figures on the rest would mislead. Give other rows, or fit with "
            "class_weight='balanced_subsample' or a smaller max_samples."
        )
    return "out of bag", bags, np.flatnonzero(scorable)


def is_unfair(model: Model, data: Dataset, held_out: HeldOut) -> bool:
    """Whether the out-of-bag rows are too unlike the others to stand for them."""
    return _leaves_out_heavy_rows(model, np.bincount(held_out.rows, minlength=data.n_rows) > 0)


def _leaves_out_heavy_rows(model: Model, is_scored: np.ndarray) -> bool:
    sampling = getattr(model.terms[0], "sampling", None)
    if sampling is None or sampling.chances is None:
        return False
    counted = sampling.chances > 0
    by_weight = np.average(is_scored, weights=sampling.chances / sampling.chances.max())
    return bool(by_weight < is_scored[counted].mean() - _MOST_UNFAIRNESS)


def score_rows(model: Model, data: Dataset, method: Method, n_jobs: int | None) -> HeldOut:
    """Those rows that have a weight and a score."""
    score = model.score_held_out if method == "out of bag" else model.score
    return HeldOut.where_scored(method, score(data.features, n_jobs)).only(data.relative_weights > 0)


def assess(
    task: Task,
    scored: HeldOut,
    truth: np.ndarray,
    weights: np.ndarray | None,
    target: int = 0,
    baseline: Sequence[float] = (),
) -> Assessment:
    """One target's metrics. `truth` and `weights` are the whole table's, and rows of weight 0 are left out.

    Unless a `baseline` is given, it is learned from the table: from the other rows, if these were set aside.
    """
    column, learned_from = truth[:, target], np.ones(len(truth)) if weights is None else weights.copy()
    scored = scored.only(learned_from > 0)
    if not len(scored.rows):
        return Assessment(scored.kind, 0, {}, {})
    if scored.kind in ("latest rows", "holdout") and len(scored.rows) < np.count_nonzero(learned_from):
        learned_from[scored.rows] = 0.0
    constant = np.array(baseline) if baseline else task.baseline(column, learned_from, target)
    column, weights = column[scored.rows], None if weights is None else weights[scored.rows]

    def measured(estimates: np.ndarray) -> dict[str, float]:
        metrics = task.metrics(column, estimates, weights)
        return {name: float(value) for name, value in metrics.items() if math.isfinite(value)}

    estimates = task.estimates(scored.scores)[target]
    own, guessed = measured(estimates), measured(np.broadcast_to(constant, estimates.shape))
    guessed = {name: value for name, value in guessed.items() if name not in ("threshold", "bias", "total")}
    rare_class = int(task.baseline(column, weights, target).argmin()) if "best_f1" in own else None
    return Assessment(scored.kind, len(column), own, guessed, rare_class)
