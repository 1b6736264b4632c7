"""One learned column, and how it turns values into features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from weald.tables.cells import number_of, seconds_of_ticks, show
from weald.tables.dates import CALENDAR_PARTS, ELAPSED, parts_of, seconds_of, wall_seconds
from weald.tables.levels import Level, LevelCodes, level_of
from weald.tables.values import Coded, Instants, Values, factorize

Kind = Literal["number", "boolean", "category", "date"]

_EXPECTED = {
    "number": "a number",
    "boolean": "true, false or a number",
    "category": "text, a number or a date",
    "date": "a date or ISO 8601 text such as 2024-01-31",
}
_CONVERTED_BY_NUMPY = {float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32, np.bool_}
UNREADABLE = (ValueError, TypeError, ArithmeticError)


@dataclass(frozen=True)
class Column:
    """What fit learned about one of the user's columns."""

    name: str
    kind: Kind = "number"
    levels: tuple[Level, ...] = ()
    # A date's features: "elapsed", then the calendar parts that varied.
    parts: tuple[str, ...] = ()
    # The one value of each other calendar part, which shows whether it varies between partitions.
    constant_parts: tuple[tuple[str, float], ...] = ()
    time_zone: str | None = None
    empty: bool = False

    @cached_property
    def codes(self) -> LevelCodes:
        """The lookup from cell to level code."""
        return LevelCodes(self.levels)

    @cached_property
    def read_cell(self) -> Callable[[Any], float]:
        """The function from one cell to its code, its wall-clock seconds or its number."""
        if self.kind == "category":
            return self.codes.code_of
        if self.kind == "date":
            return partial(seconds_of, zone=self.time_zone)
        if self.empty:
            return _gap
        return partial(number_of, boolean=self.kind == "boolean")

    def encode(self, values: Values) -> list[np.ndarray]:
        """The column's features."""
        if self.kind == "date":
            parts = parts_of(self.seconds(values))
            return [parts[part] for part in self.parts]
        if self.kind != "category":
            return [self.numbers(values)]
        try:
            return [self.codes.encode(factorize(values))]
        except UNREADABLE:
            self._refuse_first_unreadable(values, level_of)
            raise

    def numbers(self, values: Values) -> np.ndarray:
        """The values of a number or boolean column, uncopied if they are numeric already."""
        if isinstance(values, np.ndarray):
            if values.dtype.kind in "biuf":
                return values
            if values.dtype.kind == "m" and not self.empty:
                return seconds_of_ticks(values)
            if values.dtype.kind == "O" and set(map(type, values.tolist())) <= _CONVERTED_BY_NUMPY:
                try:
                    return values.astype(np.float64)
                except OverflowError:
                    pass  # The cell is found and named below.
        return self._read_distinct_cells(values)

    def seconds(self, values: Values) -> np.ndarray:
        """The values of a date column, as seconds since 1970 on its wall clock."""
        if isinstance(values, Instants):
            return wall_seconds(values.utc, self.time_zone)
        if isinstance(values, np.ndarray) and values.dtype.kind == "M":
            return seconds_of_ticks(values)
        return self._read_distinct_cells(values)

    def _read_distinct_cells(self, values: Values) -> np.ndarray:
        try:
            coded = factorize(values).compact()
            return np.fromiter(map(self.read_cell, coded.distinct), np.float64).take(coded.codes)
        except UNREADABLE:
            self._refuse_first_unreadable(values, self.read_cell)
            raise

    def _refuse_first_unreadable(self, values: Values, read: Callable[[Any], Any]) -> None:
        if isinstance(values, Coded):
            cells: Any = map(values.distinct.__getitem__, values.codes)
        else:
            cells = values.utc if isinstance(values, Instants) else values
        for row, cell in enumerate(cells):
            try:
                read(cell)
            except UNREADABLE:
                raise ValueError(
                    f"Column {self.name!r} holds {show(cell)} in row {row} (counting from 0), where the "
                    f"model needs {_EXPECTED[self.kind]}. Correct the cell, or leave it empty."
                ) from None


def _gap(cell: Any) -> float:
    """A column that was empty at fit has no type to hold a cell to, and no tree reads it."""
    return np.nan


def date_column(name: str, time_zone: str | None, constants: dict[str, float]) -> Column:
    """A date column that keeps every part but the constant ones."""
    return Column(
        name,
        "date",
        parts=(ELAPSED, *(part for part in CALENDAR_PARTS if part not in constants)),
        constant_parts=tuple((part, constants[part]) for part in CALENDAR_PARTS if part in constants),
        time_zone=time_zone,
    )
