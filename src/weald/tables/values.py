"""The forms in which a table hands over one column, whichever library holds it."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from weald.tables.cells import LARGEST_EXACT_WHOLE


class Coded(NamedTuple):
    """Row i holds `distinct[codes[i]]`. The code -1 is the last entry, and entries may be unused."""

    codes: np.ndarray
    distinct: list[Any]
    declared: bool = False  # The column's type says that it is a category, whatever its cells are.

    def compact(self) -> Coded:
        """The same column without unused entries."""
        present = np.zeros(len(self.distinct), dtype=bool)
        present[self.codes] = True
        if present.all():
            return self
        used = list(compress(self.distinct, present.tolist()))
        if present[:-1].all():
            return Coded(self.codes, used)
        return Coded((np.cumsum(present) - 1).take(self.codes), used)


class Instants(NamedTuple):
    """Timestamps in UTC, with the name of the zone in which they are shown."""

    utc: np.ndarray
    zone: str


# An array holds numbers, booleans, naive dates, durations or Python objects.
type Values = np.ndarray | Coded | Instants


def objects(cells: Any) -> np.ndarray:
    """Cells as a 1-D object array, even if they are lists themselves."""
    return np.fromiter(cells, dtype=object, count=len(cells))


def with_missing(filled: np.ndarray, missing: np.ndarray) -> Values:
    """A nullable column, keeping booleans as such and large whole numbers exact."""
    if not missing.any():
        return filled
    if filled.dtype.kind == "b":
        return Coded(np.where(missing, 2, filled), [False, True, None])
    if filled.dtype.kind in "iu" and exceeds_exact_range(filled):
        return np.where(missing, np.array(None), filled.astype(object))
    return np.where(missing, np.nan, filled)


def exceeds_exact_range(numbers: np.ndarray) -> bool:
    """Whether any number is so large that doubles skip whole numbers near it."""
    return bool(np.fmax.reduce(numbers, axis=None) >= LARGEST_EXACT_WHOLE) or bool(
        np.fmin.reduce(numbers, axis=None) <= -LARGEST_EXACT_WHOLE
    )


def factorize(values: Values) -> Coded:
    """Any column as codes and distinct cells. TypeError if a cell cannot be hashed."""
    if isinstance(values, Coded):
        return values
    if isinstance(values, Instants):
        values = values.utc
    if values.dtype.kind == "O":
        cells = values.tolist()
        distinct = list(dict.fromkeys(cells))
        code_of = dict(zip(distinct, range(len(distinct)), strict=True))
        return Coded(np.fromiter(map(code_of.__getitem__, cells), np.intp, len(cells)), distinct)
    if values.dtype.kind in "iuf" and (coded := _factorize_close_whole_numbers(values)):
        return coded
    uniques, codes = np.unique(values, return_inverse=True)
    return Coded(codes, list(uniques) if values.dtype.kind in "mM" else uniques.tolist())


def _factorize_close_whole_numbers(numbers: np.ndarray) -> Coded | None:
    """Codes through a table over the numbers' range, which is several times faster than a sort."""
    low, high = float(numbers.min()), float(numbers.max())
    if not (high - low <= 16 * len(numbers) and max(-low, high) < LARGEST_EXACT_WHOLE):
        return None
    whole = numbers.astype(np.int64)
    if numbers.dtype.kind == "f" and not np.array_equal(whole, numbers):
        return None
    whole -= int(low)
    present = np.zeros(int(high - low) + 1, dtype=bool)
    present[whole] = True
    offsets = np.flatnonzero(present)
    code_of = np.empty(len(present), dtype=np.int32)
    code_of[offsets] = np.arange(len(offsets))
    return Coded(code_of.take(whole), (offsets + int(low)).tolist())
