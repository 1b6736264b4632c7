"""One target's true values beside its predictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from weald.insight.metrics import Assessment, assess, baseline_of, figures
from weald.insight.report.scoring import Scored
from weald.model.model import Model
from weald.model.outputs import Exp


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
    def of(cls, model: Model, output: int, rows: Scored) -> "Outcomes":
        outputs, linked = model.outputs, model.link(rows.scores)
        labels = outputs.classes[output].tolist() if outputs.classes else []
        predicted = outputs.probabilities(linked)[output] if labels else linked[:, output]
        offset = model.link.offset if isinstance(model.link, Exp) else None
        return cls(outputs.names[output], labels, offset, rows.truth[:, output], predicted, rows.weights)

    def assess(self, method: str, baseline: Sequence[float] = ()) -> Assessment:
        guess = np.array(baseline) if baseline else baseline_of(self.truth, len(self.labels), self.weights)
        return assess(method, self.truth, self.predicted, guess, self.weights)

    @property
    def loss_name(self) -> str:
        if self.labels:
            return "Brier score"
        return "RMSE" if self.log_offset is None else "RMSE of the log target"

    def is_class(self) -> np.ndarray:
        return self.truth[:, None] == np.arange(len(self.labels))

    def misses(self) -> np.ndarray:
        """How far off each row is, on the scale of the fit. For classes, its Brier score."""
        if self.labels:  # Not log loss, which a few trees' probabilities of 0 make infinite.
            squares = np.square(self.predicted - self.is_class()).sum(axis=1)
            return squares / 2 if len(self.labels) == 2 else squares
        if self.log_offset is None:
            return np.abs(self.predicted - self.truth)
        return np.abs(np.log((self.predicted + self.log_offset) / (self.truth + self.log_offset)))

    def loss(self) -> float:
        misses = self.misses()
        if self.labels:
            return float(np.average(misses, weights=self.weights))
        return figures(np.zeros_like(misses), misses, self.weights).get("rmse", math.nan)
