"""Lazy predictions equal the model's own."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import weald
import weald.dask

FEATURES = ["size", "age", "town", "sold", "garden"]


def test_a_frame_gives_frames_with_its_index(client, make_table):
    table = make_table(600).assign(row=range(600)).set_axis(range(1000, 1600))
    rows = dd.from_pandas(table[table.columns[::-1]], npartitions=3)
    rows, kept = rows[rows.row >= 200], table[200:]  # The first partition is empty.
    classifier = weald.RandomForestClassifier(5).fit(table[FEATURES], table.grade)
    labels, shares = (
        weald.dask.predict(classifier, rows),
        weald.dask.predict_proba(classifier, rows).compute(),
    )
    assert isinstance(labels, dd.Series) and labels.name == "grade"
    assert labels.compute().to_dict() == dict(zip(kept.index, classifier.predict(kept), strict=True))
    assert list(shares.columns) == ["low", "mid", "top"]
    assert np.array_equal(shares, classifier.predict_proba(kept))

    auto = weald.AutoForestRegressor(random_state=0).fit(table[FEATURES], table.price)
    beside = rows.assign(guess=weald.dask.predict(auto, rows)).compute()
    assert np.array_equal(beside.guess, auto.predict(kept))
    assert np.array_equal(
        weald.dask.predict_interval(auto, rows, 0.8).compute(), auto.predict_interval(kept, 0.8)
    )


def test_an_array_gives_arrays_of_the_right_shape(client):
    X = np.random.default_rng(0).random((300, 4))
    array = da.from_array(X, chunks=((100, 0, 200), 2))
    for y in X[:, 0], X[:, :2]:
        regressor = weald.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
        for method in "predict", "predict_interval":
            lazy, expected = getattr(weald.dask, method)(regressor, array), getattr(regressor, method)(X)
            assert lazy.shape == expected.shape and np.array_equal(lazy.compute(), expected)
    classifier = weald.RandomForestClassifier(3).fit(X, (X[:, :2] * [2, 3]).astype(int))
    for lazy, expected in zip(
        weald.dask.predict_proba(classifier, array), classifier.predict_proba(X), strict=True
    ):
        assert np.array_equal(lazy.compute(), expected)


def test_the_model_reaches_each_worker_once(client):
    X = da.random.default_rng(0).random((400, 2), chunks=(20, 2))
    model = weald.RandomForestRegressor(3).fit(X.compute(), np.arange(400))

    def transfers(dask_worker):
        return sum(
            "weald-model" in str(key) for entry in dask_worker.transfer_incoming_log for key in entry["keys"]
        )

    before = sum(client.run(transfers).values())
    weald.dask.predict(model, X).compute()
    assert sum(client.run(transfers).values()) - before <= 1  # The other worker has it from the scheduler.


def test_mistakes_are_refused_before_any_work(client, make_table):
    table = make_table(100)
    rows, model = dd.from_pandas(table), weald.RandomForestRegressor(2).fit(table[FEATURES], table.price)
    for call, error, message in [
        (lambda: weald.dask.predict(model, rows.drop(columns="age")), ValueError, "'age'"),
        (lambda: weald.dask.predict(model, da.zeros((5, 2))), ValueError, "2 features"),
        (lambda: weald.dask.predict(model, table), TypeError, "from_pandas"),
        (lambda: weald.dask.predict(weald.RandomForestRegressor(), rows), NotFittedError, "not fitted"),
        (lambda: weald.dask.predict_proba(model, rows), TypeError, "needs a classifier"),
        (lambda: weald.dask.predict_interval(model, rows), ValueError, "oob_score"),
    ]:
        with pytest.raises(error, match=message):
            call()
