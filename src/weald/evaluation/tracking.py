"""Corrects a model's bias and its intervals or sets as true values arrive, without a refit.

Each coverage takes its quantile from the latest errors, and moves it by the misses so far. The second step
is quantile tracking (Angelopoulos, Candès and Tibshirani, arXiv 2307.16895), done on the quantile's level.
"""

from dataclasses import replace

import numpy as np

from weald.evaluation.conformal import nonconformities
from weald.evaluation.dataset import Dataset
from weald.model.drift import COVERAGES, GAINS, Drift
from weald.model.model import Model
from weald.model.uncertainty import ErrorQuantiles

_MOST_KEPT, _PRIOR_ROWS = 4000, 100
_RATE = 0.5  # How far a full update's misses move a quantile's level.
_ERRORS_KEPT, _LOSSES_KEPT = 0.8, 0.95  # What a full update leaves of the weight of earlier ones.
_TOP_LEVEL, _SLOPE_BEYOND = 0.99, 3.0
_FULL_BATCH = 20  # Rows. A smaller update counts for less.


def update(model: Model, data: Dataset, n_jobs: int | None) -> Model:
    data = data.take(np.flatnonzero(data.relative_weights > 0))
    if not data.n_rows:
        return model
    drift, scores = model.drift or _unstarted(model), model.score(data.features, n_jobs)
    strength = data.n_rows / (data.n_rows + _FULL_BATCH)
    new = _with_bias(drift, model, data, scores, strength)
    change, parts = new.bias - drift.bias, model.uncertainty
    if parts:
        widening = model.widening(data.features)[:, None] if parts[0].widens else np.ones((1, 1))
        # Misses are those of the intervals as they were given. The errors to come lack the corrected bias.
        given, corrected = (
            nonconformities(model, data, own, n_jobs) / np.where(widening > 0, widening, 1.0)
            for own in (scores, scores + change)
        )
        new = _with_errors(_with_misses(new, model, given, data, strength), corrected, data, strength)
        parts = tuple(replace(part, later=_quantiles(new, target)) for target, part in enumerate(parts))
    intercept = model.with_bias(change) if change.any() else model.intercept
    return replace(model, intercept=intercept, uncertainty=parts, drift=new)


def _unstarted(model: Model) -> Drift:
    """The calibration of the fit stands in for the errors of one earlier update."""
    width, n_targets = model.task.width, len(model.task.names)
    levels = (np.arange(_PRIOR_ROWS) + 0.5) / _PRIOR_ROWS
    errors = np.array(
        [[part.for_later.at_most(level) for part in model.uncertainty or ()] for level in levels]
    )
    errors = errors.reshape(-1, n_targets)
    weights, shifts = np.full(len(errors), 1 / _PRIOR_ROWS), np.zeros((len(COVERAGES), n_targets))
    return Drift(
        0, np.zeros(width), np.zeros((len(GAINS), width)), np.zeros(len(GAINS)), errors, weights, shifts
    )


def _with_bias(drift: Drift, model: Model, data: Dataset, scores: np.ndarray, strength: float) -> Drift:
    """Each gain takes its share of a Newton step, and the one that has lately done best is used."""
    task, loss = model.task, model.task.loss
    drift = replace(drift, n_rows=drift.n_rows + data.n_rows)
    if not (loss.is_quadratic or task.link == loss.link):  # A shift would turn shares into no probabilities.
        return drift
    truth, weights = task.perfect_scores(data.truth), data.relative_weights / data.relative_weights.sum()
    biases, losses = drift.biases.copy(), np.empty(len(GAINS))
    for index, gain in enumerate(GAINS):
        own = scores - drift.bias + biases[index]
        losses[index] = weights @ loss.of_rows(truth, own)
        biases[index] += gain * loss.newton_step(truth, own, weights)
    losses = np.nan_to_num(_LOSSES_KEPT**strength * drift.losses + strength * losses)
    # The first rows cannot tell the gains apart. The more of them, the more their mean error means.
    chosen = np.abs(GAINS - strength).argmin() if losses.min() == losses.max() else losses.argmin()
    return replace(drift, bias=biases[chosen], biases=biases, losses=losses)


def _with_misses(drift: Drift, model: Model, errors: np.ndarray, data: Dataset, strength: float) -> Drift:
    shifts, weights = drift.shifts.copy(), data.relative_weights / data.relative_weights.sum()
    for target, part in enumerate(model.uncertainty or ()):
        order, limits = np.argsort(errors[:, target]), list(map(part.for_later.at_most, COVERAGES))
        covered = np.append(0.0, weights[order].cumsum())[errors[order, target].searchsorted(limits, "right")]
        shifts[:, target] += _RATE * strength**0.5 * (COVERAGES - covered)
    # Where no level can be met, as when most rows are predicted exactly, the shifts must not pile up.
    return replace(drift, shifts=shifts.clip(-0.3, 1.0))


def _with_errors(drift: Drift, errors: np.ndarray, data: Dataset, strength: float) -> Drift:
    kept = np.random.default_rng(drift.n_rows).permutation(len(errors))[: _MOST_KEPT // 4]
    weights = data.relative_weights[kept]
    weights = np.append(drift.weights * _ERRORS_KEPT**strength, strength * weights / weights.sum())
    return replace(
        drift, errors=np.vstack([drift.errors, errors[kept]])[-_MOST_KEPT:], weights=weights[-_MOST_KEPT:]
    )


def _quantiles(drift: Drift, target: int) -> ErrorQuantiles:
    order = np.argsort(drift.errors[:, target])
    errors, below = drift.errors[order, target], drift.weights[order].cumsum() / drift.weights.sum()
    levels = COVERAGES + drift.shifts[:, target]
    # Past the largest errors the quantile grows on in a straight line, and so never becomes infinite.
    tops = np.maximum(COVERAGES, _TOP_LEVEL)
    values = errors[np.minimum(below.searchsorted(np.minimum(levels, tops)), len(errors) - 1)]
    values = values + _SLOPE_BEYOND * np.maximum(levels - tops, 0) * (values - errors[0])
    return ErrorQuantiles(COVERAGES, np.maximum.accumulate(np.nan_to_num(values)))
