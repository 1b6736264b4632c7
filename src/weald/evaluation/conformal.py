"""Calibrates intervals and sets on rows that the trees did not see.

This is conformal prediction: of n held-out rows and a new one, each is as likely as any other to have
the k-th smallest error, so the k-th smallest of the n bounds the new row's with a chance of k / (n + 1).
"""

import math
from dataclasses import replace

import numpy as np

from weald.evaluation.dataset import Dataset, renumbered
from weald.evaluation.scoring import HeldOut
from weald.forest.forest import Forest
from weald.forest.growth import grow_trees
from weald.forest.ranks import rank_table
from weald.forest.settings import Sampling, Settings, Targets, tree_seeds
from weald.forest.threads import thread_count
from weald.model.model import Model
from weald.model.uncertainty import (
    MOST_ROWS,
    ROUNDING,
    ErrorQuantiles,
    Intervals,
    Sets,
    class_nonconformities,
    with_bins,
)
from weald.tasks.class_metrics import probability_of
from weald.tasks.classification import Classification
from weald.tasks.links import Identity

_SCALE_TREES, _SCALE_DRAWS, _SCALE_LEAF = 20, 3000, 20
_MOST_BANDS, _BAND_ROWS = 10, 500
_MOST_BINS, _STEP = 100, 0.5  # The step is a share of the median error.
# Only the quantiles that these coverages need are kept. Any other coverage gets the next one up.
_KEPT = np.append(np.arange(1, 100) / 100, 1 - np.outer(10.0 ** -np.arange(3, 7), np.arange(10, 100, 2.5)))


def calibrate(model: Model, data: Dataset, held_out: HeldOut, n_jobs: int | None = None) -> Model:
    """The model, able to give intervals or sets. Rows of weight 0, or of an unknown class, are left out."""
    task, weights = model.task, data.relative_weights[held_out.rows]
    is_usable = np.isfinite(held_out.scores).all(axis=1) & (weights > 0)
    if isinstance(task, Classification):
        is_usable &= (data.truth[held_out.rows] < task.n_classes).all(axis=1)
    if not len(usable := np.flatnonzero(is_usable)):
        return replace(model, uncertainty=None)
    used = np.random.default_rng(0).choice(usable, min(len(usable), MOST_ROWS), replace=False)
    rows, scores = held_out.rows[used], held_out.scores[used]
    if isinstance(task, Classification):
        sample = data._replace(features=[]).take(rows)  # Sets need no features, so none are copied.
        pairs = zip(task.estimates(scores), sample.truth.T, strict=True)
        return replace(model, uncertainty=tuple(_sets(shares, truth, sample) for shares, truth in pairs))
    sample = data.take(rows)
    pairs = zip(scores.T, task.targets(sample.truth).values, strict=True)
    return replace(model, uncertainty=tuple(_intervals(model, *pair, sample, n_jobs) for pair in pairs))


