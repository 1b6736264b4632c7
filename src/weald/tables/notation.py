"""The value of one cell of text, as people write it: $1,234.50, 12 kg, 22:20, 31/01/24 or n.a."""

import datetime as dt
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from weald.tables.cells import MISSING_TEXT, TRUTH_VALUES

# The ways in which a cell such as 1,234 or 03/04/25 can be read: decimal marks, and date orders.
WAYS = {"number": (".", ","), "date": ("dmy", "mdy"), "boolean": ()}
# The units of times, which are read as seconds. They differ in what 12:30 means.
HOURS, MINUTES = "h:mm", "m:ss"
LONGEST_VALUE = 400  # characters

_MARKER = re.compile(
    r"(?i)[-\u2010-\u2015\u2212.…*?_#/: ]*"  # -- and ***
    r"|#[\w/ ]+[!?]|#n/?[av]|err:\d+"  # A spreadsheet's errors
    r"|[(\[<]?(?:n[./ ]{0,2}[adr]|k\. ?a|\\n|na[nt]|null|none|unk|unknown|missing|undefined|blank|empty"
    r"|tb[acd]|no[ _](?:data|value)|not[ _](?:available|applicable|known|reported|recorded|specified|stated))"
    r"[.)\]>]?"
)
CURRENCY = (
    r"[A-Z]{0,3}[$¢£¥฿\u20a0-\u20c0]|(?:Rs|RS|Rp|kr|Kr|Fr|zł|Kč|Ft|RM|Tk|Ksh|USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD"
    r"|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|BRL|MXN|ARS|CLP|COP|ZAR|NGN|KES|EGP|AED|SAR|QAR|ILS|PKR"
    r"|BDT|LKR|SGD|HKD|TWD|KRW|THB|MYR|IDR|PHP|VND)\.?"
)
_WORD = r"°? ?[^\W\d_]{1,12}[23]?\.?"
_UNIT = rf"{CURRENCY}|[%‰°℃℉㎡\"]|(?!(?:st|nd|rd|th)\b)(?i:(?:sq|square|cu|cubic|fl|per)[. ]+|/)?{_WORD}"
# A sign may stand before or after the currency, or after the digits: -$5, $-5, 5-, ($5).
_QUANTITY = re.compile(
    rf"([-+(]?)({CURRENCY}|%)? ?([-+(]?)([.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?)([-)]?)"
    rf" ?((?:{_UNIT})(?:(?:/| per ){_WORD})?)?(\)?)"
)
_NO_CENTS = re.compile(r"(?<=\d)[.,/]-+(?!\d)")  # 12.- is 12, and not negative.
_PLAIN_SIGNS = str.maketrans("\xa0\u202f\u2009\u2212\u2013\u2019\uff0e\uff05", "   --'.%")
# By decimal mark. Python's regular expressions and those of polars read these alike.
GROUPING = {".": "[, ']", ",": "[. ']"}
DIGITS = {
    mark: rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}|\d*)"
    rf"(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    for mark, group in GROUPING.items()
}

