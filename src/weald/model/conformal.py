"""Calibrates intervals and sets on rows that the trees did not see.

This is conformal prediction: of n held-out rows and a new one, each is as likely as any other to have
the k-th smallest miss, so the k-th smallest of the n bounds the new row's with a chance of k / (n + 1).
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.forest.forest import Forest
from weald.forest.growth import grow_trees
from weald.forest.ranks import rank_table
from weald.forest.settings import Sampling, Settings, Targets, tree_seeds
from weald.forest.threads import thread_count
from weald.model.held_out import HeldOut
from weald.model.model import Model
from weald.model.outputs import Identity
from weald.model.uncertainty import MOST_ROWS, ROUNDING, Intervals, Ladder, Sets, class_misses, with_grades
from weald.tables.features import Features, take_rows

_SPREAD_TREES, _SPREAD_DRAWS, _SPREAD_LEAF = 20, 3000, 20
_MOST_BANDS, _BAND_ROWS = 10, 500
_MOST_GRADES, _STEP = 100, 0.5  # The step is a share of the median error.
_PERIODS = 20
# A ladder keeps the rungs that these coverages need. Any other coverage gets the next rung up.
_KEPT = np.append(np.arange(1, 100) / 100, 1 - np.outer(10.0 ** -np.arange(3, 7), np.arange(10, 100, 2.5)))


class _Sample(NamedTuple):
    """The held-out rows that calibration uses, in random order."""

    weights: np.ndarray  # Above 0, and at most 1.
    groups: np.ndarray | None  # Numbered from 0, without holes.
    periods: np.ndarray | None  # Likewise: stretches of time.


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
    weights = weights / (weights.max(initial=0.0) or 1.0)
    usable = np.flatnonzero(np.isfinite(held_out.scores).all(axis=1) & (weights > 0))
    if not len(usable):
        return replace(model, uncertainty=None)
    used = np.random.default_rng(0).choice(usable, min(len(usable), MOST_ROWS), replace=False)
    rows, scores = held_out.rows[used], held_out.scores[used]
    sample = _Sample(
        weights[used] / weights[used].max(),
        None if groups is None else _renumbered(groups[rows]),
        None if times is None else _renumbered(_edges_of(times[rows], _PERIODS).searchsorted(times[rows])),
    )
    truths = targets.values[:, rows]
    if model.outputs.classes:
        pairs = zip(model.outputs.probabilities(model.link(scores)), truths, strict=True)
        return replace(model, uncertainty=tuple(_sets(shares, truth, sample) for shares, truth in pairs))
    features, pairs = take_rows(features, rows), zip(scores.T, truths, strict=True)
    parts = (_intervals(model, features, own, truth, sample, n_jobs) for own, truth in pairs)
    return replace(model, uncertainty=tuple(parts))


def _renumbered(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_inverse=True)[1]


def _edges_of(numbers: np.ndarray, n_parts: int) -> np.ndarray:
    return np.sort(numbers)[np.arange(1, n_parts) * len(numbers) // n_parts]


def _sets(probabilities: np.ndarray, truth: np.ndarray, sample: _Sample) -> Sets:
    misses = class_misses(probabilities)[np.arange(len(truth)), truth]
    return Sets(_ladder(misses, sample.weights, sample.groups))


def _intervals(
    model: Model,
    features: Features,
    scores: np.ndarray,
    truth: np.ndarray,
    sample: _Sample,
    n_jobs: int | None,
) -> Intervals:
    level_counts = np.append(model.schema.level_counts, 0)
    with np.errstate(over="ignore"):  # Targets near the largest double.
        errors = np.nan_to_num(np.abs(truth - scores))
        edges, is_sure = _grading(scores, truth, errors)
        grades = edges.searchsorted(scores)
        spread, spreads = _learn_spread(with_grades(features, grades), level_counts, errors, sample, n_jobs)
        misses = np.nan_to_num(errors / spreads)
    ladder = _ladder(misses, sample.weights, sample.groups)
    band_of_grade = _banding(np.bincount(grades, minlength=len(is_sure)), is_sure, ladder)
    bands = tuple(
        _ladder(misses[rows], sample.weights[rows], None if sample.groups is None else sample.groups[rows])
        if rows.any()
        else ladder
        for rows in band_of_grade[grades] == np.arange(band_of_grade.max() + 1)[:, None]
    )
    limits = _limits(truth, may_drift=sample.periods is not None, is_exact=model.link == Identity())
    return Intervals(edges, spread, ladder, bands, band_of_grade, *limits)


def _grading(scores: np.ndarray, truth: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edges that part the scores into grades, and whether each grade is a value often predicted exactly.

    Leaving a row out moves its score slightly away from its target. Among rows that the model cannot tell
    apart, the score's last digits would so give the error away, which they do not for a new row. Grades are
    therefore no finer than a fraction of the usual error.
    """
    is_hit = errors <= ROUNDING * np.abs(scores)
    step = np.inf if is_hit.all() else _STEP * np.quantile(errors[~is_hit], 0.5, method="lower")
    middle, edges = np.quantile(scores, 0.5, method="lower"), _edges_of(scores, _MOST_GRADES)
    with np.errstate(invalid="ignore"):
        edges = middle + step * (np.floor((edges - middle) / step) + 0.5)
    values, n_hits = np.unique(truth[is_hit], return_counts=True)
    sure = values[n_hits >= max(10, len(scores) / 50)]
    margins = 2 * ROUNDING * np.abs(sure)
    edges = np.concatenate([edges, np.nextafter(sure - margins, -np.inf), sure + margins])
    edges = np.unique(edges[np.isfinite(edges)])
    return edges, np.isin(np.arange(len(edges) + 1), edges.searchsorted(sure))


