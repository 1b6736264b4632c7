"""Data that no worker can hold."""

import logging
import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import r2_score

import weald
import weald.dask
from weald.dask import capacity
from weald.dask.sampled import shares

FEATURES = ["size", "age", "town", "garden"]


def sorted_table(make_table, n_rows, seed):
    """Sorted by target. The dearest rows have a town and a grade that no others have."""
    table = make_table(n_rows, seed)
    table.loc[: n_rows // 50, ["town", "grade"]] = "Monaco", "luxury"
    table.loc[table.town == "Monaco", "price"] += 20
    return table.sort_values("price", ignore_index=True)


@pytest.mark.parametrize("target", ["price", "grade"])
def test_sorted_data_with_a_lone_class_and_level_is_within_2_percent(client, make_table, target):
    table, fresh = sorted_table(make_table, 16_000, 0), sorted_table(make_table, 20_000, 1)
    rows = dd.from_pandas(table, npartitions=8)
    assert rows.map_partitions(lambda part: (part.town == "Monaco").any()).compute().sum() == 1
    kind = weald.RandomForestRegressor if target == "price" else weald.RandomForestClassifier
    estimator = kind(40, min_samples_leaf=5, random_state=0)
    local = clone(estimator).fit(table[FEATURES], table[target])
    remote = weald.dask.fit(estimator, rows[FEATURES], rows[target], max_rows_per_tree=4000)

    def error(model):
        predicted = model.predict(fresh[FEATURES])
        if target == "grade":
            return np.mean(predicted != fresh.grade)
        return np.sqrt(np.mean((predicted - fresh.price) ** 2))

    assert remote.model_.notes["dask"]["rows_per_tree"] == 4000
    assert remote.model_.schema == local.model_.schema
    assert error(remote) <= 1.02 * error(local)
    if target == "grade":
        assert set(remote.predict(fresh[FEATURES][fresh.town == "Monaco"])) == {"luxury"}


def test_trees_draw_evenly_from_all_partitions_and_never_a_held_out_row(client):
    numbers = da.arange(4000.0, chunks=(100, 1900, 0, 2000))
    model = weald.RandomForestRegressor(8, oob_score=True, random_state=0)
    weald.dask.fit(model, numbers[:, None], numbers, max_rows_per_tree=1000)
    samples = [np.unique(own) for own in model.predict_trees(np.arange(4000.0)[:, None]).T]  # A leaf a row.
    for sample in samples:
        assert len(sample) == 1000
        assert np.histogram(sample, [0, 100, 2000, 4000])[0] == pytest.approx([25, 475, 500], abs=1)
    assert len({sample.tobytes() for sample in samples}) == 8
    held = model.held_out_.rows
    assert len(held) == 200 and not np.isin(held, np.concatenate(samples)).any()
    assert model.oob_score_ == r2_score(held, model.predict(held[:, None]))


def test_on_pure_noise_the_score_is_at_chance_and_intervals_cover(client, tmp_path):
    random = np.random.default_rng(0)
    X, y = random.random((2, 30_000, 2)), random.normal(size=(2, 30_000))
    model = weald.RandomForestRegressor(10, random_state=0)
    weald.dask.fit(model, da.from_array(X[0], chunks=8000), y[0], max_rows_per_tree=15_000)
    assert model.model_.notes["dask"]["held_out_score"] < 0
    model.save(tmp_path / "model")
    low, high = weald.load(tmp_path / "model").predict_interval(X[1]).T
    assert 0.875 < np.mean((low <= y[1]) & (y[1] <= high)) < 0.925


def test_small_workers_take_several_passes_to_the_same_forest(client, monkeypatch, caplog):
    X = da.random.default_rng(0).random((8000, 6), chunks=(3000, 6))
    estimator = weald.RandomForestRegressor(7, max_depth=4, random_state=0)
    with monkeypatch.context() as patch, caplog.at_level(logging.WARNING, "weald"):
        patch.setattr(
            "weald.dask.fitting.workers_of",
            lambda c: capacity.workers_of(c)._replace(room=5e5, room_per_thread=5e5),
        )
        small = weald.dask.fit(clone(estimator), X, X[:, 0])
    note = small.model_.notes["dask"]
    assert (
        f"draws {note['rows_per_tree']:,} of the 8,000 rows, which is what a worker can hold" in caplog.text
    )
    large = weald.dask.fit(estimator, X, X[:, 0], max_rows_per_tree=note["rows_per_tree"])
    assert note["passes"] > large.model_.notes["dask"]["passes"] == 1
    assert np.array_equal(small.predict_trees(X.compute()), large.predict_trees(X.compute()))


@pytest.mark.parametrize("kind", [weald.RandomForestClassifier, weald.ExtraTreesClassifier])
def test_weights_and_class_weights_count_over_all_partitions(client, kind):
    labels = np.repeat(["common", "rare"], [5400, 600])
    X, weights = da.zeros((6000, 1), chunks=1000), np.where(labels == "rare", 3.0, 1.0)
    for class_weight, sample_weight, expected in [
        (None, weights, 0.25),
        ("balanced", None, 0.5),
        ("balanced_subsample", None, 0.5),
        ({"common": 1, "rare": 9}, weights, 0.75),
    ]:
        model = kind(2, class_weight=class_weight, random_state=0)
        weald.dask.fit(model, X, labels, max_rows_per_tree=2000, sample_weight=sample_weight)
        assert model.predict_proba([[0]])[0, 1] == pytest.approx(expected, abs=0.015)


def test_a_table_in_memory_can_be_sampled_too(client):
    X = np.random.default_rng(0).random((2000, 3))
    for features in X, X.tolist(), sparse.coo_array(X):
        model = weald.dask.fit(weald.ExtraTreesRegressor(3), features, X[:, :2], max_rows_per_tree=500)
        assert model.model_.notes["dask"]["rows_per_tree"] == 500
        assert model.score(X, X[:, :2]) > 0.95


def test_rows_that_change_between_passes_are_refused(client):
    def shuffled(_):
        numbers = np.random.default_rng(list(os.urandom(8))).permutation(100)
        return pd.DataFrame({"x": numbers, "y": numbers})

    rows = dd.from_map(shuffled, range(2))
    with pytest.raises(ValueError, match="rows differ from those read a moment ago"):
        weald.dask.fit(weald.RandomForestRegressor(2), rows[["x"]], rows.y, max_rows_per_tree=50)


def test_shares_add_up_and_are_proportional():
    random = np.random.default_rng(0)
    for seed in random.bit_generator.random_raw(300).tolist():
        lengths = random.integers(0, 10 ** random.integers(1, 10), 20)
        count = int(random.integers(0, min(lengths.sum(), 2**31)))
        found = shares(count, np.cumsum([0, *lengths]), lengths.sum(), seed)
        assert found.sum() == count
        assert np.abs(found - count * (lengths / lengths.sum())).max() < 1
