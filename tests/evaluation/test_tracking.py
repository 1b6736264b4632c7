"""`update` corrects the bias and the coverage as true values arrive."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weald


def rows(n_rows, seed, shift=0.0, noise=1.0):
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 2))
    return X, 20 + 5 * X[:, 0] + shift + noise * random.normal(size=n_rows)


def regressors():
    return [
        weald.AutoForestRegressor(random_state=0),
        weald.RandomForestRegressor(40, oob_score=True, random_state=0),
    ]


@pytest.mark.parametrize("model", regressors(), ids=["auto", "random"])
@pytest.mark.parametrize("batch", [1, 40])
def test_a_drifting_level_and_noise_are_followed(model, batch):
    model.fit(*rows(800, 0))
    n_updates, covered = 400 if batch == 1 else 60, []
    for step in range(n_updates):
        X, y = rows(batch, step + 1, shift=10 * step / n_updates, noise=1 + step / n_updates)
        lower, upper = model.predict_interval(X).T
        covered += list((lower <= y) & (y <= upper))
        model.update(X, y)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)
    assert abs(model.evaluate(*rows(2000, 999, shift=10))["bias"]) < 1.5


def test_updates_without_drift_do_no_harm():
    model, fresh = regressors()[0].fit(*rows(800, 0)), rows(4000, 999)
    before = model.evaluate(*fresh)["rmse"]
    for step in range(60):
        model.update(*rows(5, step + 1))
    assert model.evaluate(*fresh)["rmse"] < 1.01 * before


def test_the_state_is_saved_and_every_answer_has_the_correction(tmp_path):
    model, (X, y) = (
        weald.QuantileForestRegressor(20, oob_score=True, random_state=0).fit(*rows(500, 0)),
        rows(200, 1, 8),
    )
    answers = (
        model.predict,
        model.predict_trees,
        model.predict_quantiles,
        lambda X: model.predict(X, trim=0.1),
    )
    before = [answer(X) for answer in answers]
    model.update(X, y).save(tmp_path / "m")
    for answer, earlier in zip(answers, before, strict=True):
        assert_allclose(answer(X) - earlier, np.mean(y - before[0]))
    assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, model.predict(X))
    loaded, more = weald.load(tmp_path / "m"), rows(50, 2, 9)
    assert_array_equal(loaded.update(*more).predict_interval(X), model.update(*more).predict_interval(X))
    assert "Updated with 250 rows" in model.summary()


@pytest.mark.parametrize("edges", [[22.5], [21.5, 23.5]])
def test_a_changed_mix_of_classes_is_followed(edges):
    def labelled(n_rows, seed, shift):
        X, y = rows(n_rows, seed, shift)
        return X, np.digitize(y, edges)

    model, fresh = (
        weald.AutoForestClassifier(random_state=0).fit(*labelled(800, 0, 0)),
        labelled(4000, 99, 1.5),
    )
    before, coverages = model.evaluate(*fresh), []
    for step in range(30):
        coverages.append(model.evaluate(*labelled(100, step + 1, 1.5))["coverage"])
        model.update(*labelled(100, step + 1, 1.5))
    assert abs(model.evaluate(*fresh)["bias"]) < 0.04 < 0.15 < abs(before["bias"])
    assert before["coverage"] < 0.87 < np.mean(coverages) < 0.93


def test_a_forest_without_intervals_has_its_bias_corrected():
    model = weald.RandomForestRegressor(10, random_state=0).fit(*rows(300, 0)).update(*rows(300, 1, 5))
    assert abs(model.evaluate(*rows(2000, 2, 5))["bias"]) < 0.3
