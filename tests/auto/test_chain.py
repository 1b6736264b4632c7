"""The boosting kernel against a twin that routes the rows with `Forest` and steps with NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from weald.auto.chain import Chain, Style
from weald.auto.rows import Rows
from weald.forest.forest import Forest
from weald.forest.settings import Targets
from weald.model.calibration import Logistic

STYLE = Style("test", depth=4, rate=0.3, damping=2.0, feature_share=1.0)
GO = np.zeros(1, np.uint8)


def make_rows(seed, n_classes, sparse=False):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.integers(60, 700))
    X = rng.normal(size=(n_rows, 4)) * (rng.random((n_rows, 4)) < 0.7)
    X[:, 3] = rng.integers(0, 7, n_rows)
    signal = X[:, 0] + X[:, 3] % 2 + 0.3 * rng.normal(size=n_rows)
    X[rng.random(n_rows) < 0.2, 1] = np.nan
    weights = rng.random(n_rows) * (rng.random(n_rows) < 0.9) * 2
    targets = Targets(signal[None], weights=weights)
    if n_classes:
        labels = signal.argsort().argsort() * n_classes // n_rows
        targets = Targets(labels[None], (n_classes,), weights)
    return Rows(csr_array(X) if sparse else X, np.array([0, 0, 0, 7 * (not sparse)]), targets, None, seed, 1)


def grow(rows, style=STYLE, n_rounds=6):
    return Chain.starting_at(np.zeros(rows.targets.width), rows, 0).extended(style, n_rounds, GO)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 3, 11])
@pytest.mark.parametrize("seed", range(4))
def test_each_leaf_takes_a_damped_newton_step_on_the_rows_outside_the_fold(seed, n_classes, sparse):
    rows = make_rows(seed, n_classes, sparse)
    chain = grow(rows, STYLE._replace(random_cuts=seed % 2 == 1))
    weights, scores = rows.weights * (rows.folds != 0), np.zeros_like(rows.truth)
    for tree in chain.trees:
        forest = Forest([tree], rows.level_counts, "squared_error")
        leaves, estimates = forest.leaves(rows.features)[:, 0], Logistic()(scores) if n_classes else scores
        curvatures = estimates * (1 - estimates) if n_classes else np.ones_like(scores)
        expected, covers = np.empty_like(scores), []
        for leaf in np.flatnonzero(tree.nodes["test"] == 0):
            inside = weights * (leaves == leaf)
            step = inside @ (rows.truth - estimates) / (inside @ curvatures + (0.5 if n_classes else 2.0))
            expected[leaves == leaf] = 0.3 * (step.clip(-4, 4) if n_classes else step)
            covers.append(inside.sum())
        assert_allclose(forest.predict(rows.features), expected, atol=1e-10)
        assert_allclose(tree.weights, covers)
        assert min(covers) > 0
        scores += expected
    scores -= scores.mean(axis=1, keepdims=True) * (n_classes > 2)
    assert_allclose(chain.held_scores(), scores[rows.held[0]], atol=1e-10)
    assert max(len(tree.nodes) for tree in chain.trees) > 1


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_the_targets_of_a_chains_own_fold_change_nothing(n_classes):
    rows, other = make_rows(1, n_classes), make_rows(1, n_classes)
    other.targets.values[0, rows.held[0]] = 1
    assert_array_equal(grow(rows).held_scores(), grow(other).held_scores())


def test_extending_a_chain_leaves_it_as_it_was():
    chain = grow(make_rows(0, 2))
    before = chain.held_scores()
    assert len(chain.extended(STYLE, 2, GO).trees) == 8
    assert_array_equal(chain.held_scores(), before)
    assert len(chain.extended(STYLE, 2, np.ones(1, np.uint8)).trees) == 6
