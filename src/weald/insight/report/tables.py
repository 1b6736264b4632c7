"""The report's tables of rows and of columns, as text."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from weald.insight.conditions import printable
from weald.insight.importance import Importance
from weald.insight.metrics import figure_in_words
from weald.insight.report.outcomes import Outcomes
from weald.insight.wording import UNSEEN, cell_in_words
from weald.tables.features import Features, column_of, compressed, take_rows
from weald.tables.schema import Column, Schema

_WORST_ROWS, _SHOWN_COLUMNS, _NAMED_LEVELS, _LISTED_COLUMNS = 10, 4, 4, 500


class Table(NamedTuple):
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
) -> Table:
    """`ids` is a heading, and a name for each scored row."""
    worst = np.argsort(-outcomes.misses(), kind="stable")[:_WORST_ROWS]
    truth, predicted = outcomes.truth[worst], outcomes.predicted[worst]
    columns: list[tuple[str, str, Iterable[str]]] = [(ids[0], "<", map(printable, ids[1][worst]))]
    if outcomes.labels:
        labels = [*map(printable, outcomes.labels), UNSEEN]
        columns += [
            ("Actual", "<", (labels[index] for index in truth)),
            (
                "Its probability",
                ">",
                map("{:.3f}".format, predicted.sum(axis=1, where=outcomes.is_class()[worst])),
            ),
            ("Predicted", "<", (labels[index] for index in predicted.argmax(axis=1))),
            ("Its probability", ">", map("{:.3f}".format, predicted.max(axis=1))),
        ]
    else:
        pairs = ("Actual", truth), ("Predicted", predicted), ("Error", predicted - truth)
        columns += [(title, ">", map(_amount, numbers)) for title, numbers in pairs]
    shown = take_rows(features, worst)
    for index in by_importance(importance)[:_SHOWN_COLUMNS]:
        column = schema.column(index)
        words = [cell_in_words(column, cell) for cell in column_cells(schema, shown, index)]
        columns.append((printable(column.name), ">" if column.kind == "number" else "<", words))
    header, sides, cells = zip(*columns, strict=True)
    return Table(list(header), list(map(list, zip(*cells, strict=True))), "".join(sides))


def _amount(number: float) -> str:
    return "-" * bool(number < 0) + figure_in_words("mae", abs(number))


def column_table(schema: Schema, features: Features, importance: Importance) -> Table:
    """The most important columns first."""
    features, rows = compressed(features, "csc"), []
    for index in by_importance(importance)[:_LISTED_COLUMNS]:
        column, cells = schema.column(index), column_cells(schema, features, index)
        gaps = cells == len(column.levels) - 1 if column.levels[-1:] == (None,) else np.isnan(cells)
        rows.append(
            [
                printable(column.name),
                _kind_in_words(column),
                _values_in_words(column, cells[~gaps]),
                _share(gaps),
                _share(cells == len(column.levels)) if column.levels else "",
                f"{importance.values[index]:z.4f} ± {importance.errors[index]:.4f}",
            ]
        )
    return Table(["Column", "Read as", "Values here", "Gaps", "Unseen", "Importance"], rows, "<<<>>>")


def _kind_in_words(column: Column) -> str:
    if column.empty:
        return "empty at fit, so unused"
    if column.levels:
        return f"category of {len(column.levels):,} level" + "s" * (len(column.levels) > 1)
    zone = f" in {column.time_zone}" if column.time_zone else ""
    return f"date{zone}: {', '.join(column.parts)}" if column.parts else column.kind


def _values_in_words(column: Column, cells: np.ndarray) -> str:
    """The commonest levels, or the range."""
    if not len(cells):
        return ""
    if not column.levels:
        return " to ".join(cell_in_words(column, end) for end in np.unique([cells.min(), cells.max()]))
    codes, counts = np.unique(cells, return_counts=True)
    named = [
        cell_in_words(column, code) for code in codes[np.argsort(-counts, kind="stable")[:_NAMED_LEVELS]]
    ]
    return ", ".join(named + ["…"] * (len(codes) > _NAMED_LEVELS))


def _share(marked: np.ndarray) -> str:
    share = marked.mean()
    return "" if not share else "<0.1%" if share < 0.001 else f"{share:.1%}"
