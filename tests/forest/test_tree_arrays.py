"""Trees as arrays, and pruning against plain recursion."""

from dataclasses import replace

import numpy as np
import pytest
from twins import Problem, check_statistics, mixed_columns, targets_for

from weald.forest.settings import Settings
from weald.forest.tree_arrays import LEAF, from_arrays, link_nodes

CRITERIA = ["squared_error", "absolute_error", "poisson", "gini", "entropy"]


def problem_for(criterion):
    random = np.random.default_rng(0)
    X = mixed_columns(random, 120, missing=0.1)
    return Problem(X, targets_for(random, criterion, X), Settings(criterion), random.uniform(1, 2, 120))


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_tree_can_be_rebuilt_from_its_arrays(criterion):
    problem = problem_for(criterion)
    forest = problem.grow()
    tree, arrays = forest.trees[0], forest.tree_arrays(0)
    rebuilt = forest.with_trees([from_arrays(arrays, tree.level_ranks, tree.seed, bool(len(tree.numbers)))])
    np.testing.assert_array_equal(rebuilt.predict(problem.X), forest.predict(problem.X))
    for found, expected in zip(rebuilt.tree_arrays(0), arrays, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("tests", [[], [2], [2, 0], [0, 0], [0, 2, 0], [2, 0, 0, 0]])
def test_splits_and_leaves_that_form_no_tree_are_refused(tests):
    with pytest.raises(ValueError, match="do not form a tree"):
        link_nodes(np.array(tests, int), np.zeros(len(tests)))


def cheapest_subtree(arrays, node, alpha):
    """Its cost, and its nodes in preorder."""
    as_leaf = arrays.weights[node] * arrays.impurities[node] / arrays.weights[0] + alpha
    if arrays.features[node] == LEAF:
        return as_leaf, [node]
    left, right = (cheapest_subtree(arrays, child, alpha) for child in (node + 1, arrays.rights[node]))
    return min((as_leaf, [node]), (left[0] + right[0], [node, *left[1], *right[1]]))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("alpha", [0.004, 0.02, 100.0])
def test_pruning_keeps_the_cheapest_subtree(criterion, alpha):
    problem = problem_for(criterion)
    full = problem.grow().tree_arrays(0)
    problem.settings = replace(problem.settings, ccp_alpha=alpha)
    forest = problem.grow()
    arrays = forest.tree_arrays(0)
    assert arrays.counts.tolist() == full.counts[cheapest_subtree(full, 0, alpha)[1]].tolist()
    for node, _, _, planes, weights in problem.nodes(forest):
        check_statistics(problem, arrays, node, planes, weights)
