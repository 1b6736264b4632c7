"""Weights for some terms' held-out scores. For classes, this is also the calibration."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls

from weald.auto.losses import constant_score, row_losses
from weald.auto.rows import Rows
from weald.model.calibration import Logistic


class Blend(NamedTuple):
    weights: np.ndarray  # Never negative: held-out scores of noise run against the truth.
    intercept: np.ndarray

    def scores(self, stack: np.ndarray) -> np.ndarray:
        """From the terms' scores, as (terms, rows, width)."""
        return self.intercept + np.tensordot(self.weights, stack, 1)


def fit_blend(stack: np.ndarray, rows: Rows, weights: np.ndarray, is_mean: bool) -> Blend:
    """With `is_mean`, the weights of numbers sum to 1, so that they cannot mimic a passing shift in level."""
    weights = weights / weights.sum()
    if rows.are_classes:
        return _least_log_loss(stack, rows.truth, weights)
    roots = np.sqrt(weights)
    matrix, wanted = (stack[..., 0] * roots).T, rows.truth[:, 0] * roots
    if not is_mean:
        return Blend(nnls(matrix, wanted)[0], np.zeros(1))
    # Least squares on the simplex: any multiple of the best weights has the best ratio of error to sum.
    errors = matrix - wanted[:, None]
    errors /= np.linalg.norm(errors) or 1.0
    shares = nnls(np.vstack([errors, np.ones(len(stack))]), np.append(np.zeros(len(errors)), 1.0))[0]
    return Blend(shares / shares.sum(), np.zeros(1))


def fit_intercept(scores: np.ndarray, rows: Rows, weights: np.ndarray) -> np.ndarray:
    """What to add to these class scores, for the least log loss."""
    return _least_log_loss(scores[None], rows.truth, weights / weights.sum(), as_they_are=True).intercept


def _least_log_loss(
    stack: np.ndarray, truth: np.ndarray, weights: np.ndarray, as_they_are: bool = False
) -> Blend:
    n_terms, n_rows, width = stack.shape
    # Half a row's worth of doubt keeps the weights finite where the classes are separable.
    truth = (truth * n_rows + 1.0 / max(width, 2)) / (n_rows + 1.0)
    means = weights @ stack
    centred = (stack - means[:, None]).reshape(n_terms, -1)
    scales = np.sqrt(np.einsum("ij,ij->i", centred, centred) / n_rows) + 1e-9
    centred /= scales[:, None]

    def loss_and_slopes(point: np.ndarray) -> tuple[float, np.ndarray]:
        scores = (point[:n_terms] @ centred).reshape(n_rows, width) + point[n_terms:]
        slopes = (Logistic()(scores) - truth) * weights[:, None]
        loss = weights @ row_losses(truth, scores, True)
        return np.log(loss), np.append(centred @ slopes.ravel(), slopes.sum(axis=0)) / loss

    start = np.append(np.full(n_terms, 1.0 / n_terms), constant_score(weights @ truth, n_rows, True))
    bounds = [(scale, scale) if as_they_are else (0.0, np.inf) for scale in scales] + [
        (-np.inf, np.inf)
    ] * width
    point = minimize(loss_and_slopes, start, jac=True, bounds=bounds, options={"ftol": 1e-5, "maxiter": 60}).x
    found = point[:n_terms] / scales
    return Blend(found, point[n_terms:] - found @ means)


def cross_fitted_scores(stack: np.ndarray, rows: Rows, is_mean: bool) -> np.ndarray:
    """Each fold's scores, from a blend that was fitted to the other folds."""
    scores = np.empty_like(stack[0])
    for fold, held in enumerate(rows.held):
        blend = fit_blend(stack, rows, rows.weights * (rows.folds != fold), is_mean)
        scores[held] = blend.scores(stack[:, held])
    return scores
