"""The quick search, beside the twin that tries every cut."""

from dataclasses import replace

import numpy as np
import pytest
from twins import (
    Problem,
    check_midpoint,
    check_statistics,
    every_split,
    goes_left,
    mixed_columns,
    same_trees,
    targets_for,
    weights_for,
)

from weald.forest.settings import Sampling, Settings
from weald.forest.tree_arrays import LEAF

KINDS = {"numbers": ("squared_error", 0), "two classes": ("gini", 2), "five classes": ("gini", 5)}


def bagged(X, y, criterion="squared_error", weights=None, **settings):
    return Problem(X, y, Settings(criterion, quick=True, **settings), weights, Sampling(len(X), len(X)))


def gains_of_splits(problem, forest, most_rows):
    """Each split's rows, and its gain, the best gain and its loss. Leaves must have no split."""
    arrays, gains = forest.tree_arrays(0), []
    for node, _, X, planes, weights in problem.nodes(forest):
        check_statistics(problem, arrays, node, planes, weights)
        is_leaf, given = arrays.features[node] == LEAF, (planes, weights, 0.0)
        if not is_leaf:
            left = goes_left(arrays, node, X)
            assert min(left.sum(), (~left).sum()) >= problem.settings.min_leaf
            if not problem.settings.random_cuts:
                check_midpoint(arrays.thresholds[node], X[:, arrays.features[node]], left)
        if (planes == planes[0]).all():
            assert is_leaf
        elif is_leaf or len(X) <= most_rows:
            best = min(
                problem.split_losses(every_split(values), *given).min(initial=np.inf) for values in X.T
            )
            assert is_leaf == (best == np.inf)
            if not is_leaf:
                loss = problem.losses(weights[None], planes)[0]
                gains.append((len(X), loss - problem.split_losses(left[None], *given)[0], loss - best, loss))
    return np.array(gains).T


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("missing", "min_leaf", "weights"), [(0.0, 1, "no weights"), (0.15, 1, "fractional"), (0.15, 4, "whole")]
)
def test_small_nodes_get_the_best_split_and_others_a_good_one(kind, missing, min_leaf, weights):
    random, (criterion, n_classes) = np.random.default_rng(0), KINDS[kind]
    X = mixed_columns(random, 600, missing)
    y, weights = targets_for(random, criterion, X, n_classes=n_classes), weights_for(random, weights, len(X))
    problem = bagged(X, y, criterion, weights, min_leaf=min_leaf)
    sizes, gains, best, losses = gains_of_splits(problem, problem.grow(), len(X))
    small = sizes <= 16
    assert small.sum() > 10 and (~small).sum() > 10
    assert (gains >= best - 0.005 * losses)[small].all()
    assert gains[~small].sum() > 0.95 * best[~small].sum()


@pytest.mark.parametrize("kind", KINDS)
def test_sampled_nodes_keep_the_limits_and_the_statistics(kind):
    random, (criterion, n_classes) = np.random.default_rng(1), KINDS[kind]
    X = mixed_columns(random, 6000, missing=0.1)
    problem = bagged(X, targets_for(random, criterion, X, n_classes=n_classes), criterion, min_leaf=12)
    assert len(gains_of_splits(problem, problem.grow(), 30).T) > 10


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("missing", ["none", "left", "right"])
def test_a_sharp_edge_in_a_large_node_leaves_no_sliver(kind, missing):
    random, (criterion, n_classes) = np.random.default_rng(2), KINDS[kind]
    X = random.normal(size=(30_000, 3))
    above = X[:, 1] > 0.7
    if missing != "none":
        X[(above == (missing == "right")) & (random.random(len(X)) < 0.1), 1] = np.nan
    y = np.where(above, 1, 0 if n_classes < 3 else random.choice([0, 2, 3, 4], len(X)))
    problem = bagged(X, y if n_classes else y * 2.5, criterion)
    forest = problem.grow(4)
    for index, tree in enumerate(forest.trees):
        in_bag = problem.tree_weights(tree) > 0
        assert (goes_left(forest.tree_arrays(index), 0, X) != above)[in_bag].all()


def test_a_column_of_codes_gets_its_best_cut_in_a_large_node():
    random = np.random.default_rng(0)
    X = random.integers(0, 50, (20_000, 1)) * 1.0
    y = (random.lognormal(size=50) + np.arange(50) / 10)[X[:, 0].astype(int)]
    quick = bagged(X, y, min_split=10_000)
    full = replace(quick, settings=Settings(min_split=10_000))
    assert same_trees(quick.grow(8), full.grow(8))


def test_a_signal_too_weak_for_a_sample_is_still_found():
    random = np.random.default_rng(3)
    X = random.normal(size=(40_000, 20))
    forest = bagged(X, 0.25 * (X[:, 7] > 0) + random.normal(size=len(X)), min_split=20_000).grow(10)
    assert [forest.tree_arrays(index).features[0] for index in range(10)] == [7] * 10


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_sample_sees_a_rare_class(n_classes):
    X = np.random.default_rng(4).normal(size=(40_000, 8))
    y = (X[:, 5] > 3.3) * 1 + (n_classes > 2) * (X[:, 5] > 3.6)
    forest = bagged(X, y, "gini").grow(5)
    assert 10 < np.count_nonzero(y) < 40
    assert max(len(tree.nodes) for tree in forest.trees) <= 4 * n_classes + 1


def test_one_column_a_split_is_drawn_evenly_even_where_the_full_search_takes_over():
    random = np.random.default_rng(5)
    X = random.normal(size=(3000, 4))
    forest = bagged(X, X[:, 0], max_features=1, min_split=1700).grow(200)
    assert np.bincount([forest.tree_arrays(index).features[0] for index in range(200)]).max() < 70


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_wild_weights_and_targets_still_give_pure_leaves(scale):
    random = np.random.default_rng(6)
    X, y = random.normal(size=(3000, 3)), scale * random.lognormal(0, 4, 3000) / 1e7
    problem = bagged(X, y, weights=10 ** random.uniform(-5, 5, 3000))
    forest = problem.grow()
    in_bag = problem.tree_weights(forest.trees[0]) > 0
    assert forest.predict(X)[in_bag, 0] == pytest.approx(y[in_bag], rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 8},
        {"max_leaves": 50},
        {"ccp_alpha": 0.01},
        {"min_decrease": 0.01},
        {"min_weight_share": 0.01},
    ],
    ids=lambda limit: next(iter(limit)),
)
def test_a_limited_tree_or_one_without_a_bag_gets_the_full_search(limit):
    random = np.random.default_rng(7)
    X = mixed_columns(random, 2000)
    free = bagged(X, targets_for(random, "squared_error", X))

    def is_as_without(problem):
        full = replace(problem, settings=replace(problem.settings, quick=False))
        return same_trees(problem.grow(), full.grow())

    assert not is_as_without(free)
    assert is_as_without(replace(free, settings=replace(free.settings, **limit)))
    assert is_as_without(replace(free, sampling=None))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("min_leaf", [1, 3])
def test_the_best_of_the_random_cuts_wins(kind, min_leaf):
    """Every random cut of a column of two values is the same."""
    random, (criterion, n_classes) = np.random.default_rng(8), KINDS[kind]
    X = (random.random((700, 11)) < random.uniform(0.1, 0.9, 11)) * 1.0
    y = targets_for(random, criterion, X, n_classes=n_classes)
    problem = Problem(X, y, Settings(criterion, random_cuts=True, min_leaf=min_leaf))
    _, gains, best, losses = gains_of_splits(problem, problem.grow(), len(X))
    assert (gains >= best - 0.005 * losses).all()
