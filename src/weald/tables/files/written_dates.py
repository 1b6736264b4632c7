"""Dates and times as people write them: 2024-01-31, 31/01/24, Jan 31, 2024 5:30 PM."""

import polars as pl

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_PART = rf"\d{{1,4}}|(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_DATE = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<first>{_PART})(?:st|nd|rd|th)?(?:[-/.]|\.? )(?P<second>{_PART})(?:st|nd|rd|th)?"
    r"(?:[-/.]|[.,]? )(?P<third>\d{1,4})"
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<seconds>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s?(?P<half>[ap]m)?\s?(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_ISO_FORMATS = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S"}


def looks_like_date(text: pl.Series) -> pl.Series:
    """A quick test that every date passes. Version numbers such as 1.2.10 do not."""
    return text.str.contains(_DATE) & ~text.str.contains(r"^(?:\d\.\d+|\d+\.\d)\.\d\d?$|^\d+ \d+ \d+$")


def parse_iso_dates(text: pl.Series) -> pl.Series | None:
    """The fast way, for the commonest spelling. None unless every cell has it."""
    length = text.str.len_bytes()
    if length.min() != length.max() or (spelling := _ISO_FORMATS.get(length.max())) is None:  # type: ignore[arg-type]
        return None
    example = text.drop_nulls()[0]
    if example[4] != "-":
        return None
    spelling = spelling.replace(" ", "T") if "T" in example else spelling
    dates = text.str.strptime(
        pl.Datetime("us") if "H" in spelling else pl.Date, spelling, strict=False, cache=False
    )
    return dates if dates.null_count() == text.null_count() else None


def parse_dates(text: pl.Series, order: str) -> pl.Series:
    """Dates, or datetimes if any cell has a time (in UTC if any has an offset); null for other cells.

    `order` is used only where a four-digit year in front or a month's name does not settle the matter.
    """
    parts = text.str.extract_groups(_DATE).struct.unnest()
    if not parts["hour"].count():
        return parts.select(_day(order)).to_series()
    zone = "UTC" if parts["utc"].count() or parts["sign"].count() else None
    return parts.select(_day(order).cast(pl.Datetime("us", zone)) + _time_of_day()).to_series()


def _day(order: str) -> pl.Expr:
    first, second, third = pl.col("first"), pl.col("second"), pl.col("third")
    named_first, named_second = first.str.contains(r"^\D"), second.str.contains(r"^\D")
    year_first = ~named_first & ((first.str.len_bytes() == 4) | pl.lit(order == "ymd"))
    month_first = named_first | (~year_first & ~named_second & pl.lit(order == "mdy"))
    year = pl.when(year_first).then(first).otherwise(third)
    month = pl.when(month_first).then(first).otherwise(second)
    day = pl.when(year_first).then(third).when(month_first).then(second).otherwise(first)
    month = month.str.to_lowercase().str.replace(r"^(\D{3})\D*$", "$1")
    month = month.replace(_MONTHS, [str(number) for number in range(1, 13)])
    century = (
        pl.when(year.str.len_bytes() == 4)
        .then(pl.lit(""))
        .when(year.str.contains(r"^(69|[7-9]\d)$"))  # POSIX's pivot
        .then(pl.lit("19"))
        .when(year.str.len_bytes() == 2)
        .then(pl.lit("20"))
    )
    iso = pl.concat_str(century + year, month.str.zfill(2), day.str.zfill(2), separator="-")
    return iso.str.to_date("%Y-%m-%d", strict=False)


def _time_of_day() -> pl.Expr:
    hour, minute, seconds, zone_hour, zone_minute = (
        pl.col(name).cast(pl.Int64, strict=False).fill_null(0)
        for name in ("hour", "minute", "seconds", "zone_hour", "zone_minute")
    )
    half = pl.col("half").str.to_lowercase()
    is_valid = (hour <= 24) & (minute < 60) & (seconds <= 60)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm").cast(pl.Int64))
    offset = (60 * zone_hour + zone_minute) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    time = pl.duration(hours=hour, minutes=minute - offset, seconds=seconds, microseconds=fraction)
    return pl.when(is_valid).then(time)
