"""What a model has learned about its own errors. `conformal.calibrate` fills it in."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from weald.forest.forest import Forest
from weald.tables.features import Features

MOST_ROWS = 50_000  # Calibrating on more would move a coverage of 0.9 by about 0.001.
ROUNDING = 2.0**-44  # Relative. The mean of a thousand equal leaves can be this far from their value.


@dataclass(frozen=True, eq=False)
class Ladder:
    """A new row's miss is at most `misses[i]` with a chance of at least `coverages[i]`. Both rise."""

    coverages: np.ndarray
    misses: np.ndarray

    def reaches(self, coverage: float) -> bool:
        return bool(coverage - ROUNDING <= self.coverages[-1])

    def miss_at(self, coverage: float) -> float:
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"coverage must be above 0 and below 1, such as 0.9, but it is {coverage!r}.")
        if not self.reaches(coverage):
            raise ValueError(_too_few_rows(coverage, self.coverages[-1]))
        return float(self.misses[self.coverages.searchsorted(coverage - ROUNDING)])


def _too_few_rows(coverage: float, most: float) -> str:
    needed, counted = math.ceil(coverage / (1 - coverage) - 1e-6), math.floor(most / (1 - most) + 1e-6)
    remedy = ", or fit on more rows" if needed <= MOST_ROWS else f": at most {MOST_ROWS:,} rows are ever used"
    return (
        f"Too few rows were held out for a coverage of {coverage}. It takes {needed:,} independent rows "
        f"of equal weight, and this model's count as {counted:,}. "
        f"Ask for at most {math.floor(1e6 * most + 1e-6) / 1e6:g}{remedy}."
    )


@dataclass(frozen=True, eq=False)
class Intervals:
    """For one numeric output, before the link. A row's miss is its absolute error over its spread."""

    edges: np.ndarray  # Rising. A row's grade is the number of these that are below its score.
    spread: Forest  # Predicts the error's relative size from the features and, last, the grade.
    ladder: Ladder  # Of all rows,
    bands: tuple[Ladder, ...]  # and of rows with similar scores.
    band_of_grade: np.ndarray
    lowest: float | None  # Limits that the target was seen to have.
    highest: float | None

    def around(
        self, features: Features, scores: np.ndarray, coverage: float, n_jobs: int | None
    ) -> np.ndarray:
        """A lower and an upper bound for each row. Its score is always between them."""
        overall = self.ladder.miss_at(coverage)
        misses = np.array(
            [
                band.miss_at(coverage) if band.reaches(coverage) else max(overall, band.misses[-1])
                for band in self.bands
            ]
        )
        grades = self.edges.searchsorted(scores)
        spreads = self.spread.predict(with_grades(features, grades), n_jobs)[:, 0]
        reach = misses[self.band_of_grade][grades] * spreads + ROUNDING * np.abs(scores)
        lower = (scores - reach).clip(self.lowest, None)
        upper = (scores + reach).clip(None, self.highest)
        return np.column_stack([np.minimum(lower, scores), np.maximum(upper, scores)])


@dataclass(frozen=True, eq=False)
class Sets:
    """For one output of classes. A row's miss is that of its true class."""

    ladder: Ladder

    def among(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        return class_misses(probabilities) <= self.ladder.miss_at(coverage)


def class_misses(probabilities: np.ndarray) -> np.ndarray:
    """How surprising each class would be. The predicted one is less so than any, so no set is empty."""
    misses = -probabilities
    misses[np.arange(len(misses)), probabilities.argmax(axis=1)] = -1.0
    return misses


def with_grades(features: Features, grades: np.ndarray) -> Features:
    """The features with one more at the end."""
    if isinstance(features, list):
        return [*features, grades]
    if isinstance(features, np.ndarray):
        # A list of columns needs no copy, but a few rows are quicker to walk as one matrix.
        return np.column_stack([features, grades]) if features.size < 2**20 else [*features.T, grades]
    from scipy import sparse  # Loaded already, since these features are its own.

    return sparse.hstack([features, sparse.csr_array(grades[:, None])], "csr", np.float64)
