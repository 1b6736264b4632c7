"""What a model predicts: the targets' names and labels, and the link from a score to a prediction."""

from dataclasses import dataclass

import numpy as np

from weald.forest.settings import leaf_width
from weald.model.calibration import Logistic


@dataclass(frozen=True)
class Outputs:
    names: tuple[str, ...]
    classes: tuple[np.ndarray, ...] = ()  # Each output's sorted labels. Empty for regression.

    @property
    def n_classes(self) -> tuple[int, ...]:
        return tuple(map(len, self.classes))

    @property
    def width(self) -> int:
        return leaf_width(len(self.names), self.n_classes)

    def probabilities(self, linked: np.ndarray) -> list[np.ndarray]:
        """For each output, the last axis as one probability per class."""
        if len(self.classes) > 1:
            return np.split(linked, np.cumsum(self.n_classes[:-1]), axis=-1)
        if linked.shape[-1] > 1:
            return [linked]
        return [np.concatenate([1.0 - linked, linked][: len(self.classes[0])], axis=-1)]

    def decide(self, linked: np.ndarray) -> np.ndarray:
        """Numbers, or the likeliest labels. The last axis is dropped unless there are several outputs."""
        if not self.classes:
            return linked if len(self.names) > 1 else linked[..., 0]
        if self.n_classes == (2,):  # The same as the argmax, and many times quicker.
            return self.classes[0].take((linked[..., 0] > 1.0 - linked[..., 0]).view(np.uint8))
        pairs = zip(self.classes, self.probabilities(linked), strict=True)
        labels = [classes[shares.argmax(axis=-1)] for classes, shares in pairs]
        return np.stack(labels, axis=-1) if len(labels) > 1 else labels[0]


@dataclass(frozen=True)
class Identity:
    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores


@dataclass(frozen=True)
class Exp:
    """Undoes a log target. The trees were fitted to log(target + offset)."""

    offset: float = 0.0

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores) - self.offset


Link = Identity | Exp | Logistic
