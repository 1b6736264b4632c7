"""Where the table lies among a file's or a sheet's rows: its header, and the rows that are not data."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from weald.limits import MAX_CELL_LENGTH, MAX_FILE_COLUMNS
from weald.tables.levels import NUMERAL

HEADER_SEARCH_ROWS = 50
UNNAMED = "column_{}"


class Cells(NamedTuple):
    """Some rows of a table, and the words that lead a user to one of them."""

    frame: pl.DataFrame
    place: Callable[[int], str]


def find_header(rows: Sequence[Sequence[str]], file: str) -> tuple[int, list[str]]:
    """The position of the header among the first rows, and a name for each column.

    The header is the first row that fills most of the columns in use, which a title, export details
    and group names do not. The first column has no vote: titles fill it, and an index leaves it unnamed.
    """
    check_width(max(map(len, rows), default=0), file)
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    lengths = Counter(len(row) for row, cells in zip(rows, filled, strict=True) if cells)
    if not lengths:
        raise ValueError(f"{file} is empty. It needs a header and rows.")
    width = max(lengths, key=lambda length: length * lengths[length])
    used = {i for cells in filled for i in cells if 0 < i < width} or {0}
    votes = [min(len(cells & used), len(used) // 2 + 1) for cells in filled]
    position = votes.index(max(votes))
    names = [cell.strip().lstrip("\ufeff") for cell in rows[position]]
    if any(filled[:position]) and all(map(NUMERAL.fullmatch, names)):
        raise ValueError(
            f"{file}: the first full row holds numbers, not names. "
            "Name every column in the header, or give --separator."
        )
    if max(map(len, names)) > MAX_CELL_LENGTH:
        raise too_long(f"{file}, header")
    return position, [name or UNNAMED.format(i + 1) for i, name in enumerate(names)]


def check_width(n_columns: int, file: str) -> None:
    if n_columns > MAX_FILE_COLUMNS:
        raise ValueError(f"{file} has {n_columns:,} columns. The limit for a file is {MAX_FILE_COLUMNS:,}.")


def too_long(place: str) -> ValueError:
    return ValueError(
        f"{place}: a cell is over the limit of {MAX_CELL_LENGTH:,} characters. Is a quotation mark left open?"
    )


def without_empty_rows(cells: Cells) -> Cells:
    frame = cells.frame
    rows = _is_blank(frame.to_series(0)).arg_true()
    for position in range(1, frame.width):
        if rows.is_empty():
            break
        rows = rows.filter(_is_blank(frame.to_series(position).gather(rows)))
    if rows.is_empty():
        return cells
    kept = pl.int_range(frame.height, eager=True).cast(rows.dtype).is_in(rows.implode()).not_().arg_true()
    return Cells(frame[kept], lambda row: cells.place(kept[row]))


def refuse_totals(cells: Cells) -> None:
    """A last row of sums would pass for one more example, with an enormous target."""
    labels = cells.frame.to_series(0)
    if labels.dtype != pl.String or len(labels) < 3:
        return
    label = labels[-1] or ""
    if label.strip(" :").lower() in ("total", "totals", "grand total") and (labels == label).sum() == 1:
        raise ValueError(
            f"{cells.place(len(labels) - 1)}: {label!r} starts a row of totals. Delete that row."
        )


def _is_blank(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    return column.str.contains(r"\S").not_().fill_null(True)
