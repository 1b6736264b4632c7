"""Words for the two sides of a split, in the user's own names, levels and dates."""

import calendar
import datetime as dt
import math
from typing import Any

import numpy as np

from weald.tables.column import Column
from weald.tables.dates import ELAPSED, EPOCH

_LEVELS_NAMED = 10
_LONGEST_NAME = 60


def printable(name: Any) -> str:
    """A name, level or label on one short line, with control characters spelled out."""
    text = "(missing)" if name is None else str(name)
    text = text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."
    return text if text.isprintable() else repr(text)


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
