"""Metrics of class probabilities. `truth` holds indices, and `predicted` is (rows, classes)."""

from typing import NamedTuple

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
    """Areas are of each class that occurs against the rest, averaged. PR-AUC is there if a class is rare."""
    weights = np.ones(len(truth)) if weights is None else weights / weights.max()
    given, shares = probability_of(truth, predicted), class_shares(truth, predicted.shape[1], weights)
    biases = np.average(predicted, 0, weights) - shares
    found = {
        "accuracy": np.average(predicted.argmax(axis=1) == truth, weights=weights),
        "log_loss": np.average(-np.log(np.maximum(given, _LEAST_PROBABILITY)), weights=weights),
    }
    present, is_binary = np.flatnonzero(shares), len(shares) == 2 and truth.max() < 2
    if len(present) and truth.min() < truth.max():
        # Of two classes the rare one is judged, by the second's probability, on which thresholds are set.
        rare = int(shares.argmin())
        scores = (
            {rare: (1 if rare else -1) * predicted[:, 1]}
            if is_binary
            else {k: predicted[:, k] for k in present}
        )
        curves = [_Curve.of(truth == k, own, weights) for k, own in scores.items()]
        found["auc"] = np.mean([curve.roc_area for curve in curves])
        if len(present) > 1 and shares[present].min() * len(present) < _RARE_SHARE:
            found["pr_auc"] = np.mean([curve.average_precision for curve in curves])
            found |= _best_f1(curves[0], rare) if is_binary else {}
    return found | {"bias": biases[1] if len(shares) == 2 else biases[np.abs(biases).argmax()]}


class _Curve(NamedTuple):
    """For each distinct score, falling: the weight of the rows from there up, in a class and outside it."""

    cuts: np.ndarray
    hits: np.ndarray
    false_alarms: np.ndarray

    @classmethod
    def of(cls, is_member: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> _Curve:
        if scores.min() == scores.max():  # A baseline's.
            return cls(
                scores[:1], np.array([weights[is_member].sum()]), np.array([weights[~is_member].sum()])
            )
        order = np.argsort(-scores)
        scores, inside, weights = scores[order], (weights * is_member)[order], weights[order]
        lasts = np.append(scores[1:] != scores[:-1], True)
        return cls(scores[lasts], inside.cumsum()[lasts], (weights - inside).cumsum()[lasts])

    @property
    def roc_area(self) -> float:
        hits, false_alarms = np.append(0.0, self.hits), np.append(0.0, self.false_alarms)
        return float(np.trapezoid(hits, false_alarms) / hits[-1] / false_alarms[-1])

    @property
    def average_precision(self) -> float:
        return float(
            np.sum(np.diff(self.hits, prepend=0.0) * self.hits / (self.hits + self.false_alarms))
            / self.hits[-1]
        )


def _best_f1(curve: _Curve, rare: int) -> Metrics:
    f1 = 2 * curve.hits / (curve.hits + curve.false_alarms + curve.hits[-1])
    best, sign = len(f1) - 1 - f1[::-1].argmax(), 1 if rare else -1
    left_out = sign * curve.cuts[best + 1] if best + 1 < len(f1) else 1.0 - rare
    return {"best_f1": f1[best], "threshold": _roundest_between(left_out, sign * curve.cuts[best])}


def _roundest_between(one: float, other: float) -> float:
    middle = float(one + other) / 2
    rounded = (round(middle, digits) for digits in range(1, 17))
    return next((number for number in rounded if min(one, other) < number < max(one, other)), middle)
