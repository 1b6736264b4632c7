"""Copies and near copies are held out together, and rows that are alike by chance are not."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import weald
from weald.evaluation.copies import find_copies
from weald.tasks.classification import Classification
from weald.tasks.regression import Regression
from weald.training.recipe import DataReader


def customers(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"income": random.lognormal(size=n_rows), "debt": random.lognormal(size=n_rows)})
    X["use"], X["age"] = random.random(n_rows), random.integers(20, 80, n_rows)
    X["town"], X["cards"] = random.choice(list("abcdef"), n_rows), random.poisson(5, n_rows)
    return X, (3 * X.use + np.log(X.debt) + random.normal(size=n_rows)).to_numpy()


def copied(kind, n_rows=900):
    (X, y), random = customers(n_rows), np.random.default_rng(1)
    rows = {
        "twice": np.tile(np.arange(n_rows), 2),
        "some twice": np.r_[:n_rows, : n_rows * 3 // 10],
        "resampled": random.integers(n_rows, size=2 * n_rows),
        "near": np.tile(np.arange(n_rows), 3),
        "snapshots": np.repeat(np.arange(n_rows // 3), 8),
    }[kind]
    X, y = X.iloc[rows].reset_index(drop=True), y[rows]
    if kind == "near":
        X[["income", "debt"]] *= random.normal(1, 0.02, (len(X), 2))
    if kind == "snapshots":
        X["income"], y = random.permutation(X.income), y + 0.1 * random.normal(size=len(y))
    return X, y, rows


def found_in(X, y):
    blank, data = DataReader(Regression if y.dtype.kind == "f" else Classification).read(X, y)
    return find_copies(blank.task, blank.schema.level_counts, data)


@pytest.mark.parametrize("are_classes", [False, True])
@pytest.mark.parametrize("kind", ["twice", "some twice", "resampled", "near", "snapshots"])
def test_the_groups_are_the_original_rows(kind, are_classes):
    X, y, originals = copied(kind)
    found = found_in(X, y > 3 if are_classes else y)
    assert found.kind == ("near copies" if kind in ("near", "snapshots") else "copies")
    groups = pd.Series(found.groups).groupby(originals).nunique()
    assert (groups == 1).mean() > 0.9
    assert len(set(found.groups)) == pytest.approx(len(groups), rel=0.1)


@pytest.mark.parametrize("n_rows", [60, 3000])
@pytest.mark.parametrize("n_columns", [1, 2, 5])
@pytest.mark.parametrize("n_values", [2, 10, 40, 10**9])
@pytest.mark.parametrize("noise", [0, 1])
def test_independent_rows_are_never_copies(n_rows, n_columns, n_values, noise):
    random = np.random.default_rng(n_columns)
    X = random.integers(n_values, size=(n_rows, n_columns)) / n_values
    y = np.sin(5 * X).sum(axis=1) + noise * random.normal(size=n_rows)
    assert found_in(X, y) is None and found_in(X, y > np.median(y)) is None


def test_copies_among_rows_that_also_repeat_by_chance_are_paired():
    random = np.random.default_rng(0)
    X, y = random.integers(6, size=(700, 4)), random.random(700) < 0.5
    assert found_in(X, y) is None
    assert set(np.bincount(found_in(np.tile(X, (2, 1)), np.tile(y, 2)).groups)) == {2}


def test_copies_are_found_in_a_sparse_matrix():
    random = np.random.default_rng(0)
    X = random.random((300, 200)) * (random.random((300, 200)) < 0.05)
    assert found_in(csr_array(np.tile(X, (2, 1))), np.tile(random.random(300), 2)).groups.max() == 299


@pytest.mark.parametrize("kind", ["twice", "some twice", "near"])
def test_an_auto_forest_on_copies_is_as_good_and_as_honest_as_on_the_clean_table(kind):
    fresh = customers(4000, seed=5)
    clean = weald.AutoForestRegressor(random_state=0).fit(*customers(900))
    model = weald.AutoForestRegressor(random_state=0).fit(*copied(kind)[:2])
    found = model.evaluate(*fresh)
    assert found["rmse"] == pytest.approx(clean.evaluate(*fresh)["rmse"], rel=0.03)
    assert model.model_.record.errors[0].model["rmse"] == pytest.approx(found["rmse"], rel=0.1)
    assert found["coverage"] == pytest.approx(0.9, abs=0.03)
    assert "copies of others" in model.summary() and "copies" not in clean.summary()


def test_a_plain_forest_is_grown_as_asked_and_its_summary_names_the_copies():
    X, y, originals = copied("twice")
    forest = weald.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    assert forest.held_out_.kind == "out of bag" and "flatters the error" in forest.summary()
    assert forest.fit(X, y, groups=originals).oob_score_ == pytest.approx(
        forest.score(*customers(4000, 5)), abs=0.06
    )


def test_copies_join_the_groups_that_were_given():
    X, y, _ = copied("twice")
    assert (
        weald.AutoForestRegressor(random_state=0)
        .fit(X, y, groups=np.arange(1800) // 3)
        .model_.record.n_groups
        == 300
    )
