"""Trimmed means and standard deviations of the trees' predictions."""

import numpy as np
import pandas as pd
import pytest
from fits import fit_logs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from scipy.stats import trim_mean

from weald import ExtraTreesRegressor, RandomForestRegressor, SubspaceForestRegressor
from weald.forest.forest import trimmed_mean

X = np.random.default_rng(0).random((150, 3))
Y = np.exp(3 * X[:, 0] + X[:, 1])
NEW = np.random.default_rng(1).random((50, 3))


@pytest.mark.parametrize("layout", [np.asarray, pd.DataFrame, coo_array])
@pytest.mark.parametrize(
    "kind, y", [(RandomForestRegressor, Y), (SubspaceForestRegressor, Y), (ExtraTreesRegressor, X[:, :2])]
)
def test_both_are_those_of_the_trees_own_predictions(kind, y, layout, monkeypatch):
    monkeypatch.setattr("weald.forest.forest._BLOCK_VOTES", 300)
    forest = kind(25, n_jobs=2).fit(X, y)
    each = np.stack([tree.predict(NEW) for tree in forest], axis=1)
    assert_allclose(forest.predict(layout(NEW), trim=0.1), trim_mean(each, 0.1, axis=1))
    assert_allclose(forest.predict(layout(NEW), trim=0.49), np.median(each, axis=1))
    assert_allclose(forest.predict_std(layout(NEW)), each.std(axis=1))
    assert_array_equal(forest.predict(NEW, trim=0), forest.predict(NEW))


def test_a_log_target_is_averaged_as_logs_and_spread_in_its_own_units():
    forest = fit_logs(RandomForestRegressor(10), X, Y)
    each = forest.predict_trees(NEW)
    assert_allclose(forest.predict(NEW, trim=0.2), np.exp(trim_mean(np.log(each), 0.2, axis=1)))
    assert_allclose(forest.predict_std(NEW), each.std(axis=1))


def test_a_share_that_rounds_just_below_a_whole_tree_still_drops_it():
    assert trimmed_mean(np.repeat([-1.0, 0.0], [29, 71]), 0.29) == 0


@pytest.mark.parametrize("trim", [-0.1, 0.5, 10, np.nan, "0.1", None])
def test_a_share_out_of_range_is_refused(trim):
    with pytest.raises(ValueError, match="trim must be"):
        RandomForestRegressor(2).fit(X, Y).predict(NEW, trim=trim)
