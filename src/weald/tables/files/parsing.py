"""A column of text to values. polars reads the usual spellings, and `Notation` each distinct other one."""

import re
from collections import Counter
from typing import Any, NamedTuple

import polars as pl

from weald.tables.cells import MISSING_TEXT
from weald.tables.dates import seconds_of
from weald.tables.notation import DIGITS, GROUPING, HOURS, MINUTES, Notation
from weald.tables.text_kinds import UNREAD, read_all

_ISO_FORMATS = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S"}
_TIMESTAMP = r"^([^:]+)[T ](\d\d?:\d\d(?::\d\d)?)(\.[0-9]+)?(\D*|[-+]\d\d:?\d\d)$"


class Parsed(NamedTuple):
    values: pl.Series
    markers: Counter[str]  # The cells that were read as missing.
    strays: list[str]  # The cells that could not be read.


def parse_plain(text: pl.Series, kind: str, sample: list[str]) -> pl.Series | None:
    """The fastest way, for a column that is all whole numbers or all ISO dates."""
    text = text if MISSING_TEXT.isdisjoint(sample) else text.replace(list(MISSING_TEXT), None)
    example = next((cell for cell in sample if cell not in MISSING_TEXT), "")
    values = text.cast(pl.Int64, strict=False) if kind == "number" else None
    if kind == "date" and re.match(r"\d{4}-", example) and text.str.len_bytes().min() in _ISO_FORMATS:
        spelling = _ISO_FORMATS.get(len(example), "%F").replace(" ", example[10:11])
        dtype = pl.Datetime("us") if "H" in spelling else pl.Date
        values = text.str.strptime(dtype, spelling, strict=False, cache=False)
    return values if values is not None and values.count() == text.count() else None


def parse(text: pl.Series, notation: Notation) -> Parsed:
    """Cells without padding."""
    usual = pl.Series(dtype=pl.Null).clear(len(text))
    if notation.kind == "number" and notation.unit not in (HOURS, MINUTES):
        usual = _numbers(text, notation)
    elif notation.kind == "date" and text.str.contains(":").any():
        usual = _timestamps(text, notation)
    others = _parse_distinct(text.set(usual.is_not_null(), None) if usual.count() else text, notation)
    if usual.count() and notation.kind == "date":
        zone = "UTC" if pl.Datetime("us", "UTC") in (usual.dtype, others.values.dtype) else None
        return others._replace(
            values=_first_of(*(each.cast(pl.Datetime("us", zone)) for each in (usual, others.values)))
        )
    return others._replace(values=_first_of(usual, others.values)) if usual.count() else others


def _first_of(first: pl.Series, second: pl.Series) -> pl.Series:
    return pl.select(pl.coalesce(first, second)).to_series()


def _parse_distinct(text: pl.Series, notation: Notation) -> Parsed:
    counts = dict(text.drop_nulls().alias("cell").value_counts().rows())
    read = dict(zip(counts, read_all(notation, counts), strict=True))
    known = {cell: value for cell, value in read.items() if value is not None and value is not UNREAD}
    values = _as_series(list(known.values()), notation.kind)
    return Parsed(
        text.replace_strict(list(known), values, default=None) if known else values.clear(len(text)),
        Counter({cell: counts[cell] for cell, value in read.items() if value is None}),
        [cell for cell, value in read.items() if value is UNREAD],
    )


def _as_series(values: list[Any], kind: str) -> pl.Series:
    if kind == "number":
        return pl.Series(values, dtype=pl.Int64 if set(map(type, values)) <= {int} else pl.Float64)
    if not any(hasattr(value, "hour") for value in values):
        return pl.Series(values, dtype=pl.Date if kind == "date" else pl.Boolean)
    zone = "UTC" if any(getattr(value, "tzinfo", None) for value in values) else None
    return pl.Series([round(seconds_of(value, None) * 1e6) for value in values]).cast(pl.Datetime("us", zone))


def _numbers(text: pl.Series, notation: Notation) -> pl.Series:
    """Null for a cell with brackets, an odd sign or another spelling of the unit."""
    mark = notation.way or "."
    bare = text.str.strip_prefix(notation.unit).str.strip_suffix(notation.unit).str.strip_chars()
    bare = bare.set(bare.str.contains(f"^-?{DIGITS[mark]}$").not_().fill_null(False), None)
    digits = bare.str.replace_all(GROUPING[mark], "").str.replace(",", ".", literal=True)
    reals, wholes = digits.cast(pl.Float64, strict=False), digits.cast(pl.Int64, strict=False)
    return wholes if wholes.count() == reals.count() else reals


def _timestamps(text: pl.Series, notation: Notation) -> pl.Series:
    """Timestamps may all differ, but their days and their times of day repeat."""
    day, clock, fraction, ending = (
        part.alias("") for part in text.str.extract_groups(_TIMESTAMP).struct.unnest()
    )
    days = _parse_distinct(day, notation).values.cast(pl.Datetime("us")).cast(pl.Int64)
    times = _parse_distinct("1970-01-01 " + clock + ending, notation).values
    microseconds = (fraction.cast(pl.Float64).fill_null(0) * 1e6).round().cast(pl.Int64)
    return (days + times.cast(pl.Int64) + microseconds).cast(times.dtype)
