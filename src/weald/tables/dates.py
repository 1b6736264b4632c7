"""Dates as seconds since 1970 on a column's wall clock, and the calendar parts of those seconds."""

import datetime as dt
import math
import re
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from weald.tables.cells import MICROSECOND, is_missing, seconds_of_ticks

ELAPSED = "elapsed"
CALENDAR_PARTS = ("month", "day of month", "weekday", "time of day")
DAY = 86_400
EPOCH = dt.datetime(1970, 1, 1)
# The span, in seconds, in which Python's datetime can apply any zone's offset.
_EARLIEST, _LATEST = -719_160 * DAY, 2_932_894 * DAY


def calendar_of(days: Any) -> tuple[Any, Any, Any]:
    """Month (1-12), day of month (1-31) and weekday (Monday is 0) of whole days since 1970.

    Takes an integer or an array of them. Years are counted from 1 March, which puts the leap day last.
    Four centuries then have 146,097 days, four years 1,461 and five months 153.
    """
    day_of_century = (4 * (days + 719_468) + 3) % 146_097 // 4
    day_of_year = (4 * day_of_century + 3) % 1_461 // 4
    fifths = 5 * day_of_year + 2
    return (fifths // 153 + 2) % 12 + 1, fifths % 153 // 5 + 1, (days + 3) % 7


def parts_of(seconds: np.ndarray) -> dict[str, np.ndarray]:
    """Every part of an array of wall-clock seconds, with NaN where they are missing."""
    missing = np.isnan(seconds)
    days = np.floor(seconds / DAY)
    whole_days = np.where(missing, np.nan_to_num(np.fmin.reduce(days)), days).astype(np.int64)
    first, last = whole_days.min(), whole_days.max()
    if last - first < len(days):  # Fewer days than rows: work each day out once.
        offsets = whole_days - first
        calendar = [part.astype(np.float32)[offsets] for part in calendar_of(np.arange(first, last + 1))]
    else:
        calendar = [part.astype(np.float32) for part in calendar_of(whole_days)]
    for part in calendar:
        part[missing] = np.nan
    return {ELAPSED: seconds, **dict(zip(CALENDAR_PARTS, [*calendar, seconds - days * DAY], strict=True))}


def parts_of_one(seconds: float, parts: tuple[str, ...]) -> list[float]:
    """The chosen parts of one moment."""
    if math.isnan(seconds):
        return [seconds] * len(parts)
    days = math.floor(seconds / DAY)
    values = dict(zip(CALENDAR_PARTS, (*calendar_of(days), seconds - days * DAY), strict=True))
    return [values.get(part, seconds) for part in parts]


def seconds_of(cell: Any, zone: str | None) -> float:
    """One date or timestamp on the wall clock of `zone`. ValueError if it is none."""
    if is_missing(cell):
        return math.nan
    if isinstance(cell, np.datetime64):
        return float(seconds_of_ticks(np.asarray(cell)))
    if isinstance(cell, dt.datetime):
        if cell.tzinfo is not None:
            cell = cell.astimezone(zone_named(zone))
        wall = dt.datetime.combine(cell.date(), cell.time())
        return float((wall - EPOCH) // MICROSECOND) / 1e6
    if isinstance(cell, dt.date):
        return float((cell - EPOCH.date()).days * DAY)
    raise ValueError("not a date")


def wall_seconds(instants: np.ndarray, zone: str | None) -> np.ndarray:
    """NumPy timestamps in UTC as seconds on the wall clock of `zone`."""
    if zone in (None, "UTC"):
        return seconds_of_ticks(instants)
    instants = instants.astype("M8[us]")
    known = ~np.isnat(instants)
    seconds = np.clip(instants[known].view(np.int64) // 10**6, _EARLIEST, _LATEST)
    # Offsets are looked up per day, and per row only on the days when the clocks change.
    days, day_of_row = np.unique(seconds // DAY, return_inverse=True)
    at_start, at_end = _offsets(days * DAY, zone), _offsets((days + 1) * DAY, zone)
    offsets, changing = at_start[day_of_row], (at_start != at_end)[day_of_row]
    offsets[changing] = _offsets(seconds[changing], zone)
    instants[known] += offsets
    return seconds_of_ticks(instants)


def _offsets(seconds: np.ndarray, zone: str | None) -> np.ndarray:
    clock, epoch = zone_named(zone), EPOCH.replace(tzinfo=dt.UTC)
    moments = (epoch + dt.timedelta(seconds=second) for second in seconds.tolist())
    return np.array([moment.astimezone(clock).utcoffset() for moment in moments], dtype="m8[us]")


@lru_cache(maxsize=64)
def zone_named(name: str | None) -> dt.tzinfo:
    """The zone for an IANA name or an offset such as +05:30. No name means UTC."""
    if name is None or name == "UTC":
        return dt.UTC
    try:
        if re.fullmatch(r"[+-]\d\d:?\d\d", name):
            return dt.datetime.strptime(name, "%z").tzinfo or dt.UTC
        return ZoneInfo(name)
    except KeyError, OSError, ValueError:
        raise ValueError(
            f"The time zone {name[:80]!r} is not known here. If the name is right, install tzdata."
        ) from None


def name_of_zone(zone: dt.tzinfo) -> str:
    """The name under which a zone is saved: UTC if it has neither a name nor a fixed offset."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo, pytz
    if name:
        return name
    offset = zone.utcoffset(None)
    return EPOCH.replace(tzinfo=dt.timezone(offset)).isoformat()[19:25] if offset else "UTC"
