"""Deciding at fit what a column is, and merging what several partitions decided."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from weald.tables.cells import LARGEST_EXACT_WHOLE, is_missing, kind_of, number_of, show
from weald.tables.column import UNREADABLE, Column, Kind, date_column
from weald.tables.dates import CALENDAR_PARTS, name_of_zone, parts_of
from weald.tables.features import Features, column_of
from weald.tables.levels import levels_in, sort_levels
from weald.tables.values import Coded, Instants, Values, exceeds_exact_range, factorize

# Text in less than this share of a column of numbers is a mistake, not a level.
STRAY_SHARE = 0.01
_ZERO_PADDED = re.compile(r"0\d")


def learn_column(name: str, values: Values, categorical: bool) -> tuple[Column, list[np.ndarray]]:
    """A column and its features."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "O":
        if str in _check_cell_types(name, values):
            values = factorize(values)
    elif isinstance(values, Coded) and not set(map(type, values.distinct)) <= {str, type(None)}:
        _check_cell_types(name, np.fromiter(values.distinct, object).take(values.codes))
    kind = "category" if categorical else _kind_of_values(values)
    if kind == "category":
        return _learn_category(name, factorize(values).compact(), categorical)
    if kind == "date":
        return _learn_date(name, values)
    column = Column(name, kind)
    try:
        numbers = column.numbers(values)
    except ValueError as error:
        raise ValueError(f"{error} If the column holds labels, name it in categorical_features.") from None
    if is_empty(numbers):
        return Column(name, empty=True), [numbers]
    if numbers.itemsize == 8 and not _holds_floats(values) and exceeds_exact_range(numbers):
        refuse_merging(name, values)
    return column, [numbers]


def is_empty(numbers: np.ndarray) -> bool:
    """Whether every number is NaN."""
    return bool(numbers[0] != numbers[0] and np.isnan(numbers).all())


def _holds_floats(values: Values) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "fm"


def refuse_merging(name: str, values: Values) -> None:
    """Refuse whole numbers that differ, but not as doubles."""
    seen: dict[float, Any] = {}
    for cell in factorize(values).compact().distinct:
        if abs(number := number_of(cell, boolean=True)) < LARGEST_EXACT_WHOLE or number != number:
            continue
        exact = cell.item() if isinstance(cell, np.generic) else cell
        if (other := seen.setdefault(number, exact)) != exact:
            raise ValueError(
                f"Column {name!r} holds {other} and {exact}, which are past 2**53 and would become the same "
                "number. Subtract an offset, make the column categorical, or leave it out if it is an id."
            )


def _check_cell_types(name: str, cells: np.ndarray) -> set[type]:
    """The types of the cells, if every one can be read."""
    types = set(map(type, cells.tolist())) - {type(None)}
    others = {cell_type for cell_type in types if kind_of(cell_type) is None}
    for row, cell in enumerate(cells if others else ()):
        if type(cell) not in others or is_missing(cell):
            continue
        place = f"column {name!r} holds {show(cell)} in row {row} (counting from 0)"
        if isinstance(cell, complex | np.complexfloating):
            raise ValueError(f"Complex data not supported: {place}.")
        raise TypeError(
            f"Each cell of the X argument must be a string, a number, a boolean or a date, but {place}. "
            "Convert the column, or leave it out."
        )
    return types


def _kind_of_values(values: Values) -> Kind:
    if isinstance(values, Instants):
        return "date"
    if isinstance(values, Coded):
        return "category" if values.declared else _kind_of_cells(values.distinct, values)
    if values.dtype.kind == "O":
        return _kind_of_cells(values.tolist(), values)
    if values.dtype.kind in "SUT":
        return _kind_of_numpy_text(values)
    return "date" if values.dtype.kind == "M" else "boolean" if values.dtype.kind == "b" else "number"


def _kind_of_cells(cells: list[Any], values: Values) -> Kind:
    kinds = set(map(kind_of, set(map(type, cells)))) - {None}
    if len(kinds) > 1:  # Missing cells come as floats, text and dates, and say nothing about the kind.
        kinds = set(map(kind_of, {type(cell) for cell in cells if not is_missing(cell)}))
    if kinds == {"boolean"}:
        return "boolean"
    if kinds == {"date"}:
        return "date"
    if kinds <= {"boolean", "number"}:
        return "number"
    if kinds == {"number", "text"}:
        coded = factorize(values)
        words = np.array([not _reads_as_number(cell) for cell in coded.distinct])
        if words.take(coded.codes).mean() < STRAY_SHARE:
            return "number"  # Encoding then names the first stray word, if there is one.
    return "category"


