"""Best cuts, against a splitter that tries every one."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from twins import (
    Problem,
    check_exact_tree,
    check_midpoint,
    check_statistics,
    goes_left,
    mixed_columns,
    targets_for,
    weights_for,
)

from weald.forest.settings import Sampling, Settings
from weald.forest.tree_arrays import LEAF

CRITERIA = ["squared_error", "absolute_error", "poisson", "gini", "entropy"]
WEIGHTS = ["no weights", "whole", "fractional"]


def random_problem(seed, criterion, n_rows, weights, n_outputs=1, n_classes=3, sparse=False, **settings):
    """Odd seeds bring missing values, and every third one a bootstrap."""
    random = np.random.default_rng([seed, n_rows])
    X = mixed_columns(random, n_rows, missing=0.15 * (seed % 2))
    return Problem(
        X,
        targets_for(random, criterion, X, n_outputs, n_classes),
        Settings(criterion, **{"max_bins": None} | settings),
        weights_for(random, weights, n_rows),
        Sampling(n_rows, n_rows * (seed % 3 == 0)),
        sparse=sparse,
    )


def check(problem):
    check_exact_tree(problem, problem.grow())


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_node_of_a_full_tree_has_the_best_split(criterion, weights):
    for seed, n_rows in enumerate([2, 3, 8, 9, 33, 45]):
        check(random_problem(seed, criterion, n_rows, weights, n_classes=2 + seed % 3))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("seed", "criterion"), list(enumerate(CRITERIA)))
def test_large_nodes_have_the_best_split(seed, criterion, sparse):
    n_rows = 250 if criterion == "absolute_error" else 700
    for weights in WEIGHTS[1:]:
        check(random_problem(seed + sparse, criterion, n_rows, weights, sparse=sparse, max_depth=4))


@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
@pytest.mark.parametrize("weights", WEIGHTS[1:])
def test_a_node_with_more_values_than_a_histogram_holds_has_the_best_split(criterion, weights, monkeypatch):
    monkeypatch.setattr("weald.forest.workspace.MOST_BINS", 320)
    check(random_problem(1, criterion, 700, weights, max_depth=2))


@pytest.mark.parametrize("criterion", CRITERIA)
def test_leftovers_in_scratch_memory_change_nothing(criterion, monkeypatch):
    def filled(byte, size, zeroed, mostly_unused):
        return np.full(size, 0 if zeroed else byte, np.uint8)

    problem, forests = random_problem(3, criterion, 200, "fractional", max_bins=16), []
    quick = replace(
        random_problem(3, criterion, 2500, "fractional", quick=True), sampling=Sampling(2500, 2500)
    )
    for byte in 0, 0x7F, 0xFF:
        monkeypatch.setattr("weald.jit.structs.aligned_bytes", partial(filled, byte))
        forests.append(b"".join(each.grow().predict(each.X).tobytes() for each in (problem, quick)))
    assert len(set(forests)) == 1


@pytest.mark.parametrize("criterion", CRITERIA)
def test_small_sparse_nodes_have_the_best_split(criterion):
    check(random_problem(1, criterion, 70, "whole", sparse=True))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("n_outputs", "weights"), [(2, "fractional"), (3, "whole")])
def test_several_outputs_share_the_best_split(criterion, n_outputs, weights):
    check(random_problem(n_outputs, criterion, 150, weights, n_outputs, sparse=n_outputs == 3, max_depth=4))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("n_classes", "weights"), [(17, "fractional"), (40, "no weights")])
def test_many_classes_have_the_best_split(criterion, n_classes, weights):
    check(random_problem(n_classes, criterion, 300, weights, n_classes=n_classes, max_depth=4))


@pytest.mark.parametrize("best_cut", [100, 700, 1150])
def test_more_cuts_than_fit_in_memory_at_once_are_all_tried(best_cut):
    random = np.random.default_rng(best_cut)
    x = random.permutation(1200)
    y = np.where(x <= best_cut, 999, random.integers(0, 999, 1200))
    check(Problem(x[:, None] * 1.0, y, Settings("gini", max_bins=None, max_depth=1)))


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "gini"])
@pytest.mark.parametrize(
    "limit",
    [{"min_leaf": 7}, {"min_split": 25}, {"min_weight_share": 0.0613}, {"min_decrease": 0.0213}],
    ids=str,
)
def test_the_split_is_the_best_that_the_limits_allow(criterion, limit):
    for seed, weights in [(3, "whole"), (2, "fractional")]:
        check(random_problem(seed, criterion, 90, weights, **limit))


def test_whole_weights_too_large_to_carry_row_counts_still_count_rows():
    problem = random_problem(1, "gini", 100, "whole", min_leaf=4)
    problem.weights *= 2**24 + 1
    check(problem)


@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
@pytest.mark.parametrize("missing", [0.0, 0.1])
def test_binning_is_exact_on_columns_of_at_most_256_values(criterion, missing):
    random = np.random.default_rng(1)
    X = np.column_stack([random.permutation(2000) % count for count in (256, 255, 100)]) ** 2.0
    X[random.random(X.shape) < missing] = np.nan
    check(Problem(X, targets_for(random, criterion, X), Settings(criterion, max_bins=256, max_depth=4)))


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "gini", "entropy"])
@pytest.mark.parametrize("missing", ["none", "low", "high"])
def test_binning_finds_a_step_at_full_resolution(criterion, missing):
    for seed, step in enumerate([1, 17, 1234, 2048, 4990]):
        random = np.random.default_rng(seed)
        X = np.column_stack([random.normal(size=5000), random.permutation(5000)])
        y = 1 + (X[:, 1] > step)
        if missing != "none":
            X = np.vstack([X, np.column_stack([random.normal(size=50), np.full(50, np.nan)])])
            y = np.append(y, np.full(50, 1 + (missing == "high")))
        weights = random.uniform(1, 2, len(y)) if seed % 2 else None
        arrays = Problem(X, y, Settings(criterion), weights).grow().tree_arrays(0)
        # Setting missing values apart may beat every bin's edge, and then comes first.
        assert arrays.thresholds[arrays.features != LEAF].tolist() in ([step + 0.5], [np.inf, step + 0.5])


def test_binning_finds_the_only_cut_that_the_limits_allow():
    x = np.arange(2006.0)
    arrays = Problem(x[:, None], np.sin(x), Settings(min_leaf=1003)).grow().tree_arrays(0)
    assert arrays.thresholds[0] == 1002.5


@pytest.mark.parametrize(("seed", "criterion"), [(0, "squared_error"), (1, "gini"), (3, "entropy")])
@pytest.mark.parametrize("max_bins", [2, 256])
def test_binned_trees_have_midpoints_and_true_statistics(seed, criterion, max_bins):
    problem = random_problem(seed, criterion, 3000, WEIGHTS[seed % 3 + 1], max_bins=max_bins, min_leaf=12)
    forest = problem.grow()
    arrays = forest.tree_arrays(0)
    assert arrays.counts.min() == 12
    for node, _, X, planes, weights in problem.nodes(forest):
        check_statistics(problem, arrays, node, planes, weights)
        if arrays.features[node] != LEAF:
            check_midpoint(arrays.thresholds[node], X[:, arrays.features[node]], goes_left(arrays, node, X))
