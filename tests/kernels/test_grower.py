"""The order of growth, and the columns that trees and nodes draw."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor
from twins import Problem, check_statistics, mixed_columns, targets_for

from weald.forest.settings import Sampling, Settings
from weald.forest.tree_arrays import LEAF
from weald.kernels.layouts.nodes import feature_of


@pytest.mark.parametrize("max_leaves", [2, 3, 17, 64, 1000])
def test_a_limit_on_leaves_takes_the_best_splits_first(max_leaves):
    random = np.random.default_rng(max_leaves)
    X = mixed_columns(random, 200).astype(np.float32)
    y = targets_for(random, "squared_error", X)[:, 0]
    problem = Problem(X, y, Settings(max_leaves=max_leaves, max_bins=None))
    forest, reference = problem.grow(), DecisionTreeRegressor(max_leaf_nodes=max_leaves).fit(X, y)
    np.testing.assert_allclose(forest.predict(X)[:, 0], reference.predict(X), atol=1e-9)
    arrays = forest.tree_arrays(0)
    for node, _, _, planes, weights in problem.nodes(forest):
        check_statistics(problem, arrays, node, planes, weights)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "gini"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_constrained_column_moves_predictions_one_way(criterion, direction):
    random = np.random.default_rng(0)
    X = random.random((400, 2))
    y = direction * X[:, 0] + np.sin(20 * X[:, 0]) / 3 + X[:, 1]
    y = (y > np.median(y)) * 1 if criterion == "gini" else y
    forest = Problem(X, y, Settings(criterion, directions=(direction, 0))).grow()
    grid = np.stack(np.meshgrid(np.linspace(0, 1, 200), np.linspace(0, 1, 30)), axis=-1)
    steps = direction * np.diff(forest.predict(grid.reshape(-1, 2)).reshape(30, 200))
    assert steps.min() >= 0 < steps.max()


def test_each_tree_keeps_to_its_own_columns():
    random = np.random.default_rng(0)
    forest = Problem(random.random((100, 8)), random.random(100), Settings(tree_features=3)).grow(30)
    used = [frozenset(forest.tree_arrays(index).features) - {LEAF} for index in range(30)]
    assert {len(columns) for columns in used} == {3}
    assert len(set(used)) > 15


def test_nodes_draw_columns_evenly():
    random = np.random.default_rng(0)
    forest = Problem(random.random((20, 5)), random.random(20), Settings(max_features=1, max_depth=1)).grow(
        1000
    )
    roots = np.bincount([feature_of(tree.nodes["test"][0]) for tree in forest.trees], minlength=5)
    assert abs(roots - 200).max() < 50


def test_a_tree_whose_root_cannot_split_is_drawn_again_and_keeps_its_new_seed():
    X = np.column_stack([np.zeros((40, 3)), np.arange(40)])
    sampling = Sampling(40, 20, replace=False)
    once, often = (
        Problem(X, X[:, 3], Settings(tree_features=1, attempts=n), None, sampling) for n in (1, 99)
    )
    assert {len(tree.nodes) for tree in once.grow(20).trees} == {1, 39}
    forest = often.grow(20)
    for index, tree in enumerate(forest.trees):
        arrays = forest.tree_arrays(index)
        assert (
            arrays.values[arrays.features == LEAF, 0].tolist()
            == np.flatnonzero(often.tree_weights(tree)).tolist()
        )


def test_drawing_again_ends_when_nothing_can_split():
    forest = Problem(np.zeros((4, 2)), np.arange(4.0), Settings(attempts=5)).grow()
    assert forest.tree_arrays(0).values.tolist() == [[1.5]]
