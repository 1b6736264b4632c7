"""The report's tables of rows and of columns, as text."""

from typing import NamedTuple

import numpy as np

from weald.insight.importance import Importance
from weald.insight.phrasing import cell_in_words
from weald.report.outcomes import Outcomes
from weald.tables.features import Features, column_of, compressed, take_rows
from weald.tables.schema import Column, Schema
from weald.wording import counted, printable

_WORST_ROWS, _SHOWN_COLUMNS, _NAMED_LEVELS, _LISTED_COLUMNS = 10, 4, 4, 500


class Listing(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    sides: str  # < or > for each column.


def by_importance(importance: Importance) -> list[int]:
    return np.argsort(-importance.values, kind="stable").tolist()


def column_cells(schema: Schema, features: Features, index: int) -> np.ndarray:
    """A column's numbers, level codes or seconds."""
    return column_of(features, int(schema.sources.searchsorted(index))).astype(np.float64)


def worst_rows(
    outcomes: Outcomes,
    schema: Schema,
    features: Features,
    importance: Importance,
    ids: tuple[str, np.ndarray],
) -> Listing:
    """`ids` is a heading and a name for each scored row, and `features` are of those rows too."""
    worst = np.argsort(-outcomes.distances, kind="stable")[:_WORST_ROWS]
    columns = [(ids[0], "<", map(printable, ids[1][worst])), *outcomes.columns(worst)]
    shown = take_rows(features, worst)
    for index in by_importance(importance)[:_SHOWN_COLUMNS]:
        column = schema.column(index)
        words = [cell_in_words(column, cell) for cell in column_cells(schema, shown, index)]
        columns.append((printable(column.name), ">" if column.kind == "number" else "<", words))
    header, sides, cells = zip(*columns, strict=True)
    return Listing(list(header), list(map(list, zip(*cells, strict=True))), "".join(sides))


def column_table(schema: Schema, features: Features, importance: Importance) -> Listing:
    """The most important columns first."""
    features, rows = compressed(features, "csc"), []
    for index in by_importance(importance)[:_LISTED_COLUMNS]:
        column, cells = schema.column(index), column_cells(schema, features, index)
        missing = cells == len(column.levels) - 1 if column.levels[-1:] == (None,) else np.isnan(cells)
        unseen = _share(cells == len(column.levels)) if column.levels else ""
        name, values = printable(column.name), _values_in_words(column, cells[~missing])
        figure = f"{importance.values[index]:z.4f} ± {importance.errors[index]:.4f}"
        rows.append([name, _kind_in_words(column), values, _share(missing), unseen, figure])
    return Listing(["Column", "Read as", "Values here", "Missing", "Unseen", "Importance"], rows, "<<<>>>")


def _kind_in_words(column: Column) -> str:
    if column.empty:
        return "empty at fit, so unused"
    if column.levels:
        return f"category of {counted(len(column.levels), 'level')}"
    zone = f" in {column.time_zone}" if column.time_zone else ""
    return f"date{zone}: {', '.join(column.parts)}" if column.parts else column.kind


def _values_in_words(column: Column, cells: np.ndarray) -> str:
    """The commonest levels, or the range."""
    if not len(cells):
        return ""
    if not column.levels:
        return " to ".join(cell_in_words(column, end) for end in np.unique([cells.min(), cells.max()]))
    codes, counts = np.unique(cells, return_counts=True)
    commonest = codes[np.argsort(-counts, kind="stable")[:_NAMED_LEVELS]]
    named = [cell_in_words(column, code) for code in commonest]
    return ", ".join([*named, "…"] if len(codes) > _NAMED_LEVELS else named)


def _share(marked: np.ndarray) -> str:
    share = marked.mean()
    return "" if not share else "<0.1%" if share < 0.001 else f"{share:.1%}"
