"""Targets that are numbers."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from weald.forest.settings import Targets
from weald.tasks.links import Exp
from weald.tasks.losses import SquaredError
from weald.tasks.targets import refuse_first, refuse_missing, target_columns
from weald.tasks.task import Metrics, Task, root_mean_square
from weald.wording import printable


class Regression(Task):
    kind, loss, criterion = "regression", SquaredError(), "squared_error"
    scorings = {"r2": "drop in R²", "absolute_error": "rise in mean absolute error"}  # noqa: RUF012
    headline, baseline_title, quantity = "rmse", "Always the mean", "predicted {}"

    @classmethod
    def learn(cls, y: Any, n_rows: int) -> tuple[Self, np.ndarray]:
        names, values = target_columns(y, n_rows)
        if values.dtype.kind not in "biuf":
            refuse_missing(values)
        try:
            numbers = values.astype(np.float64, copy=False)
        except (TypeError, ValueError) as error:
            problem = f"A regression target must be numbers ({error})."
            raise ValueError(f"{problem} For labels, use a classifier.") from None
        refuse_missing(numbers)
        return cls(names), numbers

    def with_log_link(self, truth: np.ndarray) -> Self:
        """Trees will fit log(y), or log(1 + y) if any is zero."""
        refuse_first(truth < 0, truth, "A log target cannot be negative, but row {row} has {value}.")
        return replace(self, link=Exp(offset=float(truth.min() == 0)))

    def targets(self, truth: np.ndarray, weights: np.ndarray | None = None) -> Targets:
        return Targets(self.link.inverse(truth).T, weights=weights)

    def under_its_loss(self, truth: np.ndarray) -> Self:
        """A blend can overshoot, so a target that is never negative gets a floor."""
        link: Any = self.link
        return replace(self, link=replace(link, lowest=0.0)) if truth.min() >= 0 else self

    def perfect_scores(self, truth: np.ndarray) -> np.ndarray:
        return self.link.inverse(truth)

    def examples(self, truth: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        total = len(truth) if weights is None else weights.sum()
        return np.array([truth.min(axis=0), truth.max(axis=0)]), np.array([total, 0])

    @property
    def width(self) -> int:
        return len(self.names)

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return self.link(scores if len(self.names) > 1 else scores[..., 0])

    def estimates(self, scores: np.ndarray) -> list[np.ndarray]:
        return list(np.moveaxis(self.link(scores), -1, 0))

    @property
    def outputs(self) -> tuple[Any, ...]:
        return self.names

    def estimates_by_output(self, scores: np.ndarray) -> np.ndarray:
        return self.link(scores)

    def squeeze(self, by_output: np.ndarray) -> Any:
        return by_output if len(self.names) > 1 else by_output[..., 0][()]

    @property
    def score_names(self) -> tuple[str, ...]:
        form = "{}"
        if isinstance(self.link, Exp):
            form = f"log({self.link.offset:g} + {{}})" if self.link.offset else "log({})"
        return tuple(form.format(printable(name)) for name in self.names)

    def describe(self) -> dict[str, Any]:
        return {"log_target": isinstance(self.link, Exp), "classes": None}

    def baseline(self, truth: np.ndarray, weights: np.ndarray | None, target: int = 0) -> np.ndarray:
        return np.average(truth, weights=weights, keepdims=True)

    def metrics(self, truth: np.ndarray, estimates: np.ndarray, weights: np.ndarray | None) -> Metrics:
        errors = estimates - truth
        mae = np.average(np.abs(errors), weights=weights)
        found = {"mae": mae, "rmse": root_mean_square(errors, weights)}
        if truth.min() < truth.max():
            deviation = root_mean_square(truth - self.baseline(truth, weights), weights)
            found["r2"] = 1 - (found["rmse"] / deviation) ** 2
        if truth.min() >= 0:
            found["rmsle"] = root_mean_square(np.log1p(np.maximum(estimates, 0)) - np.log1p(truth), weights)
        found["bias"] = np.average(errors, weights=weights)
        if isinstance(self.link, Exp) and (mean := self.baseline(truth, weights)[0]) > 0:
            found["total"] = 1 + found["bias"] / mean
        return found

    def distances(self, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.abs(scores - self.link.inverse(truth)[:, None])

    def deviations(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        values = self.link.inverse(truth)
        varies = values.min(axis=0) < values.max(axis=0)  # The mean of equal numbers may be rounded.
        return np.abs(values - np.sum(weights[:, None] * values, axis=0)) * varies

    def differences(self, ones: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.abs(self.link.inverse(ones) / 2 - self.link.inverse(others) / 2).mean(axis=1)

    @property
    def error_titles(self) -> tuple[str, str]:
        title = "RMSE of the log target" if isinstance(self.link, Exp) else "RMSE"
        return title, title

    def features_per_split(self, n_features: int) -> tuple[float, float]:
        root = math.sqrt(n_features)
        return min(n_features / 4, 6 * root), min(0.6 * n_features, 12 * root)
