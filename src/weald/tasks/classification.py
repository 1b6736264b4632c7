"""Targets that are labels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from weald.forest.settings import Targets, leaf_width
from weald.limits import MAX_CLASSES
from weald.tables.levels import LevelCodes, level_of
from weald.tasks.class_metrics import class_metrics, class_shares, probability_of
from weald.tasks.links import Identity, Logistic
from weald.tasks.losses import LogLoss
from weald.tasks.targets import read_weights, refuse_first, refuse_missing, target_columns
from weald.tasks.task import Metrics, Task
from weald.wording import printable

_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True, eq=False)
class Classification(Task):
    """In the truth, a label that the model does not know has the index after the last class."""

    classes: tuple[np.ndarray, ...] = ()  # Each target's sorted labels.

    kind, loss, criterion = "classification", LogLoss(), "gini"
    scorings = {  # noqa: RUF012
        "r2": "drop in R² of the probabilities",
        "accuracy": "drop in accuracy",
        "log_loss": "rise in log loss",
    }
    headline, baseline_title, quantity = "log_loss", "Always the majority", "probability of {}"

    @classmethod
    def learn(cls, y: Any, n_rows: int) -> tuple[Self, np.ndarray]:
        names, values = target_columns(y, n_rows)
        refuse_missing(values)
        classes, indices = zip(*map(_number_labels, values.T), strict=True)
        return cls(names, classes=classes)._checked(n_rows), np.array(indices).T

    @classmethod
    def union(cls, tasks: Sequence[Self]) -> Self:
        by_target = zip(*(task.classes for task in tasks), strict=True)
        classes = tuple(_number_labels(np.concatenate(labels))[0] for labels in by_target)
        return replace(tasks[0], classes=classes)._checked(None)

    def _checked(self, n_rows: int | None) -> Self:
        """Each leaf holds a probability for every class, so memory would grow as their number squared."""
        for name, count in zip(self.names, self.n_classes, strict=True):
            if count > MAX_CLASSES or (n_rows and count > max(n_rows // 2, 1000)):
                raise ValueError(
                    f"The target {name!r} has {count:,} classes{f' in {n_rows:,} rows' if n_rows else ''}, "
                    f"so it looks like an id or a quantity. The limit is {MAX_CLASSES:,} classes, and above "
                    "1,000 they need two rows each on average. For a quantity, use regression."
                )
        return self

    def recode(self, other: Self, truth: np.ndarray) -> np.ndarray:
        columns = []
        for classes, labels, indices in zip(self.classes, other.classes, truth.T, strict=True):
            places = np.array(label_indices(labels.tolist(), classes), np.int32)
            if places.min() == len(classes):
                example = labels.tolist()[0]
                raise ValueError(f"y has labels such as {example!r}, and none of the model's classes.")
            columns.append(places[indices])
        return np.column_stack(columns)

    def targets(self, truth: np.ndarray, weights: np.ndarray | None = None) -> Targets:
        return Targets(truth.T, self.n_classes, weights)

    def examples(self, truth: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        distinct, which = distinct_rows(truth)
        return distinct, np.bincount(which, weights)

    def under_its_loss(self, truth: np.ndarray) -> Self:
        if self.n_classes == (1,):
            raise ValueError(f"y holds only one class, {self.outputs[0]!r}. Add rows of another.")
        return replace(self, link=self.loss.link)

    def perfect_scores(self, truth: np.ndarray) -> np.ndarray:
        if self.width == 1:
            return (truth == 1).astype(np.float64)
        return np.hstack(
            [own[:, None] == np.arange(count) for own, count in zip(truth.T, self.n_classes, strict=True)],
            dtype=np.float64,
        )

    def of_means(self) -> Self:
        return replace(self, link=Identity())

    def strata(self, truth: np.ndarray) -> np.ndarray:
        return distinct_rows(truth)[1]

    def weigh(self, class_weight: Any, truth: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        """Any string gives each class the same total weight."""
        if class_weight is None:
            return weights
        product = np.ones(len(truth)) if weights is None else weights.astype(np.float64)
        if not isinstance(class_weight, str):
            from sklearn.utils.class_weight import compute_sample_weight

            labels = np.column_stack(list(map(np.take, self.classes, truth.T, strict=True)))
            return read_weights(product * compute_sample_weight(class_weight, labels), len(product))
        for indices in truth.T:
            totals = np.bincount(indices, weights)
            product *= totals.sum() / (len(totals) * np.where(totals > 0, totals, 1.0))[indices]
        return product

    def difference_from(self, other: Task) -> str | None:
        agree = isinstance(other, Classification) and all(
            map(np.array_equal, self.classes, other.classes, strict=False)
        )
        return super().difference_from(other) or (None if agree else "classes")

    @cached_property
    def n_classes(self) -> tuple[int, ...]:
        return tuple(map(len, self.classes))

    @property
    def width(self) -> int:
        return leaf_width(len(self.names), self.n_classes)

    @property
    def pure_leaves_per_row(self) -> float | None:
        return 1 - 1 / max(self.n_classes[0], 2) if len(self.names) == 1 else None

    def predict(self, scores: np.ndarray) -> np.ndarray:
        if self.n_classes == (2,):  # The same as the argmax, and many times quicker.
            second = self.link(scores)[..., 0]
            return self.classes[0].take((second > 1.0 - second).view(np.uint8))
        pairs = zip(self.classes, self.estimates(scores), strict=True)
        labels = [classes[shares.argmax(axis=-1)] for classes, shares in pairs]
        return np.stack(labels, axis=-1) if len(labels) > 1 else labels[0]

    def estimates(self, scores: np.ndarray) -> list[np.ndarray]:
        shares = self.estimates_by_output(scores)
        if len(self.classes) == 1:
            return [shares]
        return np.split(shares, np.cumsum(self.n_classes[:-1]), axis=-1)

    def confidences(self, scores: np.ndarray) -> np.ndarray:
        highest = [shares.max(axis=-1) for shares in self.estimates(scores)]
        return np.stack(highest, axis=-1) if len(highest) > 1 else highest[0]

    @property
    def outputs(self) -> tuple[Any, ...]:
        if len(self.classes) == 1:
            return tuple(self.classes[0].tolist())
        pairs = zip(self.names, self.classes, strict=True)
        return tuple(f"{name}={label}" for name, labels in pairs for label in labels.tolist())

    def estimates_by_output(self, scores: np.ndarray) -> np.ndarray:
        return self._with_first_class(self.link(scores), 1.0)

    def scores_by_output(self, scores: np.ndarray, are_changes: bool) -> np.ndarray:
        return self._with_first_class(scores, 0.0 if are_changes or self.link == Logistic() else 1.0)

    def _with_first_class(self, numbers: np.ndarray, total: float) -> np.ndarray:
        """Two classes are scored by the second alone. The first has what is left of `total`."""
        if numbers.shape[-1] > 1:
            return numbers
        return np.concatenate([total - numbers, numbers][: self.n_classes[0]], axis=-1)

    @property
    def usual_outputs(self) -> list[int]:
        return [1] if self.n_classes == (2,) else super().usual_outputs

    def label(self, target: int, value: Any) -> Any:
        return self.classes[target].tolist()[value]

    def leading_output(self, scores_by_output: np.ndarray) -> int:
        """The second of two classes, and of more the likeliest."""
        count = self.n_classes[0]
        return 1 if count == 2 else int(scores_by_output[:, :count].mean(axis=0).argmax())

    @property
    def score_names(self) -> tuple[str, ...]:
        form = self.quantity
        if self.link == Logistic():
            form = "log odds of {}" if self.width == 1 else "softmax score of {}"
        return tuple(form.format(printable(label)) for label in self.outputs)

    def describe(self) -> dict[str, Any]:
        classes = [labels.tolist() for labels in self.classes]
        return {"log_target": False, "classes": classes if len(classes) > 1 else classes[0]}

    def baseline(self, truth: np.ndarray, weights: np.ndarray | None, target: int = 0) -> np.ndarray:
        return class_shares(truth, self.n_classes[target], weights)

    def metrics(self, truth: np.ndarray, estimates: np.ndarray, weights: np.ndarray | None) -> Metrics:
        return class_metrics(truth, estimates, weights)

    def distances(self, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(self.row_losses("brier", truth, scores), 0.0))

    def deviations(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        squares = np.zeros(truth.shape)
        for own, indices in zip(squares.T, truth.T, strict=True):
            if np.count_nonzero(shares := np.bincount(indices, weights)) > 1:
                own[:] = 1 - 2 * shares[indices] + np.sum(shares**2)
        return np.sqrt(np.maximum(squares, 0.0))

    def differences(self, ones: np.ndarray, others: np.ndarray) -> np.ndarray:
        return (ones != others).mean(axis=1)

    def row_losses(self, scoring: str, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        losses = np.empty((*scores.shape[:2], len(self.names)))
        for target, (shares, indices) in enumerate(zip(self.estimates(scores), truth.T, strict=True)):
            if scoring == "accuracy":  # Rounding keeps ties tied.
                losses[..., target] = np.round(shares, 12).argmax(axis=-1) != indices[:, None]
            elif scoring == "log_loss":
                losses[..., target] = -np.log(np.maximum(probability_of(indices, shares), _LEAST_PROBABILITY))
            else:
                squares = np.einsum("...k,...k", shares, shares)
                losses[..., target] = squares - 2 * probability_of(indices, shares) + 1
        return losses

    @property
    def error_titles(self) -> tuple[str, str]:
        return "Brier score", "log loss"

    def error(self, distances: np.ndarray, weights: np.ndarray | None, target: int = 0) -> float:
        """By custom, the Brier score of two classes counts only one of them."""
        return super().error(distances, weights) ** 2 / (2 if self.n_classes[target] == 2 else 1)

    def features_per_split(self, n_features: int) -> tuple[float, float]:
        return math.sqrt(n_features), min(3 * math.sqrt(n_features), 0.7 * n_features)


def label_indices(labels: Iterable[Any], classes: np.ndarray) -> list[int]:
    """Labels match classes as cells match levels. One that matches none gets the index `len(classes)`."""
    exact = {label: index for index, label in enumerate(classes.tolist())}
    loose = LevelCodes(tuple(map(level_of, exact)))
    return [exact[label] if label in exact else loose.code_of(label) for label in labels]


def distinct_rows(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of class indices, and which of them each row is."""
    if indices.shape[1] > 1:
        return np.unique(indices, axis=0, return_inverse=True)
    present = np.bincount(indices[:, 0]) > 0  # Far quicker than a sort.
    return np.flatnonzero(present)[:, None], (present.cumsum(dtype=np.int32) - 1)[indices[:, 0]]


def _number_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels and each row's index among them, without sorting the rows."""
    if labels.dtype == object:
        distinct = set(labels)
        if not all(isinstance(label, str) for label in distinct):
            typed = np.array(labels.tolist())
            if typed.dtype.kind not in "biuf":
                raise ValueError("Unknown label type: labels must be all text, or all numbers.")
            return _number_labels(typed)
        index_of = {label: index for index, label in enumerate(sorted(distinct))}
        return np.array(list(index_of), object), np.fromiter(map(index_of.get, labels), np.int32, len(labels))
    if labels.dtype.kind == "f":
        problem = "Unknown label type: continuous. Row {row} has the label {value}."
        refuse_first(labels != np.floor(labels), labels, f"{problem} For numbers, use a regressor.")
    if labels.dtype.kind in "biuf" and labels.min() >= 0 and labels.max() < MAX_CLASSES:
        present, indices = distinct_rows(labels.astype(np.intp, copy=False)[:, None])
        return present[:, 0].astype(labels.dtype), indices
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels).astype(np.int32)
