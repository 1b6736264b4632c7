"""AutoForest's limit on size, and its ways with many rows and many classes."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import log_loss, root_mean_squared_error

import weald
from weald import AutoForestClassifier, AutoForestRegressor
from weald.training.auto import search_data

RANDOM = np.random.default_rng(0)
X = RANDOM.random((9000, 5))
Y = np.sin(9 * X[:, 0] * X[:, 1]) + np.abs(X[:, 2] - X[:, 3]) + 0.2 * RANDOM.normal(size=len(X))
LABELS = Y.argsort().argsort() * 12 // len(Y)
TRAIN, FRESH = slice(3000), slice(3000, None)


def megabytes(model, folder):
    model.save(folder / "model")
    return (folder / "model").stat().st_size / 1e6


def error(model, y):
    if y is LABELS:
        return log_loss(y[FRESH], model.predict_proba(X[FRESH]))
    return root_mean_squared_error(y[FRESH], model.predict(X[FRESH]))


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
@pytest.mark.parametrize(("kind", "y"), [(AutoForestRegressor, Y), (AutoForestClassifier, LABELS)])
def test_a_model_keeps_to_its_size_at_little_cost(kind, y, layout, tmp_path):
    free = kind(random_state=0, max_size_mb=None).fit(layout(X[TRAIN]), y[TRAIN])
    limit = round(megabytes(free, tmp_path) / 4, 2)
    small = kind(random_state=0, max_size_mb=limit).fit(layout(X[TRAIN]), y[TRAIN])
    assert megabytes(small, tmp_path) <= limit
    assert error(small, y) < 1.02 * error(free, y)
    assert f"To fit {limit:g} MB" in small.summary() and "To fit" not in free.summary()
    np.testing.assert_array_equal(weald.load(tmp_path / "model").predict(X), small.predict(X))


def test_a_tiny_model_reports_its_own_error_and_not_a_larger_ones(tmp_path):
    model = AutoForestRegressor(random_state=0, max_size_mb=0.25).fit(X[TRAIN], Y[TRAIN])
    assert megabytes(model, tmp_path) <= 0.25
    reported = root_mean_squared_error(Y[TRAIN], model.held_out_.scores[:, 0])
    assert reported == pytest.approx(error(model, Y), rel=0.05)
    low, high = model.predict_interval(X[FRESH], coverage=0.9).T
    assert np.mean((low <= Y[FRESH]) & (Y[FRESH] <= high)) == pytest.approx(0.9, abs=0.025)


def test_a_size_that_cannot_be_met_is_missed_with_a_warning():
    names = [RANDOM.bytes(300).hex() for _ in range(600)]
    frame = pd.DataFrame({"x": X[TRAIN, 0], "name": pd.Categorical(RANDOM.choice(names, 3000))})
    with pytest.warns(UserWarning, match=r"takes 0.\d+ MB, and cannot be as small as 0.1 MB"):
        AutoForestRegressor(random_state=0, max_size_mb=0.1).fit(frame, Y[TRAIN])


def test_with_many_rows_each_fold_has_two_chains_that_never_saw_it(monkeypatch):
    monkeypatch.setattr(search_data, "_MANY_ROWS", 1000)
    model = AutoForestRegressor(random_state=0).fit(X[TRAIN], Y[TRAIN])
    (boosted,) = (term for term in model.model_.terms if term.role == "boosted")
    assert len(boosted.chains) == 3
    features = model.model_.schema.encode(X[TRAIN])
    np.testing.assert_allclose(model.model_.score_held_out(features), model.held_out_.scores, atol=0.02)
    reported = root_mean_squared_error(Y[TRAIN], model.held_out_.scores[:, 0])
    assert reported == pytest.approx(error(model, Y), rel=0.06)


@pytest.mark.parametrize("time", [None, np.arange(3000)])
def test_with_too_many_scores_a_sample_of_the_rows_is_judged(monkeypatch, time):
    monkeypatch.setattr(search_data, "_MOST_SCORES", 12 * 2800)
    model = AutoForestClassifier(random_state=0).fit(X[TRAIN], LABELS[TRAIN], time=time)
    rows, scores = model.held_out_.rows, model.held_out_.scores
    assert len(rows) == 1400 or time is not None
    reported = log_loss(LABELS[rows], model.model_.task.estimates(scores)[0])
    assert reported == pytest.approx(error(model, LABELS), rel=0.06)
