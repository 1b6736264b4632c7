"""One learned column, and how it turns values into features."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from struct import Struct
from typing import Any, Literal

import numpy as np

from weald.limits import MAX_CELL_LENGTH, MAX_LEVELS
from weald.tables.cells import MISSING_TEXT, TRUTH_VALUES, number_of, seconds_of_ticks, show, text_of
from weald.tables.dates import (
    CALENDAR_PARTS,
    ELAPSED,
    parts_of,
    parts_of_one,
    seconds_of,
    wall_seconds,
    zone_named,
)
from weald.tables.levels import Level, LevelCodes, level_of
from weald.tables.notation import Notation
from weald.tables.values import Coded, Instants, Values, factorize
from weald.validation import Entry

Kind = Literal["number", "boolean", "category", "date"]

_EXPECTED = {
    "number": "a number",
    "boolean": "true, false or a number",
    "category": "text, a number or a date",
    "date": "a date such as 2024-01-31",
}
_PACKED_AS_THEY_ARE = {float, int, bool, np.float64, np.float32, np.int64, np.int32}
_CONVERTED_BY_NUMPY = {*_PACKED_AS_THEY_ARE, np.bool_, type(None)}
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
    # How the column wrote its values, if it was text that later cells cannot be read without.
    notation: Notation | None = None
    # The one word, such as NA, that stood for the missing level. Another partition may have another.
    missing_word: str = field(default="", compare=False)

    def to_json(self) -> dict[str, Any]:
        """A column that is more than plain numbers. A date's parts are those that are not constant."""
        saved: dict[str, Any] = {"kind": self.kind}
        if self.kind == "category":
            saved["levels"] = list(self.levels)
        elif self.kind == "date":
            saved |= {"time_zone": self.time_zone, "constant_parts": dict(self.constant_parts)}
        if self.notation:
            saved["notation"] = asdict(self.notation)
        return saved | {"missing_word": self.missing_word} if self.missing_word else saved

    @classmethod
    def from_json(cls, name: str, entry: Entry) -> Column:
        """The inverse of `to_json`. The entry also holds the column's position."""
        kind = entry["kind"].choice(("category", "date", "number"))
        notation = entry["notation"].read(Notation) if "notation" in entry.value or kind == "number" else None
        entry.require(notation is None or notation.kind == kind, "has a notation of another kind")
        if kind == "number":
            entry.allow_only(("position", "kind", "notation"))
            return cls(name, notation=notation)
        if kind == "date":
            entry.allow_only(("position", "kind", "time_zone", "constant_parts", "notation"))
            entry["constant_parts"].allow_only(CALENDAR_PARTS)
            zone_named(zone := entry["time_zone"].read(str | None))
            return date_column(name, zone, entry["constant_parts"].read(dict[str, float]), notation)
        entry.allow_only(("position", "kind", "levels", "missing_word"))
        levels = entry["levels"].of_type(list)
        entry.require(0 < len(levels) <= MAX_LEVELS, "has no levels, or too many")
        texts = replace(entry["levels"], value=levels[:-1] if levels[-1] is None else levels).read(list[str])
        entry.require(max(map(len, texts), default=0) <= MAX_CELL_LENGTH, "has a level that is too long")
        entry.require(list(map(str.strip, texts)) == texts, "has a padded level")
        entry.require(len(set(texts) - {""}) == len(texts), "has a repeated level")
        word = entry["missing_word"].choice(MISSING_TEXT - {""}) if "missing_word" in entry.value else ""
        return cls(name, "category", tuple(levels), empty=not texts, missing_word=word)

    @cached_property
    def codes(self) -> LevelCodes:
        """The lookup from cell to level code."""
        return LevelCodes(self.levels)

    @cached_property
    def read_cell(self) -> Callable[[Any], float]:
        """The function from one cell to its code, its wall-clock seconds or its number."""
        if self.kind == "category":
            return self.codes.code_of
        if self.empty:  # No tree reads the column, so any cell is accepted.
            return lambda cell: np.nan
        notation = self.notation or Notation(self.kind)
        convert: Any = partial(seconds_of, zone=self.time_zone) if self.kind == "date" else number_of

        def read(cell: Any) -> float:
            if not isinstance(cell, str | bytes):
                return convert(cell)
            text = text_of(cell)
            is_number = self.kind == "boolean" and text.lower() not in TRUTH_VALUES
            return convert((Notation("number") if is_number else notation).read(text))

        return read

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


def date_column(
    name: str, time_zone: str | None, constants: dict[str, float], notation: Notation | None
) -> Column:
    """A date column that keeps every part but the constant ones."""
    return Column(
        name,
        "date",
        parts=(ELAPSED, *(part for part in CALENDAR_PARTS if part not in constants)),
        constant_parts=tuple((part, constants[part]) for part in CALENDAR_PARTS if part in constants),
        time_zone=time_zone,
        notation=notation,
    )


class RowEncoder:
    """Encodes a few rows cell by cell, where NumPy's cost per column would outweigh the work."""

    def __init__(self, columns: Sequence[Column]) -> None:
        indexed = list(enumerate(columns))
        self.readers = [column.read_cell for column in columns]
        self.numbers = [index for index, column in indexed if column.kind in ("number", "boolean")]
        self.categories = [(index, column.codes.exact) for index, column in indexed if column.levels]
        # Last first, so that expanding one date moves none that is still to come.
        self.dates = [(index, column.parts) for index, column in reversed(indexed) if column.parts]
        self.n_features = sum(len(column.parts) or 1 for column in columns)
        self.pack_into = Struct(f"{self.n_features}d").pack_into

    def encode(self, rows: Sequence[Sequence[Any]]) -> np.ndarray:
        """Rows of cells in the schema's order, as a float64 matrix. Errors do not name the cell."""
        matrix = np.empty((len(rows), self.n_features))
        offset = 0
        for cells in rows:
            self.pack_into(matrix.data, offset, *self._features_of(cells))
            offset += 8 * self.n_features
        return matrix

    def _features_of(self, cells: Sequence[Any]) -> list[Any]:
        values, readers = list(cells), self.readers
        for index in self.numbers:
            if type(values[index]) not in _PACKED_AS_THEY_ARE:
                values[index] = readers[index](values[index])
        for index, exact in self.categories:
            code = exact.get(values[index])
            values[index] = readers[index](values[index]) if code is None else code
        for index, parts in self.dates:
            values[index : index + 1] = parts_of_one(readers[index](values[index]), parts)
        return values
