"""Forests joined into one."""

import numpy as np
import pandas as pd
import pytest
from fits import fit_logs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.exceptions import NotFittedError

import weald
from weald import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor, merge

X = np.random.default_rng(0).random((120, 3))
Y = 1 + X @ [3.0, 2.0, 1.0]


def test_each_tree_counts_once_and_the_parts_are_left_alone():
    first, second = RandomForestRegressor(30, oob_score=True).fit(X, Y), ExtraTreesRegressor(10).fit(X, -Y)
    merged = merge(iter([first, second]))
    assert_allclose(merged.predict(X), 0.75 * first.predict(X) + 0.25 * second.predict(X))
    assert (type(merged), merged.n_estimators, len(merged), len(first)) == (type(first), 40, 40, 30)
    for name in ("oob_score_", "held_out_", "estimators_samples_"):
        assert hasattr(first, name) and not hasattr(merged, name)
    with pytest.raises(ValueError, match="oob_score"):
        merged.predict_interval(X)


def test_class_shares_are_averaged():
    labels = np.array(["a", "b", "c"])[(X[:, 0] * 3).astype(int)]
    parts = [RandomForestClassifier(3).fit(X[half::2], labels[half::2]) for half in (0, 1)]
    assert_allclose(merge(parts).predict_proba(X), np.mean([part.predict_proba(X) for part in parts], axis=0))


def test_parts_may_have_seen_different_levels(tmp_path):
    random = np.random.default_rng(0)
    towns = np.sort(random.integers(0, 600, 3000))
    frame = pd.DataFrame({"x": random.random(3000), "town": [f"t{town}" for town in towns]})
    frame["size"] = np.where(towns > 500, None, np.where(towns % 2, "big", "small"))
    y = towns % 7 + frame["x"]
    parts = [RandomForestRegressor(4).fit(frame[rows], y[rows]) for rows in (towns < 400, towns > 200)]
    merge(parts).save(tmp_path / "merged.weald")
    frame.loc[:9, "town"] = "new"
    expected = np.hstack([part.predict_trees(frame) for part in parts])
    assert_array_equal(weald.load(tmp_path / "merged.weald").predict_trees(frame), expected)


def regressor(X=X, y=Y, **parameters):
    return RandomForestRegressor(1, **parameters).fit(X, y)


@pytest.mark.parametrize(
    "make_other, message",
    [
        (lambda: regressor(X[:, :2]), "Model 1 does not have the columns"),
        (lambda: regressor(pd.DataFrame(X, columns=["x0", "x1", "x2"])), "the columns"),
        (lambda: regressor(categorical_features=[0]), "'x0' is a category"),
        (lambda: regressor(y=X), "number of outputs"),
        (lambda: regressor(criterion="poisson"), "criterion"),
        (lambda: fit_logs(regressor(), X, Y), "log target"),
        (lambda: RandomForestClassifier(1).fit(X, Y > 4), "task"),
    ],
)
def test_a_difference_is_named(make_other, message):
    with pytest.raises(ValueError, match=message):
        merge([regressor(), make_other()])


def test_other_classes_and_other_calendar_parts_are_refused():
    with pytest.raises(ValueError, match="classes"):
        merge([RandomForestClassifier(1).fit(X, (Y > 4) + shift) for shift in (0, 1)])
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=120)})
    with pytest.raises(ValueError, match="Model 1 reads the column 'day'"):
        merge([regressor(days), regressor(days[:20], Y[:20])])


def test_only_fitted_plain_forests_are_merged():
    for other in (ensemble.RandomForestRegressor(1), weald.QuantileForestRegressor(1)):
        with pytest.raises(TypeError, match=f"model 1 is a .*{type(other).__name__}"):
            merge([regressor(), other.fit(X, Y)])
    with pytest.raises(TypeError, match="a list of forests"):
        merge(regressor())
    with pytest.raises(NotFittedError):
        merge([regressor(), RandomForestRegressor()])
    with pytest.raises(ValueError, match="nothing to merge"):
        merge([])
