"""Kinds of input that other forests have got wrong. WEALD_LARGE_TESTS=1 adds those that need gigabytes."""

import os
import pickle
import signal
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fits import fit_uniformly
from joblib import Parallel, cpu_count, delayed, parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import r2_score

import weald
from weald import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from weald.training import bagging_recipe

LARGEST = np.finfo(float).max
X = np.random.default_rng(0).random((1200, 4))
Y = np.sin(6 * X[:, 0]) + X[:, 1] + np.random.default_rng(1).normal(0, 0.2, 1200)

regressors = pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
classifiers = pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
large = pytest.mark.skipif(not os.environ.get("WEALD_LARGE_TESTS"), reason="Set WEALD_LARGE_TESTS=1.")


def fit(X, y, kind=RandomForestRegressor, n_trees=10, **parameters):
    return kind(n_trees, **{"random_state": 0} | parameters).fit(X, y)


def rmse(guesses, truth):
    return np.sqrt(np.mean((guesses - truth) ** 2))


# Numbers


@regressors
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
@pytest.mark.parametrize(
    "low, high",
    [
        (20180131, 20180132),
        (1.0, np.nextafter(1.0, 2)),
        (np.nextafter(1.0, 0), 1.0),
        (np.float32(1), np.nextafter(np.float32(1), 2)),
        (0.0, 5e-324),
        (1e-30, 2e-30),
        (1e308, 1.7e308),
        (-LARGEST, LARGEST),
        (1.0, np.inf),
        (-np.inf, 1.0),
        (-np.inf, np.inf),
        (LARGEST, np.inf),
        (-np.inf, -LARGEST),
        (2**60, 2**60 + 256),
    ],
)
def test_a_step_between_any_two_numbers_is_found(kind, layout, low, high):
    x, y = layout(np.array([[low], [high]] * 20)), np.array([0.0, 1.0] * 20)
    forest = fit(x, y, kind)
    assert forest.score(x, y) == 1
    for threshold in (tree.tree_.threshold[0].item() for tree in forest):
        assert float(low) <= threshold < float(high)
        assert np.isfinite(threshold) or high == -LARGEST


@regressors
@pytest.mark.parametrize("tick", ["1s", "1ms"])
def test_a_step_among_close_timestamps_is_found(kind, tick):
    frame = pd.DataFrame({"at": pd.date_range("2024-03-01 12:00", periods=1000, freq=tick)})
    y = 1.0 * (np.arange(1000) > 617)
    assert fit(frame, y, kind, bootstrap=False).score(frame, y) == 1


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_whole_numbers_that_would_merge_are_refused_by_name_and_exact_as_categories(table):
    frame, y = table({"serial": [2**53, 2**53 + 1] * 20}), [0.0, 1.0] * 20
    with pytest.raises(ValueError, match="serial"):
        fit(frame, y)
    assert fit(frame, y, categorical_features=["serial"]).score(frame, y) == 1


@regressors
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("scale, shift", [(1e-25, 0), (1e25, 0), (1, 1e11)])
def test_the_targets_units_do_not_matter(kind, criterion, scale, shift):
    def error(scale, shift):
        forest = fit(X[:500], Y[:500] * scale + shift, kind, 60, criterion=criterion)
        return rmse((forest.predict(X[500:]) - shift) / scale, Y[500:])

    assert error(scale, shift) == pytest.approx(error(1, 0), rel=0.01)


@regressors
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("power", [-600, -80, 80, 600])
def test_a_power_of_two_gives_the_very_same_forest(kind, criterion, power):
    usual, scaled = (fit(X[:300], np.exp(Y[:300]) * s, kind, 3, criterion=criterion) for s in (1, 2.0**power))
    assert_array_equal(scaled.predict(X), usual.predict(X) * 2.0**power)


@pytest.mark.parametrize("outlier", [1e9, 1e30])
def test_a_small_step_beside_an_enormous_outlier_is_found(outlier):
    y = 1e-3 * (X[:, 2] > 0.5)
    y[X[:, 0].argmax()] = outlier
    forest = fit(X, y, n_trees=1, bootstrap=False, max_depth=3)
    assert_allclose(forest.predict(X), y, rtol=1e-12)


@regressors
@pytest.mark.parametrize("value", [0.0, 7.0, np.inf, -np.inf])
def test_missing_values_are_told_from_a_columns_only_value(kind, value):
    x, y = np.array([[value], [np.nan]] * 20), [0.0, 1.0] * 20
    assert fit(x, y, kind).score(x, y) == 1


