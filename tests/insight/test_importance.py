from copy import copy

import numpy as np
import pandas as pd
import pytest
from kinds import KINDS, fitted, matrix_of, shops
from scipy import sparse
from sklearn import metrics

import weald
from weald.insight.shuffling import Shuffler


def slow_score(model, row, pair, seen):
    """By the trees that saw neither of the pair, or failing those the ones that did not see the first."""
    score = 0 if model.intercept is None else model.intercept
    for index, term in enumerate(model.terms):
        by_tree = term.forest.predict_trees(row)
        if seen:
            neither = ~seen[index][:, pair].any(axis=1)
            by_tree = by_tree[:, neither if neither.any() else ~seen[index][:, pair[0]]]
        score = score + term.mean_weight * by_tree.mean(axis=1)
    if model.linear and seen:
        return score + next(model.linear.fits_without(pair[:1]))[1].score(row)
    return score + model.linear.score(row) if model.linear else score


@pytest.mark.parametrize("out_of_bag", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_changes_are_those_of_predicting_the_shuffled_rows(kind, out_of_bag):
    model, X = fitted(kind).model, fitted(kind).X
    matrix, n_groups, n_donors = (
        matrix_of(model, X),
        model.schema.n_columns - out_of_bag,
        3 if out_of_bag else 7,
    )
    bags = [term.bags(1) for term in model.terms if out_of_bag and term.is_traced]
    seen = [np.unpackbits(bag, axis=1, count=len(matrix), bitorder="little") == 1 for bag in bags]
    rows = np.flatnonzero(~np.any([np.zeros(len(matrix)), *(bag.all(axis=0) for bag in seen)], axis=0))
    features = model.schema.encode(X)
    shuffler = Shuffler(model, features, bags, model.schema.sources, (len(rows), n_groups, n_donors))
    shuffler.shuffled(rows[::2], 1)
    found = shuffler.shuffled(rows, n_donors)
    changes = np.zeros((len(rows), n_groups, *found.scores.shape[1:]))
    changes[found.rows, found.groups] = found.changes
    assert changes.any()
    for place in (0, 127, 128, len(rows) - 1):
        for donor in range(n_donors):
            pair = [rows[place], rows[(place + donor + 1) % len(rows)]]
            taken = model.schema.sources == np.arange(-1, n_groups)[:, None]
            scores = slow_score(model, np.where(taken, matrix[pair[1]], matrix[pair[0]]), pair, seen)
            np.testing.assert_allclose(found.scores[place, donor], scores[0], atol=1e-11)
            np.testing.assert_allclose(changes[place, :, donor], scores[1:] - scores[0], atol=1e-11)


def brier_r2(y, shares, sample_weight):
    truth = y[:, None] == np.unique(y)
    return metrics.r2_score(truth, shares, sample_weight=sample_weight, multioutput="variance_weighted")


@pytest.mark.parametrize(
    ("kind", "scoring", "method", "score"),
    [
        ("plain", "r2", "predict", metrics.r2_score),
        ("two targets", "r2", "predict", metrics.r2_score),
        ("log target", "r2", "predict", lambda y, p, **w: metrics.r2_score(np.log(y), np.log(p), **w)),
        ("plain", "absolute_error", "predict", lambda *both, **w: -metrics.mean_absolute_error(*both, **w)),
        ("two classes", "r2", "predict_proba", brier_r2),
        ("three classes", "r2", "predict_proba", brier_r2),
        ("three classes", "accuracy", "predict", metrics.accuracy_score),
        (
            "auto, three classes",
            "log_loss",
            "predict_proba",
            lambda *both, **w: -metrics.log_loss(*both, **w),
        ),
    ],
)
def test_with_every_other_row_as_a_donor_the_value_is_the_drop_in_score(kind, scoring, method, score):
    estimator, X, y = fitted(kind)
    rows = np.argsort(shops(240)[1].to_numpy())[::30]
    X, y, weights = X.iloc[rows], np.asarray(y)[rows], np.linspace(1, 3, 8)
    found = estimator.permutation_importance(X, y, weights, scoring=scoring, n_repeats=7)
    for name, value in zip(found.names, found.values, strict=True):
        tables = [X.assign(**{name: np.roll(X[name], shift)}) for shift in range(8)]
        scores = [score(y, getattr(estimator, method)(table), sample_weight=weights) for table in tables]
        assert value == pytest.approx(scores[0] - np.mean(scores[1:]), abs=1e-9)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "converted"])
def test_training_rows_are_scored_out_of_bag_also_after_loading(kind, tmp_path):
    estimator, X, y = fitted(kind)
    found = estimator.permutation_importance(X, y)
    assert found.method == "out of bag" and found.values[0] > 3 * found.errors[0]
    estimator.save(tmp_path / "model.weald")
    np.testing.assert_array_equal(
        weald.load(tmp_path / "model.weald").permutation_importance(X, y).values, found.values
    )
    assert estimator.permutation_importance(X[::-1], y[::-1]).method == "given rows"


def test_training_rows_are_known_in_any_layout_and_others_are_not():
    random = np.random.default_rng(0)
    X, other = (sparse.random_array((90, 3000), density=0.001, rng=random) for _ in range(2))
    layouts = [X.tocsr(), X.tocsc(), X.toarray(), np.asfortranarray(X.toarray(), np.float32)]
    for first in layouts[1:3]:
        model = weald.RandomForestRegressor(2).fit(first, random.normal(size=90)).model_
        assert all(map(model.was_fitted_on, [*layouts, list(X.toarray().T)]))
        assert not model.was_fitted_on(other.tocsr()) and not model.was_fitted_on(X.tocsr()[:-1])


