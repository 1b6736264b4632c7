import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from weald.tables.dates import calendar_of, wall_seconds
from weald.tables.schema import Schema


def encoded(schema, X):
    features = schema.encode(X)
    return np.column_stack(features) if isinstance(features, list) else features


def test_the_calendar_agrees_with_pythons_from_year_1_to_9999():
    days = np.r_[-719_162:2_932_896:97, 10_900:11_500, -25_600:-25_400]
    dates = [dt.date(1970, 1, 1) + dt.timedelta(days=day) for day in days.tolist()]
    expected = [[date.month, date.day, date.weekday()] for date in dates]
    assert np.column_stack(calendar_of(days)).tolist() == expected


@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe", "America/St_Johns", "+05:30"])
def test_wall_clocks_agree_with_pandas_across_clock_changes(zone):
    utc = pd.date_range("2021-03-01", "2021-12-01", freq="23min", tz="UTC")
    expected = (utc.tz_convert(zone).tz_localize(None) - pd.Timestamp(0)).total_seconds()
    assert np.array_equal(wall_seconds(utc.tz_localize(None).to_numpy(), zone), expected)


def test_only_the_parts_that_vary_become_features():
    weekly = pd.DataFrame({"n": 1, "sold": pd.date_range("2024-01-01", periods=10, freq="7D"), "k": "a"})
    schema, features = Schema.learn(weekly)
    assert schema.feature_names == ["n", "sold (elapsed)", "sold (month)", "sold (day of month)", "k"]
    assert schema.sources.tolist() == [0, 1, 1, 1, 2]
    assert schema.level_counts.tolist() == [0, 0, 0, 0, 1]
    assert np.column_stack(features)[5].tolist() == [1, 1_707_091_200, 2, 5, 0]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_timestamps_a_millisecond_apart_stay_apart(unit):
    times = (np.datetime64("2031-05-06T07:08:09") + np.arange(50).astype("m8[ms]")).astype(f"M8[{unit}]")
    _, features = Schema.learn({"t": times})
    assert np.allclose(np.diff(features[0]), 0.001, atol=1e-6)


@pytest.mark.parametrize("n_rows", [1, 20])
def test_the_same_instant_gives_the_same_features_however_it_is_written(n_rows):
    training = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=99, freq="31h", tz="Asia/Tokyo")})
    schema, _ = Schema.learn(training)
    instant = dt.datetime(2024, 2, 29, 20, 30, tzinfo=dt.UTC)
    wall = dt.datetime(2024, 3, 1, 5, 30)
    for cell in (instant, instant.astimezone(ZoneInfo("America/Denver")), "2024-02-29T20:30Z", wall):
        for container in (dict, pd.DataFrame, pl.DataFrame, pa.table):
            features = encoded(schema, container({"t": [cell] * n_rows}))
            assert features[0].tolist() == [1_709_271_000, 3, 1, 4, 19_800]


@pytest.mark.parametrize("cell", ["03/04/2025", 20250403])
def test_a_date_column_refuses_what_is_not_plainly_a_date(cell):
    schema, _ = Schema.learn({"sold": [dt.date(2024, 1, 1), dt.date(2024, 1, 2)]})
    with pytest.raises(ValueError, match=rf"'sold' holds '?{cell}'? in row 0.*2024-01-31"):
        schema.encode_one({"sold": cell})
