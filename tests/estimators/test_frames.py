import numpy as np
import pandas as pd
import pytest

import weald
from weald.tables.features import column_of
from weald.tables.schema import Schema

X = np.arange(40.0)[:, None]


@pytest.mark.parametrize(
    ("forest", "y"),
    [
        (weald.RandomForestRegressor, np.arange(40.0)),
        (weald.RandomForestRegressor, np.arange(80).reshape(40, 2)),
        (weald.RandomForestClassifier, np.arange(40) % 2),
        (weald.RandomForestClassifier, np.array(["a", "b"] * 20)),
    ],
)
def test_a_masked_target_is_a_missing_one(forest, y):
    masked = np.ma.array(y, mask=False)
    assert np.array_equal(
        forest(3, random_state=0).fit(X, masked).predict(X), forest(3, random_state=0).fit(X, y).predict(X)
    )
    masked[7] = np.ma.masked
    with pytest.raises(ValueError, match="row 7 has no target"):
        forest(3).fit(X, masked)


def test_numerals_held_as_text_predict_as_numbers_do():
    numbers = pd.DataFrame({"x": np.arange(200) / 4})
    forests = [
        weald.RandomForestRegressor(5, random_state=0).fit(X, numbers["x"])
        for X in (numbers, numbers.astype(str))
    ]
    assert np.array_equal(forests[0].predict(numbers + 0.1), forests[1].predict((numbers + 0.1).astype(str)))


@pytest.mark.parametrize("name", ["RandomForestRegressor", "AutoForestRegressor"])
def test_sparse_dummies_are_fitted_and_predicted(name):
    tags = np.arange(200) % 8
    frame = pd.get_dummies(pd.DataFrame({"tag": tags.astype(str)}), sparse=True)
    assert getattr(weald, name)(random_state=0).fit(frame, tags).score(frame, tags) > 0.99


@pytest.mark.parametrize("n_rows", [1, 20, 100, 5000])
@pytest.mark.parametrize("extra", [{}, {"town": "Ayr"}, {"rooms": 3}])
def test_a_wide_frame_of_mixed_types_gives_each_column_its_own_values(n_rows, extra):
    numbers = np.random.default_rng(0).integers(0, 100, (5000, 60))
    X = pd.DataFrame(numbers).add_prefix("c").astype({f"c{index}": float for index in range(0, 60, 2)})
    X = X.copy().assign(**extra).astype({"rooms": "Int64"} if "rooms" in extra else {})
    features = Schema.learn(X)[0].encode(X[:n_rows])
    found = np.column_stack([column_of(features, index) for index in range(60)])
    assert np.array_equal(found, numbers[:n_rows])
