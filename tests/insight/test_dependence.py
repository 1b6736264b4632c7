import numpy as np
import pandas as pd
import pytest
from kinds import KINDS, fitted, shops
from scipy import sparse

import weald


def predicted_with(estimator, X, settings):
    if isinstance(X, pd.DataFrame):
        X = X.assign(**{X.columns[index]: value for index, value in settings.items()})
    else:
        X = X.toarray() if sparse.issparse(X) else X.copy()
        X[:, list(settings)] = list(settings.values())
    predicted = getattr(estimator, "predict_proba", estimator.predict)(X)
    return np.hstack(predicted) if isinstance(predicted, list) else predicted


@pytest.mark.parametrize("kind", KINDS)
def test_lines_are_the_predictions_with_the_column_set(kind):
    estimator, X, _ = fitted(kind)
    for column in range(3):
        found = estimator.partial_dependence(X, column, n_points=5, max_rows=30)
        lines = [predicted_with(estimator, X, {column: value})[found.rows] for value in found.grid[0]]
        np.testing.assert_allclose(found.individual, np.stack(lines, axis=1), atol=1e-12)
        np.testing.assert_allclose(found.average, np.mean(lines, axis=1), atol=1e-12)


@pytest.mark.parametrize("kind", ["plain", "three classes", "sparse"])
def test_two_columns_give_an_axis_each(kind):
    estimator, X, _ = fitted(kind)
    found = estimator.partial_dependence(X, [2, 1], n_points=3, max_rows=None)
    for first, second in np.ndindex(*map(len, found.grid)):
        settings = {2: found.grid[0][first], 1: found.grid[1][second]}
        np.testing.assert_allclose(found.individual[:, first, second], predicted_with(estimator, X, settings))


def test_the_grid_is_in_the_columns_own_terms():
    estimator, X, _ = fitted("plain")
    assert estimator.partial_dependence(X, "town").grid[0].tolist() == ["Ayr", "Bath", "Cork", "Derby", None]
    dates = pd.Series(estimator.partial_dependence(X, "sold").grid[0])
    assert len(dates) == 20 and dates.dt.day_name().nunique() == 1
    given = estimator.partial_dependence(X, ["town", "sold"], grid=[["Cork", "Elgin"], ["2023-05-06"]])
    assert given.grid[0].tolist() == ["Cork", "(unseen)"] and given.grid[1][0] == np.datetime64("2023-05-06")
    assert "(missing)" in repr(estimator.partial_dependence(X, "area", grid=[0, None]))


def test_wild_values_do_not_stretch_the_grid():
    X, y = shops(400)
    X.loc[:2, "noise"] = [np.inf, 1e300, -1e300]
    points = weald.RandomForestRegressor(2).fit(X, y).partial_dependence(X, "noise").grid[0]
    assert len(points) == 20 and np.abs(points).max() < 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"columns": "twon"}, "town"),
        ({"columns": [0, 0]}, "two different"),
        ({"columns": [0, 1, 2]}, "two different"),
        ({"columns": 1.5}, "neither"),
        ({"grid": ["wide"]}, "'area' holds 'wide'"),
        ({"grid": 10}, "must list"),
        ({"columns": [0, 1], "grid": [[1]]}, "must be a pair"),
        ({"n_points": 1}, "n_points must"),
        ({"X": shops(20)[0].assign(area=np.nan)}, "has no value"),
    ],
)
def test_bad_arguments_are_named(change, message):
    estimator, X, _ = fitted("plain")
    with pytest.raises(ValueError, match=message):
        estimator.partial_dependence(**{"X": X, "columns": "area"} | change)
