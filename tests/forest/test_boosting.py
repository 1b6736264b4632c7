"""The boosting kernel against a twin that routes the rows with `Forest` and steps with NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from weald.forest.boosting import BoostingChain, Style
from weald.forest.forest import Forest
from weald.forest.ranks import rank_table
from weald.forest.settings import Targets
from weald.kernels.layouts.nodes import is_leaf

STYLE = Style("test", depth=4, rate=0.3, damping=2.0, feature_share=1.0)
SEED, ALL = np.array([5]), slice(None)
GO = np.zeros(1, np.uint8)


def make_rows(seed, n_classes, sparse=False):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.integers(60, 700))
    X = rng.normal(size=(n_rows, 4)) * (rng.random((n_rows, 4)) < 0.7)
    X[:, 3] = rng.integers(0, 7, n_rows)
    signal = X[:, 0] + X[:, 3] % 2 + 0.3 * rng.normal(size=n_rows)
    X[rng.random(n_rows) < 0.2, 1] = np.nan
    weights = rng.random(n_rows) * (rng.random(n_rows) < 0.75) * 2
    targets = Targets(signal[None], weights=weights)
    if n_classes:
        labels = signal.argsort().argsort() * n_classes // n_rows
        targets = Targets(labels[None], (n_classes,), weights)
    features = csr_array(X) if sparse else X
    return features, rank_table(features, np.array([0, 0, 0, 7 * (not sparse)]), 1), targets


def grow(table, targets, style=STYLE):
    return BoostingChain.starting_at(np.zeros(targets.width), table, targets).extended(style, 6, SEED, GO)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 3, 11])
@pytest.mark.parametrize("seed", range(4))
def test_each_leaf_takes_a_damped_newton_step(seed, n_classes, sparse):
    features, table, targets = make_rows(seed, n_classes, sparse)
    truth = 1.0 * (np.arange(n_classes) == targets.values.T if n_classes > 2 else targets.values.T)
    chain = grow(table, targets, STYLE._replace(random_cuts=seed % 2 == 1))
    weights, scores = targets.weights, np.zeros_like(truth)
    for tree in chain.trees:
        forest = Forest([tree], table.level_counts, "squared_error")
        leaves, estimates = forest.leaves(features)[:, 0], scores
        if n_classes:
            estimates = softmax(scores, axis=1) if n_classes > 2 else expit(scores)
        hessians = estimates * (1 - estimates) if n_classes else np.ones_like(scores)
        expected, leaf_weights = np.empty_like(scores), []
        for leaf in np.flatnonzero(is_leaf(tree.nodes["test"])):
            inside = weights * (leaves == leaf)
            step = inside @ (truth - estimates) / (inside @ hessians + (0.5 if n_classes else 2.0))
            expected[leaves == leaf] = 0.3 * (step.clip(-4, 4) if n_classes else step)
            leaf_weights.append(inside.sum())
        assert_allclose(forest.predict(features), expected, atol=1e-10)
        assert_allclose(tree.weights, leaf_weights)
        assert min(leaf_weights) > 0
        scores += expected
    scores -= scores.mean(axis=1, keepdims=True) * (n_classes > 2)
    assert_allclose(chain.scores(ALL), scores, atol=1e-10)
    assert max(len(tree.nodes) for tree in chain.trees) > 1


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_the_targets_of_rows_without_weight_change_nothing(n_classes):
    rows, other = make_rows(1, n_classes)[1:], make_rows(1, n_classes)[1:]
    other[1].values[0, other[1].weights == 0] = 1
    assert_array_equal(grow(*rows).scores(ALL), grow(*other).scores(ALL))


def test_extending_a_chain_leaves_it_as_it_was():
    chain = grow(*make_rows(0, 2)[1:])
    before = chain.scores(ALL).copy()
    assert len(chain.extended(STYLE, 2, SEED, GO).trees) == 8
    assert_array_equal(chain.scores(ALL), before)
    assert len(chain.extended(STYLE, 2, SEED, np.ones(1, np.uint8)).trees) == 6
