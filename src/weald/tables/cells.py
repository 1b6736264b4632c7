"""What one cell means. The batch paths and the one-row path share these rules."""

import datetime as dt
import math
import reprlib
import sys
import unicodedata
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np

# What pandas.read_csv reads as NaN, so that a file and a frame made from it agree.
MISSING_TEXT = frozenset(
    {"", "NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "None", "NULL", "null"}
    | {"NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)
TRUTH_VALUES = {"true": 1, "false": 0}
LARGEST_EXACT_WHOLE = 2**53
MICROSECOND = dt.timedelta(microseconds=1)

# In order: a bool is also a Real.
_KINDS: tuple[tuple[str, Any], ...] = (
    ("text", (str, bytes)),
    ("boolean", (bool, np.bool_)),
    ("date", (dt.date, np.datetime64)),
    ("number", (Real, Decimal, dt.timedelta, dt.time, np.timedelta64)),
    ("label", Enum),
)


def kind_of(cell_type: type) -> str | None:
    """One of text, boolean, date, number and label, or None for a type that holds no such value."""
    if cell_type.__name__ in ("Interval", "UUID"):  # By name, to import neither pandas nor uuid.
        return "label"
    return next((kind for kind, types in _KINDS if issubclass(cell_type, types)), None)


def is_missing(cell: Any) -> bool:
    """Whether a cell is a null of any library, or text that spells one."""
    if cell is None:
        return True
    if isinstance(cell, str | bytes):
        return text_of(cell) in MISSING_TEXT
    if isinstance(cell, float | np.generic | Decimal | dt.datetime):
        return bool(cell != cell)
    pandas = sys.modules.get("pandas")
    return pandas is not None and cell is pandas.NA


def text_of(cell: str | bytes) -> str:
    """Plain text without padding."""
    return str.strip(cell) if isinstance(cell, str) else cell.decode(errors="backslashreplace").strip()


def number_of(cell: Any) -> float:
    """A cell that is not text, as a number. Durations and times are seconds. ValueError if it is none."""
    if is_missing(cell):
        return math.nan
    if isinstance(cell, dt.timedelta):
        return float(cell // MICROSECOND) / 1e6
    if isinstance(cell, np.timedelta64):
        return float(seconds_of_ticks(np.asarray(cell)))
    if isinstance(cell, dt.time):
        return (((cell.hour * 60 + cell.minute) * 60 + cell.second) * 10**6 + cell.microsecond) / 1e6
    if isinstance(cell, Real | Decimal | np.bool_):
        return float(cell)
    raise ValueError("not a number")


def seconds_of_ticks(ticks: np.ndarray) -> np.ndarray:
    """NumPy dates or durations as seconds, to the microsecond: all that Python's own types hold."""
    microseconds = ticks.astype(f"{ticks.dtype.kind}8[us]", copy=False)
    return np.where(np.isnat(microseconds), np.nan, microseconds.view(np.int64) / 1e6)


def fold(text: str) -> str:
    """Text without its differences of case, spacing and Unicode normal form."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def show(cell: Any) -> str:
    """A cell as a message quotes it, shortened if long."""
    plain = cell.item() if isinstance(cell, np.number | np.str_) else cell
    return _QUOTER.repr(plain)


_QUOTER = reprlib.Repr()
_QUOTER.maxstring = _QUOTER.maxother = 80
