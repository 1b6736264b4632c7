"""Tables too large for the cache, whose subtrees are grown on compact copies."""

import numpy as np
import pytest
from twins import Problem, check_exact_tree, same_trees, targets_for

from weald.forest.settings import Sampling, Settings
from weald.forest.tree_arrays import LEAF
from weald.kernels.layouts.growing import Grower

UNTOUCHED = 0xA5


@pytest.fixture
def grow_on_copies(monkeypatch):
    """Grows a tree for a tiny cache, and counts the levels of copies that the kernel wrote ranks into."""
    copies, keep_alive = [], Grower.keep_alive

    def watch(grower, columns, ranks):
        ranks[:] = UNTOUCHED
        copies.append(ranks)
        keep_alive(grower, columns, ranks)

    def grow(problem):
        with monkeypatch.context() as patch:
            patch.setattr("weald.forest.workspace._CACHE_BYTES", 2**12)
            patch.setattr(Grower, "keep_alive", watch)
            forest = problem.grow()
        # The first block is the table itself, with this thread's own categorical columns.
        return forest, sum((ranks != UNTOUCHED).any() for ranks in copies[1:])

    return grow


@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
def test_nodes_grown_on_a_copy_have_the_best_split(criterion, grow_on_copies):
    random = np.random.default_rng(0)
    X = random.integers(0, 3, (9000, 32)) * 1.0
    X[:, :2] = random.integers(0, 300, (9000, 2))
    X[:, 5], X[random.random(9000) < 0.1, 7] = 1.0, np.nan
    level_counts = np.where(np.arange(32) == 9, 3, 0)
    y, settings = targets_for(random, criterion, X), Settings(criterion, max_depth=4, max_bins=None)
    problem = Problem(X, y, settings, sampling=Sampling(9000, 1500), level_counts=level_counts)
    forest, n_copied = grow_on_copies(problem)
    assert n_copied >= 1
    check_exact_tree(problem, forest)


@pytest.mark.parametrize(
    "settings", [{}, {"max_features": 8}, {"random_cuts": True, "tree_features": 15}], ids=str
)
def test_copies_of_copies_keep_each_row_with_its_target(settings, grow_on_copies):
    random, n_rows = np.random.default_rng(1), 70_000
    X = np.column_stack([random.random((n_rows, 15)), random.integers(0, [5, 900, 70], (n_rows, 3))])
    y, level_counts = random.normal(size=n_rows), np.array([0] * 17 + [70])
    problem = Problem(X, y, Settings(min_leaf=20, **settings), level_counts=level_counts)
    forest, n_copied = grow_on_copies(problem)
    assert n_copied >= 2
    assert same_trees(forest, problem.grow())
    arrays = forest.tree_arrays(0)
    values, leaves, counts = np.unique(forest.predict(X)[:, 0], return_inverse=True, return_counts=True)
    assert sorted(counts) == sorted(arrays.counts[arrays.features == LEAF])
    np.testing.assert_allclose(values, np.bincount(leaves, y) / counts, atol=1e-12)


def test_balancing_gives_each_class_the_same_weight_in_every_bag():
    random = np.random.default_rng(2)
    y = random.choice(3, 200, p=[0.7, 0.2, 0.1])
    problem = Problem(
        random.random((200, 2)), y, Settings("gini", balance_bags=True), None, Sampling(200, 200)
    )
    forest = problem.grow(5)
    np.testing.assert_allclose([forest.tree_arrays(index).values[0] for index in range(5)], 1 / 3)
