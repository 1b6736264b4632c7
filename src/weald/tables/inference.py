"""Deciding at fit what a column is, and merging what several partitions decided."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from weald.tables import text_kinds
from weald.tables.cells import LARGEST_EXACT_WHOLE, is_missing, kind_of, number_of, show, text_of
from weald.tables.column import Column, Kind, date_column
from weald.tables.dates import CALENDAR_PARTS, name_of_zone, parts_of
from weald.tables.features import Features, column_of
from weald.tables.levels import Level, levels_in, sort_levels, with_missing_level
from weald.tables.notation import Notation
from weald.tables.values import Coded, Instants, Values, exceeds_exact_range, factorize

_AS_LABELS = "If the column holds labels, name it in categorical_features."


def learn_column(name: str, values: Values, categorical: bool) -> tuple[Column, list[np.ndarray]]:
    """A column and its features."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "O":
        _check_cell_types(name, values)
    elif isinstance(values, Coded) and not set(map(type, values.distinct)) <= {str, type(None)}:
        _check_cell_types(name, np.fromiter(values.distinct, object).take(values.codes))
    kind, notation = "category" if categorical else _kind_of_values(values), None
    if kind == "text":
        values, kind, notation = _read_text(name, factorize(values).compact())
    if kind == "category":
        coded = factorize(values).compact()
        column = _category(name, levels_in(coded.distinct, name))
        if column.empty and not categorical:
            return Column(name, empty=True), [np.full(len(coded.codes), np.nan)]
        return column, column.encode(coded)
    if kind == "date":
        return _learn_date(name, values, notation)
    column = Column(name, kind, notation=notation)  # type: ignore[arg-type]
    if is_empty(numbers := column.numbers(values)):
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
        if abs(number := number_of(cell)) < LARGEST_EXACT_WHOLE or number != number:
            continue
        exact = cell.item() if isinstance(cell, np.generic) else cell
        if (other := seen.setdefault(number, exact)) != exact:
            raise ValueError(
                f"Column {name!r} holds {other} and {exact}, which are past 2**53 and would become the same "
                "number. Subtract an offset, make the column categorical, or leave it out if it is an id."
            )


def _check_cell_types(name: str, cells: np.ndarray) -> None:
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


def _kind_of_values(values: Values) -> str:
    """A kind, or "text" if that depends on what the cells say."""
    if isinstance(values, Instants):
        return "date"
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        return {"M": "date", "b": "boolean", "S": "text", "U": "text", "T": "text"}.get(
            values.dtype.kind, "number"
        )
    if isinstance(values, Coded) and values.declared:
        return "category"
    cells = values.distinct if isinstance(values, Coded) else values.tolist()
    kinds = set(map(kind_of, set(map(type, cells)))) - {None}
    if len(kinds) > 1 and "text" not in kinds:  # Missing cells come as floats and dates too.
        kinds = set(map(kind_of, {type(cell) for cell in cells if not is_missing(cell)}))
    if kinds in ({"boolean"}, {"date"}) or "text" in kinds:
        return "text" if "text" in kinds else str(kinds.pop())
    return "number" if kinds <= {"boolean", "number"} else "category"


def _read_text(name: str, coded: Coded) -> tuple[Coded, Kind, Notation | None]:
    """The values of a column with text in it, their kind, and their notation if later cells will need it."""

    def as_text(cells: Any) -> list[str]:
        return [text_of(c) if isinstance(c, str | bytes) else "" if is_missing(c) else str(c) for c in cells]

    sample = text_kinds.sample_of(
        len(coded.codes),
        lambda rows: as_text(map(coded.distinct.__getitem__, coded.codes[rows].tolist())),
        lambda: as_text(coded.distinct[: text_kinds.SAMPLE_ROWS]),
    )
    if (notation := text_kinds.infer_notation(name, sample)) is None:
        return coded, "category", None
    written = [index for index, cell in enumerate(coded.distinct) if isinstance(cell, str | bytes)]
    texts = as_text(map(coded.distinct.__getitem__, written))
    ways = text_kinds.possible_ways(notation, texts)
    way = text_kinds.usual_way(notation, texts, None) if len(ways) > 1 else next(iter(ways), "")
    if ways and not way:
        cell, readings = text_kinds.first_doubt(texts, ways)
        raise ValueError(
            f"Column {name!r} holds {show(cell)}, which could be {' or '.join(map(str, readings.values()))}. "
            f"Convert the column first. {_AS_LABELS}"
        )
    notation, cells, markers = replace(notation, way=way), list(coded.distinct), Counter[str]()
    counts = np.bincount(coded.codes.astype(np.intp) % len(cells))
    for index, text, value in zip(
        written, texts, ways.get(way) or text_kinds.read_all(notation, texts), strict=True
    ):
        cells[index] = value
        if value is None:
            markers[text] += counts[index]
    if len(rows := np.flatnonzero(np.array([cell is text_kinds.UNREAD for cell in cells]).take(coded.codes))):
        others = f", and {len(rows) - 1:,} more such cells" if len(rows) > 1 else ""
        raise ValueError(
            f"Column {name!r} holds {show(coded.distinct[coded.codes[rows[0]]])} in row {rows[0]} "
            f"(counting from 0){others}, but most are {notation.kind}s. Correct the cells, or make them "
            f"missing. {_AS_LABELS}"
        )
    text_kinds.report_markers(name, markers)
    is_plain = not notation.unit and (not way or (way == "." and not any("," in text for text in texts)))
    return Coded(coded.codes, cells), notation.kind, None if is_plain else notation


def _category(name: str, written: set[Level]) -> Column:
    levels, word = with_missing_level(written)
    return Column(name, "category", sort_levels(levels, name), empty=levels == {None}, missing_word=word)


def _learn_date(name: str, values: Values, notation: Notation | None) -> tuple[Column, list[np.ndarray]]:
    column = Column(name, "date", time_zone=_zone_of(values))
    seconds = column.seconds(values)
    if is_empty(seconds):
        return Column(name, empty=True), [seconds]
    parts = parts_of(seconds)
    ranges = {part: (np.fmin.reduce(parts[part]), np.fmax.reduce(parts[part])) for part in CALENDAR_PARTS}
    constants = {part: float(low) for part, (low, high) in ranges.items() if low == high}
    column = date_column(name, column.time_zone, constants, notation)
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
        written = (
            {c.missing_word or None if level is None else level for level in c.levels or [None]}
            for c in columns
        )
        return _category(first.name, set().union(*written))
    notations = {column.notation for column in filled if column.notation}
    units, ways = {each.unit for each in notations} - {""}, {each.way for each in notations} - {""}
    if len(units) > 1 or len(ways) > 1 or len({column.time_zone for column in filled}) > 1:
        raise ValueError(
            f"Column {first.name!r} has different time zones or notations in different partitions."
        )
    notation = replace(notations.pop(), unit="".join(units), way="".join(ways)) if notations else None
    if first.kind == "date":
        shared = set(first.constant_parts).intersection(*(column.constant_parts for column in filled))
        return date_column(first.name, first.time_zone, dict(shared), notation)
    return replace(first, notation=notation)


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
