"""Where a new row lies in time, relative to the training period."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from weald.tables.dates import DAY
from weald.tables.features import Features, column_of, shape_of

_UNKNOWN_DISTANCE = 0.5  # A row without a time is taken to lie amid the period that was tested.
_NEAREST = 0.1  # Added to every distance, since even the very next row is harder than one among its peers.


@dataclass(frozen=True)
class Clock:
    """Reads each row's time from its features."""

    # One feature as it is; a year, then perhaps a month and a day; or one number such as 20240131.
    kind: Literal["value", "calendar", "digits"]
    features: list[int]
    months: list[int] = field(default_factory=list)  # If the month is a category: 1 to 12 by level, or 0.

    def read(self, features: Features) -> np.ndarray:
        """NaN where it is missing. A calendar or digits give seconds since 1970, as a date does."""
        parts = [column_of(features, index).astype(np.float64) for index in self.features]
        if self.kind == "value":
            return parts[0]
        if self.kind == "digits":
            parts = [parts[0] // 10_000, parts[0] // 100 % 100, parts[0] % 100]
        if self.months:
            parts[1] = np.array([*self.months, 0])[parts[1].astype(np.intp)]
        year, month, day = *parts, *np.ones((3 - len(parts), len(parts[0])))
        with np.errstate(invalid="ignore"):
            months = 12 * (year - 1970) + month - 1
            is_known = (np.abs(months) < 10**6) & (month > 0)
        days = np.where(is_known, months, 0).astype("M8[M]").astype("M8[D]").astype(np.float64)
        return np.where(is_known, DAY * (days + day - 1), np.nan)


@dataclass(frozen=True)
class Timeline:
    clock: Clock | None  # None if the time is not among the features. Every new row then counts as later.
    end: float  # Of the training period.
    horizon: float  # How far ahead the error was measured.
    growth: float  # Errors grow as this power of the distance.

    def widening(self, features: Features, are_later: bool = False) -> np.ndarray:
        """For each row, what its later-rows' interval is multiplied by. 0 inside the training period."""
        times = self.clock.read(features) if self.clock else np.full(shape_of(features)[0], np.nan)
        distances = np.nan_to_num(np.maximum(times - self.end, 0) / self.horizon, nan=_UNKNOWN_DISTANCE)
        return np.where(
            (times <= self.end) & (not are_later), 0.0, np.exp(self.growth * log_distances(distances))
        )


def log_distances(distances: np.ndarray) -> np.ndarray:
    return np.log(distances + _NEAREST)
