"""What `evaluate` and `predict` notice, and the other ways in which an error could flatter."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import weald
from weald.export.checking import Runner


def people(n_rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"age": random.integers(20, 80, n_rows), "use": random.random(n_rows)})
    return X, X.age / 20 + 2 * X.use + random.normal(size=n_rows)


@pytest.fixture(scope="module")
def forest():
    return weald.RandomForestRegressor(oob_score=True, random_state=0).fit(*people(1000, 0))


def test_the_figures_are_those_of_the_predictions(forest):
    X, y = people(500, 1)
    found, (lower, upper) = forest.evaluate(X, y), forest.predict_interval(X).T
    assert found["bias"] == pytest.approx(np.mean(forest.predict(X) - y))
    assert found["coverage"] == np.mean((lower <= y) & (y <= upper))
    assert (found["r2"], found["width"]) == pytest.approx((forest.score(X, y), np.median(upper - lower)))
    assert (found["rows"], found["training_rows"], found["far_rows"]) == (500, 0, 0)


def test_training_rows_are_counted_in_any_order_and_in_part(forest, tmp_path):
    forest.save(tmp_path / "m")
    loaded, (X, y), (X_new, y_new) = weald.load(tmp_path / "m"), people(1000, 0), people(200, 1)
    order = np.argsort(y.to_numpy())
    assert "fitted on all 1,000" in repr(loaded.evaluate(X.iloc[order], y.iloc[order]))
    mixed = loaded.evaluate(pd.concat([X[:300], X_new]), pd.concat([y[:300], y_new]))
    assert mixed["training_rows"] == 300
    assert mixed["new_rows"]["r2"] == pytest.approx(forest.score(X_new, y_new))


def test_a_small_model_estimates_the_count():
    X, y = people(20_000, 0)
    stumps = weald.RandomForestRegressor(2, max_depth=1).fit(X, y)
    assert stumps.evaluate(X[::-1], y[::-1])["training_rows"] == 20_000
    mixed = map(pd.concat, zip((X[:5000], y[:5000]), people(5000, 1), strict=True))
    assert stumps.evaluate(*mixed)["training_rows"] == pytest.approx(5000, rel=0.05)


def test_rows_that_equal_training_rows_by_chance_are_new():
    X, y = np.random.default_rng(0).integers(6, size=(4000, 4)), np.random.default_rng(1).random(4000) < 0.5
    assert (
        weald.RandomForestClassifier(10).fit(X[:2000], y[:2000]).evaluate(X[2000:], y[2000:])["training_rows"]
        == 0
    )


@pytest.mark.filterwarnings("error")
def test_one_stray_among_many_rows_is_counted_without_a_warning():
    model, (X, y) = weald.AutoForestRegressor(random_state=0).fit(*people(300, 0)), people(1000, 1)
    X.loc[0, "age"] *= 365
    assert model.predict(X).shape == y.shape
    assert model.evaluate(X, y)["far_rows"] == 1


def test_values_in_other_units_are_counted(forest):
    X, y = people(100, 1)
    X.loc[:29, "age"] *= 365
    assert forest.evaluate(X, y)["far_rows"] == 30
    with pytest.warns(UserWarning, match=r"far outside the training range, in 30 rows: age \(30\)"):
        weald.AutoForestRegressor(random_state=0).fit(*people(300, 0)).predict(X)


@pytest.mark.parametrize("log_target", [False, True])
def test_a_target_that_is_never_negative_is_never_predicted_so(log_target, tmp_path):
    random = np.random.default_rng(0)
    X = random.random((3000, 3))
    y = random.poisson(np.exp(6 * X[:, 0] + X[:, 1] - 4))
    weald.AutoForestRegressor(random_state=0, log_target=log_target).fit(X[:1000], y[:1000]).save(
        tmp_path / "m"
    )
    model = weald.load(tmp_path / "m")
    assert model.model_.score(X).min() < 0 == model.predict(X).min() == model.predict_interval(X).min()
    assert Runner(model.model_, model.to_onnx().SerializeToString()).differences(X).max() < 1e-9


def test_a_log_target_that_loses_the_total_says_so():
    random = np.random.default_rng(0)
    X = random.random((1000, 2))
    y = np.exp(X[:, 0] + 1.6 * random.normal(size=1000))
    model = weald.AutoForestRegressor(random_state=0, log_target=True).fit(X, y)
    share = np.exp(model.held_out_.scores).sum() / y.sum()
    assert share < 0.4 and f"add up to {share:.0%} of the true total" in model.summary()


def rare(n_rows, seed):
    X, y = people(n_rows, seed)
    return X, (y > 5.8).to_numpy()


def test_sets_can_cover_each_class():
    model, (X, y) = weald.AutoForestClassifier(random_state=0).fit(*rare(4000, 0)), rare(20_000, 1)
    usual, fair = model.predict_set(X), model.predict_set(X, per_class=True)
    assert usual[y, 1].mean() < 0.5
    assert (fair[y, 1].mean(), fair[~y, 0].mean()) == pytest.approx((0.9, 0.97), abs=0.04)


def test_heavy_rows_that_are_seldom_out_of_bag_give_no_unfair_figure():
    (X, y), fresh = rare(3000, 0), rare(10_000, 1)
    forest = weald.RandomForestClassifier(
        class_weight="balanced", oob_score=True, min_samples_leaf=5, random_state=0
    )
    with pytest.warns(UserWarning, match="cross-validation instead"):
        forest.fit(X, y)
    reported = roc_auc_score(y, forest.oob_decision_function_[:, 1])
    assert reported == pytest.approx(forest.evaluate(*fresh)["auc"], abs=0.04)
    for method in forest.report, forest.permutation_importance:
        with pytest.raises(ValueError, match="balanced_subsample"):
            method(X, y)