def test_columns_that_no_tree_reads_change_nothing():
    X, y = fitted("converted")[1:]
    wide = np.zeros((30, 1500))
    wide[:, [700, 1200, 1499]] = X[:30]
    estimator = weald.RandomForestRegressor(5, random_state=0).fit(wide, y[:30])
    found = estimator.permutation_importance(wide, y[:30])
    few = estimator.permutation_importance(wide, y[:30], groups=[700, 1200, 1499])
    np.testing.assert_allclose(found.values[[700, 1200, 1499]], few.values)
    assert np.count_nonzero(found.values) == np.count_nonzero(few.values) > 0


def test_rows_that_the_trees_saw_are_called_so():
    X, y = shops(60)
    found = weald.ExtraTreesRegressor(3).fit(X, y).permutation_importance(X, y)
    assert found.method == "training rows" and "flatters" in repr(found)
    (own, X, y), other = fitted("plain"), fitted("weighted").estimator
    mixed = copy(own)
    mixed.estimators_ = own.estimators_[:8]
    assert mixed.permutation_importance(X, y).method == "out of bag"
    mixed.estimators_ = other.estimators_  # They have the same seeds, but saw other rows.
    assert mixed.permutation_importance(X, y).method == "training rows"


@pytest.mark.parametrize(
    "kind", [weald.RandomForestRegressor, weald.RandomForestClassifier, weald.AutoForestRegressor]
)
def test_noise_columns_with_many_levels_score_zero_within_their_error(kind):
    ratios = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        X = pd.DataFrame(
            {f"{count} levels": random.integers(0, count, 1200).astype(str) for count in (60, 400, 10**6)}
        )
        X["signal"] = random.normal(size=len(X))
        y = X.signal + random.normal(size=len(X))
        y = y > 0 if kind is weald.RandomForestClassifier else y
        found = kind(random_state=seed).fit(X, y).permutation_importance(X, y)
        ratios.append(found.values / (found.errors + 1e-12))
    assert np.abs(np.mean(ratios, axis=0)[:3]).max() < 2 and np.min(ratios, axis=0)[3] > 5


def test_errors_match_the_spread_over_fresh_samples():
    estimator = fitted("plain").estimator
    for scoring, n_repeats in ("r2", 1), ("absolute_error", 9):
        samples = (shops(200, seed) for seed in range(1, 81))
        found = [
            estimator.permutation_importance(*rows, scoring=scoring, n_repeats=n_repeats) for rows in samples
        ]
        spread, stated = np.std([f.values for f in found], axis=0), np.mean([f.errors for f in found], axis=0)
        np.testing.assert_allclose(stated[:3], spread[:3], rtol=0.2)


def test_a_group_of_copies_matters_more_than_its_members():
    X, y = shops(300)
    X["copy"] = X.area
    estimator = weald.RandomForestRegressor(30, max_features=2, random_state=0).fit(X, y)
    alone = estimator.permutation_importance(X, y).values
    named = estimator.permutation_importance(X, y, groups={"size": ["area", "copy"], "when": "sold"})
    assert named.names == ("size", "when") and named.values[0] > 1.3 * (alone[0] + alone[5])
    assert named.values[1] == pytest.approx(alone[2])
    assert estimator.permutation_importance(X, y, groups=[[0, 5], "sold"]).top()[0][0] == "area + copy"


@pytest.mark.parametrize("kind", ["plain", "auto"])
def test_threads_give_identical_bits(kind):
    estimator, (X, y) = fitted(kind).estimator, shops(3500, seed=1)
    found = [
        estimator.set_params(n_jobs=threads).permutation_importance(X, y, n_repeats=1)
        for threads in (1, 3, None)
    ]
    assert len({each.values.tobytes() + each.errors.tobytes() for each in found}) == 1
    assert estimator.permutation_importance(X, y, max_rows=100).n_rows == 100


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_scale_of_the_target_does_not_matter(scale):
    X, y = shops(200)
    fits = [
        (weald.RandomForestRegressor(20, max_depth=2, random_state=0).fit(X, z), z) for z in (y, y * scale)
    ]
    np.testing.assert_allclose(*(fit.permutation_importance(X, z).values for fit, z in fits), atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("plain", {"groups": [["area", "new"], ["new"]]}, "'new' is in two groups"),
        ("plain", {"groups": ["aera"]}, "area"),
        ("plain", {"groups": [7]}, "position below 5"),
        ("plain", {"groups": "area"}, "groups must"),
        ("plain", {"scoring": "accuracy"}, "'absolute_error'"),
        ("plain", {"n_repeats": 0}, "n_repeats must"),
        ("plain", {"sample_weight": np.arange(240) == 0}, "at least 2 rows"),
        ("plain", {"y": np.ones((240, 2))}, "2 columns"),
        ("log target", {"y": np.zeros(240)}, "log target"),
        ("three classes", {"y": np.zeros(240)}, "none of the model's classes"),
    ],
)
def test_bad_arguments_are_named(kind, change, message):
    estimator, X, y = fitted(kind)
    with pytest.raises(ValueError, match=message):
        estimator.permutation_importance(**{"X": X, "y": y} | change)
