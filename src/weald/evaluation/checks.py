"""Columns that would make a reported error misleading: row ids, and leaks of the target."""

from typing import NamedTuple

import numpy as np

from weald.evaluation.dataset import Dataset, renumbered
from weald.kernels.layouts.nodes import feature_of, is_split
from weald.model.fingerprint import feature_ranges
from weald.model.model import Model
from weald.model.timeline import Clock
from weald.tables.column import Column
from weald.tables.features import column_of, compressed, take_rows
from weald.tasks.classification import Classification

_LEAST_ROWS = 20  # Fewer show any pattern by chance.
_MOST_SUSPECTS, _TOP_NODES, _SURVEYED_TREES = 30, 7, 60
_LEAK_SHARE = 0.98
_REVEALED_SHARE, _PURITY = 0.5, 0.99


class DataFindings(NamedTuple):
    """Fields of a `FitRecord`."""

    row_ids: list[str]
    leaks: dict[str, float]  # Strongest first: the share of the target's variance that each explains.
    late_columns: dict[str, float]  # Those filled in for one outcome only: the share that this explains.


def check_data(model: Model, data: Dataset, most_rows: int, clock: Clock | None) -> DataFindings:
    """For the first target."""
    schema, are_classes = model.schema, isinstance(model.task, Classification)
    found = DataFindings([], {}, {})
    if data.n_rows < _LEAST_ROWS:
        return found
    rows = np.random.default_rng(0).choice(data.n_rows, min(data.n_rows, most_rows), replace=False)
    sample, wanted = compressed(take_rows(data.features, rows), "csc"), data.truth[rows, 0]
    wanted = renumbered(wanted) if are_classes else wanted / (np.abs(wanted).max() or 1.0)
    firsts = np.searchsorted(schema.sources, np.arange(schema.n_columns))
    for index in _suspects(model, data):
        column, values = schema.column(index), column_of(sample, firsts[index])
        is_time = clock is not None and firsts[index] in clock.features
        if not is_time and _is_row_id(column.kind, values, data.n_rows):
            found.row_ids.append(column.name)
        if (explained := _explained(values, column.kind == "category", wanted, are_classes)) >= _LEAK_SHARE:
            found.leaks.update({} if is_time else {column.name: explained})
        elif (revealed := _revealed(_is_filled(values, column), wanted, are_classes)) >= _REVEALED_SHARE:
            found.late_columns[column.name] = revealed
    return found._replace(leaks=dict(sorted(found.leaks.items(), key=lambda leak: -leak[1])))


def _suspects(model: Model, data: Dataset) -> list[int]:
    """Of a wide table, the columns that trees split on first, and those with about a value for each row."""
    schema = model.schema
    if schema.n_columns <= _MOST_SUSPECTS:
        return list(range(schema.n_columns))
    trees = [tree for term in model.terms for tree in term.forest.trees[:_SURVEYED_TREES]]
    tests = np.concatenate([tree.nodes["test"][:_TOP_NODES] for tree in trees])
    columns, counts = np.unique(schema.sources[feature_of(tests[is_split(tests)])], return_counts=True)
    with np.errstate(invalid="ignore", over="ignore"):
        lows, highs = feature_ranges(data.features)
        spans = np.where(lows % 1 == 0, highs - lows + 1, 0)
    like_ids = schema.sources[np.flatnonzero((spans >= data.n_rows) & (spans <= 2 * data.n_rows))]
    return sorted(
        {
            *columns[np.argsort(-counts, kind="stable")[:_MOST_SUSPECTS]].tolist(),
            *like_ids[:_MOST_SUSPECTS].tolist(),
        }
    )


def _is_filled(values: np.ndarray, column: Column) -> np.ndarray:
    """A column of amounts that is never missing may say "none" by 0."""
    if column.levels:
        return values != len(column.levels) - 1 if column.levels[-1] is None else np.ones(len(values), bool)
    is_known = ~np.isnan(values)
    is_amount = column.kind == "number" and is_known.all() and len(np.unique(values)) > 2
    return values != 0 if is_amount else is_known


def _revealed(is_filled: np.ndarray, wanted: np.ndarray, are_classes: bool) -> float:
    """The share of the target's variance that being filled in explains, if it is only so for one outcome."""
    n_filled = np.count_nonzero(is_filled)
    if min(n_filled, len(wanted) - n_filled) < _LEAST_ROWS // 2:
        return 0.0
    # For numbers, the outcome is any value but one that most other rows share, such as a loss that is not 0.
    usual = np.median(wanted[~is_filled])
    is_outcome = wanted == np.bincount(wanted[is_filled]).argmax() if are_classes else wanted != usual
    if is_outcome[is_filled].mean() < _PURITY or is_outcome.all():
        return 0.0
    return float(np.corrcoef(is_filled, is_outcome)[0, 1] ** 2)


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
