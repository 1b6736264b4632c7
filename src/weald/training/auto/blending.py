"""Weights for some parts' held-out scores. For classes, this is also the calibration."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls

from weald.arithmetic import nearest_multiples
from weald.training.auto.search_data import SearchData

_GRAIN = 2.0**-24


class Blend(NamedTuple):
    weights: np.ndarray  # Never negative: held-out scores of noise run against the truth.
    intercept: np.ndarray

    def scores(self, stack: np.ndarray) -> np.ndarray:
        """From the parts' scores, as (parts, rows, width)."""
        return sum((weight * part for weight, part in zip(self.weights, stack, strict=True)), self.intercept)


def fit_blend(stack: np.ndarray, rows: SearchData, weights: np.ndarray, is_mean: bool) -> Blend:
    """With `is_mean`, the weights of numbers sum to 1, so that they cannot mimic a passing shift in level."""
    weights = weights / weights.sum()
    if not rows.task.loss.is_quadratic:
        return _least_loss(stack, rows, weights)
    roots = np.sqrt(weights)
    matrix, wanted = (stack[..., 0] * roots).T, rows.truth[:, 0] * roots
    if not is_mean:
        return Blend(_rounded(nnls(matrix, wanted)[0]), np.zeros(1))
    # Least squares on the simplex: any multiple of the best weights has the best ratio of error to sum.
    errors = matrix - wanted[:, None]
    errors /= np.linalg.norm(errors) or 1.0
    shares = nnls(np.vstack([errors, np.ones(len(stack))]), np.append(np.zeros(len(errors)), 1.0))[0]
    shares = _rounded(shares / shares.sum())
    return Blend(shares / shares.sum(), np.zeros(1))


def _rounded(numbers: np.ndarray) -> np.ndarray:
    """Without the last digits, which depend on the machine's BLAS."""
    return nearest_multiples(numbers, _GRAIN)


def fit_intercept(scores: np.ndarray, rows: SearchData, weights: np.ndarray) -> np.ndarray:
    """What to add to these scores, for the least loss."""
    return _least_loss(scores[None], rows, weights / weights.sum(), as_they_are=True).intercept


def _least_loss(stack: np.ndarray, rows: SearchData, weights: np.ndarray, as_they_are: bool = False) -> Blend:
    n_parts, n_rows, width = stack.shape
    loss = rows.task.loss
    truth = loss.softened(rows.truth)  # The weights then stay finite where the classes are separable.
    means = weights @ stack
    centred = (stack - means[:, None]).reshape(n_parts, -1)
    scales = np.sqrt(np.einsum("ij,ij->i", centred, centred) / n_rows) + 1e-9
    centred /= scales[:, None]

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        scores = (point[:n_parts] @ centred).reshape(n_rows, width) + point[n_parts:]
        gradient = loss.gradient(truth, scores) * weights[:, None]
        mean = weights @ loss.of_rows(truth, scores)
        return np.log(mean), np.append(centred @ gradient.ravel(), gradient.sum(axis=0)) / mean

    start = np.append(np.full(n_parts, 1.0 / n_parts), loss.best_constant(weights @ truth, n_rows))
    bounds = [(scale, scale) if as_they_are else (0.0, np.inf) for scale in scales]
    bounds += [(-np.inf, np.inf)] * width
    options = {"ftol": 1e-5, "maxiter": 60}
    point = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=options).x
    found = point[:n_parts] / scales
    return Blend(_rounded(found), _rounded(point[n_parts:] - found @ means))


def cross_fitted_scores(stack: np.ndarray, rows: SearchData, is_mean: bool) -> np.ndarray:
    """Each fold's scores, from a blend that was fitted to the other folds."""
    scores = np.empty_like(stack[0])
    for fold, held in enumerate(rows.held):
        blend = fit_blend(stack, rows, rows.weights * (rows.folds != fold), is_mean)
        scores[held] = blend.scores(stack[:, held])
    return scores
