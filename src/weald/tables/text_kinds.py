"""The one rule for what a column of text holds, in a file or in a frame."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from weald.tables.cells import MISSING_TEXT, TRUTH_VALUES, show
from weald.tables.notation import (
    CURRENCY,
    HOURS,
    LONGEST_VALUE,
    MINUTES,
    WAYS,
    Notation,
    date_in,
    is_marker,
    seconds_in,
    split_quantity,
    unit_key,
)

SAMPLE_ROWS = 1000
UNREAD = object()

_STRAY_SHARE = 0.01  # Fewer odd cells than this are slips.
_STEPS_OF_A_SCALE = 25
_STEP_SHARE = 0.15  # So common a word is a step too, as in 2, 4 and "more".
_HAS_DIGIT = re.compile(r"\d|(?i:^[-+]?inf)")
_LOSES_DIGITS = re.compile(r"0\d+|\d{20,}")
_CODE = re.compile(
    r"(?=.*\d)(?![\d.]+[KM]$)(?:[A-Z][^a-z]*|[a-zA-Z]+\d\w*|\d+[A-Z][^a-z]*|\d+[a-e]|\d{4,5}-\d{3,4})"
)
_NAME = re.compile(r"[\d.]+(?!Kgs|Lbs|Sq|Yrs|Year|Month|Day|Hour|Min|Lakh)[A-Z][a-z]{2,}")  # 1Fam, 2Story
_ISO_DAY = re.compile(r"\d{4}-(?:0[1-9]|1[0-2])-[0-3]\d")
_OTHER_DATE = re.compile(r"\d\d?\.?[ -][^\W\d]{3,}\.?[ -](?:19|20)\d\d(?: [\d:]+)?|\d\d?-[A-Z][a-z]{2}")


def sample_of(
    n_rows: int, cells_at: Callable[[Any], list[str]], distinct: Callable[[], list[str]]
) -> list[str]:
    """The cells that decide a column's kind. Those of a mostly empty column are its first `distinct` ones."""
    if n_rows <= SAMPLE_ROWS:
        return cells_at(slice(None))
    # The golden ratio spreads the rows without a period.
    sample = cells_at((np.arange(SAMPLE_ROWS) * 0.6180339887498949 % 1 * n_rows).astype(np.int64))
    n_filled = sum(count for text, count in Counter(sample).items() if not is_marker(text))
    return sample if n_filled >= 20 else distinct()


def notation_of(text: str) -> Notation | None:
    """What one cell looks like, or None for a word."""
    if len(text) > LONGEST_VALUE or not _HAS_DIGIT.search(text) or _NAME.fullmatch(text):
        return None
    if _ISO_DAY.fullmatch(text):  # The commonest date needs no trial.
        return Notation("date")
    _, digits, unit = split_quantity(text)
    if unit or not digits:
        # A date with a time that cannot be read is still no label.
        days = {text, re.sub(r"(?<=\S{8}) \d\d?[:.h].*", "", text)}
        if any(date_in(day, order) for day in days for order in WAYS["date"]) or _OTHER_DATE.fullmatch(text):
            return Notation("date")
        if not digits:
            return None if seconds_in(text) is None else Notation("number", HOURS)
    return Notation("number", unit)


def infer_notation(name: str, sample: Iterable[str]) -> Notation | None:
    """How a column that is mostly values writes them, or None for labels. The caller refuses odd cells."""
    written = Counter(sample)
    counts = Counter({text: count for text, count in written.items() if not is_marker(text)})
    if counts and all(text.lower() in TRUTH_VALUES for text in counts):
        has_third_answer = any(text.isalpha() and len(text) > 5 for text in written)  # Such as "unknown".
        return None if has_third_answer else Notation("boolean")
    if 2 * sum(count for text, count in counts.items() if _HAS_DIGIT.search(text)) <= counts.total():
        return None
    votes: Counter[Notation] = Counter()
    alike: dict[tuple[str, str], Notation] = {}
    for text, count in counts.most_common():
        if found := notation_of(text):
            votes[alike.setdefault((found.kind, unit_key(found.unit)), found)] += count
    # Quantities come in a few units at most. Addresses and seat numbers have many more endings.
    if 2 * sum(count for _, count in votes.most_common(3)) <= counts.total():
        return None
    notation = votes.most_common(1)[0][0]
    if notation.kind == "date":
        return notation
    if notation.unit == HOURS:
        has_minutes = any(re.fullmatch(r"(?:2[5-9]|[3-9]\d|\d{3}):\d\d", text) for text in counts)
        return Notation("number", MINUTES if has_minutes else HOURS)
    if not notation.unit:
        notation = Notation("number", currency_in(counts))
    elif re.search(r"(?:^|\W)(?:[kKMB]|bn)$", notation.unit) and ("number", "") in alike:
        notation = Notation("number")  # Beside 500, 12K is not 12.
    return None if _are_codes(name, counts, notation) else notation