_CLOCK = r"(\d{1,3}):([0-5]\d)(?::([0-5]\d|60))?(?:[.,](\d+))? ?(?i:([ap])\.?m\.?)?"
_SPAN = r"(?i)(?:(\d+) ?h(?:ours?|rs?)?)? ?(?:(\d+) ?m(?:in(?:ute)?s?)?)? ?(?:(\d+) ?s(?:ec(?:ond)?s?)?)?"
_TIME_IN_DATE = re.compile(
    rf"[T :_]({_CLOCK}) ?(Z|UTC|GMT)?([-+]\d\d(?::?\d\d)?)?(?: ?\(.*\)|[A-Z]{{2,3}}T)?"
)
_ISO_DATE = re.compile(r"\d{4}-?(?:\d\d-?\d\d|W\d\d(?:-?\d)?)([T ]\d\d.*)?")
# A spreadsheet's date that has lost its format is a count of days. Five digits run from 1927 to 2173.
_SERIAL, _SERIAL_EPOCH = re.compile(r"[1-9]\d{4}(?:[.,]\d+)?"), dt.datetime(1899, 12, 30)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {name[:n]: f"m{i}" for i, name in enumerate(_MONTHS.split(), 1) for n in range(3, 10)}
_MONTH_OF |= {f"q{i + 1}": f"m{3 * i + 1}" for i in range(4)}
_FILLER = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at|[年月日년월일]")
# Formats of a day's parts, once they are joined by spaces and a month's name has become, say, m12.
_DAYS = ("%Y %m %d", "%Y m%m %d", "%d m%m %Y", "m%m %d %Y", "m%m %d %y", "%Y m%m", "m%m %Y", "m%m %y")
_DAYS_BY_ORDER = {
    "dmy": ("%d %m %Y", "%d %m %y", "%d m%m %y"),
    "mdy": ("%m %d %Y", "%m %d %y", "%d m%m %y"),
    "ymd": ("%y %m %d", "%y m%m %d"),
}
_NO_DATE = re.compile(r"(?:\d\.\d+|\d+\.\d)\.\d\d?|[\d ,]+|.*[^\w ./,'-].*")  # 1.2.10 is a version.


@dataclass(frozen=True)
class Notation:
    """How a column writes its values. Without a `way`, a cell that could be read in two is refused."""

    kind: Literal["number", "date", "boolean"]
    unit: str = ""
    way: str = ""

    def __post_init__(self) -> None:
        if self.way not in ("", *WAYS[self.kind], "ymd" if self.kind == "date" else ""):
            raise ValueError(f"A {self.kind} cannot be read in the way {self.way[:40]!r}.")

    @property
    def _ways(self) -> tuple[str, ...]:
        return (self.way,) if self.way else WAYS[self.kind]

    def read(self, text: str) -> Any:
        """The value of a cell without padding, or None if it is missing. ValueError if it is neither."""
        if text.isdecimal() and len(text) < 19 and self.kind == "number" and not self.unit:
            return int(text)  # By far the commonest.
        if (
            text not in MISSING_TEXT
            and len(text) <= LONGEST_VALUE
            and (value := self._value(text)) is not None
        ):
            return value
        if is_marker(text) or (self.unit and is_marker(text.replace(self.unit, "").strip())):
            return None
        raise ValueError(f"not a {self.kind}")

    def _value(self, text: str) -> Any:
        if self.kind == "date":
            values: set[Any] = {_in_utc(date_in(text, order)) for order in self._ways}
        elif self.unit in (HOURS, MINUTES):
            return seconds_in(text, self.unit)
        elif self.kind == "boolean":
            return {0: False, 1: True}.get(TRUTH_VALUES.get(text.lower(), _plain_number(text)))  # type: ignore[arg-type]
        elif self.way != "," and (number := _plain_number(text)) is not None:
            return number
        else:
            sign, digits, unit = split_quantity(text)
            if not digits or unit_key(unit) not in ("", unit_key(self.unit)):
                return None
            marks = (
                self._ways if self.way or "," in digits or digits.count(".") > 1 else "."
            )  # 1.234 is plain.
            plain = (re.sub(GROUPING[m], "", digits) for m in marks if re.fullmatch(DIGITS[m], digits))
            values = {_plain_number(sign + each.replace(",", ".")) for each in plain}
        values.discard(None)
        return values.pop() if len(values) == 1 else None


def is_marker(text: str) -> bool:
    """Whether a cell among numbers or dates says that the value is missing."""
    return text in MISSING_TEXT or bool(_MARKER.fullmatch(text))


def _plain_number(text: str) -> int | float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    if "_" in text or number != number:  # float() reads "1_2" as 12.
        return None
    return int(text) if abs(number) < 2**63 and text.lstrip("+-").isdecimal() else number


