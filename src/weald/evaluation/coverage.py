"""How often intervals and sets hold the truth."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.evaluation.conformal import calibrate, cover
from weald.evaluation.dataset import Dataset
from weald.evaluation.holdout import assign_folds
from weald.evaluation.scoring import HeldOut
from weald.model.model import Model

USUAL_COVERAGE = 0.9
_RATES = 0.5, 0.8, USUAL_COVERAGE, 0.95


class Coverage(NamedTuple):
    """For one target and one stated rate."""

    covered: np.ndarray  # For each scored row.
    share: float
    size: float  # The median width, or the mean number of classes.


def measure_coverages(
    model: Model, data: Dataset, scored: HeldOut, n_jobs: int | None
) -> list[dict[float, Coverage]]:
    """For each target, at each rate that enough rows were held out for."""
    found: list[dict[float, Coverage]] = [{} for _ in model.task.names]
    if model.uncertainty is None:
        return found
    judges = [(model, scored)]
    if scored.kind == "out of bag":
        # The model's own calibration saw these rows, so each half is judged as calibrated on the other.
        data = data._replace(groups=model.terms[0].groups)
        halves = assign_folds(data, 2, 0)
        first, second = scored.only(halves == 0), scored.only(halves == 1)
        pairs = (first, second), (second, first)
        in_period = replace(model, timeline=None, drift=None)
        judges = [(calibrate(in_period, data, one, n_jobs), other) for one, other in pairs]
    weights = data.relative_weights[scored.rows]
    for rate in _RATES:
        if not all(judge.can_cover(rate) for judge, _ in judges):
            break
        covered, sizes = np.empty(data.truth.shape, bool), np.empty(data.truth.shape)
        for judge, own in judges:
            covered[own.rows], sizes[own.rows] = cover(judge, data.take(own.rows), own.scores, rate, n_jobs)
        if len(judges) > 1 and model.can_cover(rate):  # The sizes are those that `predict` gives.
            rows = data.take(scored.rows)
            sizes[scored.rows] = cover(model, rows, model.score(rows.features, n_jobs), rate, n_jobs)[1]
        parts = zip(found, model.uncertainty, covered[scored.rows].T, sizes[scored.rows].T, strict=True)
        for by_rate, part, hits, own_sizes in parts:
            by_rate[rate] = Coverage(hits, float(np.average(hits, weights=weights)), part.typical(own_sizes))
    return found