@pytest.mark.parametrize("cut, expected", [(0.3, 1.0), (0.7, 0.0)])
def test_a_missing_value_where_there_was_none_follows_most_of_the_rows(cut, expected):
    assert fit(X[:, :1], X[:, 0] > cut).predict([[np.nan]]) == expected


@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
@pytest.mark.parametrize(
    "X, y, weights, message",
    [
        (X[:4], [1, 2, np.nan, np.nan], None, "NaN: row 2"),
        (X[:4], [1, None, 2, None], None, "NaN: row 1"),
        (X[:4], pd.array([1, 2, 1, None], "Int64"), None, "NaN: row 3"),
        (X[:4], [1, 2, 3, -np.inf], None, "infinity in row 3"),
        (X[:4], [1, 2, 1, 2], [1, -1, -1, 1], "not negative, but row 1"),
        (X[:4], [1, 2, 1, 2], [1, 1, np.nan, 1], "finite.*row 2"),
        (X[:0], [], None, "no rows"),
        (X[:4, :0], [1, 2, 1, 2], None, "0 feature"),
        (X[:4] * np.nan, [1, 2, 1, 2], None, "no usable column"),
        (pd.DataFrame({"a": [None] * 4, "b": np.nan}), [1, 2, 1, 2], None, "no usable column"),
    ],
)
def test_an_error_names_its_cause_and_the_first_such_row(kind, X, y, weights, message):
    with pytest.raises(ValueError, match=message):
        kind(2).fit(X, y, weights)


@regressors
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
@pytest.mark.parametrize("position", [0, 57, 199])
def test_one_useful_column_among_constants_is_always_found(kind, layout, position):
    table = np.tile(np.arange(200.0) % 2, (100, 1))
    table[:, position] = X[:100, 0]
    forest = fit(layout(table), Y[:100], kind, max_features=1, bootstrap=False)
    assert_array_equal(forest.predict_trees(table), np.tile(Y[:100, None], 10))


def test_a_tree_thousands_of_levels_deep_needs_no_recursion(tmp_path):
    x = np.arange(4000.0)[:, None]
    y = np.arange(4000) % 2
    forest = fit(x, y, RandomForestClassifier, 1, bootstrap=False, max_bins=None)
    assert forest[0].get_depth() == 3999
    forest.save(tmp_path / "deep.weald")
    for twin in (forest, weald.load(tmp_path / "deep.weald"), pickle.loads(pickle.dumps(forest))):
        assert_array_equal(twin.predict(x), y)
    assert forest.decision_path(x[[0, 1, -2, -1]])[0].sum(axis=1).max() == 4000
    assert len(forest[0].to_text().splitlines()) == 7999
    assert forest.feature_importances_.tolist() == [1]


@large
@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
@pytest.mark.parametrize("bootstrap", [False, True])
def test_more_rows_than_single_precision_can_count(kind, bootstrap):
    n_rows = 2**24 + 1001
    x, y = np.arange(n_rows, dtype=np.int32)[:, None], np.arange(n_rows) > 2**24 + 500
    forest = fit(x, y, kind, 1, bootstrap=bootstrap)
    tree, drawn = forest[0].tree_, np.bincount(forest.estimators_samples_[0], minlength=n_rows)
    sides = slice(None), ~y, y
    assert tree.n_node_samples.tolist() == [np.count_nonzero(drawn[side]) for side in sides]
    assert tree.weighted_n_node_samples.tolist() == [drawn[side].sum() for side in sides]
    assert_array_equal(forest.predict(x)[drawn > 0], y[drawn > 0])


# Categories and labels


@pytest.mark.parametrize("n_levels", [54, 65, 300, 70_000])
@pytest.mark.parametrize(
    "kind, n_values", [(RandomForestRegressor, 5), (RandomForestClassifier, 2), (ExtraTreesClassifier, 5)]
)
def test_levels_have_no_cap(n_levels, kind, n_values):
    codes = np.arange(max(n_levels, 3000)) % n_levels
    frame = pd.DataFrame({"tag": pd.Categorical.from_codes(codes, [f"t{code}" for code in range(n_levels)])})
    y = np.random.default_rng(0).integers(0, n_values, n_levels)[codes]
    assert fit(frame, y, kind, 1, bootstrap=False).score(frame, y) == 1


