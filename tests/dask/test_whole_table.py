"""Data that fits a worker gives the local forest."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone

import weald
import weald.dask

FEATURES = ["size", "age", "town", "sold", "garden"]


@pytest.fixture
def assert_same(tmp_path):
    def check(remote, local):
        remote.save(tmp_path / "remote")
        local.save(tmp_path / "local")
        assert (tmp_path / "remote").read_bytes() == (tmp_path / "local").read_bytes()
        assert vars(remote).keys() == vars(local).keys()

    return check


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (weald.RandomForestRegressor(30, oob_score=True), "price"),
        (weald.RandomForestClassifier(30, oob_score=True, class_weight="balanced"), "grade"),
        (weald.ExtraTreesRegressor(7, min_samples_leaf=0.01), ["price", "size"]),
        (weald.ExtraTreesClassifier(7, n_jobs=2), ["grade", "town"]),
        (weald.SubspaceForestRegressor(), "price"),
        (weald.QuantileForestRegressor(7), "price"),
    ],
)
def test_the_clusters_forest_is_the_local_one(client, make_table, assert_same, estimator, target):
    table = make_table(9000).sort_values(["town", "sold"], ignore_index=True)
    table["weight"] = np.where(table.index < 3000, 0, 1 + table.index % 3)  # None in the first partition.
    estimator = clone(estimator).set_params(random_state=3)
    local = clone(estimator).fit(table[FEATURES], table[target], table.weight)
    for rows in table, dd.from_pandas(table, npartitions=4):
        fresh = clone(estimator)
        assert weald.dask.fit(fresh, rows[FEATURES], rows[target], sample_weight=rows.weight) is fresh
        assert_same(fresh, local)


def test_rows_match_by_position_however_they_are_held_or_cut(client, assert_same):
    X = np.random.default_rng(0).random((500, 4))
    y = X[:, 0] + X[:, 1]
    estimator = weald.RandomForestRegressor(4, random_state=0)
    local, array = clone(estimator).fit(X, y), da.from_array(X, chunks=((200, 0, 150, 150), 2))
    for features, target in [
        (X, y),
        (array, y.tolist()),
        (array, da.from_array(y, chunks=125)),
        (array[array[:, 0] >= 0], dd.from_array(y, chunksize=70)),
    ]:
        assert_same(weald.dask.fit(clone(estimator), features, target, client), local)
    for features in sparse.csr_array(X), pl.DataFrame(X):
        assert_same(weald.dask.fit(clone(estimator), features, y), clone(estimator).fit(features, y))


def test_small_parquet_files_stay_aligned_with_their_target(client, make_table, assert_same, tmp_path):
    table = make_table(600)
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path / "parts")
    rows, estimator = dd.read_parquet(tmp_path / "parts"), weald.RandomForestRegressor(3, random_state=0)
    local = clone(estimator).fit(table[FEATURES], table.price)
    assert_same(weald.dask.fit(clone(estimator), rows[FEATURES], rows.price), local)
    persisted = rows.persist()
    assert_same(weald.dask.fit(clone(estimator), persisted[FEATURES], table.price), local)


def test_a_warm_start_adds_the_local_trees(client, make_table, assert_same):
    table = make_table(300)
    rows, estimator = dd.from_pandas(table, npartitions=3), weald.RandomForestRegressor(warm_start=True)
    for n_trees, given in (2, table), (4, rows), (6, table):
        estimator.set_params(n_estimators=n_trees, random_state=0)
        weald.dask.fit(estimator, given[FEATURES], given.price)
    assert_same(estimator, clone(estimator).fit(table[FEATURES], table.price))


def test_a_warning_on_a_worker_reaches_the_user(client, make_table):
    rows = dd.from_pandas(make_table(300), npartitions=2)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        weald.dask.fit(weald.RandomForestRegressor(2, oob_score=True), rows[FEATURES], rows.price)


def test_verbose_shows_the_trees_being_counted(client, make_table, capsys):
    table = make_table(300)
    for rows, most in (table, None), (dd.from_pandas(table, npartitions=2), None), (table, 100):
        weald.dask.fit(weald.RandomForestRegressor(7, verbose=1), rows[FEATURES], rows.price, None, most)
        assert "7/7" in capsys.readouterr().err


def test_bad_input_is_named_and_leaves_the_earlier_model(client, make_table):
    table = make_table(300)
    estimator = weald.RandomForestRegressor(2).fit(table[FEATURES], table.price)
    earlier, rows = estimator.model_, dd.from_pandas(table, npartitions=3)
    gapped = dd.from_pandas(table.price.where(table.index != 207), npartitions=3)
    for X, y, most, message in [
        (rows[FEATURES], gapped, None, "Partition 2: .* row 7 has no target"),
        (rows[FEATURES], table.price[:-1], None, "inconsistent numbers of samples: 300 and 299"),
        (rows[FEATURES], "price", None, "y needs a value for each row"),
        (rows[rows.price < 0][FEATURES], rows[rows.price < 0].price, None, "no partition with rows"),
        (rows[FEATURES], rows.price, 0.5, "max_rows_per_tree must be an int"),
        (table[FEATURES], rows.price, None, "y is a Dask collection"),
    ]:
        with pytest.raises(ValueError, match=message):
            weald.dask.fit(estimator, X, y, max_rows_per_tree=most)
    assert estimator.model_ is earlier
    with pytest.raises(TypeError, match="AutoForestRegressor is not one"):
        weald.dask.fit(weald.AutoForestRegressor(), rows[FEATURES], rows.price)
    with pytest.raises(ValueError, match="QuantileForestRegressor needs all 300 rows on one worker"):
        weald.dask.fit(weald.QuantileForestRegressor(), rows[FEATURES], rows.price, max_rows_per_tree=100)


def test_categories_coded_differently_in_each_partition_match_by_value(client):
    parts = [
        pd.DataFrame({"code": pd.Categorical(codes * 20), "y": codes * 20}) for codes in ([7, 9], [3, 7])
    ]
    rows = dd.from_map(lambda index: parts[index], range(2))
    model = weald.dask.fit(weald.RandomForestRegressor(3, bootstrap=False), rows[["code"]], rows.y)
    assert model.predict(pd.DataFrame({"code": [3, 7, 9]})).tolist() == [3, 7, 9]