def _kind_of_numpy_text(values: np.ndarray) -> Kind:
    """NumPy turns numbers into text when it puts them in one array with words, so turn them back."""
    texts = [text for text in np.unique(values).astype(object) if not is_missing(text)]
    if texts and set(texts) <= {"True", "False"}:
        return "boolean"
    return "number" if all(map(_reads_as_number, texts)) else "category"


def _reads_as_number(cell: Any) -> bool:
    try:
        number_of(cell)
    except UNREADABLE:
        return False
    return not (isinstance(cell, str) and _ZERO_PADDED.match(cell))


def _learn_category(name: str, coded: Coded, asked_for: bool) -> tuple[Column, list[np.ndarray]]:
    levels = levels_in(coded.distinct, name)
    if levels == (None,) and not asked_for:
        return Column(name, empty=True), [np.full(len(coded.codes), np.nan)]
    column = Column(name, "category", levels, empty=levels == (None,))
    return column, column.encode(coded)


def _learn_date(name: str, values: Values) -> tuple[Column, list[np.ndarray]]:
    column = Column(name, "date", time_zone=_zone_of(values))
    seconds = column.seconds(values)
    if is_empty(seconds):
        return Column(name, empty=True), [seconds]
    parts = parts_of(seconds)
    ranges = {part: (np.fmin.reduce(parts[part]), np.fmax.reduce(parts[part])) for part in CALENDAR_PARTS}
    column = date_column(
        name, column.time_zone, {part: float(low) for part, (low, high) in ranges.items() if low == high}
    )
    return column, [parts[part] for part in column.parts]


def _zone_of(values: Values) -> str | None:
    if isinstance(values, Instants):
        return values.zone
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        return None
    cells = values.distinct if isinstance(values, Coded) else values
    zones = {name_of_zone(cell.tzinfo) for cell in cells if getattr(cell, "tzinfo", None)}
    return "UTC" if len(zones) > 1 else next(iter(zones), None)


def merge_columns(columns: Sequence[Column]) -> Column:
    """The column that all partitions together would have given."""
    filled = [column for column in columns if not column.empty]
    if not filled:
        return columns[0]
    first, kinds = filled[0], {column.kind for column in filled}
    if kinds == {"boolean", "number"}:
        return Column(first.name)
    if len(kinds) > 1:
        raise ValueError(
            f"Column {first.name!r} is a {' in some partitions and a '.join(sorted(kinds))} in others. "
            "Give it one type in all of them, or name it as categorical."
        )
    if first.kind == "category":
        levels = set().union(*((None,) if column.empty else column.levels for column in columns))
        return replace(first, levels=sort_levels(levels, first.name))
    if first.kind == "date":
        if len({column.time_zone for column in filled}) > 1:
            raise ValueError(f"Column {first.name!r} has different time zones in different partitions.")
        shared = set(first.constant_parts).intersection(*(column.constant_parts for column in filled))
        return date_column(first.name, first.time_zone, dict(shared))
    return first


def survey_numbers(features: Features, name_of: Callable[[int], str]) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the boolean and of the empty columns in a table of plain numbers."""
    if isinstance(features, list):
        booleans = np.array([numbers.dtype.kind == "b" for numbers in features])
        large = [index for index, numbers in enumerate(features) if _has_large_whole_numbers(numbers)]
    else:
        booleans = np.full(features.shape[1], features.dtype.kind == "b")
        large = _columns_with_large_whole_numbers(features)
    for index in large:
        refuse_merging(name_of(index), column_of(features, index))
    return booleans, empty_features(features)


def _has_large_whole_numbers(numbers: np.ndarray) -> bool:
    return numbers.dtype.kind in "iu" and numbers.itemsize == 8 and exceeds_exact_range(numbers)


def _columns_with_large_whole_numbers(matrix: Any) -> list[int]:
    if matrix.dtype.kind not in "iu" or matrix.dtype.itemsize < 8:
        return []
    if isinstance(matrix, np.ndarray):
        if not exceeds_exact_range(matrix):
            return []
        large = (matrix.max(axis=0) >= LARGEST_EXACT_WHOLE) | (matrix.min(axis=0) <= -LARGEST_EXACT_WHOLE)
        return np.flatnonzero(large).tolist()
    entries = matrix.tocoo()
    large = (entries.data >= LARGEST_EXACT_WHOLE) | (entries.data <= -LARGEST_EXACT_WHOLE)
    return np.unique(entries.col[large]).tolist()


def empty_features(features: Features) -> np.ndarray:
    """A mask of the features that are NaN in every row. A sparse matrix is taken to have none."""
    if isinstance(features, list):
        return np.array([is_empty(numbers) for numbers in features])
    if not isinstance(features, np.ndarray) or features.dtype.kind != "f":
        return np.zeros(features.shape[1], dtype=bool)
    empty = np.asarray(np.isnan(features[:64]).all(axis=0))
    return np.isnan(np.fmax.reduce(features, axis=0)) if empty.any() else empty
