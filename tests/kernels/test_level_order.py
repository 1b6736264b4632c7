"""Each tree's own order of a categorical column's levels."""

import numpy as np
import pytest
from twins import Problem, check_exact_tree, targets_for, weights_for

from weald.forest.settings import Sampling, Settings


def rises(keys, ranks, slack=0.0):
    return bool((np.diff(keys[np.argsort(ranks)]) >= -slack).all())


def orders_followed(problem, tree):
    """Whether the levels are in order of count, and whether in order of some plane's mean."""
    codes, weights, n_levels = (
        problem.X[:, 0].astype(int),
        problem.tree_weights(tree),
        problem.level_counts[0],
    )
    counts = np.bincount(codes, weights > 0, n_levels + 1)
    seen = counts > 0
    ranks, counts = tree.level_ranks[seen], counts[seen]
    assert set(tree.level_ranks[~seen]) == {tree.level_ranks[-1]}
    assert sorted([*ranks, tree.level_ranks[-1]]) == list(range(seen.sum() + 1))
    rare, by_mean = counts < 10, False
    for plane in problem.planes.T:
        sums, totals = (np.bincount(codes, terms, n_levels + 1)[seen] for terms in (weights * plane, weights))
        means = np.where(rare, sums.sum() / totals.sum(), sums / totals)
        by_mean |= rises(means, ranks, 1e-5) and rises(counts[rare], ranks[rare])
    return rises(counts, ranks), by_mean


@pytest.mark.parametrize("weights", ["no weights", "whole", "fractional"])
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson", "gini"])
def test_levels_are_ordered_by_count_or_by_mean_on_the_trees_own_rows(criterion, n_outputs, weights):
    random = np.random.default_rng(0)
    X = np.minimum(random.geometric(0.12, (600, 1)) - 1, 49) * 1.0
    y = targets_for(random, criterion, np.sin(X), n_outputs)
    settings, weights = Settings(criterion, max_depth=1), weights_for(random, weights, 600)
    problem = Problem(X, y, settings, weights, Sampling(600, 600), np.array([50]))
    followed = np.array([orders_followed(problem, tree) for tree in problem.grow(12).trees])
    assert followed.any(axis=1).all()
    assert followed.any(axis=0).all()


@pytest.mark.parametrize("criterion", ["squared_error", "entropy"])
def test_splits_are_the_best_on_the_trees_order(criterion):
    random, level_counts = np.random.default_rng(1), np.array([3, 0, 255, 256, 1000])
    X = random.integers(0, [3, 20, 255, 256, 1000], (300, 5)) * 1.0
    settings = Settings(criterion, max_bins=None, max_depth=4)
    problem = Problem(X, targets_for(random, criterion, X), settings, None, Sampling(300, 300), level_counts)
    forest = problem.grow(3)
    for index in range(3):
        check_exact_tree(problem, forest, index)
