"""Checks the user's `y` and row weights, and turns them into arrays."""

from typing import Any

import numpy as np

from weald.tables.frames.arrays import plain_array
from weald.warning import warn


def refuse_first(bad: np.ndarray, values: np.ndarray, problem: str) -> None:
    """`problem` may mention {row} and {value}."""
    if bad.any():
        place = tuple(np.argwhere(bad)[0])
        raise ValueError(problem.format(row=place[0], value=values[place]))


def target_columns(y: Any, n_rows: int) -> tuple[tuple[str, ...], np.ndarray]:
    """The targets' names, and their cells as (rows, targets)."""
    if y is None:
        raise ValueError("A forest requires y to be passed, but the target y is None.")
    if hasattr(y, "toarray"):
        raise ValueError("sparse multilabel-indicator for y is not supported. Pass y.toarray().")
    values = np.atleast_1d(plain_array(y) if isinstance(y, np.ma.MaskedArray) else np.asarray(y))
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if values.ndim > 2 or 0 in values.shape[1:]:
        raise ValueError(f"y has shape {values.shape}, but needs a value, or a row of values, for each row.")
    if len(values) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(values)}.")
    if values.shape[1:] == (1,):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warn(message, DataConversionWarning)
    values = values.reshape(n_rows, -1)
    given = getattr(y, "column_names", getattr(y, "columns", [getattr(y, "name", None)]))
    if len(given) == values.shape[1] and all(isinstance(name, str) and name for name in given):
        return tuple(given), values
    return default_names(values.shape[1]), values


def default_names(n_targets: int) -> tuple[str, ...]:
    return ("y",) if n_targets == 1 else tuple(f"y{k}" for k in range(n_targets))


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or cell != cell


def refuse_missing(values: np.ndarray) -> None:
    if values.dtype.kind in "fmM":
        refuse_first(np.isnan(values), values, "Input y contains NaN: row {row} has no target. Leave it out.")
        refuse_first(np.isinf(values), values, "Input y contains infinity in row {row}. Leave it out.")
    elif values.dtype == object and any(map(_is_missing, set(values.flat))):
        refuse_missing(np.where(np.frompyfunc(_is_missing, 1, 1)(values).astype(bool), np.nan, 0.0))


def read_weights(sample_weight: Any, n_rows: int, may_be_zero: bool = False) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, np.float64)  # A copy, since the bags are drawn from it again later.
    weights = weights if weights.ndim else np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        wanted = f"one weight for each of {n_rows} rows"
        raise ValueError(f"sample_weight has shape {weights.shape}, but needs {wanted}.")
    problem = "Weights must be finite and not negative, but row {row} has the weight {value}."
    refuse_first(~np.isfinite(weights) | (weights < 0), weights, problem)
    if not (may_be_zero or weights.any()):
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights
