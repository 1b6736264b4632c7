"""How often intervals and sets hold the truth."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from weald.forest.settings import Targets
from weald.insight.report.scoring import Scored
from weald.model.conformal import calibrate
from weald.model.held_out import HeldOut
from weald.model.model import Model
from weald.model.outputs import Exp

USUAL_COVERAGE = 0.9
_RATES = 0.5, 0.8, USUAL_COVERAGE, 0.95


class Coverage(NamedTuple):
    """For one target and one stated rate."""

    covered: np.ndarray  # For each scored row.
    share: float
    size: float  # The median width, or the mean number of classes.


def measure_coverages(
    model: Model, rows: Scored, is_out_of_bag: bool, n_jobs: int | None
) -> list[dict[float, Coverage]]:
    """For each target, at each rate that enough rows were held out for."""
    found: list[dict[float, Coverage]] = [{} for _ in model.outputs.names]
    if model.uncertainty is None:
        return found
    judges = (
        list(_cross_fitted(model, rows, n_jobs)) if is_out_of_bag else [(model, np.arange(len(rows.truth)))]
    )
    for rate in _RATES:
        if not all(_reaches(judge, rate) for judge, _ in judges):
            break
        covered, sizes = np.empty(rows.truth.shape, bool), np.empty(rows.truth.shape)
        for judge, places in judges:
            covered[places], sizes[places] = _cover(judge, rows.take(places), rate, n_jobs)
        typical = sizes.mean(axis=0) if model.outputs.classes else np.median(sizes, axis=0)
        for own, hits, size in zip(found, covered.T, typical.tolist(), strict=True):
            own[rate] = Coverage(hits, float(np.average(hits, weights=rows.weights)), size)
    return found


def _reaches(model: Model, rate: float) -> bool:
    return model.uncertainty is not None and all(part.ladder.reaches(rate) for part in model.uncertainty)


def _cover(model: Model, rows: Scored, rate: float, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Whether the truth is inside, and the size: both (rows, outputs)."""
    if model.outputs.classes:
        sets = model.sets(rows.scores, rate)
        pairs = zip(sets, rows.truth.T, strict=True)
        hits = [
            (members & (truth[:, None] == np.arange(members.shape[1]))).any(axis=1)
            for members, truth in pairs
        ]
        return np.column_stack(hits), np.column_stack([members.sum(axis=1) for members in sets])
    bounds = model.intervals(rows.features, rows.scores, rate, n_jobs).reshape(*rows.truth.shape, 2)
    lower, upper = bounds[..., 0], bounds[..., 1]
    return (lower <= rows.truth) & (rows.truth <= upper), upper - lower


def _cross_fitted(model: Model, rows: Scored, n_jobs: int | None) -> Iterator[tuple[Model, np.ndarray]]:
    """Each half of the rows, with the model as calibrated on the other half.

    The model's own calibration saw all its training rows, so on them it could not fail.
    """
    groups = model.samplings[0].groups
    units = np.unique(rows.positions if groups is None else groups[rows.positions], return_inverse=True)[1]
    is_second = np.random.default_rng(0).permutation(units.max() + 1)[units] % 2 == 1
    values = np.log(rows.truth + model.link.offset) if isinstance(model.link, Exp) else rows.truth
    targets = Targets(values.T, model.outputs.n_classes, rows.weights)
    is_known = (rows.truth < (model.outputs.n_classes or np.inf)).all(axis=1)
    for half in is_second, ~is_second:
        others = np.flatnonzero(~half & is_known)
        held_out = HeldOut("out of bag", others, rows.scores[others])
        judge = calibrate(
            model, held_out, rows.features, targets, groups=None if groups is None else units, n_jobs=n_jobs
        )
        yield judge, np.flatnonzero(half)
