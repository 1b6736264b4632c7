import numpy as np
import pytest
from twins import Problem, mixed_columns, targets_for

from weald.forest.rounding import with_short_leaves, with_short_thresholds
from weald.forest.settings import Sampling, Settings
from weald.kernels.layouts.nodes import is_split


def grown(criterion="squared_error", random_cuts=False):
    random = np.random.default_rng(0)
    X = np.column_stack([mixed_columns(random, 900, 0.1), random.integers(0, 30, 900)])
    y, settings = targets_for(random, criterion, X), Settings(criterion, min_leaf=3, random_cuts=random_cuts)
    X[:3, 5], X[:, 4] = [np.inf, -np.inf, 1e300], 1e12 + X[:, 4] / 1000
    return X, Problem(X, y, settings, None, Sampling(900, 900), np.array([0] * 7 + [30])).grow(4)


@pytest.mark.parametrize("random_cuts", [False, True])
def test_short_thresholds_send_the_training_rows_where_they_went(random_cuts):
    X, forest = grown(random_cuts=random_cuts)
    short = with_short_thresholds(forest, X, 2)
    np.testing.assert_array_equal(short.leaves(X), forest.leaves(X))

    def share_of_short(forest):
        nodes = forest.trees[0].nodes
        return np.mean(nodes["number"][is_split(nodes["test"])].view(np.uint64) % 2**24 == 0)

    assert share_of_short(short) > max(0.75, share_of_short(forest))


@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
def test_short_leaves_are_the_nearest_multiples(criterion):
    X, forest = grown(criterion)
    short = with_short_leaves(forest, 1 / 32)
    np.testing.assert_array_equal(short.predict_trees(X), np.round(forest.predict_trees(X) * 32) / 32)
    np.testing.assert_allclose(short.trees[0].impurities, forest.trees[0].impurities, rtol=2**-8)
