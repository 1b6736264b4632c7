"""A model's error, beside that of the best guess that ignores the features.

For regression, `truth` and `predicted` are both (rows,), in the target's own units. For classes, `truth`
holds indices and `predicted` is (rows, classes) probabilities. The index `classes` is a label that the
model does not know.
"""

import math
from dataclasses import dataclass

import numpy as np

Figures = dict[str, float]

TITLES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
    "rmsle": "RMSLE",
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "auc": "AUC",
    "pr_auc": "PR-AUC",
    "best_f1": "Best F1",
    "threshold": "Threshold of the best F1",
}
_LEAST_PROBABILITY = 1e-15
_RARE_SHARE = 0.5  # Of an equal share: under a quarter of the rows, for two classes.


@dataclass(frozen=True)
class Assessment:
    method: str  # How the rows were kept from the trees, such as "out of bag".
    rows: int
    model: Figures
    baseline: Figures
    rare_class: int | None = None  # Of two imbalanced classes, the one that PR-AUC and F1 describe.


def figure_in_words(name: str, value: float | None) -> str:
    if value is None:
        return ""
    if name not in ("mae", "rmse"):  # Only these have the target's units, and so any size.
        return f"{value:z.4f}"
    return f"{value:,.0f}" if 1e3 <= value < 1e15 else f"{value:#.4g}".rstrip(".")


def baseline_of(truth: np.ndarray, n_classes: int = 0, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean, or each class's share: one row of `predicted`."""
    if not n_classes:
        return np.asarray(np.average(truth, weights=weights))
    totals = np.bincount(truth, weights, n_classes)[:n_classes]
    return totals / (totals.sum() or 1.0)


def assess(
    method: str,
    truth: np.ndarray,
    predicted: np.ndarray,
    baseline: np.ndarray,
    weights: np.ndarray | None = None,
) -> Assessment:
    """Rows whose prediction is NaN, as when every tree saw them, or whose weight is 0 are left out."""
    scored = ~np.isnan(predicted if predicted.ndim == 1 else predicted[:, 0])
    if weights is not None:
        scored &= weights > 0
        weights = weights[scored]
    if not scored.any():
        return Assessment(method, 0, {}, {})
    if not scored.all():
        truth, predicted = truth[scored], predicted[scored]
    constant = np.broadcast_to(baseline, predicted.shape)
    own, guessed = figures(truth, predicted, weights), figures(truth, constant, weights)
    rare_class = int(baseline_of(truth, 2, weights).argmin()) if "best_f1" in own else None
    guessed.pop("threshold", None)
    return Assessment(method, len(truth), own, guessed, rare_class)


def figures(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> Figures:
    """Those of `TITLES` that are defined for these rows."""
    found = (_regression_figures if predicted.ndim == 1 else _class_figures)(truth, predicted, weights)
    return {name: float(value) for name, value in found.items() if math.isfinite(value)}


def _regression_figures(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> Figures:
    def root_mean_square(errors: np.ndarray) -> float:
        scale = np.abs(errors).max() or 1.0  # Squares of the errors themselves could overflow.
        return scale * math.sqrt(np.average((errors / scale) ** 2, weights=weights))

    errors = predicted - truth
    found = {"mae": np.average(np.abs(errors), weights=weights), "rmse": root_mean_square(errors)}
    if truth.min() < truth.max():
        found["r2"] = 1 - (found["rmse"] / root_mean_square(truth - baseline_of(truth, 0, weights))) ** 2
    if truth.min() >= 0:
        found["rmsle"] = root_mean_square(np.log1p(np.maximum(predicted, 0)) - np.log1p(truth))
    return found


def _class_figures(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> Figures:
    known = truth < predicted.shape[1]
    given = np.where(known, predicted[np.arange(len(truth)), np.where(known, truth, 0)], 0.0)
    return {
        "accuracy": np.average(predicted.argmax(axis=1) == truth, weights=weights),
        "log_loss": np.average(-np.log(np.maximum(given, _LEAST_PROBABILITY)), weights=weights),
        "auc": _mean_auc(truth, predicted, weights),
    } | _imbalance_figures(truth, predicted, weights)


def _imbalance_figures(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> Figures:
    """Nothing unless a class is rare. Of two classes, they describe that one; of more, their mean."""
    from sklearn.metrics import average_precision_score, precision_recall_curve

    shares = baseline_of(truth, predicted.shape[1], weights)
    present = np.flatnonzero(shares)
    if len(present) < 2 or shares[present].min() * len(present) >= _RARE_SHARE:
        return {}
    judged = present if len(shares) > 2 else [rare := shares.argmin()]
    areas = [average_precision_score(truth == k, predicted[:, k], sample_weight=weights) for k in judged]
    if len(shares) > 2:
        return {"pr_auc": float(np.mean(areas))}
    sign = 1 if rare else -1  # The threshold is on the second class's probability, whichever is rare.
    precision, recall, cuts = precision_recall_curve(
        truth == rare, sign * predicted[:, 1], sample_weight=weights
    )
    f1 = 2 * (precision * recall)[:-1] / np.maximum(precision + recall, _LEAST_PROBABILITY)[:-1]
    best = f1.argmax()
    left_out = sign * cuts[best - 1] if best else 1.0 - rare
    return {
        "pr_auc": areas[0],
        "best_f1": f1[best],
        "threshold": _roundest_between(left_out, sign * cuts[best]),
    }


def _roundest_between(one: float, other: float) -> float:
    middle = float(one + other) / 2
    rounded = (round(middle, digits) for digits in range(1, 17))
    return next((number for number in rounded if min(one, other) < number < max(one, other)), middle)


def _mean_auc(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> float:
    """Each class that occurs against the rest, averaged."""
    from sklearn.metrics import roc_auc_score  # Slow to import, and reading saved figures needs none of it.

    present = np.flatnonzero(np.bincount(truth))
    if len(present) < 2:
        return math.nan
    if predicted.shape[1] == 2 and present.tolist() == [0, 1]:
        present = present[1:]  # Both classes have the same area.
    ranked = present[present < predicted.shape[1]]
    return float(np.mean([roc_auc_score(truth == k, predicted[:, k], sample_weight=weights) for k in ranked]))