def test_levels_match_by_value_alone_or_in_a_batch():
    towns = np.array(["Oslo", "Lyon", "Bern", "Graz"])[(X[:, 3] * 4).astype(int)]
    frame = pd.DataFrame({"x": X[:, 0], "town": pd.Categorical(towns)})
    forest = fit(frame, Y + 10 * X[:, 3])
    batch, expected = frame[:20], forest.predict(frame)[:20]
    recoded = batch.assign(town=pd.Categorical(towns[:20], ["Rome", "Oslo", "Graz", "Lyon", "Bern"]))
    for same in (recoded, batch.astype({"town": object}), pl.DataFrame(batch.to_dict("list"))):
        assert_array_equal(forest.predict(same), expected)
    for row, prediction in zip(batch.to_dict("records"), expected, strict=True):
        alone = pd.DataFrame([row]).astype({"town": "category"})
        assert forest.predict(alone)[0] == forest.predict_one(row) == prediction


def test_a_level_absent_from_a_trees_sample_goes_where_one_never_seen_does():
    tags = np.array([f"t{index % 150}" for index in range(300)])
    forest = fit(pd.DataFrame({"tag": tags}), Y[:300])
    each = forest.predict_trees(pd.DataFrame({"tag": [*tags, "new", "other"]}))
    for own, rows in zip(each.T, forest.estimators_samples_, strict=True):
        absent = ~np.isin(tags, tags[rows])
        assert absent.any() and set(own[:300][absent]) == {own[-2]} == {own[-1]}


@pytest.mark.parametrize("n_tags", [30, 1000, None])
def test_random_tags_and_ids_do_no_more_harm_than_a_random_number(n_tags):
    random = np.random.default_rng(2)
    frame = pd.DataFrame(random.random((9000, 3)), columns=["a", "b", "noise"])
    y = np.sin(6 * frame["a"]) + frame["b"] + random.normal(0, 0.5, 9000)
    codes = random.integers(0, n_tags, 9000) if n_tags else np.arange(9000)
    errors = []
    for table in (frame, frame.assign(noise=[f"t{code}" for code in codes])):
        forest = fit(table[:3000], y[:3000], n_trees=60, oob_score=True)
        errors.append(rmse(forest.predict(table[3000:]), y[3000:]))
    assert errors[1] < 1.01 * errors[0]
    assert rmse(forest.oob_prediction_, y[:3000]) == pytest.approx(errors[1], rel=0.05)


@classifiers
@pytest.mark.parametrize("labels", [[-3, 0, 4], ["b", "NA", "a"], [True, False], [2.0, -1.0], [7]])
def test_labels_come_back_as_they_were(kind, labels):
    y = np.array(labels)[(X[:, 0] * len(labels)).astype(int)]
    forest = fit(X, y, kind, bootstrap=False)
    assert forest.predict(X).dtype == y.dtype and forest.classes_.tolist() == sorted(labels)
    assert_array_equal(forest.predict(X), y)
    shares = forest.predict_proba(X[:, ::-1])
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(forest.classes_[shares.argmax(axis=1)], forest.predict(X[:, ::-1]))


@classifiers
def test_a_class_with_one_row_keeps_its_column_in_trees_that_never_saw_it(kind):
    y = np.where(X[:, 0] > 0.5, "c", "a")
    y[0] = "b"
    forest = fit(X, y, kind, 40, bootstrap=True)
    saw_it = np.mean([0 in rows for rows in forest.estimators_samples_])
    assert 0 < saw_it < 1 and forest.predict_proba(X[:1])[0, 1] == pytest.approx(saw_it)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["age", "size", "rooms", "floor"])
    forest = fit(frame, Y)
    assert_array_equal(forest.predict(frame.assign(note="x").iloc[:, ::-1]), forest.predict(frame))
    with pytest.raises(ValueError, match="rooms"):
        forest.predict(frame.drop(columns="rooms"))
    for use in (forest.predict, lambda table: fit(table, Y)):
        with pytest.raises(ValueError, match="size"):
            use(frame[["age", "size", "size", "rooms", "floor"]])


# Out of bag and randomness


