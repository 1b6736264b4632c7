import numpy as np
import pytest
from sklearn import metrics

from weald.evaluation.scoring import HeldOut, assess
from weald.tasks.class_metrics import class_metrics
from weald.tasks.classification import Classification
from weald.tasks.regression import Regression

WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 400)
NUMBERS, TWO_CLASSES = Regression(("y",)), Classification(("y",), classes=(np.arange(2),))


def test_regression_figures_are_scikit_learns():
    truth, predicted = np.random.default_rng(1).uniform(1, 9, (2, 400))
    references = {
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
        "r2": metrics.r2_score,
        "rmsle": metrics.root_mean_squared_log_error,
    }
    expected = {name: score(truth, predicted, sample_weight=WEIGHTS) for name, score in references.items()}
    expected["bias"] = np.average(predicted - truth, weights=WEIGHTS)
    assert NUMBERS.metrics(truth, predicted, WEIGHTS) == pytest.approx(expected)
    assert NUMBERS.metrics(truth * 1e200, predicted * 1e200, WEIGHTS)["r2"] == pytest.approx(expected["r2"])
    assert "rmsle" not in NUMBERS.metrics(truth - 5, predicted, None)


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.3, 0.3, 0.4), (0.05, 0.5, 0.45)])
def test_class_figures_are_scikit_learns(shares):
    random = np.random.default_rng(2)
    truth, predicted = random.choice(len(shares), 400, p=shares), random.dirichlet(np.ones(len(shares)), 400)
    indicators = np.eye(len(shares))[truth]
    expected = {
        "accuracy": metrics.accuracy_score(truth, predicted.argmax(axis=1), sample_weight=WEIGHTS),
        "log_loss": metrics.log_loss(truth, predicted, sample_weight=WEIGHTS),
        "auc": metrics.roc_auc_score(indicators, predicted, sample_weight=WEIGHTS),
    }
    biases = np.average(predicted - indicators, 0, WEIGHTS)
    expected["bias"] = biases[1] if len(shares) == 2 else max(biases, key=abs)
    if min(shares) < 0.1:
        expected["pr_auc"] = metrics.average_precision_score(indicators, predicted, sample_weight=WEIGHTS)
    assert class_metrics(truth, predicted, WEIGHTS) == pytest.approx(expected)


@pytest.mark.parametrize("rare", [0, 1])
def test_no_threshold_beats_the_best_f1(rare):
    random = np.random.default_rng(3)
    chance = (random.random(400) ** 8).round(1)  # With ties.
    truth = np.where(random.random(400) < chance, rare, 1 - rare)
    second = chance if rare else 1 - chance
    error = assess(TWO_CLASSES, HeldOut.where_scored("given rows", second[:, None]), truth[:, None], WEIGHTS)

    def f1(threshold):
        return metrics.f1_score(truth, second >= threshold, pos_label=rare, sample_weight=WEIGHTS)

    assert error.rare_class == rare
    assert error.model["best_f1"] == pytest.approx(max(map(f1, np.unique(second))))
    assert error.model["best_f1"] == pytest.approx(f1(error.model["threshold"]))
    area = metrics.average_precision_score(truth == rare, chance, sample_weight=WEIGHTS)
    assert error.model["pr_auc"] == pytest.approx(area)


def test_rows_without_a_prediction_or_a_weight_are_left_out():
    scored = HeldOut.where_scored("given rows", np.c_[[np.nan, 9, 2, 4]])
    error = assess(NUMBERS, scored, np.c_[:4.0], np.array([1, 0, 1, 1.0]), baseline=[0.0])
    assert (error.rows, error.model["mae"], error.baseline["mae"]) == (2, 0.5, 2.5)
