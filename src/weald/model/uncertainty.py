"""What a model has learned about its own errors. `evaluation.conformal` fills it in."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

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

    def at_most(self, coverage: float) -> float:
        """The same, or the largest value if the rows were too few."""
        return (
            self.at(min(coverage, self.coverages[-1])) if self.coverages[-1] > 0 else float(self.values[-1])
        )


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
    later: ErrorQuantiles | None = None  # Of rows after the training period, in `units`.

    widens, size_metric = True, "width"

    def typical(self, widths: np.ndarray) -> float:
        return float(np.median(widths))

    @property
    def for_later(self) -> ErrorQuantiles:
        return self.later or ErrorQuantiles(self.overall.coverages, self.overall.values / self._usual)

    @property
    def _usual(self) -> float:
        return max(self.overall.at_most(0.9), self.overall.values[-1] / 1000, ROUNDING)

    def units(self, features: Features, scores: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """About each row's half-width at 90%, inside the training period."""
        return self._usual * self._scales(features, self.edges.searchsorted(scores), n_jobs)

    def _scales(self, features: Features, bins: np.ndarray, n_jobs: int | None) -> np.ndarray:
        return self.scale.predict(with_bins(features, bins), n_jobs)[:, 0]

    def around(
        self,
        features: Features,
        scores: np.ndarray,
        coverage: float,
        widening: np.ndarray,
        is_tracked: bool,
        n_jobs: int | None,
    ) -> np.ndarray:
        """A lower and an upper bound for each row. Its score is always between them.

        A row whose `widening` is 0 is inside the training period. Until `is_tracked`, none is narrower.
        """
        overall, bins = self.overall.at(coverage), self.edges.searchsorted(scores)
        by_band = [band.at_or_beyond(coverage, overall) for band in self.bands]
        multiples = np.array(by_band)[self.band_of_bin][bins]
        lowest, highest = (
            -np.inf if self.lowest is None else self.lowest,
            np.inf if self.highest is None else self.highest,
        )
        if self.later and (is_later := widening > 0).any():
            later = self.later.at_most(coverage) * self._usual * widening
            multiples = np.where(is_later, later if is_tracked else np.maximum(later, multiples), multiples)
            # The future may pass any extreme of the past, but a sign stays.
            lowest = np.where(is_later, 0.0 if lowest >= 0 else -np.inf, lowest)  # type: ignore[assignment]
            highest = np.where(is_later, 0.0 if highest <= 0 else np.inf, highest)  # type: ignore[assignment]
        reach = multiples * self._scales(features, bins, n_jobs) + ROUNDING * np.abs(scores)
        lower, upper = np.maximum(scores - reach, lowest), np.minimum(scores + reach, highest)
        return np.column_stack([np.minimum(lower, scores), np.maximum(upper, scores)])


@dataclass(frozen=True, eq=False)
class Sets:
    """For one target of classes. A row's nonconformity is that of its true class."""

    overall: ErrorQuantiles
    by_class: tuple[ErrorQuantiles, ...] = ()  # Of each class's own rows. Format 1 has none.
    later: ErrorQuantiles | None = None

    widens, size_metric = False, "set_size"

    def typical(self, sizes: np.ndarray) -> float:
        return float(sizes.mean())

    @property
    def for_later(self) -> ErrorQuantiles:
        return self.later or self.overall

    def among(
        self,
        probabilities: np.ndarray,
        coverage: float,
        widening: np.ndarray,
        is_tracked: bool,
        per_class: bool,
    ) -> np.ndarray:
        if per_class and not self.by_class:
            raise ValueError("This model was saved before sets could cover each class. Fit it again.")
        usual, later = self.overall.at(coverage), self.for_later.at_most(coverage)
        limits: list[Any] = [usual, later if is_tracked else max(later, usual)]
        if per_class:
            # Later rows need as much more of each class as they do of all.
            raised = (
                self.overall.coverages[self.overall.values <= later].max(initial=0.0) if later > usual else 0
            )
            limits = [self._class_limits(coverage), self._class_limits(max(coverage, raised))]
        return class_nonconformities(probabilities) <= np.where(widening[:, None] > 0, limits[1], limits[0])

    def _class_limits(self, coverage: float) -> np.ndarray:
        """A class with too few rows to tell is in every set."""
        return np.array([own.at(coverage) if own.reaches(coverage) else 0.0 for own in self.by_class])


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