def currency_in(texts: Iterable[str]) -> str:
    """The first currency beside a number. Unlike other units, it need not be on most cells."""
    units = (split_quantity(text)[2] for text in texts if len(text) <= LONGEST_VALUE)
    return next((unit for unit in units if unit and re.fullmatch(CURRENCY, unit)), "")


def _are_codes(name: str, counts: Counter[str], notation: Notation) -> bool:
    """Whether numerals name things, as postcodes do, or are the steps of a scale such as 1, 2, 3+."""
    readings = [read_all(replace(notation, way=way), counts) for way in WAYS["number"]]
    odd = [text for text, *values in zip(counts, *readings, strict=True) if values == [UNREAD, UNREAD]]
    are_whole = not any(isinstance(value, float) for value in readings[0])
    if are_whole and not notation.unit and any(map(_LOSES_DIGITS.fullmatch, counts)):
        return True
    if any(len(text) >= 20 for text in counts) and all(map(str.isdecimal, counts)):
        return True
    n_odd, codes = sum(counts[text] for text in odd), [text for text in odd if _CODE.fullmatch(text[:40])]
    are_many = n_odd >= max(2, _STRAY_SHARE * counts.total())
    are_codes = 2 * sum(counts[text] for text in codes) > n_odd and (
        (are_many and are_whole) or len(codes) > 3
    )
    is_scale = are_many and len(counts) <= min(_STEPS_OF_A_SCALE, counts.total() // 4)
    is_scale &= n_odd >= _STEP_SHARE * counts.total() or all(len(t) == 1 or _HAS_DIGIT.search(t) for t in odd)
    if are_codes or is_scale:
        logging.getLogger("weald").warning(f"Column {name!r} holds {show(odd[0])}, so it is read as labels.")
    return are_codes or is_scale


def read_all(notation: Notation, texts: Iterable[str]) -> list[Any]:
    """Each cell's value: None if it is missing, and UNREAD if it does not follow the notation."""
    values = []
    for text in texts:
        try:
            values.append(notation.read(text))
        except ValueError:
            values.append(UNREAD)
    return values


def possible_ways(notation: Notation, texts: Collection[str]) -> dict[str, list[Any]]:
    """The decimal marks or date orders that read the most cells, with their values. None if all agree."""
    if notation.kind == "number" and all(map(str.isdecimal, texts)):
        return {}
    readings = {way: read_all(replace(notation, way=way), texts) for way in WAYS[notation.kind]}
    if not readings or all(a == b for a, b in zip(*readings.values(), strict=True)):
        return {}
    # Where each way reads as many cells, the earlier cells decide.
    unread = {way: (values.count(UNREAD), [v is UNREAD for v in values]) for way, values in readings.items()}
    return {way: values for way, values in readings.items() if unread[way] == min(unread.values())}


def groups_with_points(texts: Collection[str], separator: str | None) -> bool:
    """Whether 1.710 may well be thousands. Beside 896, a program would have written 1.71, or 896.000."""
    has_point = (re.search(r"\.\d\d0" if separator in (",", None) else r"\.", text) for text in texts)
    return any(has_point) and _has_small_whole_number(texts)


def usual_way(notation: Notation, texts: Collection[str], separator: str | None) -> str:
    """The decimal mark of cells such as 1.234 or $1,234 that nothing else settles, or "" if in doubt."""
    if notation.kind != "number" or separator == ";":
        return ""
    is_money = bool(re.fullmatch(CURRENCY, notation.unit))
    if any("," in text for text in texts):
        return "." if is_money or _has_small_whole_number(texts) else ""
    has_odd_cents = is_money and (notation.unit != "$" or separator not in (",", None))
    return "" if has_odd_cents or groups_with_points(texts, separator) else "."


def _has_small_whole_number(texts: Collection[str]) -> bool:
    return any(re.fullmatch(r"[1-9]\d\d?", split_quantity(text[:LONGEST_VALUE])[1]) for text in texts)


def first_doubt(texts: Sequence[str], ways: dict[str, list[Any]]) -> tuple[str, dict[str, Any]]:
    """The first cell that the ways read differently, and its readings."""
    index = next(index for index, (a, b) in enumerate(zip(*ways.values(), strict=True)) if a != b)
    return texts[index], {way: values[index] for way, values in ways.items()}


def report_markers(name: str, counts: Counter[str]) -> None:
    """Say how many cells were read as missing, unless pandas too would have read them so."""
    if unusual := Counter({text: count for text, count in counts.items() if text not in MISSING_TEXT}):
        words = ", ".join(f"{show(text)} ({count:,})" for text, count in unusual.most_common(5))
        logging.getLogger("weald").warning(f"Column {name!r}: read as missing: {words}.")
