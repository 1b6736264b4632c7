"""The link from calibrated class scores to probabilities."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Logistic:
    """One score is the second class's log odds. Several go through a softmax.

    It has no parameters: calibration sets the model's weights and intercept.
    """

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if scores.shape[-1] == 1:
            return 1.0 / (1.0 + np.exp(np.minimum(-scores, 700.0)))
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)
