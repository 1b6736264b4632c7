"""The subspace forest follows its recipe."""

import numpy as np
import pytest
from fits import fit_uniformly
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

import weald
from weald import SubspaceForestRegressor

X = np.random.default_rng(0).random((201, 12))
Y = X @ np.arange(12.0)


def fit(X=X, y=Y, **parameters):
    return SubspaceForestRegressor(**{"random_state": 0} | parameters).fit(X, y)


def deviation(values):
    return values.std(ddof=1) if len(values) > 1 else 0.0


def test_each_of_twenty_trees_sees_half_of_the_rows_and_five_features():
    forest = fit()
    used = [frozenset(tree.tree_.feature) - {-2} for tree in forest]
    assert len(forest) == 20 and set(map(len, used)) == {5} and len(set(used)) > 15
    assert {(len(rows), len(set(rows))) for rows in forest.estimators_samples_} == {(100, 100)}


@pytest.mark.parametrize("n_cuts", [3, 200])
def test_every_node_keeps_the_grid_cut_with_the_least_sum_of_deviations(n_cuts):
    forest = fit(n_estimators=1, n_cuts=n_cuts)
    rows, tree = forest.estimators_samples_[0], forest[0].tree_
    for node, passing in enumerate(tree.decision_path(X[rows]).toarray().T):
        x, y = X[rows][passing > 0, tree.feature[node]], Y[rows][passing > 0]
        assert tree.value[node].item() == pytest.approx(y.mean())
        assert (tree.feature[node] < 0) == (len(y) == 1)
        if len(y) > 1:
            grid = np.linspace(x.min(), x.max(), n_cuts + 2)[1:-1]
            losses = np.array([deviation(y[x <= cut]) + deviation(y[x > cut]) for cut in grid])
            chosen = np.abs(grid - tree.threshold[node]).argmin()
            assert tree.threshold[node] == pytest.approx(grid[chosen])
            assert losses[chosen] == pytest.approx(losses.min())


def test_a_node_tries_one_feature_unless_asked_for_more():
    roots = [
        {tree.tree_.feature[0] for tree in fit(y=X[:, 3] > 0.5, features_per_tree=None, max_features=count)}
        for count in (1, None)
    ]
    assert len(roots[0]) > 6 and roots[1] == {3}


def test_a_tree_that_cannot_split_is_drawn_again_a_bounded_number_of_times():
    one_useful = X * (np.arange(12) == 7)
    assert all(tree.get_n_leaves() > 1 for tree in fit(one_useful))
    assert any(tree.get_n_leaves() == 1 for tree in fit(one_useful, max_attempts=1))
    assert all(tree.get_n_leaves() == 1 for tree in fit(X * 0))


def test_out_of_bag_predictions_come_from_the_trees_that_did_not_see_the_row():
    one_useful = X * (np.arange(12) == 7)  # Most trees are drawn again, with other rows.
    forest = fit(one_useful, oob_score=True)
    each = forest.predict_trees(one_useful)
    unseen = each != Y[:, None]
    assert_allclose(forest.oob_prediction_, np.average(each, axis=1, weights=unseen))
    assert_array_equal(forest.held_out_.scores[:, 0], forest.oob_prediction_)


def test_groups_are_drawn_whole():
    groups = np.arange(201) // 3
    forest = SubspaceForestRegressor(40, oob_score=True, random_state=0)
    fit_uniformly(forest, X, Y, groups)
    assert forest.held_out_.kind == "out of group"
    assert all(set(np.bincount(groups[rows])) == {0, 3} for rows in forest.estimators_samples_)


@pytest.mark.parametrize(
    "change",
    [
        {"max_samples": 30},
        {"features_per_tree": 0.2},
        {"max_depth": 2},
        {"min_samples_leaf": 9},
        {"random_state": 1},
    ],
)
def test_the_other_parameters_have_an_effect_and_are_saved(change, tmp_path):
    forest = fit(**change)
    forest.save(tmp_path / "forest.weald")
    loaded = weald.load(tmp_path / "forest.weald")
    assert loaded.get_params() == forest.get_params()
    assert_array_equal(loaded.predict(X), forest.predict(X))
    assert not np.array_equal(forest.predict(X), fit().predict(X))


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"max_samples": 202}, "without replacement"),
        ({"max_samples": 1.5}, "'max_samples' parameter"),
        ({"max_samples": 1.0, "oob_score": True}, "none is out of bag"),
        ({"n_cuts": 0}, "'n_cuts' parameter"),
        ({"y": X[:, :2]}, "one target"),
    ],
)
def test_what_cannot_be_done_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(**arguments)


@pytest.mark.filterwarnings("ignore")
def test_the_estimator_checks_pass():
    reason = "Half of the weighted rows is not half of the repeated ones."
    excused = {f"check_sample_weight_equivalence_on_{data}_data": reason for data in ("dense", "sparse")}
    check_estimator(SubspaceForestRegressor(), expected_failed_checks=excused)
