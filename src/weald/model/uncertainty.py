"""What a model has learned about its own errors. `evaluation.conformal` fills it in."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from weald.forest.forest import Forest
from weald.tables.features import Features

MOST_ROWS = 50_000  # Calibrating on more would move a coverage of 0.9 by about 0.001.
ROUNDING = 2.0**-44  # Relative. The mean of a thousand equal leaves can be this far from their value.


@dataclass(frozen=True, eq=False)
class ErrorQuantiles:
    """A new row's nonconformity is at most `values[i]`, with a chance of at least `coverages[i]`."""

    coverages: np.ndarray  # Both rise.
    values: np.ndarray

    def at_or_beyond(self, coverage: float, overall: float) -> float:
        """For a band of rows. If it has too few for this coverage, its largest value or that of all rows."""
        return self.at(coverage) if self.reaches(coverage) else max(overall, self.values[-1])

    def reaches(self, coverage: float) -> bool:
        return bool(coverage - ROUNDING <= self.coverages[-1])

    def at(self, coverage: float) -> float:
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"coverage must be above 0 and below 1, such as 0.9, but it is {coverage!r}.")
        if not self.reaches(coverage):
            raise ValueError(_too_few_rows(coverage, self.coverages[-1]))
        return float(self.values[self.coverages.searchsorted(coverage - ROUNDING)])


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
    """For one numeric target, before the link. A row's nonconformity is its absolute error over its scale."""

    edges: np.ndarray  # Rising. A row's bin is the number of these that are below its score.
    scale: Forest  # Predicts the error's relative size from the features and, last, the bin.
    overall: ErrorQuantiles  # Of all rows,
    bands: tuple[ErrorQuantiles, ...]  # and of rows with similar scores.
    band_of_bin: np.ndarray
    lowest: float | None  # Limits that the target was seen to have.
    highest: float | None

    def typical(self, widths: np.ndarray) -> float:
        return float(np.median(widths))

    def around(
        self, features: Features, scores: np.ndarray, coverage: float, n_jobs: int | None
    ) -> np.ndarray:
        """A lower and an upper bound for each row. Its score is always between them."""
        overall = self.overall.at(coverage)
        multiples = np.array([band.at_or_beyond(coverage, overall) for band in self.bands])
        bins = self.edges.searchsorted(scores)
        scales = self.scale.predict(with_bins(features, bins), n_jobs)[:, 0]
        reach = multiples[self.band_of_bin][bins] * scales + ROUNDING * np.abs(scores)
        lower = (scores - reach).clip(self.lowest, None)
        upper = (scores + reach).clip(None, self.highest)
        return np.column_stack([np.minimum(lower, scores), np.maximum(upper, scores)])


@dataclass(frozen=True, eq=False)
class Sets:
    """For one target of classes. A row's nonconformity is that of its true class."""

    overall: ErrorQuantiles

    def typical(self, sizes: np.ndarray) -> float:
        return float(sizes.mean())

    def among(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        return class_nonconformities(probabilities) <= self.overall.at(coverage)


def class_nonconformities(probabilities: np.ndarray) -> np.ndarray:
    """How surprising each class would be. The predicted one is less so than any, so no set is empty."""
    surprises = -probabilities
    surprises[np.arange(len(surprises)), probabilities.argmax(axis=1)] = -1.0
    return surprises


def with_bins(features: Features, bins: np.ndarray) -> Features:
    """The features with one more at the end."""
    if isinstance(features, list):
        return [*features, bins]
    if isinstance(features, np.ndarray):
        # A list of columns needs no copy, but a few rows are quicker to walk as one matrix.
        return np.column_stack([features, bins]) if features.size < 2**20 else [*features.T, bins]
    from scipy import sparse  # Loaded already, since these features are its own.

    return sparse.hstack([features, sparse.csr_array(bins[:, None])], "csr", np.float64)
