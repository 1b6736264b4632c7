"""Columns that would make a reported error misleading: row ids, leaks of the target, and time order."""

from typing import NamedTuple

import numpy as np

from weald.evaluation.dataset import Dataset, renumbered
from weald.tables.features import column_of, compressed, take_rows
from weald.tables.schema import Schema
from weald.tasks.classification import Classification
from weald.tasks.task import Task

_LEAST_ROWS = 20  # Fewer show any pattern by chance.
_MOST_ROWS = 20_000  # Enough to see a leak.
_LEAK_SHARE = 0.98
_ORDERED_SHARE = 0.9  # The correlation of a date's rank with the row number.


class DataFindings(NamedTuple):
    """Fields of a `FitRecord`."""

    row_ids: list[str]
    leaks: dict[str, float]  # Strongest first: the share of the target's variance that each explains.
    time_order: str | None  # A date column, never missing, that rises or falls with the row number.


def check_data(schema: Schema, task: Task, data: Dataset) -> DataFindings:
    """`data` must be in the table's own order."""
    features, target, are_classes = data.features, data.truth[:, 0], isinstance(task, Classification)
    if len(target) < _LEAST_ROWS:
        return DataFindings([], {}, None)
    rows = np.random.default_rng(0).choice(len(target), min(len(target), _MOST_ROWS), replace=False)
    sample, wanted = compressed(take_rows(features, rows), "csc"), target[rows]
    wanted = renumbered(wanted) if are_classes else wanted / (np.abs(wanted).max() or 1.0)
    row_ids, leaks, orders = [], {}, {}
    for index, first in enumerate(np.searchsorted(schema.sources, np.arange(schema.n_columns)).tolist()):
        column, values = schema.column(index), column_of(sample, first)
        if _is_row_id(column.kind, values, len(target)):
            row_ids.append(column.name)
        if (explained := _explained(values, column.kind == "category", wanted, are_classes)) >= _LEAK_SHARE:
            leaks[column.name] = explained
        if data.times is None and column.kind == "date" and not np.isnan(column_of(features, first)).any():
            orders[column.name] = _rank_correlation(values, rows)
    ordered = [name for name, correlation in orders.items() if correlation >= _ORDERED_SHARE]
    leaks = dict(sorted(leaks.items(), key=lambda leak: -leak[1]))
    return DataFindings(row_ids, leaks, max(ordered, key=orders.__getitem__, default=None))


def _is_row_id(kind: str, values: np.ndarray, n_rows: int) -> bool:
    """Text that never repeats, or whole numbers that never repeat and leave few holes."""
    if kind == "number":
        numbers = values.astype(np.float64)
        if not (numbers.max() < numbers.min() + 2 * n_rows and (numbers == np.floor(numbers)).all()):
            return False
    return kind in ("number", "category") and len(np.unique(values)) == len(values)


def _explained(values: np.ndarray, is_category: bool, wanted: np.ndarray, are_classes: bool) -> float:
    """How well a row's target is told by the next row's, in the column's order.

    Two neighbours differ by twice the variance that the column leaves, as two strangers do by twice the
    whole. The rows come shuffled, so that ties hide no other order.
    """
    order = np.argsort(values, kind="stable")
    values, wanted = values[order], wanted[order]
    if are_classes:
        apart = (wanted[1:] != wanted[:-1]).astype(np.float64)
        strangers = 1.0 - ((np.bincount(wanted) / len(wanted)) ** 2).sum()
    else:
        apart, strangers = np.diff(wanted) ** 2, 2.0 * wanted.var()
    if not strangers:
        return 0.0
    tied = values[1:] == values[:-1]
    has_twin = np.append(tied, False) | np.append(False, tied)
    # A row alone at its level cannot be told. One alone at its number is told by the better neighbour.
    lonely = np.full(len(values), strangers)
    if not is_category:
        padded = np.concatenate([apart[:1], apart, apart[-1:]])
        lonely = np.minimum(padded[1:], padded[:-1]) if are_classes else padded[1:]
    among_twins = apart[tied].mean() * has_twin.sum() if tied.any() else 0.0
    return float(1.0 - (among_twins + lonely[~has_twin].sum()) / len(values) / strangers)


def _rank_correlation(values: np.ndarray, positions: np.ndarray) -> float:
    """Without its sign. Equal values share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return 0.0
    return abs(float(np.corrcoef((counts.cumsum() - counts / 2)[places], positions)[0, 1]))
