"""The levels of a category: how cells are spelled, sorted and matched.

A level is text without padding, or None for the missing level. A number is spelled in its shortest
form, so 1, 1.0 and "1" are one level.
"""

import datetime as dt
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from numbers import Integral
from typing import Any

import numpy as np

from weald.limits import MAX_CELL_LENGTH, MAX_LEVELS
from weald.tables.cells import MISSING_TEXT, TRUTH_VALUES, fold, is_missing, kind_of, number_of, text_of
from weald.tables.dates import EPOCH, seconds_of
from weald.tables.values import Coded

Level = str | None

NUMERAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_FOLDED_MISSING = frozenset(map(fold, MISSING_TEXT))


def level_of(cell: Any) -> Level:
    """The level that a cell spells. ValueError if it is not text, a number, a boolean or a date."""
    if type(cell) is int:
        return str(cell)
    if isinstance(cell, str | bytes):
        text = text_of(cell)
        return None if text in MISSING_TEXT else text
    if is_missing(cell):
        return None
    if isinstance(cell, bool | np.bool_):
        return str(cell)
    if isinstance(cell, dt.date | np.datetime64):
        return (EPOCH + dt.timedelta(seconds=seconds_of(cell, None))).isoformat().removesuffix("T00:00:00")
    if isinstance(cell, Integral) and not isinstance(cell, np.timedelta64):
        return str(int(cell))
    if type(cell) is not float and kind_of(type(cell)) == "label":
        return level_of(str(cell))
    number = float(number_of(cell))
    if not number.is_integer():
        return repr(number)
    return str(int(cell if isinstance(cell, Decimal) else number))


def levels_in(cells: list[Any], name: str) -> set[Level]:
    """The levels that distinct cells spell, with words such as NA still as they are written."""
    _check_count(len(cells), name)
    texts = [cell for cell in cells if isinstance(cell, str)]
    levels: set[Level] = set(map(str.strip, texts))
    if len(texts) < len(cells):
        levels.update(level_of(cell) for cell in cells if not isinstance(cell, str))
    return levels - {""} | {None} if "" in levels else levels


def with_missing_level(levels: set[Level]) -> tuple[set[Level], str]:
    """The levels, and the word that became the missing one. NA does, unless None or nothing is there too."""
    words = [word for word in MISSING_TEXT if word in levels]
    return (levels - {*words} | {None}, words[0]) if len(words) == 1 and None not in levels else (levels, "")


def sort_levels(levels: set[Level], name: str) -> tuple[Level, ...]:
    """Numerals by value, then other text by code point, then the missing level."""
    _check_count(len(levels), name)
    texts = sorted(filter(None, levels))
    if (longest := max(map(len, texts), default=0)) > MAX_CELL_LENGTH:
        raise ValueError(
            f"Column {name!r} has a cell of {longest:,} characters, and the limit is {MAX_CELL_LENGTH:,}. "
            "Leave the column out."
        )
    numerals = sorted(filter(NUMERAL.fullmatch, texts), key=float)
    words = filter(levels.difference(numerals).__contains__, texts) if numerals else texts
    return (*numerals, *words, *([None] if None in levels else []))


def _check_count(count: int, name: str) -> None:
    if count > MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {count:,} levels, and the limit is {MAX_LEVELS:,}. "
            "If it is an id, leave it out."
        )


def _loose_key(level: Level) -> Any:
    """What is left of a level without case and spacing, or without its way of writing a number."""
    if level is None:
        return None
    folded = fold(level)
    if NUMERAL.fullmatch(folded):
        # 0.1 as a float32 is 0.10000000149011612 as a double.
        number = float(folded)
        is_single = not number.is_integer() and abs(number) < 2**24 and float(np.float32(number)) == number
        return Decimal(str(np.float32(number)) if is_single else folded)
    return TRUTH_VALUES.get(folded, folded)


class LevelCodes:
    """Finds the code of a cell: by exact spelling, else by a loose match with just one level."""

    def __init__(self, levels: tuple[Level, ...]) -> None:
        self.levels = levels
        self.unseen = len(levels)
        self.exact: dict[Any, int] = dict(zip(levels, range(len(levels)), strict=True))
        for word in (None, *MISSING_TEXT):
            self.exact.setdefault(word, self.exact.get(None, self.unseen))
        self.exact.update(_numbers_spelled_by(levels))

    @cached_property
    def _loose(self) -> dict[Any, int]:
        codes: dict[Any, int] = {}
        for code, key in enumerate(map(_loose_key, self.levels)):
            codes[key] = self.unseen if key in codes else code
        return dict.fromkeys(_FOLDED_MISSING, self.exact[None]) | codes

    def code_of(self, cell: Any) -> int:
        """The code of one cell."""
        level = text_of(cell) if isinstance(cell, str) else level_of(cell)
        code = self.exact.get(level)
        return self._loose.get(_loose_key(level), self.unseen) if code is None else code

    def encode(self, coded: Coded) -> np.ndarray:
        """The code of each row, in the narrowest unsigned type."""
        distinct = coded.distinct
        codes = np.fromiter(map(self.exact.get, distinct, repeat(-1)), np.int32, len(distinct))
        for index in np.flatnonzero(codes < 0).tolist():
            codes[index] = self.code_of(distinct[index])
        return codes.astype(np.min_scalar_type(self.unseen)).take(coded.codes)


def _numbers_spelled_by(levels: Iterable[Level]) -> Iterable[tuple[float, int]]:
    """Lets numeric cells find their code without being spelled out first. Numerals sort first."""
    for code, level in enumerate(levels):
        if level is None or not NUMERAL.fullmatch(level):
            return
        number = float(level)
        if number.is_integer():
            number = int(number)
        if level == repr(number):
            yield number, code
