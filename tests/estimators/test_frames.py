import numpy as np
import pandas as pd
import pytest

import weald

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
