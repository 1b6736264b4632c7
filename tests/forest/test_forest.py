"""Routing and averaging, against a walk down the tree's arrays."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csc_array, csr_array
from twins import Problem, leaves_of, mixed_columns, targets_for

from weald.forest.forest import Forest
from weald.forest.settings import Sampling, Settings
from weald.forest.tree_arrays import LEAF, preorder

N_TREES = 7


def table(seed, n_rows, categorical, missing=0.1):
    random = np.random.default_rng(seed)
    X = np.column_stack([mixed_columns(random, n_rows, missing), random.integers(0, [5, 31], (n_rows, 2))])
    return X, np.array([0] * 7 + [4, 30]) * categorical  # The highest codes are the unseen levels.


def grown(criterion="squared_error", n_classes=2, categorical=True, n_rows=300):
    X, level_counts = table(0, n_rows, categorical)
    X[:, 7:] %= [4, 30]
    y = targets_for(np.random.default_rng(1), criterion, X, n_classes=n_classes)
    problem = Problem(
        X, y, Settings(criterion, min_split=n_rows // 30), None, Sampling(n_rows, n_rows), level_counts
    )
    return problem, problem.grow(N_TREES)


def walked(forest, X):
    """(rows, trees, width)"""
    return np.stack([forest.tree_arrays(k).values[leaves_of(forest, k, X)] for k in range(N_TREES)], axis=1)


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("squared_error", 0), ("gini", 3), ("gini", 7), ("gini", 19)]
)
@pytest.mark.parametrize(("n_rows", "missing"), [(1, 0.5), (2, 0.0), (257, 0.0), (5001, 0.1)])
def test_rows_reach_the_leaves_that_the_arrays_say(criterion, n_classes, n_rows, missing):
    (_, forest), (X, _) = grown(criterion, n_classes), table(2, n_rows, True, missing)
    expected = walked(forest, X)
    for features in (X, np.asfortranarray(X), list(X.T), np.repeat(X, 2, axis=1)[:, ::2]):
        np.testing.assert_array_equal(forest.predict_trees(features, 2), expected)
        np.testing.assert_allclose(forest.predict(features, 2), expected.mean(axis=1), atol=1e-12)
    np.testing.assert_array_equal(
        forest.leaves(X)[:, 3], preorder(forest.trees[3].nodes)[leaves_of(forest, 3, X)]
    )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_read_in_place_go_where_copied_ones_do(dtype, order):
    (_, forest), (X, _) = grown(categorical=False), table(2, 9001, False)
    X = X.astype(dtype, order)
    X.flags.writeable = False
    np.testing.assert_array_equal(forest.predict_trees(X, 2), walked(forest, X.astype(float)))


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("squared_error", 0), ("gini", 3), ("gini", 7), ("gini", 19)]
)
def test_a_few_rows_get_the_bits_that_they_get_in_a_batch(criterion, n_classes):
    (_, forest), (X, _) = grown(criterion, n_classes), table(2, 100, True)
    forest = forest.with_trees(forest.trees * 80)  # More than a block of them.
    whole = forest.predict(X)
    for n_rows in 1, 12, 13:
        np.testing.assert_array_equal(forest.predict(X[:n_rows]), whole[:n_rows])


@pytest.mark.parametrize(("criterion", "n_classes"), [("squared_error", 0), ("gini", 3)])
def test_very_wide_sparse_rows_go_where_dense_ones_do(criterion, n_classes):
    problem, forest = grown(criterion, n_classes, categorical=False)
    X, wide = problem.X, csr_array(problem.X)
    wide.resize(len(X), 10_000)
    widened = Forest(forest.trees, np.zeros(10_000, np.int64), criterion)
    np.testing.assert_array_equal(widened.predict(wide), forest.predict(X))
    np.testing.assert_array_equal(widened.leaves(wide), forest.leaves(X))
    out_of_bag, some = forest.predict_out_of_bag(X, problem.sampling), np.arange(5, len(X), 7)
    np.testing.assert_array_equal(widened.predict_out_of_bag(wide, problem.sampling), out_of_bag)
    np.testing.assert_array_equal(
        forest.predict_out_of_bag(X[some], problem.sampling, rows=some), out_of_bag[some]
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_many_rows_go_down_a_long_chain_of_splits(sign):
    x = sign * np.arange(200.0)
    forest = Problem(x[:, None], 3 ** abs(x), Settings(max_bins=None)).grow()  # Each split peels off one row.
    rows = np.random.default_rng(0).integers(0, 200, 9000)
    np.testing.assert_allclose(forest.predict(x[rows, None])[:, 0], 3.0**rows)


@pytest.mark.parametrize("layout", [csr_array, csc_array])
def test_sparse_rows_go_where_dense_ones_do(layout):
    (_, forest), (X, _) = grown(categorical=False), table(2, 900, False)
    X[:600] = np.nan_to_num(X[:600])
    np.testing.assert_array_equal(forest.predict(layout(X)), forest.predict(X))


@pytest.mark.parametrize("threshold", [0.1, -0.1, 0.5, 0.0, 1e-60, -1e-60, 1e60, -1e60, np.inf])
def test_singles_beside_a_threshold_go_where_their_doubles_do(threshold):
    forest = Problem(np.array([[0.0], [1.0]]), np.arange(2.0), Settings()).grow()
    forest.trees[0].nodes["number"][0] = threshold
    with np.errstate(over="ignore"):
        near = np.float32(threshold)
        X = np.tile([np.nextafter(near, np.float32(side)) for side in (-np.inf, near, np.inf)], 20)[:, None]
    np.testing.assert_array_equal(forest.predict(X), X.astype(float) > threshold)


def test_a_value_on_the_threshold_goes_left():
    forest = Problem(np.array([[0.0], [1.0]]), np.array([3.0, 4.0]), Settings()).grow()
    X = np.array([[-np.inf], [0.5], [np.nextafter(0.5, 1)], [np.inf]])
    assert forest.predict(X)[:, 0].tolist() == [3, 3, 4, 4]


def test_single_rows_from_many_threads_equal_the_batch():
    problem, forest = grown()
    with ThreadPoolExecutor(4) as pool:
        singles = list(pool.map(forest.predict, problem.X[:, None]))
    np.testing.assert_array_equal(np.vstack(singles), forest.predict(problem.X))


@pytest.mark.parametrize(("criterion", "n_rows"), [("squared_error", 301), ("gini", 16_003)])
def test_out_of_bag_means_skip_the_trees_that_saw_the_row(criterion, n_rows):
    problem, forest = grown(criterion, 3, n_rows=n_rows)
    unseen = np.column_stack([problem.tree_weights(tree) == 0 for tree in forest.trees])[..., None]
    with np.errstate(invalid="ignore"):
        expected = (walked(forest, problem.X) * unseen).sum(axis=1) / unseen.sum(axis=1)
    assert np.isnan(expected).any()
    np.testing.assert_allclose(
        forest.predict_out_of_bag(problem.X, problem.sampling, 2), expected, atol=1e-12
    )


def test_importances_are_shares_of_the_decrease_in_impurity():
    (_, forest), shares = grown(), np.zeros((N_TREES, 9))
    for index in range(N_TREES):
        arrays = forest.tree_arrays(index)
        losses = arrays.weights * arrays.impurities
        for node in np.flatnonzero(arrays.features != LEAF):
            shares[index, arrays.features[node]] += (
                losses[node] - losses[node + 1] - losses[arrays.rights[node]]
            )
    np.testing.assert_allclose(forest.importances(), (shares.T / shares.sum(axis=1)).mean(axis=1))


def test_a_pickled_forest_outlives_the_original():
    problem, forest = grown("gini", 3)
    expected = forest.predict(problem.X)
    forest = pickle.loads(pickle.dumps(forest))
    np.testing.assert_array_equal(forest.predict(problem.X), expected)
