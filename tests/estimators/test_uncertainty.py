"""Intervals and sets, as users ask for them."""

import numpy as np
import pandas as pd
import pytest
from fits import fit_logs
from scipy import sparse

import weald


def forest(n_trees=60, **parameters):
    return weald.RandomForestRegressor(n_trees, oob_score=True, random_state=0, **parameters)


def noisy_rows(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 4))
    return X, 3 * X[:, 0] + (0.1 + X[:, 1]) * random.normal(size=n_rows)


def covered(model, X, y, coverage=0.9):
    lower, upper = model.predict_interval(X, coverage).T
    return (lower <= y) & (y <= upper)


def worst_fifth(model, X, y):
    ordered = covered(model, X, y)[np.argsort(model.predict(X), kind="stable")]
    return min(map(np.mean, np.array_split(ordered, 5)))


@pytest.mark.parametrize(
    "model",
    [
        forest(),
        weald.ExtraTreesRegressor(60, bootstrap=True, oob_score=True, random_state=0),
        weald.SubspaceForestRegressor(oob_score=True, random_state=0),
        weald.AutoForestRegressor(random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_intervals_cover_follow_the_noise_and_survive_saving(model, tmp_path):
    model.fit(*noisy_rows(3000, 0))
    X, y = noisy_rows(8000, 1)
    for coverage in 0.5, 0.9, 0.987:
        assert covered(model, X, y, coverage).mean() == pytest.approx(
            coverage, abs=0.06 * (1 - coverage) ** 0.4
        )
    assert worst_fifth(model, X, y) > 0.85
    bounds, predictions = model.predict_interval(X), model.predict(X)
    widths = np.diff(bounds)[:, 0]
    assert widths[X[:, 1] > 0.8].mean() > 2 * widths[X[:, 1] < 0.2].mean()
    assert (bounds[:, 0] <= predictions).all() and (predictions <= bounds[:, 1]).all()
    np.testing.assert_allclose(model.predict_interval(X[7:8]), bounds[7:8])
    model.save(tmp_path / "model.weald")
    np.testing.assert_array_equal(weald.load(tmp_path / "model.weald").predict_interval(X), bounds)


HARD_TARGETS = {
    "pure noise": lambda X, noise: noise,
    "a few whole numbers": lambda X, noise: np.round(2 * X[:, 0] + noise / 2),
    "heavy tails": lambda X, noise: X[:, 0] + noise / np.roll(noise, 1),
    "one wild value": lambda X, noise: np.append(1e30, noise[1:]),
    "mostly one value": lambda X, noise: 0.1 + (X[:, 0] > 0.7) * np.exp(noise),
}


@pytest.mark.parametrize("name", HARD_TARGETS)
def test_intervals_cover_hard_targets(name):
    random = np.random.default_rng(0)
    X = random.random((12_000, 3))
    y = HARD_TARGETS[name](X, random.normal(size=len(X)))
    model = forest().fit(X[:4000], y[:4000])
    assert 0.88 < covered(model, X[4000:], y[4000:]).mean() < (0.98 if name == "mostly one value" else 0.92)
    assert worst_fifth(model, X[4000:], y[4000:]) > 0.85


def test_rows_that_the_trees_cannot_tell_apart_do_not_give_their_errors_away():
    random = np.random.default_rng(0)
    X = random.integers(0, 5, (10_000, 1))
    y = X[:, 0] + random.normal(size=len(X))
    shares = [
        covered(forest(500).fit(X[at : at + 500], y[at : at + 500]), X, y).mean() for at in (0, 500, 1000)
    ]
    assert np.mean(shares) > 0.88


@pytest.mark.parametrize("log_target", [False, True])
@pytest.mark.parametrize("value", [0.0, 0.1, 7.0, 1e150])
def test_a_constant_target_is_covered_in_spite_of_rounding(value, log_target):
    X, y = noisy_rows(50, 0)[0], np.full(50, value)
    model = fit_logs(forest(), X, y, None, log_target)
    assert covered(model, X, y).all()
    np.testing.assert_allclose(model.predict_interval(X), value, rtol=1e-9)


@pytest.mark.parametrize("factor", [2.0**-400, 2.0**400])
def test_intervals_scale_with_the_target(factor):
    X, y = noisy_rows(300, 0)
    expected = forest().fit(X, y).predict_interval(X)
    np.testing.assert_allclose(forest().fit(X, y * factor).predict_interval(X) / factor, expected)


def test_bounds_keep_to_the_ends_of_a_scale_and_to_the_sign():
    X, y = noisy_rows(1000, 0)
    ratings = forest().fit(X, np.round(y + 1).clip(1, 5)).predict_interval(X, 0.99)
    assert (ratings.min(), ratings.max()) == (1, 5)
    sizes = forest().fit(X, np.abs(y)).predict_interval(X, 0.99)
    assert sizes.min() == 0 and sizes.max() > np.abs(y).max()


def test_a_log_target_gives_intervals_in_its_own_units():
    (X, y), (new, truth) = noisy_rows(2000, 0), noisy_rows(4000, 1)
    model = fit_logs(forest(), X, np.exp(y))
    assert covered(model, new, np.exp(truth)).mean() == pytest.approx(0.9, abs=0.025)
    assert model.predict_interval(new).min() > 0


def test_coverage_is_by_weight():
    random = np.random.default_rng(0)
    X, counts = random.random((8000, 2)), random.random(8000) < 0.5
    y = random.normal(size=len(X)) * np.where(counts, 1, 10)
    model = forest().fit(X[:3000], y[:3000], np.where(counts, 1, 1e-3)[:3000])
    assert covered(model, X[3000:], y[3000:])[counts[3000:]].mean() == pytest.approx(0.9, abs=0.03)


def test_intervals_cover_rows_of_new_groups():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(2300), 10)
    X = random.random((2300, 3))[groups] + 0.001 * random.random((len(groups), 3))
    y = random.normal(size=2300)[groups] + 0.1 * random.normal(size=len(groups))
    model = weald.AutoForestRegressor(random_state=0).fit(X[:3000], y[:3000], groups=groups[:3000])
    assert covered(model, X[3000:], y[3000:]).mean() == pytest.approx(0.9, abs=0.04)
    with pytest.raises(ValueError, match=r"count as [23]\d\d\."):
        model.predict_interval(X, 0.999)


def test_intervals_follow_the_latest_rows():
    random = np.random.default_rng(0)
    X, time = random.random((6000, 2)), np.arange(6000)
    y = random.normal(size=len(X)) * np.where(time < 2400, 1, 5)
    model = weald.AutoForestRegressor(random_state=0).fit(X[:3000], y[:3000], time=time[:3000])
    assert covered(model, X[3000:], y[3000:]).mean() > 0.88
    assert model.evaluate(X[3000:], y[3000:])["width"] < 2 * (2 * 1.645 * 5)


def test_noise_that_depends_on_a_level_or_a_missing_value_widens_the_interval():
    random = np.random.default_rng(0)
    codes, is_missing = random.integers(0, 30, 4000), random.random(4000) < 0.2
    X = pd.DataFrame({"kind": codes.astype(str), "x": np.where(is_missing, np.nan, 1.0)})
    y = random.normal(size=len(X)) * np.where(codes % 2, 4, 1) * np.where(is_missing, 4, 1)
    widths = np.diff(forest().fit(X, y).predict_interval(X))[:, 0]
    for noisy in codes % 2 == 1, is_missing:
        assert widths[noisy].mean() > 2 * widths[~noisy].mean()


def test_layouts_and_thread_counts_give_the_same_intervals():
    X, y = noisy_rows(2000, 0)
    X = np.where(X < 0.5, 0, X)
    model = forest(n_jobs=1).fit(X, y)
    expected = model.predict_interval(X)
    np.testing.assert_array_equal(forest(n_jobs=3).fit(X, y).predict_interval(sparse.csc_array(X)), expected)
    np.testing.assert_array_equal(model.predict_interval(np.tile(X, (140, 1)))[-len(X) :], expected)
    new, truth = noisy_rows(3000, 1)
    model = forest().fit(sparse.csr_array(X), y)
    assert covered(model, np.where(new < 0.5, 0, new), truth).mean() == pytest.approx(0.9, abs=0.03)


def test_each_output_has_its_own_interval():
    (X, y), (new, truth) = noisy_rows(2000, 0), noisy_rows(3000, 1)
    bounds = forest().fit(X, np.outer(y, [1, -100])).predict_interval(new)
    truth = np.outer(truth, [1, -100])
    assert bounds.shape == (3000, 2, 2)
    assert ((bounds[..., 0] <= truth) & (truth <= bounds[..., 1])).mean(axis=0) == pytest.approx(
        0.9, abs=0.025
    )


@pytest.mark.parametrize("coverage", [0, 1, 90, -0.5, np.nan, "0.9", None, [0.5, 0.9]])
def test_a_coverage_that_is_not_a_share_is_refused(coverage):
    X, y = noisy_rows(30, 0)
    with pytest.raises(ValueError, match="above 0 and below 1"):
        forest().fit(X, y).predict_interval(X, coverage)


def test_too_few_rows_are_refused_with_the_highest_coverage_that_works():
    X, y = noisy_rows(9, 0)
    model = forest().fit(X, y)
    assert np.isfinite(model.predict_interval(X, 0.9)).all()
    with pytest.raises(ValueError, match=r"takes 19 independent.*count as 9\. Ask for at most 0\.9,"):
        model.predict_interval(X, 0.95)


def test_changing_the_trees_leaves_no_stale_calibration():
    X, y = noisy_rows(200, 0)
    assigned, extended = forest().fit(X, y), forest(warm_start=True).fit(X, y)
    merged, tree = weald.merge([assigned, extended]), assigned.estimators_[0]
    assigned.estimators_ = assigned.estimators_[:2]
    extended.set_params(n_estimators=70).fit(X, y)
    np.testing.assert_array_equal(extended.predict_interval(X), forest(70).fit(X, y).predict_interval(X))
    extended.set_params(n_estimators=80, oob_score=False).fit(X, y)
    for model in assigned, merged, tree, extended:
        with pytest.raises(ValueError, match="oob_score=True"):
            model.predict_interval(X)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    "model",
    [
        weald.RandomForestClassifier(oob_score=True, random_state=0),
        weald.AutoForestClassifier(random_state=0),
        weald.AutoForestClassifier(class_weight="balanced", random_state=0),
    ],
    ids=["plain", "auto", "balanced"],
)
def test_sets_cover_hold_the_predicted_class_and_survive_saving(model, n_classes, tmp_path):
    X, numbers = noisy_rows(6000, 0)
    y = np.array(list("edcba"))[np.digitize(numbers, [1.0, 1.5, 2.0, 3.0][: n_classes - 1])]
    chosen = model.fit(X[:2000], y[:2000]).predict_set(X[2000:], 0.95)
    assert chosen.dtype == bool and chosen.shape == (4000, n_classes)
    assert chosen[model.classes_ == y[2000:, None]].mean() == pytest.approx(0.95, abs=0.02)
    sizes, noise = chosen.sum(axis=1), X[2000:, 1]
    assert sizes[noise > 0.5].mean() > sizes[noise < 0.5].mean()
    np.testing.assert_array_equal(model.predict_set(X, 0.1), model.classes_ == model.predict(X)[:, None])
    model.save(tmp_path / "model.weald")
    np.testing.assert_array_equal(weald.load(tmp_path / "model.weald").predict_set(X[2000:], 0.95), chosen)


def test_each_output_has_its_own_sets():
    X, y = noisy_rows(500, 0)
    labels = np.column_stack([X[:, 2] > 0.5, y > 1.5])
    model = weald.RandomForestClassifier(oob_score=True, random_state=0).fit(X, labels)
    easy, hard = model.predict_set(noisy_rows(500, 1)[0], 0.95)
    assert easy.sum() == 500 and hard.sum() > 550
