"""Cuts that are drawn at random or laid on a grid."""

import numpy as np
import pytest
from scipy.stats import kstest
from twins import Problem, check_statistics, goes_left, mixed_columns, targets_for, weights_for

from weald.forest.settings import Sampling, Settings
from weald.forest.tree_arrays import LEAF


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "gini", "entropy"])
def test_random_cuts_lie_within_the_node_and_grow_until_leaves_are_pure(criterion, sparse):
    random = np.random.default_rng(0)
    X = mixed_columns(random, 150, missing=0.1)
    settings, weights = (
        Settings(criterion, max_features=2, random_cuts=True),
        weights_for(random, "whole", 150),
    )
    problem = Problem(X, targets_for(random, criterion, X), settings, weights, sparse=sparse)
    forest = problem.grow()
    arrays = forest.tree_arrays(0)
    for node, _, rows, planes, weights in problem.nodes(forest):
        check_statistics(problem, arrays, node, planes, weights)
        assert (arrays.features[node] == LEAF) == (planes == planes[0]).all()
        if arrays.features[node] != LEAF:
            values, threshold = rows[:, arrays.features[node]], arrays.thresholds[node]
            only_missing_differ = threshold == np.inf and np.isnan(values).any()
            assert only_missing_differ or np.nanmin(values) <= threshold < np.nanmax(values)


def test_random_cuts_are_uniform_in_value_rather_than_rank():
    x = np.linspace(0, 1, 50) ** 4 * 10 + 5
    forest = Problem(x[:, None], x, Settings(random_cuts=True, max_depth=1)).grow(500)
    thresholds = [tree.nodes["number"][0] for tree in forest.trees]
    assert kstest(thresholds, "uniform", (5, 10)).pvalue > 0.001


def test_the_best_of_the_columns_random_cuts_wins():
    X = np.random.default_rng(0).integers(0, 2, (100, 9)) * 1.0
    forest = Problem(X, X[:, 6], Settings(random_cuts=True)).grow(10)
    assert all(forest.tree_arrays(index).features.tolist() == [6, LEAF, LEAF] for index in range(10))


@pytest.mark.parametrize("criterion", ["squared_error", "deviations"])
@pytest.mark.parametrize(("n_cuts", "n_rows", "max_depth"), [(1, 40, None), (7, 60, None), (400, 500, 2)])
def test_the_best_point_of_the_grid_wins(criterion, n_cuts, n_rows, max_depth):
    random = np.random.default_rng(n_cuts)
    X = random.normal(size=(n_rows, 2))
    settings = Settings(criterion, grid_cuts=n_cuts, max_depth=max_depth)
    sampling = Sampling(n_rows, n_rows * 3 // 4, replace=False)
    problem = Problem(X, targets_for(random, criterion, X), settings, sampling=sampling)
    forest = problem.grow()
    arrays = forest.tree_arrays(0)
    for node, depth, rows, planes, weights in problem.nodes(forest):
        check_statistics(problem, arrays, node, planes, weights)
        assert (arrays.features[node] == LEAF) == (len(rows) == 1 or depth == max_depth)
        if arrays.features[node] != LEAF:
            grids = np.linspace(rows.min(axis=0), rows.max(axis=0), n_cuts + 2)[1:-1].T
            assert abs(grids[arrays.features[node]] - arrays.thresholds[node]).min() < 1e-12
            lefts = [values <= grid[:, None] for values, grid in zip(rows.T, grids, strict=True)]
            losses = problem.split_losses(
                np.vstack([goes_left(arrays, node, rows), *lefts]), planes, weights, 0
            )
            assert losses[0] <= losses.min() + 1e-7