def test_rows_in_every_bag_are_nan_and_left_out_of_the_score():
    with pytest.warns(UserWarning, match="every tree saw"):
        forest = fit(X, Y, n_trees=3, oob_score=True)
    scored = ~np.all([np.isin(np.arange(1200), rows) for rows in forest.estimators_samples_], axis=0)
    assert_array_equal(np.isnan(forest.oob_prediction_), ~scored)
    assert_array_equal(forest.held_out_.rows, np.flatnonzero(scored))
    assert forest.oob_score_ == r2_score(Y[scored], forest.oob_prediction_[scored])


@classifiers
def test_a_class_that_is_never_out_of_bag_is_refused_unless_rows_are_drawn_uniformly(kind):
    rare = np.arange(400) < 4
    forest = kind(50, bootstrap=True, class_weight="balanced", random_state=0).fit(X[:400], rare)
    assert rare[np.concatenate(forest.estimators_samples_)].mean() == pytest.approx(0.5, abs=0.02)
    with pytest.raises(ValueError, match="No row of class True is ever out of bag"):
        forest.set_params(oob_score=True).fit(X[:400], rare)
    assert len(fit_uniformly(forest, X[:400], rare).held_out_.rows) == 400


def test_auto_forest_holds_out_the_rows_of_a_rare_weighted_class():
    forest = weald.AutoForestClassifier(class_weight="balanced", random_state=0)
    held_out = forest.fit(X[:400], np.arange(400) < 4).held_out_
    assert held_out.rows[:4].tolist() == [0, 1, 2, 3] and np.isfinite(held_out.scores).all()


def test_pure_noise_scores_at_chance_and_intervals_still_cover():
    random = np.random.default_rng(3)
    frame = pd.DataFrame({"x": random.random(6000), "tag": random.integers(0, 100, 6000).astype(str)})
    y = random.normal(size=6000)
    forest = fit(frame[:2000], y[:2000], n_trees=100, oob_score=True)
    low, high = forest.predict_interval(frame[2000:], 0.9).T
    assert forest.oob_score_ < 0
    assert np.mean((low <= y[2000:]) & (y[2000:] <= high)) == pytest.approx(0.9, abs=0.025)
    classifier = fit(frame[:2000], y[:2000] > 0, RandomForestClassifier, 40, oob_score=True)
    assert classifier.oob_score_ == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesClassifier, weald.SubspaceForestRegressor])
def test_a_seed_gives_the_same_bits_on_any_threads_and_shares_no_tree_with_the_next(kind):
    frame = pd.DataFrame(np.where(X > 0.9, np.nan, X)).assign(tag=(X[:, 0] * 30).astype(int).astype(str))
    frame, y = frame.rename(columns=str), Y.astype(int) if kind is ExtraTreesClassifier else Y
    out_of_bag = {"oob_score": True} | ({"bootstrap": True} if kind is ExtraTreesClassifier else {})
    one, *others = (fit(frame, y, kind, 50, random_state=1, n_jobs=n, **out_of_bag) for n in (1, 2, 7))
    for other in others:
        assert_array_equal(other.predict(frame), one.predict(frame))
        assert_array_equal(other.held_out_.scores, one.held_out_.scores)
        assert_array_equal(other.feature_importances_, one.feature_importances_)
    both = weald.merge([one, fit(frame, y, kind, 50, random_state=2)])
    assert len({leaves.tobytes() for leaves in both.apply(frame).T}) == 100


# Interruption and cores


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="Needs POSIX signals.")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_a_fit_that_would_take_hours_and_keeps_the_earlier_model(n_jobs):
    forest = fit(X, Y, max_bins=None, bootstrap=False, n_jobs=n_jobs)
    before, x = forest.predict(X), np.arange(1e6)  # Each split peels off one row.
    timer = threading.Timer(0.4, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            forest.fit(x[:, None], x % 2)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert_array_equal(forest.predict(X), before)


def threads_of_a_fit():
    counts, grow = [], bagging_recipe.grow_trees
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bagging_recipe, "grow_trees", lambda *given: counts.append(given[5]) or grow(*given))
        fit(X, Y)
    return counts[0]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="Needs CPU affinity.")
def test_a_fit_uses_the_cores_that_it_is_allowed(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    assert threads_of_a_fit() == cpu_count()
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert threads_of_a_fit() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_fit_keeps_to_joblibs_limits(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with parallel_config(n_jobs=5):
        assert threads_of_a_fit() == 5
    assert Parallel(2, backend="threading")([delayed(threads_of_a_fit)()]) == [1]