def split_quantity(text: str) -> tuple[str, str, str]:
    """The sign, digits and unit: "($1,200)" gives "-", "1,200" and "$". No digits if it is no quantity."""
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return "-" * text.startswith("-"), "1e999", ""
    if not (match := _QUANTITY.fullmatch(_NO_CENTS.sub("", text.translate(_PLAIN_SIGNS)))):
        return "", "", ""
    first, before, second, digits, third, after, last = match.groups("")
    signs = first + second + third + last
    if signs not in ("", "+", "-", "()") or not any(re.fullmatch(each, digits) for each in DIGITS.values()):
        return "", "", ""
    return "-" if signs in ("-", "()") else "", digits, before + after


def unit_key(unit: str) -> str:
    """What is left of a unit without its case, spacing, full stops and plural."""
    key = unit.casefold().replace(" ", "").replace(".", "")
    return key.removesuffix("s") if len(key) > 2 else key


def seconds_in(text: str, unit: str = HOURS) -> float | None:
    """A time of day, or a span such as 2h 50m."""
    if match := re.fullmatch(_CLOCK, text):
        hours, minutes, seconds, fraction, half = match.groups("")
        if half:
            hours = str(int(hours) % 12 + (12 if half in "pP" else 0))
        elif not seconds and (unit == MINUTES or fraction):
            hours, minutes, seconds = "0", hours, minutes
        return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}0")
    if text and (match := re.fullmatch(_SPAN, text)):
        return float(
            sum(size * int(count) for size, count in zip((3600, 60, 1), match.groups("0"), strict=True))
        )
    return None


def _in_utc(moment: Any) -> Any:
    with suppress(OverflowError):
        return moment.astimezone(dt.UTC) if getattr(moment, "tzinfo", None) else moment


def date_in(text: str, order: str) -> dt.date | None:
    """A date, or a datetime if the cell has a time. `order` matters only where the cell leaves it open."""
    if _SERIAL.fullmatch(text):
        moment = _SERIAL_EPOCH + dt.timedelta(milliseconds=round(float(text.replace(",", ".")) * 86_400_000))
        return moment.date() if text.isdecimal() else moment
    with suppress(ValueError):
        if match := _ISO_DATE.fullmatch(text):
            return dt.datetime.fromisoformat(text) if match[1] else dt.date.fromisoformat(text)
    if not (match := _TIME_IN_DATE.search(text := text.translate(_PLAIN_SIGNS))):
        return _day_in(text, order)
    day, seconds = _day_in(text.replace(match[0], " "), order), seconds_in(match[1])
    *_, utc, offset = match.groups()
    with suppress(ValueError, OverflowError):
        if day and seconds is not None and seconds <= 86_400:
            zone = offset or ("Z" if utc else "")
            return dt.datetime.fromisoformat(f"{day}T00{zone}") + dt.timedelta(seconds=seconds)
    return None


@lru_cache(maxsize=1 << 16)
def _day_in(text: str, order: str) -> dt.date | None:
    text = text.lower().strip(" ,")
    words = re.findall(r"q[1-4](?!\d)|[^\W\d_]+|\d+", text)
    parts = " ".join(_MONTH_OF.get(word, word) for word in words if not _FILLER.fullmatch(word))
    parts = re.sub(r"^((?:1[89]|2[01])\d\d) (?:m )?(\d\d?)$", r"\1 m\2", parts)  # 1964-01 and 1964M01
    parts = re.sub(r"^(\d\d?) ((?:1[89]|2[01])\d\d)$", r"m\1 \2", parts)
    if re.fullmatch(r"m?\d+(?: m?\d+){1,2}", parts) and not _NO_DATE.fullmatch(text):
        for spelling in (*_DAYS_BY_ORDER[order], *_DAYS):
            with suppress(ValueError):
                return dt.datetime.strptime(parts, spelling).date()
    return None