def _banding(counts: np.ndarray, is_sure: np.ndarray, ladder: Ladder) -> np.ndarray:
    """Each grade's band. Neighbouring grades form bands of about equal size, each calibrated by itself.

    The sure grades share one more. Their rows are covered whatever is asked, and in another band they would
    use up the coverage that its uncertain rows are owed.
    """
    shares = np.where(is_sure, 0, counts) / counts.sum()
    n_independent = 1 / (1 - ladder.coverages[-1])
    n_bands = int(np.clip(n_independent * shares.sum() // _BAND_ROWS, 1, _MOST_BANDS))
    middles = (shares.cumsum() - shares / 2) / (shares.sum() or 1.0)
    return _renumbered(np.where(is_sure, n_bands, np.minimum(np.floor(n_bands * middles), n_bands - 1)))


def _learn_spread(
    features: Features, level_counts: np.ndarray, errors: np.ndarray, sample: _Sample, n_jobs: int | None
) -> tuple[Forest, np.ndarray]:
    """A small forest that predicts the errors' sizes, and its own held-out prediction for each row."""
    # The cap keeps one wild error from widening its neighbours' intervals, and the floor keeps misses finite.
    cap = np.quantile(errors[errors > 0], 0.99, method="lower") if errors.any() else 1.0
    sizes = np.minimum(errors, cap) / cap
    sizes += 0.05 * sizes.mean() or 1.0
    # Rows of one group or period err alike, so they are held out together here too.
    units = sample.groups if sample.periods is None else sample.periods
    units = units if units is not None and units.any() else None
    n_rows, n_features = len(errors), len(level_counts)
    n_units = n_rows if units is None else int(units.max()) + 1
    sampling = Sampling(n_rows, math.ceil(n_units * min(0.5, _SPREAD_DRAWS / n_rows)), groups=units)
    tried = min(-(-n_features // 2), max(32, math.isqrt(n_features)))
    settings, threads = Settings(max_features=tried, min_leaf=_SPREAD_LEAF), thread_count(n_jobs)
    table, targets = rank_table(features, level_counts, threads), Targets(sizes[None], weights=sample.weights)
    trees = grow_trees(table, targets, settings, sampling, tree_seeds(0, _SPREAD_TREES), threads)
    spread = Forest(trees, level_counts, settings.criterion)
    return spread, np.nan_to_num(
        spread.predict_out_of_bag(features, sampling, n_jobs)[:, 0], nan=sizes.mean()
    )


def _ladder(misses: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> Ladder:
    order = np.argsort(misses, kind="stable")
    weights = weights[order] / weights.max()
    below = weights.cumsum()
    # The new row may miss by more than all of these. It weighs what a row drawn by weight does on average.
    new_weight = weights @ weights / below[-1]
    if groups is not None:
        # The more alike a group's rows rank, the more of them a new row stands for (Kish's design effect).
        leanings = weights * ((below - weights / 2) / below[-1] - 0.5)
        new_weight *= max(
            1.0, np.square(np.bincount(groups[order], leanings)).sum() / (leanings @ leanings or 1.0)
        )
    coverages = below / (below[-1] + new_weight)
    kept = np.unique(np.minimum(coverages.searchsorted(_KEPT - ROUNDING), len(order) - 1))
    return Ladder(coverages[kept], misses[order[kept]])


def _limits(truth: np.ndarray, may_drift: bool, is_exact: bool) -> tuple[float | None, float | None]:
    """An extreme that several rows share, such as the end of a scale; or 0, if no target crosses it."""

    def lower_limit(values: np.ndarray) -> float | None:
        least = float(values.min())
        if np.count_nonzero(values == least) >= 3 and not may_drift:
            return least if is_exact else least - ROUNDING * abs(least)  # A link rounds.
        return 0.0 if least >= 0 else None

    highest = lower_limit(-truth)
    return lower_limit(truth), None if highest is None else 0.0 - highest
