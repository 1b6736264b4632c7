"""Which rows are held out together: groups, folds, a share, or the latest."""

from typing import Any

import numpy as np

from weald.evaluation.dataset import Dataset, renumbered
from weald.tables.features import column_of
from weald.tables.frames.opening import open_table
from weald.tables.schema import Column, Schema
from weald.tasks.task import Task

LATEST_SHARE = 0.2


def _as_table(values: Any, name: str, n_rows: int) -> Any:
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must hold a value for each row, such as X['column'], but is {values!r}.")
    if len(values) != n_rows or getattr(values, "ndim", 1) != 1:
        raise ValueError(
            f"{name} has shape {np.shape(values)}, but needs one value for each of {n_rows} rows."
        )
    return values.to_frame(name) if hasattr(values, "to_frame") else np.asarray(values)[:, None]


def with_structure(data: Dataset, groups: Any, time: Any) -> Dataset:
    """With the user's groups and times, where there are any."""
    groups = None if groups is None else read_groups(groups, data.n_rows)
    return data._replace(groups=groups, times=None if time is None else read_times(time, data.n_rows))


def read_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Each row's group, numbered from 0. The rows without one form a group together."""
    features = Schema.learn(_as_table(groups, "groups", n_rows), [0])[1]
    return renumbered(column_of(features, 0))


def read_times(times: Any, n_rows: int) -> np.ndarray:
    """Numbers, dates or ISO 8601 text, as numbers in the same order."""
    table = _as_table(times, "time", n_rows)
    schema, features = Schema.learn(table)
    is_text = schema.column(0).kind == "category"
    numbers = (
        Column("time", "date").seconds(open_table(table).column(0)) if is_text else column_of(features, 0)
    )
    if len(missing := np.flatnonzero(np.isnan(numbers))):
        raise ValueError(f"Row {missing[0]} (counting from 0) has no time. Fill it in, or leave the row out.")
    return numbers


def latest_rows(times: np.ndarray) -> np.ndarray:
    """A mask of about the latest fifth. Rows of the same time stay together."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < 2:
        raise ValueError("Every row has the same time, so there are no later rows to judge on.")
    shares_after = 1.0 - counts.cumsum()[:-1] / len(times)
    return times > distinct[np.abs(shares_after - LATEST_SHARE).argmin()]


def holdout_rows(task: Task, data: Dataset, share: float, seed: int) -> np.ndarray:
    """A mask of the latest rows, of whole groups, or else of a share of each stratum. It is never all."""
    random = np.random.default_rng(seed)

    def some(units: np.ndarray) -> np.ndarray:
        return units[: min(round(share * len(units)), len(units) - 1)]

    if data.times is not None:
        held = data.times > np.quantile(data.times, 1 - share, method="lower")
    elif data.groups is not None:
        held = np.isin(data.groups, some(random.permutation(data.groups.max() + 1)))
    else:
        strata, order = task.strata(data.truth), random.permutation(data.n_rows)
        ends = np.bincount(strata).cumsum()[:-1]
        by_stratum = np.split(order[np.argsort(strata[order], kind="stable")], ends)
        held = np.isin(np.arange(data.n_rows), np.concatenate(list(map(some, by_stratum))))
    if not held.any():
        raise ValueError(
            f"--holdout {share:g} of {data.n_rows:,} rows leaves none to measure. Give a larger share."
        )
    return held


def assign_folds(data: Dataset, most_folds: int, seed: Any) -> np.ndarray:
    """Each row's fold. Groups stay whole, and every fold has a row of some weight."""
    units = np.arange(data.n_rows) if data.groups is None else data.groups
    counted = np.bincount(units, data.relative_weights) > 0
    order = np.random.default_rng(seed).permutation(len(counted))
    order = order[np.argsort(~counted[order], kind="stable")]
    fold_of = np.empty(len(counted), np.int32)
    fold_of[order] = np.arange(len(counted)) % min(most_folds, int(counted.sum()))
    return fold_of[units]
