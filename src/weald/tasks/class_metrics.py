"""Metrics of class probabilities. `truth` holds indices, and `predicted` is (rows, classes)."""

import math

import numpy as np

from weald.tasks.task import Metrics

_LEAST_PROBABILITY = 1e-15
_RARE_SHARE = 0.5  # Of an equal share: under a quarter of the rows, for two classes.


def class_shares(truth: np.ndarray, count: int, weights: np.ndarray | None) -> np.ndarray:
    totals = np.bincount(truth, weights, count)[:count]
    return totals / (totals.sum() or 1.0)


def probability_of(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Of each row's own class, and 0 for an unknown one. `predicted` may have more axes in the middle."""
    given = predicted[np.arange(len(truth)), ..., np.minimum(truth, predicted.shape[-1] - 1)]
    given[truth >= predicted.shape[-1]] = 0.0
    return given


def class_metrics(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> Metrics:
    given = probability_of(truth, predicted)
    return {
        "accuracy": np.average(predicted.argmax(axis=1) == truth, weights=weights),
        "log_loss": np.average(-np.log(np.maximum(given, _LEAST_PROBABILITY)), weights=weights),
        "auc": _mean_auc(truth, predicted, weights),
    } | _imbalance_metrics(truth, predicted, weights)


def _imbalance_metrics(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> Metrics:
    """Nothing unless a class is rare. Of two classes, they describe that one; of more, their mean."""
    from sklearn.metrics import average_precision_score, precision_recall_curve

    shares = class_shares(truth, predicted.shape[1], weights)
    present = np.flatnonzero(shares)
    if len(present) < 2 or shares[present].min() * len(present) >= _RARE_SHARE:
        return {}
    judged = present if len(shares) > 2 else [rare := shares.argmin()]
    areas = [average_precision_score(truth == k, predicted[:, k], sample_weight=weights) for k in judged]
    if len(shares) > 2:
        return {"pr_auc": float(np.mean(areas))}
    sign = 1 if rare else -1  # The threshold is on the second class's probability, whichever is rare.
    is_rare, scores = truth == rare, sign * predicted[:, 1]
    precision, recall, cuts = precision_recall_curve(is_rare, scores, sample_weight=weights)
    f1 = 2 * (precision * recall)[:-1] / np.maximum(precision + recall, _LEAST_PROBABILITY)[:-1]
    best = f1.argmax()
    left_out = sign * cuts[best - 1] if best else 1.0 - rare
    threshold = _roundest_between(left_out, sign * cuts[best])
    return {"pr_auc": areas[0], "best_f1": f1[best], "threshold": threshold}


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
