import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from weald.evaluation.dataset import Dataset
from weald.tasks.classification import Classification
from weald.tasks.links import Logistic
from weald.tasks.regression import Regression
from weald.training.auto.blending import cross_fitted_scores, fit_blend
from weald.training.auto.search_data import SearchData


def rows_of(values, n_classes=()):
    task = Classification(("y",), classes=(np.arange(2),)) if n_classes else Regression(("y",))
    return SearchData(Dataset(np.zeros((len(values), 1)), values[:, None]), task, np.zeros(1, np.int64), 0, 1)


def test_weights_are_least_squares_but_never_negative():
    stack = np.random.default_rng(0).normal(size=(3, 5000, 1))
    rows = rows_of((2 * stack[0] + 0.5 * stack[1] - stack[2])[:, 0])
    assert_allclose(fit_blend(stack, rows, rows.weights, False).weights, [2, 0.5, 0], atol=0.05)


def test_a_mean_has_the_best_weights_that_sum_to_one():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=20_000)
    stack, rows = truth[:, None] + rng.normal(size=(2, 20_000, 1)) * [[[1]], [[2]]], rows_of(truth)
    assert_allclose(fit_blend(stack, rows, rows.weights, True).weights, [0.8, 0.2], atol=0.01)


def test_two_classes_are_calibrated_as_by_logistic_regression():
    rng = np.random.default_rng(0)
    stack = rng.normal(size=(2, 4000, 1))
    labels = (2 * stack[0, :, 0] + stack[1, :, 0] - 1 > rng.logistic(size=4000)).astype(int)
    rows = rows_of(labels, (2,))
    blend = fit_blend(stack, rows, rows.weights, False)
    expected = LogisticRegression().fit(stack[..., 0].T, labels).predict_proba(stack[..., 0].T)
    assert_allclose(Logistic()(blend.scores(stack)), expected[:, 1:], atol=0.01)


@pytest.mark.parametrize("n_classes", [(), (2,)])
def test_a_blend_of_few_rows_does_not_score_itself(n_classes):
    rng = np.random.default_rng(0)
    stack, rows = (
        rng.normal(size=(20, 60, 1)),
        rows_of(np.arange(60) % 2 - (0 if n_classes else 0.5), n_classes),
    )
    blend = fit_blend(stack, rows, rows.weights, False)
    chance = rows.loss(np.zeros((60, 1)))
    assert rows.loss(blend.scores(stack)) < chance < rows.loss(cross_fitted_scores(stack, rows, False))
