"""Words for cells and for the sides of a split, in the user's own names, levels and dates."""

import calendar
import datetime as dt
import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from weald.tables.column import Column
from weald.tables.dates import ELAPSED, EPOCH
from weald.tables.names import match_names
from weald.tables.schema import Schema
from weald.wording import number_in_words, printable

MISSING, UNSEEN = "(missing)", "(unseen)"
_LEVELS_NAMED = 10


def require_count(name: str, count: Any, least: int) -> None:
    if not isinstance(count, Integral) or int(count) < least:
        raise ValueError(f"{name} must be a whole number from {least} up, not {count!r}.")


def column_indices(schema: Schema, columns: Any) -> list[int]:
    """The positions of one column or of several, each given by name or by position."""
    indices, count = [], schema.n_columns
    for column in columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]:
        is_position = isinstance(column, Integral) and not isinstance(column, bool)
        if isinstance(column, str):
            indices += match_names([column], schema.names)
        elif is_position and 0 <= column < count:
            indices.append(int(column))
        else:
            raise ValueError(f"{column!r} is neither a column's name nor a position below {count}.")
    return indices


def cells_as_given(column: Column, numbers: np.ndarray) -> np.ndarray:
    """Levels, dates or numbers, from the values of a column's first feature."""
    if column.kind == "category":
        return np.array([*column.levels, UNSEEN], object)[numbers.astype(np.intp)]
    if column.kind == "date":
        whole = not np.nan_to_num(numbers % 1).any()
        return (numbers if whole else np.round(numbers * 1e6)).astype("M8[s]" if whole else "M8[us]")
    return numbers


def cell_in_words(column: Column, number: float) -> str:
    if np.isnan(number):
        return MISSING
    if column.kind == "boolean" and number in (0, 1):
        return str(bool(number))
    if column.kind in ("number", "boolean"):
        return number_in_words(number)
    words = printable(cells_as_given(column, np.array([number]))[0])
    return words.removesuffix("T00:00:00") if column.parts else words


def level_condition(name: str, levels: np.ndarray, takes_unseen: bool) -> str:
    named = [printable(level) for level in levels[:_LEVELS_NAMED]]
    if len(levels) > _LEVELS_NAMED:
        named.append(f"and {len(levels) - _LEVELS_NAMED:,} more")
    if not named:
        return f"{name} is unseen"
    condition = f"{name} is {named[0]}" if len(named) == 1 else f"{name} in {{{', '.join(named)}}}"
    return f"{condition} (or unseen)" if takes_unseen else condition


def cut_conditions(name: str, column: Column, part: str, threshold: float, digits: int) -> tuple[str, str]:
    """The left and right conditions of a number, a boolean, or one part of a date."""
    if threshold == math.inf:
        return f"{name} is present", f"{name} is missing"
    if column.kind == "boolean":
        return f"{name} is false", f"{name} is true"
    cut = _moment(part, threshold) or _number(threshold, digits)
    return f"{name} <= {cut}", f"{name} > {cut}"


def _number(threshold: float, digits: int) -> str:
    """Never rounded to tens or more, which would hide a cut between two ids or timestamps."""
    whole_digits = len(f"{abs(threshold):.0f}")
    return f"{threshold:.{max(digits, whole_digits + 1) if whole_digits < 17 else digits}g}"


def _moment(part: str, threshold: float) -> str | None:
    if part in ("month", "weekday"):
        return (calendar.month_name if part == "month" else calendar.day_name)[math.floor(threshold)]
    if part not in (ELAPSED, "time of day"):
        return None
    try:
        moment = EPOCH + dt.timedelta(seconds=threshold)
    except OverflowError:  # Outside the years 1 to 9999.
        return None
    return str(moment if part == ELAPSED else moment.time())
