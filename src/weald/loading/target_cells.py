"""The target and weight columns: which task they ask for, and their values as numbers.

Many methods of a Series take a name such as ^a$ for a pattern, so columns are unnamed for them.
"""

from typing import Literal

import numpy as np
import polars as pl

from weald.limits import MAX_CLASSES
from weald.wording import counted

TaskKind = Literal["regression", "classification"]

_MOST_NUMBERED_CLASSES = 10
_ROWS_PER_NUMBERED_CLASS = 5
_FEWEST_IDS = 20


def plain_target(column: pl.Series) -> pl.Series:
    """As text, booleans, whole numbers or doubles, with null for every missing cell."""
    if column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return column.alias("").cast(pl.String).replace("", None).alias(column.name)
    if column.dtype.is_integer() or column.dtype == pl.Boolean:
        return column
    if column.dtype.is_numeric():
        return column.alias("").cast(pl.Float64).fill_nan(None).alias(column.name)
    raise ValueError(f"The target {column.name!r} holds {column.dtype} values. It must be numbers or labels.")


def has_value(column: pl.Series) -> pl.Series:
    return column.alias("").is_not_null()


def infer_task(target: pl.Series) -> tuple[TaskKind, str]:
    """The task, and the reason to announce."""
    if not target.dtype.is_numeric():
        return "classification", "the target holds labels"
    if _has_fractions(target):
        return "regression", "the target holds fractions"
    distinct = target.n_unique()
    reason = f"the target holds {counted(distinct, 'distinct whole number')}"
    are_few = distinct <= min(_MOST_NUMBERED_CLASSES, len(target) // _ROWS_PER_NUMBERED_CLASS)
    if distinct == 2 or (distinct > 2 and are_few):
        return "classification", f"{reason}; --task regression overrides this"
    return "regression", reason


def task_of_counts(
    examples: pl.Series, n_distinct: int, asked: tuple[TaskKind, str] | None
) -> tuple[TaskKind, str, pl.Series | None]:
    """The task, its reason, and any labels, for a target that was counted only up to the limit of classes."""
    if not asked and n_distinct > MAX_CLASSES and examples.dtype.is_numeric():
        asked = "regression", f"the target holds over {MAX_CLASSES:,} distinct numbers"
    task, reason = asked or infer_task(examples)
    if task == "regression":
        return task, reason, None
    if n_distinct > MAX_CLASSES:
        raise ValueError(
            f"The target {examples.name!r} has over {MAX_CLASSES:,} classes. Check --target and --task."
        )
    return task, reason, as_labels(examples)


def as_labels(target: pl.Series) -> pl.Series:
    """The target of a classification, refused if it cannot be one."""
    distinct = target.n_unique()
    if distinct < 2:
        raise ValueError(
            f"The target {target.name!r} is {target[0]!r} in every row: there is nothing to learn."
        )
    if distinct > max(_FEWEST_IDS, len(target) // 2):
        raise ValueError(
            f"The target {target.name!r} has {distinct:,} different values in {len(target):,} rows, such as "
            f"{target[0]!r}, so it looks like an id or a quantity, not classes. Check --target and --task."
        )
    return target.cast(pl.String) if _has_fractions(target) else target


def _has_fractions(target: pl.Series) -> bool:
    return target.dtype.is_float() and (target != target.alias("").floor()).any()


def check_numbers(column: pl.Series, used: pl.Series, role: str, signed: bool, first_row: int = 0) -> None:
    """Refuse, among the `used` rows, anything but finite numbers."""
    wanted = "a finite number" if signed else "a finite number that is not negative"
    numbers = column.alias("").cast(pl.Float64, strict=False)
    bad = (numbers.is_finite() & (signed | (numbers >= 0))).fill_null(False).not_() & used
    if bad.any():
        row = bad.arg_true()[0]
        found = "nothing" if column[row] is None else repr(column[row])
        raise ValueError(
            f"Column {column.name!r} holds {found} in row {first_row + row + 1:,} of the data, "
            f"but {role} must be {wanted}."
        )
    if column.dtype == pl.String:
        raise ValueError(f"Column {column.name!r} was read as labels, but {role} must be {wanted}.")


def weights_in(column: pl.Series, used: pl.Series, first_row: int = 0) -> np.ndarray:
    check_numbers(column, used, "a weight", False, first_row)
    return column.filter(used).cast(pl.Float64).to_numpy()


def numbers_in(target: pl.Series, used: pl.Series, log_target: bool, first_row: int = 0) -> pl.Series:
    """The `used` rows of a regression target."""
    role = "a log target" if log_target else "a regression target"
    check_numbers(target, used, role, not log_target, first_row)
    return target.filter(used).cast(pl.Float64)