def cover(
    model: Model, data: Dataset, scores: np.ndarray, coverage: float, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each interval or set holds the truth, and its size: both (rows, targets)."""
    if isinstance(model.task, Classification):
        sets = model.sets(data.features, scores, coverage)
        hits = [probability_of(truth, members) for truth, members in zip(data.truth.T, sets, strict=True)]
        return np.column_stack(hits), np.column_stack([members.sum(axis=1) for members in sets])
    bounds = model.intervals(data.features, scores, coverage, n_jobs).reshape(*data.truth.shape, 2)
    lower, upper = bounds[..., 0], bounds[..., 1]
    return (lower <= data.truth) & (data.truth <= upper), upper - lower


def _edges_of(numbers: np.ndarray, n_parts: int) -> np.ndarray:
    return np.sort(numbers)[np.arange(1, n_parts) * len(numbers) // n_parts]


def nonconformities(model: Model, data: Dataset, scores: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """How surprising each true value is, in the units of the quantiles for later rows: (rows, targets)."""
    task = model.task
    if isinstance(task, Classification):  # An unknown label gets 0, which is the most there is.
        pairs = zip(data.truth.T, task.estimates(scores), strict=True)
        return np.column_stack([probability_of(own, class_nonconformities(shares)) for own, shares in pairs])
    parts = zip(model.uncertainty or (), scores.T, strict=True)
    units = np.column_stack([part.units(data.features, own, n_jobs) for part, own in parts])  # type: ignore[union-attr]
    with np.errstate(over="ignore"):
        return np.minimum(task.distances(data.truth, scores[:, None])[:, 0] / units, 1e150)


def _sets(probabilities: np.ndarray, truth: np.ndarray, sample: Dataset) -> Sets:
    errors, weights, groups = (
        probability_of(truth, class_nonconformities(probabilities)),
        sample.relative_weights,
        sample.groups,
    )
    order, unknown = np.argsort(truth, kind="stable"), ErrorQuantiles(np.zeros(1), np.zeros(1))
    by_class = tuple(
        error_quantiles(errors[rows], weights[rows], None if groups is None else renumbered(groups[rows]))
        if len(rows)
        else unknown
        for rows in np.split(order, np.bincount(truth, minlength=probabilities.shape[1]).cumsum()[:-1])
    )
    return Sets(error_quantiles(errors, weights, groups), by_class)


def _intervals(
    model: Model, scores: np.ndarray, truth: np.ndarray, sample: Dataset, n_jobs: int | None
) -> Intervals:
    level_counts = np.append(model.schema.level_counts, 0)
    weights, groups = sample.relative_weights, sample.groups
    with np.errstate(over="ignore"):  # Targets near the largest double.
        errors = np.nan_to_num(np.abs(truth - scores))
        edges, is_sure = _binning(scores, truth, errors)
        bins = edges.searchsorted(scores)
        binned = sample._replace(features=with_bins(sample.features, bins))
        scale, scales = _learn_scale(binned, level_counts, errors, n_jobs)
        ratios = np.nan_to_num(errors / scales)
    overall = error_quantiles(ratios, weights, groups)
    band_of_bin = _banding(np.bincount(bins, minlength=len(is_sure)), is_sure, overall)
    bands = tuple(
        error_quantiles(ratios[rows], weights[rows], None if groups is None else groups[rows])
        if rows.any()
        else overall
        for rows in band_of_bin[bins] == np.arange(band_of_bin.max() + 1)[:, None]
    )
    limits = _limits(truth, is_exact=isinstance(model.task.link, Identity))
    return Intervals(edges, scale, overall, bands, band_of_bin, *limits)


def _binning(scores: np.ndarray, truth: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edges that part the scores into bins, and whether each bin is a value often predicted exactly.

    Leaving a row out moves its score slightly away from its target. Among rows that the model cannot tell
    apart, the score's last digits would so give the error away, which they do not for a new row. Bins are
    therefore no finer than a fraction of the usual error.
    """
    is_hit = errors <= ROUNDING * np.abs(scores)
    step = np.inf if is_hit.all() else _STEP * np.quantile(errors[~is_hit], 0.5, method="lower")
    middle, edges = np.quantile(scores, 0.5, method="lower"), _edges_of(scores, _MOST_BINS)
    with np.errstate(invalid="ignore"):
        edges = middle + step * (np.floor((edges - middle) / step) + 0.5)
    values, n_hits = np.unique(truth[is_hit], return_counts=True)
    sure = values[n_hits >= max(10, len(scores) / 50)]
    margins = 2 * ROUNDING * np.abs(sure)
    edges = np.concatenate([edges, np.nextafter(sure - margins, -np.inf), sure + margins])
    edges = np.unique(edges[np.isfinite(edges)])
    return edges, np.isin(np.arange(len(edges) + 1), edges.searchsorted(sure))


def _banding(counts: np.ndarray, is_sure: np.ndarray, overall: ErrorQuantiles) -> np.ndarray:
    """Each bin's band. Neighbouring bins form bands of about equal size, each calibrated by itself.

    The sure bins share one more. Their rows are covered whatever is asked, and in another band they would
    use up the coverage that its uncertain rows are owed.
    """
    shares = np.where(is_sure, 0, counts) / counts.sum()
    n_independent = 1 / (1 - overall.coverages[-1])
    n_bands = int(np.clip(n_independent * shares.sum() // _BAND_ROWS, 1, _MOST_BANDS))
    middles = (shares.cumsum() - shares / 2) / (shares.sum() or 1.0)
    return renumbered(np.where(is_sure, n_bands, np.minimum(np.floor(n_bands * middles), n_bands - 1)))


def _learn_scale(
    sample: Dataset, level_counts: np.ndarray, errors: np.ndarray, n_jobs: int | None
) -> tuple[Forest, np.ndarray]:
    """A small forest that predicts the errors' sizes, and its own held-out prediction for each row."""
    # The cap keeps one wild error from widening its neighbours' intervals, and the floor keeps ratios finite.
    cap = np.quantile(errors[errors > 0], 0.99, method="lower") if errors.any() else 1.0
    sizes = np.minimum(errors, cap) / cap
    sizes += 0.05 * sizes.mean() or 1.0
    # Rows of one group err alike, so they are held out together here too.
    features, units = sample.features, sample.groups
    units = units if units is not None and units.any() else None
    n_rows, n_features = len(errors), len(level_counts)
    n_units = n_rows if units is None else int(units.max()) + 1
    sampling = Sampling(n_rows, math.ceil(n_units * min(0.5, _SCALE_DRAWS / n_rows)), groups=units)
    tried = min(-(-n_features // 2), max(32, math.isqrt(n_features)))
    settings, threads = Settings(max_features=tried, min_leaf=_SCALE_LEAF), thread_count(n_jobs)
    table = rank_table(features, level_counts, threads)
    targets = Targets(sizes[None], weights=sample.relative_weights)
    trees = grow_trees(table, targets, settings, sampling, tree_seeds(0, _SCALE_TREES), threads)
    scale = Forest(trees, level_counts, settings.criterion)
    return scale, np.nan_to_num(scale.predict_out_of_bag(features, sampling, n_jobs)[:, 0], nan=sizes.mean())


def error_quantiles(errors: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> ErrorQuantiles:
    order = np.argsort(errors, kind="stable")
    weights = weights[order] / weights.max()
    below = weights.cumsum()
    # The new row may err by more than all of these. It weighs what a row drawn by weight does on average.
    new_weight = weights @ weights / below[-1]
    if groups is not None:
        # The more alike a group's rows rank, the more of them a new row stands for (Kish's design effect).
        leanings = weights * ((below - weights / 2) / below[-1] - 0.5)
        new_weight *= max(
            1.0, np.square(np.bincount(groups[order], leanings)).sum() / (leanings @ leanings or 1.0)
        )
    coverages = below / (below[-1] + new_weight)
    kept = np.unique(np.minimum(coverages.searchsorted(_KEPT - ROUNDING), len(order) - 1))
    return ErrorQuantiles(coverages[kept], errors[order[kept]])


def _limits(truth: np.ndarray, is_exact: bool) -> tuple[float | None, float | None]:
    """An extreme that several rows share, such as the end of a scale; or 0, if no target crosses it."""

    def lower_limit(values: np.ndarray) -> float | None:
        least = float(values.min())
        if np.count_nonzero(values == least) >= 3:
            return least if is_exact else least - ROUNDING * abs(least)  # A link rounds.
        return 0.0 if least >= 0 else None

    highest = lower_limit(-truth)
    return lower_limit(truth), None if highest is None else 0.0 - highest
