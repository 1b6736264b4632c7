import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge as Reference

from weald.evaluation.dataset import Dataset
from weald.tasks.regression import Regression
from weald.training.auto.ridge import Ridge
from weald.training.auto.search_data import SearchData, Trial


def fit(X, y, level_counts=None, weights=None, penalties=(30.0,)):
    counts = np.zeros(X.shape[1], np.int64) if level_counts is None else np.array(level_counts)
    rows = SearchData(Dataset(X, y[:, None], weights), Regression(("y",)), counts, 0, 1)
    return rows, Ridge(penalties).fit(Trial(rows), None)


@pytest.mark.parametrize("shape", [(150, 5), (30, 200)])
def test_each_fold_is_scored_by_a_ridge_fit_to_the_others(shape):
    rng = np.random.default_rng(0)
    X, weights = rng.random(shape), rng.random(shape[0]) + 0.5
    y = X[:, 0] + rng.normal(size=len(X))
    rows, term = fit(X, y, weights=weights)
    scaled, everywhere = X / X.std(axis=0), []
    for held in rows.held:
        others = np.delete(np.arange(len(X)), held)
        everywhere.append(Reference(30.0).fit(scaled[others], y[others], weights[others]).predict(scaled))
        assert_allclose(term.own[held, 0], everywhere[-1][held], atol=1e-6)
    assert_allclose((term.offset + term.term.score(X))[:, 0], np.mean(everywhere, axis=0), atol=1e-6)


def test_levels_get_effects_and_every_term_averages_zero():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 4, 600), rng.normal(size=600)])
    y = np.array([0.0, 5.0, -2.0, 1.0])[X[:, 0].astype(int)] + X[:, 1].clip(-2, 2)
    X[::9, 1] = np.nan
    _, term = fit(X, y, [4, 0], penalties=(3.0, 3000.0))
    assert term.recipe.penalties == (3.0,)
    assert_allclose(term.term.effects[:4, 0] - term.term.effects[0, 0], [0, 5, -2, 1], atol=0.15)
    assert_allclose(next(term.term.parts(X))[1].mean(axis=0), 0, atol=1e-9)


@pytest.mark.filterwarnings("error")
def test_wild_values_neither_steer_the_fit_nor_are_extrapolated():
    rng = np.random.default_rng(0)
    X = rng.random((1000, 4))
    y = X[:, 0].copy()
    X[0, 0], X[:, 1], X[:, 2], X[:300, 3] = 1e300, np.nan, X[:, 2] * 1e308, np.inf
    _, term = fit(X, y, penalties=(3.0,))
    assert term.term.numeric.tolist() == [0]
    assert np.abs(term.offset + term.term.score(X) - y[:, None])[1:].max() < 0.05
    assert term.term.score(X).max() < 0.6
