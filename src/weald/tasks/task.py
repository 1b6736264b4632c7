"""What the rest of weald may ask about a target."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from weald.forest.settings import Targets
from weald.tasks.links import Identity, Link
from weald.tasks.losses import Loss
from weald.wording import listed, printable

Metrics = dict[str, float]
METRIC_TITLES = {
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
    "bias": "Bias",
    "total": "Predicted total / true",
    "coverage": "Coverage at 90%",
    "width": "Median width",
    "set_size": "Classes in a set",
}
HIGHER_IS_BETTER = {"r2", "accuracy", "auc", "pr_auc", "best_f1"}


def metric_in_words(name: str, value: float | None) -> str:
    if value is None:
        return ""
    if name not in ("mae", "rmse", "bias", "width"):  # Only these have the target's units, and so any size.
        return f"{value:z.4f}"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:#.4g}".rstrip(".")


def root_mean_square(errors: np.ndarray, weights: np.ndarray | None) -> float:
    scale = np.abs(errors).max() or 1.0  # Squares of the errors themselves could overflow.
    return float(scale * np.sqrt(np.average((errors / scale) ** 2, weights=weights)))


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """The targets' names, and how they pass between three forms.

    `y` is as the user gives it. `truth` is (rows, targets): numbers in the user's units, or class indices.
    `scores` are what a model adds up before its link, with a last axis of `width`.
    """

    names: tuple[str, ...]
    link: Link = field(default_factory=Identity)

    kind: ClassVar[str]
    loss: ClassVar[Loss]
    criterion: ClassVar[str]  # The trees' usual one.
    scorings: ClassVar[dict[str, str]]  # Those of permutation importance, with their titles.
    headline: ClassVar[str]  # The metric that stands for all, where there is room for one.
    baseline_title: ClassVar[str]
    quantity: ClassVar[str]  # How a plot names one of `outputs`.

    @classmethod
    @abstractmethod
    def learn(cls, y: Any, n_rows: int) -> tuple[Self, np.ndarray]:
        """The task that `y` sets, and its truth."""

    @classmethod
    def union(cls, tasks: Sequence[Self]) -> Self:
        """The task of a whole table, from those of its partitions."""
        return tasks[0]

    def recode(self, other: Self, truth: np.ndarray) -> np.ndarray:
        """Another task's truth in this one's coding."""
        return truth

    def encode(self, y: Any, n_rows: int) -> np.ndarray:
        """The truth of new rows."""
        other, truth = self.learn(y, n_rows)
        if len(other.names) != len(self.names):
            raise ValueError(f"y has {len(other.names)} columns, but the model predicts {len(self.names)}.")
        return self.recode(other, truth)

    @abstractmethod
    def targets(self, truth: np.ndarray, weights: np.ndarray | None = None) -> Targets:
        """What trees are grown on."""

    @abstractmethod
    def examples(self, truth: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """A few rows of truth, and their weights, that have the range and the totals of all."""

    @abstractmethod
    def under_its_loss(self, truth: np.ndarray) -> Self:
        """The task as AutoForest fits it, with scores that `loss` can judge."""

    @abstractmethod
    def perfect_scores(self, truth: np.ndarray) -> np.ndarray:
        """What a perfect plain forest would predict: (rows, width)."""

    def of_means(self) -> Self:
        """The task whose scores are means of `perfect_scores`."""
        return self

    def strata(self, truth: np.ndarray) -> np.ndarray:
        """Each row's stratum. A holdout takes the same share of each."""
        return np.zeros(len(truth), np.intp)

    def weigh(self, class_weight: Any, truth: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        """The row weights times those of their classes, if there are any."""
        return weights

    def difference_from(self, other: Task) -> str | None:
        """What keeps the scores of two tasks from being averaged, if anything does."""
        if other.kind != self.kind:
            return "task"
        if len(other.names) != len(self.names):
            return "number of outputs"
        return "log target" if other.link != self.link else None

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    def pure_leaves_per_row(self) -> float | None:
        """In a full tree on pure noise, if its leaves share a few stored values. Otherwise None."""
        return None

    @abstractmethod
    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Numbers or labels. The last axis is dropped unless there are several targets."""

    @abstractmethod
    def estimates(self, scores: np.ndarray) -> list[np.ndarray]:
        """For each target, its predicted numbers, or its probabilities along a last axis."""

    def confidences(self, scores: np.ndarray) -> np.ndarray | None:
        """The probability of what `predict` gives, in its shape. None if there is no such thing."""
        return None

    @property
    @abstractmethod
    def outputs(self) -> tuple[Any, ...]:
        """The things that have a score to explain: targets' names, classes, or "target=class"."""

    @abstractmethod
    def estimates_by_output(self, scores: np.ndarray) -> np.ndarray:
        """The same as `estimates`, along one last axis for `outputs`."""

    def scores_by_output(self, scores: np.ndarray, are_changes: bool) -> np.ndarray:
        """Scores, or changes in them, with a last axis for `outputs`."""
        return scores

    def squeeze(self, by_output: np.ndarray) -> Any:
        """Drops the last axis if the model predicts one number."""
        return by_output

    @property
    def usual_outputs(self) -> list[int]:
        """Those of `outputs` that are worth showing unasked."""
        return list(range(len(self.outputs)))

    def leading_output(self, scores_by_output: np.ndarray) -> int:
        """The one to show for these rows, if there is room for no more."""
        return 0

    def label(self, target: int, value: Any) -> Any:
        """A value of the truth as the user gave it."""
        return value

    @property
    def bound_names(self) -> list[str]:
        """Of the columns that hold intervals."""
        return [f"{name}_{end}" for name in self.names for end in ("lower", "upper")]

    def output_index(self, output: Any) -> int:
        """An output may also be given as text, as on a command line."""
        for index, own in enumerate(self.outputs):
            if output == own or output == str(own):
                return index
        known = listed(list(map(printable, self.outputs)), 12)
        raise ValueError(f"The model has no class or output {output!r}. It has {known}.")

    @property
    @abstractmethod
    def score_names(self) -> tuple[str, ...]:
        """For each of `outputs`, such as "price", "log(price)" or "log odds of yes"."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The entries `log_target` and `classes` of a model's summary."""

    @abstractmethod
    def baseline(self, truth: np.ndarray, weights: np.ndarray | None, target: int = 0) -> np.ndarray:
        """The best estimate of one target that ignores the features."""

    @abstractmethod
    def metrics(self, truth: np.ndarray, estimates: np.ndarray, weights: np.ndarray | None) -> Metrics:
        """Of one target's column of truth. A metric that these rows do not define is absent or NaN."""

    @abstractmethod
    def distances(self, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """How far off each prediction is, on the scale of the fit: (rows, versions, targets).

        `scores` has several versions of each row. For classes it is the root of the Brier score.
        """

    @abstractmethod
    def deviations(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The `distances` of the best constant, as (rows, targets). The weights sum to 1."""

    @abstractmethod
    def differences(self, ones: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How far apart two lists of truth are in each row, on the scale of the fit."""

    def row_losses(self, scoring: str, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Under one of `scorings` other than "r2", in the shape of `distances`."""
        return self.distances(truth, scores)

    @property
    @abstractmethod
    def error_titles(self) -> tuple[str, str]:
        """What a reported squared distance is called, and what the reported loss is."""

    def error(self, distances: np.ndarray, weights: np.ndarray | None, target: int = 0) -> float:
        """One target's distances as one figure."""
        return root_mean_square(distances, weights)

    @abstractmethod
    def features_per_split(self, n_features: int) -> tuple[float, float]:
        """A small and a large number, between which the best one usually lies."""
