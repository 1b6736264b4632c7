"""Finds the time among a table's columns, and the series that run through it."""

import calendar
import re

import numpy as np

from weald.evaluation.dataset import Dataset, renumbered
from weald.model.timeline import Clock
from weald.tables.cells import fold
from weald.tables.dates import DAY
from weald.tables.features import Features, column_of, shape_of, take_rows
from weald.tables.schema import Schema

_YEAR = {"year", "yr", "yyyy", "fy", "fyear", "jahr", "ano", "año", "annee", "année", "anno", "jaar", "rok"}
_MONTH = {"month", "mnth", "mon", "mo", "mth", "mm", "monat", "mes", "mois", "mese", "maand"}
_DAY = {"day", "dom", "dd", "tag", "dia", "día", "jour", "giorno", "dag"}
_DATE = {"date", "datum", "fecha", "dt", "yyyymmdd", *_DAY}
# These say when a thing began, which tells nothing of when its row was recorded.
_ORIGINS = {
    "birth",
    "birthday",
    "birthdate",
    "born",
    "dob",
    "built",
    "blt",
    "build",
    "construction",
    "founded",
}
_ORIGINS |= {"remod", "renovated", "model", "manufacture", "manufactured", "geburt", "geburtsdatum"}
_NOT_OF_MONTH = {"week", "weekday", "wk", *_YEAR}
_MONTH_NUMBERS = {
    fold(names[number]): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number in range(1, 13)
}
_FEWEST_TIMES, _MOST_MISSING = 3, 0.1
_SURVEYED_ROWS, _MOST_KEYS_TRIED = 20_000, 60
_WORD = re.compile(r"[^\W\d_]+")


def find_clock(schema: Schema, features: Features) -> Clock | None:
    """Of several, the latest: a sale follows the listing. Of those within a year of it, the finest."""
    found = []
    for clock in _candidates(schema, features):
        times = clock.read(features)
        known = times[np.isfinite(times)]
        if (
            len(known) >= (1 - _MOST_MISSING) * len(times)
            and (count := len(np.unique(known))) >= _FEWEST_TIMES
        ):
            found.append((float(np.median(known)), count, clock))
    if not found:
        return None
    latest = max(middle for middle, _, _ in found)
    close = [entry for entry in found if entry[0] > latest - 366 * DAY]
    finest = max(count for _, count, _ in close)
    return max((entry for entry in close if 2 * entry[1] > finest), key=lambda entry: entry[0])[2]


def clock_of(schema: Schema, data: Dataset) -> Clock | None:
    """The clock that gives the same order as the times that the user gave, if the features hold one."""
    assert data.times is not None
    order = np.argsort(data.times, kind="stable")
    rows = order[np.linspace(0, len(order) - 1, min(len(order), 200)).astype(np.intp)]
    sample, rises = take_rows(data.features, rows), np.sign(np.diff(data.times[rows]))
    numeric = np.flatnonzero(schema.level_counts == 0)[:2000]
    for clock in (*_candidates(schema, data.features), *(Clock("value", [int(index)]) for index in numeric)):
        with np.errstate(invalid="ignore"):
            if (
                np.array_equal(np.sign(np.diff(clock.read(sample))), rises)
                and np.isfinite(clock.read(data.features)).all()
            ):
                return clock
    return None


def _candidates(schema: Schema, features: Features) -> list[Clock]:
    firsts = schema.sources.searchsorted(np.arange(schema.n_columns)).tolist()
    if not schema.named:
        return [Clock("value", [firsts[index]]) for index in np.flatnonzero(np.bincount(schema.sources) > 1)]
    words = {index: _words_of(name) for index, name in enumerate(schema.names)}
    words = {index: own for index, own in words.items() if not own & _ORIGINS}

    def holding(index: int, least: float, most: float, whole: bool = True) -> bool:
        if schema.column(index).kind != "number":
            return False
        values = column_of(features, firsts[index])
        values = values[~np.isnan(values)]
        return bool(
            len(values)
            and least <= values.min()
            and values.max() <= most
            and not (whole and (values % 1).any())
        )

    def months_of(index: int) -> list[int]:
        months = [_MONTH_NUMBERS.get(fold(level or ""), 0) for level in schema.column(index).levels]
        return months if np.count_nonzero(months) >= max(len(months) - 1, 1) else []

    clocks = [Clock("value", [firsts[index]]) for index in words if schema.column(index).kind == "date"]
    clocks += [
        Clock("digits", [firsts[i]]) for i in words if words[i] & _DATE and holding(i, 19000101, 21991231)
    ]
    # A year with a fraction, as R's time series have it.
    years = [
        i for i in words if words[i] & (_YEAR | {"date", "time"}) and holding(i, 1800, 2200, whole=False)
    ]
    years += [i for i in words if words[i] == {"year"} and holding(i, 30, 99)]
    for year in years:
        own = words[year] - _YEAR  # "YrSold" goes with "MoSold".
        months = [i for i in words if words[i] & _MONTH and words[i] - _MONTH - _YEAR <= own | {"of"}]
        months = [i for i in months if holding(i, 1, 12) or months_of(i)]
        days = [i for i in words if words[i] & _DAY and not words[i] & _NOT_OF_MONTH and holding(i, 1, 31)]
        days = [i for i in days if words[i] - _DAY - _MONTH <= own | {"of"}]
        parts = [year, *months[:1], *days[:1]] if months and holding(year, 0, 2200) else [year]
        clocks.append(Clock("calendar", [firsts[i] for i in parts], months_of(parts[1]) if parts[1:] else []))
    return clocks


def _words_of(name: str) -> set[str]:
    return set(_WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def find_series(level_counts: np.ndarray, data: Dataset, clock: Clock | None) -> list[int]:
    """In a panel, the one or two features, such as a shop and a product, that tell a time's rows apart."""
    assert data.times is not None
    periods = renumbered(data.times)
    if periods.max() + 1 >= 0.9 * data.n_rows:
        return []
    rows = np.argsort(periods, kind="stable")[-_SURVEYED_ROWS:]
    keys, sample, chosen = periods[rows], take_rows(data.features, rows), []
    usable = [
        i
        for i in np.argsort(level_counts == 0, kind="stable")[:_MOST_KEYS_TRIED]
        if not clock or i not in clock.features
    ]
    codes = {index: renumbered(column_of(sample, index)) for index in usable}
    codes = {index: own for index, own in codes.items() if 0 < 3 * own.max() < len(rows)}
    for _ in range(min(2, len(codes))):
        joined = {index: renumbered(keys * len(rows) + own) for index, own in codes.items()}
        chosen.append(max(joined, key=lambda index: (joined[index].max(), -codes[index].max())))
        keys = joined[chosen[-1]]
        if keys.max() + 1 >= 0.95 * len(rows):
            # A series is there at many of the times. Any column with many values would tell rows apart.
            n_cells = (series_of(data.features, chosen).max() + 1) * (periods.max() + 1)
            return list(map(int, chosen)) if n_cells <= 5 * data.n_rows else []
    return []


def series_of(features: Features, keys: list[int]) -> np.ndarray:
    """Each row's series, numbered from 0."""
    series = np.zeros(shape_of(features)[0], np.int64)
    for key in keys:
        series = renumbered(series * len(series) + renumbered(column_of(features, key)))
    return series
