"""AutoForest as its users meet it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.utils.estimator_checks import check_estimator

import weald
from weald import AutoForestClassifier, AutoForestRegressor, RandomForestClassifier, RandomForestRegressor

X, Y = make_friedman1(3600, n_features=6, noise=1.0, random_state=0)
TRAIN, FRESH = slice(600), slice(600, None)


def regressor(**parameters):
    return AutoForestRegressor(**{"random_state": 0, "n_jobs": 1} | parameters)


def classifier(**parameters):
    return AutoForestClassifier(**{"random_state": 0, "n_jobs": 1} | parameters)


def reported(fitted, y):
    return root_mean_squared_error(y[fitted.held_out_.rows], fitted.held_out_.scores)


@pytest.fixture(scope="module")
def fitted():
    return regressor().fit(X[TRAIN], Y[TRAIN])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [regressor, classifier])
def test_the_estimator_checks_pass(make):
    reason = "A bootstrap of weighted rows is not one of repeated rows. scikit-learn's forests fail this too."
    excused = {f"check_sample_weight_equivalence_on_{data}_data": reason for data in ("dense", "sparse")}
    check_estimator(make(), expected_failed_checks=excused)


def test_it_beats_a_plain_forest_and_reports_about_its_fresh_error(fitted):
    plain = RandomForestRegressor(random_state=0).fit(X[TRAIN], Y[TRAIN])
    error, plain_error = (root_mean_squared_error(Y[FRESH], m.predict(X[FRESH])) for m in (fitted, plain))
    assert error < 0.8 * plain_error
    assert 0.9 < reported(fitted, Y) / error < 1.2


def test_the_summary_names_what_was_tried_and_survives_saving(fitted, tmp_path):
    for words in ("out of bag", "Main forest", "Boosted forest", "Linear term", f"{reported(fitted, Y):.5g}"):
        assert words in fitted.summary()
    fitted.save(tmp_path / "model.weald")
    for copy in (weald.load(tmp_path / "model.weald"), pickle.loads(pickle.dumps(fitted))):
        assert copy.summary() == fitted.summary()
        assert_array_equal(copy.predict(X), fitted.predict(X))


def test_every_forest_is_honest_out_of_its_bags():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=600)
    model = regressor().fit(X[TRAIN], Y[TRAIN] + 2 * noise)
    assert "boosted" in [term.role for term in model.model_.terms]
    for term in model.model_.terms:
        unseen, seen = term.score_held_out(X[TRAIN], 1)[:, 0], term.forest.predict(X[TRAIN])[:, 0]
        assert np.corrcoef(unseen, noise)[0, 1] < 0.1 < np.corrcoef(seen, noise)[0, 1]


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_probabilities_are_calibrated(n_classes):
    table, labels = make_classification(
        4000, 8, n_informative=6, n_classes=n_classes, flip_y=0.1, random_state=0
    )
    model = classifier().fit(table[:1000], labels[:1000])
    plain = RandomForestClassifier(random_state=0).fit(table[:1000], labels[:1000])
    shares, labels = model.predict_proba(table[1000:]), labels[1000:]
    assert log_loss(labels, shares) < log_loss(labels, plain.predict_proba(table[1000:]))
    assert shares.max(axis=1).mean() == pytest.approx(np.mean(shares.argmax(axis=1) == labels), abs=0.04)


@pytest.mark.parametrize("make", [regressor, classifier])
def test_pure_noise_shows_no_optimism(make):
    ratios = []
    for seed in range(6):
        y = np.random.default_rng(seed).permutation(300) % 2
        model = make(random_state=seed).fit(X[:300], y)
        ratios.append(root_mean_squared_error(y, model.model_.task.link(model.held_out_.scores)) / 0.5)
    assert 0.997 < np.mean(ratios) < 1.02


@pytest.mark.parametrize(("make", "y"), [(regressor, Y), (classifier, Y.astype(int) % 3)])
def test_a_seed_gives_the_same_bits_on_any_number_of_threads(make, y):
    frame = pd.DataFrame(X[:300]).rename(columns=str).assign(word=(Y[:300] // 3).astype(str))
    first, *others, unlike = (
        make(n_jobs=threads, random_state=seed).fit(frame, y[:300]).held_out_.scores
        for threads, seed in ((1, 0), (2, 0), (7, 0), (1, 1))
    )
    for scores in others:
        assert_array_equal(scores, first)
    assert not np.array_equal(unlike, first)


@pytest.mark.parametrize("factor", [2.0**-600, 2.0**600])
def test_the_targets_unit_makes_no_difference(fitted, factor):
    assert_array_equal(regressor().fit(X[TRAIN], Y[TRAIN] * factor).predict(X), fitted.predict(X) * factor)


def test_groups_are_held_out_whole():
    groups = np.arange(600) % 60
    table, y = X[groups], np.random.default_rng(0).normal(size=60)[groups]
    model = regressor().fit(table, y, groups=groups.astype(str))
    assert model.held_out_.kind == "out of group" and "60 groups" in model.summary()
    assert 0.9 * y.std() < reported(model, y)


@pytest.mark.parametrize("groups", [None, np.arange(600) % 50])
def test_time_judges_on_the_latest_rows_and_then_learns_from_them(groups):
    days = np.random.default_rng(0).permutation(600)
    table, y = np.column_stack([X[TRAIN], days]), Y[TRAIN] + 30 * (days >= 480)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    model = regressor().fit(table, y, time=dates, groups=groups)
    assert model.held_out_.kind == "latest rows" and "latest 120 rows" in model.summary()
    assert_array_equal(model.held_out_.rows, np.flatnonzero(days >= 480))
    assert reported(model, y) == pytest.approx(30, abs=2)
    assert np.abs(model.predict(table) - y)[days >= 480].mean() < 6


def test_time_copes_with_a_class_that_appears_only_late():
    labels = np.where(np.arange(300) >= 280, "new", np.where(Y[:300] > 14, "high", "low"))
    model = classifier().fit(X[:300], labels, time=np.arange(300))
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert model.score(X[FRESH], np.where(Y[FRESH] > 14, "high", "low")) > 0.7


@pytest.mark.parametrize("time", [None, np.arange(600)])
def test_a_time_limit_cuts_the_search_short_and_leaves_a_sound_model(time):
    model = regressor(time_limit=0).fit(X[TRAIN], Y[TRAIN], time=time)
    assert "time limit" in model.summary() and "Boosted" not in model.summary()
    assert model.score(X[FRESH], Y[FRESH]) > 0.6


def test_a_time_limit_that_is_not_reached_changes_nothing(fitted):
    assert_array_equal(regressor(time_limit=1e6).fit(X[TRAIN], Y[TRAIN]).predict(X), fitted.predict(X))


def test_rows_of_no_weight_do_not_count():
    weights, spoiled = np.arange(600) % 2 * 1e30, np.where(np.arange(600) % 2, Y[TRAIN], -1e4)
    assert regressor().fit(X[TRAIN], spoiled, weights).score(X[FRESH], Y[FRESH]) > 0.8


def test_class_weights_move_the_probabilities():
    labels = np.arange(400) % 10 == 0
    for class_weight, share in ((None, 0.1), ("balanced", 0.5), ({True: 3}, 0.25)):
        shares = classifier(class_weight=class_weight).fit(X[:400], labels).predict_proba(X[FRESH])
        assert shares[:, 1].mean() == pytest.approx(share, abs=0.06)


def test_a_class_with_one_row_is_kept_and_stays_unlikely():
    labels = np.where(Y[:300] > 14, 4, -3) * (np.arange(300) > 0)
    model = classifier().fit(X[:300], labels)
    shares = model.predict_proba(X[FRESH])
    assert model.classes_.tolist() == [-3, 0, 4] and 0 < shares[:, 1].mean() < 0.02
    assert_allclose(shares.sum(axis=1), 1)


def test_hundreds_of_classes_are_told_apart():
    labels = np.arange(800) % 200
    table = np.column_stack([labels // 15, labels % 15]) + 0.2 * X[:800, :2]
    assert classifier().fit(table[:600], labels[:600]).score(table[600:], labels[600:]) > 0.9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_rows", [2, 3, 7])
def test_a_few_rows_are_enough(n_rows):
    predicted = regressor().fit(X[:n_rows], Y[:n_rows]).predict(X)
    assert np.abs(predicted - Y[:n_rows].mean()).max() <= 2 * np.ptp(Y[:n_rows])
    assert np.isfinite(classifier().fit(X[:n_rows], np.arange(n_rows) % 2).predict_log_proba(X)).all()


@pytest.mark.filterwarnings("error")
def test_a_constant_target_or_table_gives_a_constant():
    assert_allclose(regressor().fit(X[:50], np.full(50, 0.1)).predict(X), 0.1, rtol=1e-15)
    assert_allclose(regressor().fit(np.ones((50, 2)), Y[:50]).predict(X[:, :2]), Y[:50].mean(), rtol=0.02)


def test_separable_classes_get_near_certainty():
    table = X[:, :1] + (X[:, :1] > 0.5)
    shares = classifier().fit(table[TRAIN], X[TRAIN, 0] > 0.5).predict_proba(table[FRESH])
    assert 0 < log_loss(X[FRESH, 0] > 0.5, shares) < 0.01


def test_a_sparse_matrix_is_learned_too():
    table = csr_array(np.hstack([X, np.zeros((len(X), 3))]))
    assert regressor().fit(table[TRAIN], Y[TRAIN]).score(table[FRESH], Y[FRESH]) > 0.88


def test_many_weak_columns_and_few_rows_are_left_to_the_linear_term():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    table = rng.normal(size=(400, 1000)) + 0.3 * labels[:, None] * rng.choice([-1, 1], 1000)
    model = classifier().fit(table[:60], labels[:60])
    assert model.model_.linear is not None and model.score(table[60:], labels[60:]) > 0.97


def test_verbose_shows_progress(capsys):
    regressor().fit(X[:40], Y[:40])
    assert not capsys.readouterr().err
    regressor(verbose=1).fit(X[:40], Y[:40])
    assert "trees" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (regressor(), {"y": X[:20, :2]}, "one target"),
        (regressor(), {"groups": np.zeros(20)}, "1 group"),
        (regressor(), {"time": np.arange(20), "sample_weight": np.arange(20) < 10}, "weight 0"),
        (regressor(time_limit=-1), {}, "time_limit"),
        (classifier(), {"y": ["a"] * 20}, "one class"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(estimator, arguments, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X[:20], **{"y": Y[:20]} | arguments)
