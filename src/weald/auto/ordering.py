"""Rows that belong together or follow one another: groups and times."""

from typing import Any

import numpy as np

from weald.tables.features import column_of
from weald.tables.frames.opening import open_table
from weald.tables.schema import Column, Schema

LATEST_SHARE = 0.2


def _as_table(values: Any, name: str, n_rows: int) -> Any:
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must hold a value for each row, such as X['column'], but is {values!r}.")
    if len(values) != n_rows or getattr(values, "ndim", 1) != 1:
        raise ValueError(
            f"{name} has shape {np.shape(values)}, but needs one value for each of {n_rows} rows."
        )
    return values.to_frame(name) if hasattr(values, "to_frame") else np.asarray(values)[:, None]


def read_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Each row's group, numbered from 0. The rows without one form a group together."""
    features = Schema.learn(_as_table(groups, "groups", n_rows), [0])[1]
    return np.unique(column_of(features, 0), return_inverse=True)[1]


def read_times(times: Any, n_rows: int) -> np.ndarray:
    """Numbers, dates or ISO 8601 text, as numbers in the same order."""
    table = _as_table(times, "time", n_rows)
    schema, features = Schema.learn(table)
    is_text = schema.column(0).kind == "category"
    numbers = (
        Column("time", "date").seconds(open_table(table).column(0)) if is_text else column_of(features, 0)
    )
    if len(gaps := np.flatnonzero(np.isnan(numbers))):
        raise ValueError(f"Row {gaps[0]} (counting from 0) has no time. Fill it in, or leave the row out.")
    return numbers


def latest_rows(times: np.ndarray) -> np.ndarray:
    """A mask of about the latest fifth. Rows of the same time stay together."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < 2:
        raise ValueError("Every row has the same time, so there are no later rows to judge on.")
    shares_after = 1.0 - counts.cumsum()[:-1] / len(times)
    return times > distinct[np.abs(shares_after - LATEST_SHARE).argmin()]
