"""The time is found, later rows get their own error and intervals, and trends continue where they help."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weald
from weald.evaluation.time_columns import find_clock
from weald.export.checking import Runner
from weald.tables.schema import Schema

DAYS = pd.date_range("2020-01-01", periods=1000)
SPELLINGS = {
    "a date": lambda days: {"when": days},
    "three columns": lambda days: {"year": days.year, "month": days.month, "day": days.day},
    "other names": lambda days: {
        "YrSold": days.year,
        "MoSold": days.month,
        "DaySold": days.day,
        "day_of_week": days.day_of_week + 1,
    },
    "month names": lambda days: {"Year": days.year, "Month": days.month_name().str[:3], "Day": days.day},
    "digits": lambda days: {"order_date": days.strftime("%Y%m%d").astype(int)},
    "an earlier date too": lambda days: {"joined": days - pd.Timedelta(days=900), "when": days},
}


def auto(X, y, **options):
    return weald.AutoForestRegressor(random_state=0).fit(X, y, **options)


def later_error(model):
    return next(error for error in model.model_.record.errors if error.method == "latest rows")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_time_is_read_in_any_spelling_and_row_order(spelling):
    days = DAYS[np.random.default_rng(0).permutation(1000)]
    schema, features = Schema.learn(pd.DataFrame(SPELLINGS[spelling](days)))
    assert_array_equal(
        find_clock(schema, features).read(features), days.to_numpy().astype("M8[s]").astype(float)
    )


@pytest.mark.parametrize(
    ("name", "values", "is_time"),
    [
        ("year", DAYS.year, True),
        ("fiscal_year", DAYS.year, True),
        ("yr_built", DAYS.year, False),
        ("birth_date", DAYS, False),
        ("years", DAYS.year - 2000, False),
        ("area", DAYS.year, False),
    ],
)
def test_a_name_tells_a_time_from_a_number_or_a_birthday(name, values, is_time):
    assert (find_clock(*Schema.learn(pd.DataFrame({name: values}))) is not None) == is_time


def walk(seed, spelling="a date"):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(SPELLINGS[spelling](DAYS) | {"noise": random.random(1000)})
    return X, 100 + random.normal(size=1000).cumsum()


def test_a_random_walk_has_the_same_later_error_however_its_date_is_written():
    one, three = (auto(*walk(0, spelling)) for spelling in ("a date", "three columns"))
    assert later_error(one).naive == pytest.approx(later_error(three).naive)
    y = walk(0)[1]
    by_origin = [np.abs(y[end : end + 200] - y[end - 1]).mean() for end in (440, 560, 680, 800)]
    assert later_error(one).naive["mae"] <= np.mean(by_origin) + 1e-9
    for model in one, three:
        low, high = later_error(model).ranges["rmse"]
        assert 2 * model.model_.record.errors[0].model["rmse"] < later_error(model).model["rmse"] < high
        assert "Expect next" in model.summary() and low > 0


def test_intervals_are_narrow_inside_the_period_and_widen_after_it(tmp_path):
    X, y = walk(1)
    auto(X[:800], y[:800]).save(tmp_path / "m")
    widths = np.diff(weald.load(tmp_path / "m").predict_interval(X))[:, 0]
    assert 2 * widths[:800].mean() < widths[800:850].mean() < widths[950:].mean() / 1.2


def test_later_rows_are_covered_over_many_walks():
    fits = ((auto(X[:800], y[:800]), X[800:], y[800:]) for X, y in map(walk, range(12)))
    assert np.mean([model.evaluate(X, y)["coverage"] for model, X, y in fits]) > 0.82


def sales(slope, spelling="a date"):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        SPELLINGS[spelling](DAYS) | {"weekend": DAYS.day_of_week > 4, "promotion": random.random(1000) < 0.2}
    )
    return X, 100 + slope * np.arange(1000) + 15 * X.weekend + 20 * X.promotion + random.normal(0, 5, 1000)


@pytest.mark.parametrize(
    ("spelling", "is_given"), [("a date", True), ("a date", False), ("three columns", False)]
)
def test_a_trend_continues(spelling, is_given, tmp_path):
    X, y = sales(0.2, spelling)
    auto(X[:800], y[:800], time=DAYS[:800] if is_given else None).save(tmp_path / "m")
    model = weald.load(tmp_path / "m")
    assert model.evaluate(X[800:], y[800:])["rmse"] < 6
    assert model.model_.record.trend == pytest.approx(160, rel=0.1)
    assert_allclose(model.shap_values(X[990:]).sum(axis=1) + model.expected_value_, model.predict(X[990:]))
    graph = Runner(model.model_, model.to_onnx().SerializeToString())
    assert graph.differences(model.model_.schema.encode(X)).max() < 1e-9


def test_no_trend_is_made_up_and_a_harmless_date_costs_no_coverage():
    X, y = sales(0.0)
    model = auto(X[:800], y[:800])
    assert model.model_.record.trend is None
    assert model.evaluate(X[800:], y[800:])["coverage"] == pytest.approx(0.91, abs=0.05)


def test_a_panels_naive_forecast_follows_each_series_and_its_season():
    shop, week = np.repeat(np.arange(5), 200), np.tile(np.arange(200), 5)
    X = pd.DataFrame({"shop": np.array(list("abcde"))[shop], "date": DAYS[week]})
    error = later_error(auto(X, 100.0 * shop + week % 7))
    assert (error.naive_title, error.naive["rmse"]) == ("Last season (7)", 0.0)


@pytest.mark.parametrize(
    "forest",
    [
        weald.RandomForestRegressor(30),
        weald.ExtraTreesRegressor(30),
        weald.QuantileForestRegressor(30),
        weald.SubspaceForestRegressor(),
        weald.ExtraTreesClassifier(30),
    ],
    ids=lambda forest: type(forest).__name__,
)
def test_a_time_gives_every_forest_a_later_error_and_changes_no_tree(forest):
    X, y = walk(2)
    y = y > np.median(y) if hasattr(forest, "predict_proba") else y
    plain = forest.set_params(random_state=0).fit(X, y).predict(X)
    assert "No error was measured" in forest.summary()
    assert_array_equal(forest.fit(X, y, time=X["when"]).predict(X), plain)
    assert forest.summary().startswith("Error, latest rows") and "coverage" in forest.evaluate(X, y)


def test_groups_give_a_forest_without_bags_an_honest_error():
    random, groups = np.random.default_rng(0), np.arange(400) // 4
    forest = weald.ExtraTreesRegressor(20).fit(
        random.random((100, 3))[groups], random.random(100)[groups], groups=groups
    )
    assert forest.held_out_.kind == "cross-validation" and forest.model_.record.errors[0].model["r2"] < 0
