"""Checks the targets and the row weights, and turns them into numbers."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_sample_weight

from weald.estimators.warning import warn
from weald.forest.settings import Targets
from weald.limits import MAX_CLASSES
from weald.model.outputs import Exp, Outputs


def _refuse_first(bad: np.ndarray, values: np.ndarray, problem: str) -> None:
    """`problem` may mention {row} and {value}."""
    if bad.any():
        place = tuple(np.argwhere(bad)[0])
        raise ValueError(problem.format(row=place[0], value=values[place]))


def _as_columns(y: Any, n_rows: int) -> tuple[tuple[str, ...], np.ndarray]:
    if y is None:
        raise ValueError("A forest requires y to be passed, but the target y is None.")
    if issparse(y):
        raise ValueError("sparse multilabel-indicator for y is not supported. Pass y.toarray().")
    values = np.atleast_1d(np.asarray(y))
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if values.ndim > 2 or 0 in values.shape[1:]:
        raise ValueError(f"y has shape {values.shape}, but needs a value, or a row of values, for each row.")
    if len(values) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(values)}.")
    if values.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warn(message, DataConversionWarning)
    values = values.reshape(n_rows, -1)
    given = getattr(y, "column_names", getattr(y, "columns", [getattr(y, "name", None)]))
    if len(given) == values.shape[1] and all(isinstance(name, str) and name for name in given):
        return tuple(given), values
    return default_names(values.shape[1]), values


def default_names(n_outputs: int) -> tuple[str, ...]:
    return ("y",) if n_outputs == 1 else tuple(f"y{k}" for k in range(n_outputs))


def _is_gap(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or cell != cell


def _refuse_gaps(values: np.ndarray) -> None:
    if values.dtype.kind in "fmM":
        _refuse_first(
            np.isnan(values), values, "Input y contains NaN: row {row} has no target. Leave it out."
        )
        _refuse_first(np.isinf(values), values, "Input y contains infinity in row {row}. Leave it out.")
    elif values.dtype == object and any(map(_is_gap, set(values.flat))):
        _refuse_gaps(np.where(np.frompyfunc(_is_gap, 1, 1)(values).astype(bool), np.nan, 0.0))


def read_numbers(y: Any, n_rows: int) -> tuple[Outputs, Targets]:
    names, values = _as_columns(y, n_rows)
    if values.dtype.kind not in "biuf":
        _refuse_gaps(values)
    try:
        numbers = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regression target must be numbers ({error}). For labels, use a classifier."
        ) from None
    _refuse_gaps(numbers)
    return Outputs(names), Targets(numbers.T)


def _number_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels and each row's index among them, without sorting the rows."""
    if labels.dtype == object:
        distinct = set(labels)
        if not all(isinstance(label, str) for label in distinct):
            typed = np.array(labels.tolist())
            if typed.dtype.kind not in "biuf":
                raise ValueError("Unknown label type: labels must be all text, or all numbers.")
            return _number_labels(typed)
        index_of = {label: index for index, label in enumerate(sorted(distinct))}
        return np.array(list(index_of), object), np.fromiter(map(index_of.get, labels), np.int32, len(labels))
    if labels.dtype.kind == "f":
        problem = (
            "Unknown label type: continuous. Row {row} has the label {value}. For numbers, use a regressor."
        )
        _refuse_first(labels != np.floor(labels), labels, problem)
    if labels.dtype.kind in "biuf" and labels.min() >= 0 and labels.max() < MAX_CLASSES:
        whole = labels.astype(np.intp, copy=False)
        present = np.bincount(whole) > 0
        return np.flatnonzero(present).astype(labels.dtype), (np.cumsum(present, dtype=np.int32) - 1)[whole]
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels).astype(np.int32)


def read_labels(y: Any, n_rows: int) -> tuple[Outputs, Targets]:
    names, values = _as_columns(y, n_rows)
    _refuse_gaps(values)
    classes, indices = zip(*map(_number_labels, values.T), strict=True)
    for name, labels in zip(names, classes, strict=True):
        # Each tree would hold a row of probabilities for every class: memory would grow as their square.
        if len(labels) > MAX_CLASSES or len(labels) > max(n_rows // 2, 1000):
            raise ValueError(
                f"The target {name!r} has {len(labels):,} classes in {n_rows:,} rows, so it looks like "
                f"an id or a quantity. The limit is {MAX_CLASSES:,} classes, and above 1,000 they need "
                "two rows each on average. For a quantity, use regression."
            )
    outputs = Outputs(names, classes)
    return outputs, Targets(np.array(indices), outputs.n_classes)


def take_logs(targets: Targets) -> tuple[Exp, Targets]:
    """log(y), or log(1 + y) if any is zero."""
    values = targets.values.T
    _refuse_first(values < 0, values, "A log target cannot be negative, but row {row} has {value}.")
    link = Exp(offset=float(values.min() == 0))
    return link, Targets(np.log(targets.values + link.offset))


def check_counts(targets: Targets) -> None:
    values = targets.values.T
    problem = (
        r"Some value(s) of y are negative which is not allowed for Poisson regression. Row {row} has {value}."
    )
    _refuse_first(values < 0, values, problem)
    if not values.any():
        raise ValueError("Sum of y is not strictly positive which is necessary for Poisson regression.")


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, np.float64)  # A copy, since the bags are drawn from it again later.
    weights = weights if weights.ndim else np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but needs one weight for each of {n_rows} rows."
        )
    problem = "Weights must be finite and not negative, but row {row} has the weight {value}."
    _refuse_first(~np.isfinite(weights) | (weights < 0), weights, problem)
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def with_class_weights(
    class_weight: Any, outputs: Outputs, targets: Targets, weights: np.ndarray | None
) -> np.ndarray | None:
    """The row weights times those of their classes. Any string balances each class's total weight."""
    if class_weight is None:
        return weights
    product = np.ones(targets.values.shape[1]) if weights is None else weights.copy()
    if not isinstance(class_weight, str):
        labels = [classes[indices] for classes, indices in zip(outputs.classes, targets.values, strict=True)]
        return read_weights(
            product * compute_sample_weight(class_weight, np.column_stack(labels)), len(product)
        )
    for indices in targets.values:
        totals = np.bincount(indices, weights)
        product *= totals.sum() / (len(totals) * np.where(totals > 0, totals, 1.0))[indices]
    return product
