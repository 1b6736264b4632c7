"""What a model has learned about its own errors. `conformal.calibrate` fills it in."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from weald.forest.forest import Forest
from weald.tables.features import Features

_ROUNDING = 1e-12  # So that 9 rows in 10 reach a coverage of 0.9.


@dataclass(frozen=True, eq=False)
class Ladder:
    """A new row's miss is at most `misses[i]` with a chance of at least `coverages[i]`. Both rise."""

    coverages: np.ndarray
    misses: np.ndarray

    def reaches(self, coverage: float) -> bool:
        return bool(coverage - _ROUNDING <= self.coverages[-1])

    def miss_at(self, coverage: float) -> float:
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"coverage must be above 0 and below 1, such as 0.9, but it is {coverage!r}.")
        if not self.reaches(coverage):
            most = self.coverages[-1]
            raise ValueError(
                f"Too few rows were held out for a coverage of {coverage}. It takes "
                f"{np.ceil(coverage / (1 - coverage) - 1e-6):,.0f} independent rows, and this model's count as "
                f"{most / (1 - most) + 1e-6:,.0f}. Ask for at most {np.floor(1e6 * most) / 1e6:g}, "
                "or fit on more rows."
            )
        return float(self.misses[self.coverages.searchsorted(coverage - _ROUNDING)])


@dataclass(frozen=True, eq=False)
class Intervals:
    """For one numeric output, before the link. A miss is an absolute error over the row's spread."""

    spread: Forest  # Predicts the size of the error from the features and, last, the score.
    ladder: Ladder

    def around(
        self, features: Features, scores: np.ndarray, coverage: float, n_jobs: int | None
    ) -> np.ndarray:
        reach = (
            self.ladder.miss_at(coverage) * self.spread.predict(with_scores(features, scores), n_jobs)[:, 0]
        )
        return np.column_stack([scores - reach, scores + reach])


@dataclass(frozen=True, eq=False)
class Sets:
    """For one output of classes."""

    ladder: Ladder

    def among(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        return class_misses(probabilities) <= self.ladder.miss_at(coverage)


def class_misses(probabilities: np.ndarray) -> np.ndarray:
    """How surprising each class would be. The predicted one comes first, so that no set is empty."""
    misses = -probabilities
    misses[np.arange(len(misses)), probabilities.argmax(axis=1)] = -2.0
    return misses


def with_scores(features: Features, scores: np.ndarray) -> Features:
    """The features with one more at the end."""
    if isinstance(features, list | np.ndarray):
        return [*(features if isinstance(features, list) else features.T), scores]
    from scipy import sparse  # Loaded already, since these features are its own.

    return sparse.hstack([features, sparse.csr_array(scores[:, None])], "csr", np.float64)
