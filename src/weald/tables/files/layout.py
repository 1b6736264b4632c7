"""Where the table lies among a file's or a sheet's rows: its header, and the rows that are not data."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

import polars as pl

from weald.limits import MAX_CELL_LENGTH, MAX_FILE_COLUMNS
from weald.tables.cells import show
from weald.tables.levels import NUMERAL
from weald.tables.notation import is_marker
from weald.tables.text_kinds import notation_of

SEARCH_ROWS = 50  # The header lies among so many first rows, and notes among so many last ones.
UNNAMED = "column_{}"

_NOTE = re.compile(
    r"(?i)(?:sources?|notes?|quelle|fuente|fonte)\s*(?::|$)|\(?\d+ (?:row|record)\S*(?: \w+)?[.)]?$"
)
_SIGNS = re.compile(r"[+|: ]*(?:[-=$€£¥%][+|: ]*){3,}")  # A ruled line, or units such as -,$,%.
_PROSE = re.compile(r"^(?:[#*(©†`=]|--)|[^\W\d]:(?:\s|$)|\S \S+ \S")

Rows = Sequence[Sequence[str]]


class Cells(NamedTuple):
    """Some rows of a table, with columns named by position, and the words that lead a user to a row."""

    frame: pl.DataFrame
    place: Callable[[int], str]
    is_last: bool = True


class Header(NamedTuple):
    names: list[str]
    n_rows: int = 0  # Above the first row of data.
    is_data: bool = False  # The names look like the values below them.


@dataclass
class SkippedRows:
    """The rows of a table that were left out, and the places of the first few."""

    count: int = 0
    places: list[str] = field(default_factory=list)

    def add(self, rows: Sequence[int], place: Callable[[int], str]) -> None:
        self.count += len(rows)
        self.places += map(place, rows[: 5 - len(self.places)])


def find_header(rows: Rows, file: str, has_header: bool | None) -> Header:
    """The header is the first row that fills most of the columns in use.

    A title, export details and group names do not. The first column has no vote: titles fill it, and an
    index leaves it unnamed.
    """
    check_width(max(map(len, rows), default=0), file)
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    lengths = Counter(len(row) for row, cells in zip(rows, filled, strict=True) if cells)
    if not lengths:
        raise ValueError(f"{file} is empty. It needs a header and rows.")
    width = max(lengths, key=lambda length: length * lengths[length])
    if has_header is False:
        first = next(i for i, row in enumerate(rows) if filled[i] and len(row) == width)
        return Header([UNNAMED.format(i + 1) for i in range(width)], first)
    used = {i for cells in filled for i in cells if 0 < i < width} or {0}
    votes = [min(len(cells & used), len(used) // 2 + 1) for cells in filled]
    at = votes.index(max(votes))
    names = [cell.strip().lstrip("\ufeff") for cell in rows[at]]
    if max(map(len, names)) > MAX_CELL_LENGTH:
        raise too_long(f"{file}, header")
    n_named = max(filled[at]) + 1
    names = names[: max([n_named, *map(len, rows[at + 1 :])])]  # The header alone may end in a separator.
    is_data = has_header is None and holds_values(rows[at:])
    if has_signs := bool(_SIGNS.fullmatch("".join(rows[at + 1]) if rows[at + 1 :] else "")):
        logging.getLogger("weald").warning(f"{file}: the row of signs below the header is left out.")
    names = [name or UNNAMED.format(i + 1) for i, name in enumerate(names)]
    return Header(names, at + 1 + has_signs, is_data)


def holds_values(rows: Rows) -> bool:
    """Whether the first row is like those below it, and so no header."""
    if len(rows[0]) > 2 and list(rows[0]) == list(map(str, range(len(rows[0])))):
        return False  # pandas numbers an array's columns so.
    body = [row[:SEARCH_ROWS] for row in rows[1:] if row != rows[0]]
    values, n_repeated, has_repeated_word = [], 0, False
    for name, *cells in zip_longest(rows[0][:SEARCH_ROWS], *body, fillvalue=""):
        if is_marker(name.strip()):
            continue
        below = [notation_of(cell.strip()) for cell in cells[:9] or [name] if not is_marker(cell.strip())]
        n_repeated += name in cells
        if 2 * below.count(None) >= len(below):
            has_repeated_word |= name in cells
        elif notation_of(name.strip()) in set(below) - {None}:
            values.append(name.strip())
        else:
            return False
    if n_repeated > max(min(len(rows[0]), SEARCH_ROWS) // 2, 1) or (values and has_repeated_word):
        return True
    # Years and wavelengths are names.
    numbers = [float(value) for value in values if NUMERAL.fullmatch(value)]
    is_series = len(numbers) > 5 or numbers == [*range(len(numbers))] or all(1900 < n < 2100 for n in numbers)
    is_sorted = sorted(set(numbers)) in (numbers, numbers[::-1])
    return bool(values) and not (len(numbers) == len(values) > 1 and is_series and is_sorted)


def count_notes(last_rows: Rows, first_row: Sequence[str]) -> int:
    """How many of the last rows are notes below the table, such as its source."""
    width, n_notes = len(first_row), 0
    has_prose = width < 2 or _PROSE.search(first_row[0].strip())  # Then a row that is cut short looks alike.
    for depth, row in enumerate(reversed(last_rows), 1):
        first, *others = [cell.strip() for cell in row if cell.strip()] or [""]
        is_sparse = not others or len(row) < width or first.endswith(":")
        if _NOTE.match(first) and (is_sparse or (":" in first and ":" not in first_row[0])):
            n_notes = depth
        elif not is_sparse:
            break
        elif _PROSE.search(first) and not has_prose and not notation_of(first):
            n_notes = depth if len(row) < width or row[0].strip() else n_notes
    return n_notes


def report_note(note: str, file: str) -> None:
    logging.getLogger("weald").warning(
        f"{file}: the text below the table, from {show(note.strip())} on, is left out."
    )


def check_width(n_columns: int, file: str) -> None:
    if n_columns > MAX_FILE_COLUMNS:
        raise ValueError(f"{file} has {n_columns:,} columns. The limit for a file is {MAX_FILE_COLUMNS:,}.")


def too_long(place: str) -> ValueError:
    return ValueError(
        f"{place}: a cell is over the limit of {MAX_CELL_LENGTH:,} characters. Is a quotation mark left open?"
    )


def empty_rows(frame: pl.DataFrame) -> pl.Series:
    """The positions of the rows with nothing in any cell."""
    rows = _is_blank(frame.to_series(0)).arg_true()
    for position in range(1, frame.width):
        if rows.is_empty():
            break
        rows = rows.filter(_is_blank(frame.to_series(position).gather(rows)))
    return rows


def without_empty_rows(cells: Cells, skipped: SkippedRows | None) -> Cells:
    if (rows := empty_rows(cells.frame)).is_empty():
        return cells
    if skipped:
        skipped.add(rows.to_list(), cells.place)
    kept = pl.repeat(True, cells.frame.height, eager=True).scatter(rows, False).arg_true()
    return Cells(cells.frame[kept], lambda row: cells.place(kept[row]), cells.is_last)


def _is_blank(column: pl.Series) -> pl.Series:
    return (
        column.str.contains(r"\S").not_().fill_null(True) if column.dtype == pl.String else column.is_null()
    )


class Totals:
    """Knows a last row of sums, which would pass for one more example with an enormous target."""

    def __init__(self) -> None:
        self._sums: Counter[str] = Counter()
        self._addends: Counter[str] = Counter()

    def is_last_row(self, frame: pl.DataFrame, is_last: bool) -> bool:
        """To be given every batch in turn."""
        columns = [
            column
            for column in frame[:, : 2 * SEARCH_ROWS]
            if column.dtype.is_integer() or column.dtype.is_float()
        ]
        matches, n_filled = [], 0
        for column in columns if frame.height else ():
            name, numbers = column.name, column.alias("")
            self._sums[name] += numbers.sum()  # type: ignore[assignment]
            self._addends[name] += numbers.head(10_000).drop_nulls().to_numpy().nonzero()[0].size
            if is_last and (last := numbers[-1]):
                n_filled += 1
                rounding = 1e-4 * abs(last) + (0.5 if abs(last) >= 100 else 0)
                if self._addends[name] > 3 and abs(self._sums[name] - 2 * last) <= rounding < float("inf"):
                    matches.append((self._addends[name], (numbers.abs() >= abs(last)).sum() == 1))
        # Among a few small numbers, one is often the sum of the others by chance.
        is_sure = sum(n_addends for n_addends, _ in matches) >= 8 and any(is_top for _, is_top in matches)
        return is_sure and len(matches) >= min(n_filled / 3, 3)
