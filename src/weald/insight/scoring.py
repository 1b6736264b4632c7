"""The losses that permutation importance compares. Each is a mean over rows, so it has a standard error."""

import numpy as np

from weald.insight.shuffling import Shuffled
from weald.model.model import Model
from weald.model.outputs import Exp

_LEAST_PROBABILITY = 1e-12
_NUMBER_MEASURES = {"r2": "drop in R²", "absolute_error": "rise in mean absolute error"}
_CLASS_MEASURES = {
    "r2": "drop in R² of the probabilities",
    "accuracy": "drop in accuracy",
    "log_loss": "rise in log loss",
}


class Scorer:
    """Judges some rows, whose `weights` sum to 1. A log target is judged on the log scale, as it was fitted.

    R² divides by the target's variance, which is estimated from the same rows. `pulls` has each row's share
    of that variance, less its weight. For the other measures it is zero.
    """

    def __init__(self, model: Model, truth: np.ndarray, weights: np.ndarray, scoring: str) -> None:
        measures = _CLASS_MEASURES if model.outputs.classes else _NUMBER_MEASURES
        if scoring not in measures:
            raise ValueError(f"scoring must be one of {', '.join(map(repr, measures))}, not {scoring!r}.")
        self._model, self._scoring, self.weights = model, scoring, weights
        self.measure = measures[scoring] + " of the log target" * isinstance(model.link, Exp)
        self._truth = truth.astype(np.intp) if model.outputs.classes else _on_score_scale(model, truth)
        squares_of = _class_squares if model.outputs.classes else _number_squares
        units, squares = zip(*(squares_of(column, weights) for column in self._truth.T), strict=True)
        variances = np.sum(weights * np.array(squares), axis=1)
        variances[variances == 0] = 1.0
        self._deviations = np.array(units) * np.sqrt(variances)
        self.pulls = weights * (np.mean(squares / variances[:, None], axis=0) - 1) * (scoring == "r2")

    def rises(self, found: Shuffled, rows: np.ndarray) -> np.ndarray:
        """How much each change raises its row's loss: (entries, donors). `rows` are those shuffled."""
        truth = self._truth[rows]
        after = self._losses(found.scores[found.rows] + found.changes, truth[found.rows])
        return after - self._losses(found.scores, truth)[found.rows]

    def _losses(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """From (rows, donors, width) to (rows, donors), averaged over the outputs."""
        model = self._model
        if not model.outputs.classes:
            errors = scores - truth[:, None]
            losses = np.square(errors / self._deviations) if self._scoring == "r2" else np.abs(errors)
            return losses.mean(axis=-1)
        total = np.zeros(scores.shape[:2])
        for output, shares in enumerate(model.outputs.probabilities(model.link(scores))):
            indices = truth[:, output]
            if self._scoring == "accuracy":
                total += np.round(shares, 12).argmax(axis=-1) != indices[:, None]  # Rounding keeps ties tied.
                continue
            known = np.minimum(indices, shares.shape[-1] - 1)
            right = shares[np.arange(len(shares)), :, known] * (known == indices)[:, None]
            if self._scoring == "log_loss":
                total -= np.log(np.maximum(right, _LEAST_PROBABILITY))
            else:
                total += (np.einsum("...k,...k", shares, shares) - 2 * right) / self._deviations[output] ** 2
        return total / truth.shape[-1]


def _class_squares(indices: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """A unit, and in it each row's squared distance from the mean. A class is a row of zeros with a one."""
    shares = np.bincount(indices, weights)
    return 1.0, (1 - 2 * shares[indices] + np.sum(shares**2)) * (np.count_nonzero(shares) > 1)


def _number_squares(numbers: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    centred = (numbers - np.sum(weights * numbers)) * (numbers.min() < numbers.max())
    unit = np.abs(centred).max() or 1.0
    return unit, (centred / unit) ** 2


def _on_score_scale(model: Model, truth: np.ndarray) -> np.ndarray:
    if not isinstance(model.link, Exp):
        return truth.astype(np.float64)
    shifted = truth + model.link.offset
    if shifted.min() <= 0:
        raise ValueError(f"The model has a log target, so it cannot be judged on the value {truth.min():g}.")
    return np.log(shifted)
