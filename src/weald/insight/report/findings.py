"""What a report measures about one of a model's targets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from weald.insight.metrics import Assessment, assess, baseline_of, figures
from weald.model.model import Model
from weald.model.outputs import Exp
from weald.tables.features import Features

USUAL_COVERAGE = 0.9
_COVERAGES = 0.5, 0.8, USUAL_COVERAGE, 0.95


class Coverage(NamedTuple):
    """How the intervals or sets for one stated rate did."""

    covered: np.ndarray  # For each row.
    share: float
    size: float  # The median width, or the mean number of classes.


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The scored rows of one target, in the forms of `weald.insight.metrics`."""

    name: str
    labels: list  # The classes. Empty for regression.
    log_offset: float | None  # None unless the trees were fitted to log(target + offset).
    truth: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, model: Model, output: int, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray
    ) -> "Outcomes":
        outputs, linked = model.outputs, model.link(scores)
        name, own = outputs.names[output], truth[:, output]
        if outputs.classes:
            return cls(
                name,
                outputs.classes[output].tolist(),
                None,
                own,
                outputs.probabilities(linked)[output],
                weights,
            )
        offset = model.link.offset if isinstance(model.link, Exp) else None
        return cls(name, [], offset, own, linked[:, output], weights)

    def assess(self, method: str, baseline: Sequence[float] = ()) -> Assessment:
        guess = np.array(baseline) if baseline else baseline_of(self.truth, len(self.labels), self.weights)
        return assess(method, self.truth, self.predicted, guess, self.weights)

    @property
    def loss_name(self) -> str:
        return (
            "Brier score" if self.labels else "RMSE" if self.log_offset is None else "RMSE of the log target"
        )

    def is_class(self) -> np.ndarray:
        return self.truth[:, None] == np.arange(len(self.labels))

    def misses(self) -> np.ndarray:
        """How far off each row is, on the scale of the fit. For classes, its Brier score."""
        if self.labels:  # Not log loss, which a few trees' probabilities of 0 make infinite.
            return np.square(self.predicted - self.is_class()).sum(axis=1) / (
                2 if len(self.labels) == 2 else 1
            )
        if self.log_offset is None:
            return np.abs(self.predicted - self.truth)
        return np.abs(np.log((self.predicted + self.log_offset) / (self.truth + self.log_offset)))

    def loss(self) -> float:
        misses = self.misses()
        if self.labels:
            return float(np.average(misses, weights=self.weights))
        return figures(np.zeros_like(misses), misses, self.weights).get("rmse", math.nan)


def measure_coverages(
    model: Model, output: int, features: Features, scores: np.ndarray, outcomes: Outcomes, n_jobs: int | None
) -> dict[float, Coverage]:
    """For each stated rate that the model was calibrated on enough rows for."""
    found = {}
    for rate in _COVERAGES:
        if not (model.uncertainty and model.uncertainty[output].ladder.reaches(rate)):
            break
        if outcomes.labels:
            sets = model.sets(scores, rate)[output]
            covered, size = (sets & outcomes.is_class()).any(axis=1), sets.sum(axis=1).mean()
        else:
            lower, upper = (
                model.intervals(features, scores, rate, n_jobs).reshape(len(scores), -1, 2)[:, output].T
            )
            covered, size = (lower <= outcomes.truth) & (outcomes.truth <= upper), np.median(upper - lower)
        found[rate] = Coverage(covered, float(np.average(covered, weights=outcomes.weights)), float(size))
    return found
