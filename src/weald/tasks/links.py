"""Links turn scores, which a model adds up, into predictions."""

from dataclasses import dataclass

import numpy as np

from weald import arithmetic


@dataclass(frozen=True)
class Identity:
    lowest: float | None = None  # No prediction is below it.

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.lowest is None else np.maximum(scores, self.lowest)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values


@dataclass(frozen=True)
class Exp:
    """Undoes a log target. The trees were fitted to log(target + offset)."""

    offset: float = 0.0
    lowest: float | None = None

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return Identity(self.lowest)(np.exp(scores) - self.offset)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        if (least := values.min(initial=1.0)) + self.offset <= 0:
            raise ValueError(f"The model has a log target, so it cannot be judged on the value {least:g}.")
        return arithmetic.log(values + self.offset)


@dataclass(frozen=True)
class Logistic:
    """One score is the second class's log odds. Several go through a softmax."""

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if scores.shape[-1] == 1:
            return 1.0 / (1.0 + np.exp(np.minimum(-scores, 700.0)))
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def inverse(self, shares: np.ndarray) -> np.ndarray:
        return arithmetic.log(shares / (1.0 - shares) if shares.shape[-1] == 1 else shares)


Link = Identity | Exp | Logistic
