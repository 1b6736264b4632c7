"""Every parameter has its effect."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.metrics import mean_absolute_error

from weald import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from weald.training import bagging_recipe

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.random((400, 3)), RANDOM.integers(0, 6, 400)])
Y = np.exp(np.sin(6 * X[:, 0]) + X[:, 1] + X[:, 3] % 2 + RANDOM.normal(0, 0.3, 400))
LABELS = (np.quantile(Y, 0.8) < Y).astype(int)
NEW = RANDOM.random((200, 4)) * [1, 1, 1, 0] + X[:200] * [0, 0, 0, 1]
CHANGES = {
    "n_estimators": 4,
    "max_depth": 2,
    "min_samples_split": 60,
    "min_samples_leaf": 30,
    "min_weight_fraction_leaf": 0.1,
    "max_features": 1,
    "max_leaf_nodes": 4,
    "min_impurity_decrease": 0.02,
    "bootstrap": False,
    "random_state": 1,
    "class_weight": {0: 1, 1: 9},
    "ccp_alpha": 0.02,
    "max_samples": 0.3,
    "monotonic_cst": [1, 0, 0, 0],
    "categorical_features": [3],
    "max_bins": 2,
}
TESTED_BY_THEMSELVES = {"criterion", "oob_score", "n_jobs", "verbose", "warm_start"}

every_forest = pytest.mark.parametrize(
    "kind", [RandomForestRegressor, RandomForestClassifier, ExtraTreesRegressor, ExtraTreesClassifier]
)


def fit(kind, sample_weight=None, **parameters):
    forest = kind(**{"n_estimators": 5, "bootstrap": True, "random_state": 0} | parameters)
    return forest.fit(X, LABELS if is_classifier(forest) else Y, sample_weight)


def scores(forest, rows=NEW):
    return forest.predict_proba(rows)[:, 1] if is_classifier(forest) else forest.predict(rows)


@every_forest
def test_each_parameter_changes_the_predictions(kind):
    usual = scores(fit(kind))
    for name in kind().get_params().keys() - TESTED_BY_THEMSELVES:
        assert not np.array_equal(scores(fit(kind, **{name: CHANGES[name]})), usual), name
    for criterion in ["entropy"] if is_classifier(kind()) else ["absolute_error", "poisson"]:
        assert not np.array_equal(scores(fit(kind, criterion=criterion)), usual), criterion


@every_forest
def test_each_parameter_refuses_nonsense_by_name(kind):
    for name in kind().get_params():
        with pytest.raises(ValueError, match=f"'{name}' parameter"):
            fit(kind, **{name: "nonsense"})


@every_forest
def test_limits_hold_in_every_tree(kind):
    def trees(**limit):
        return [tree.tree_ for tree in fit(kind, **limit).estimators_]

    assert {tree.max_depth for tree in trees(max_depth=3)} == {3}
    assert {tree.n_leaves for tree in trees(max_leaf_nodes=6)} == {6}
    assert min(tree.n_node_samples.min() for tree in trees(min_samples_leaf=9)) == 9
    assert all(tree.n_node_samples[tree.feature >= 0].min() >= 50 for tree in trees(min_samples_split=50))
    assert all(tree.weighted_n_node_samples.min() >= 40 for tree in trees(min_weight_fraction_leaf=0.1))
    assert {tree.weighted_n_node_samples[0] for tree in trees(max_samples=1.5)} == {600}


@every_forest
@pytest.mark.parametrize("direction", [1, -1])
def test_a_constraint_makes_predictions_monotonic(kind, direction):
    forest = fit(kind, monotonic_cst=[direction, 0, 0, 0])
    curves = [scores(forest, NEW * [0, 1, 1, 1] + [x, 0, 0, 0]) for x in np.linspace(0, 1, 20)]
    assert (direction * np.diff(curves, axis=0)).min() >= -1e-12


@pytest.mark.parametrize("spelling, count", [("sqrt", 2), ("log2", 2), (0.8, 3), (None, 4), (99, 4)])
def test_max_features_means_a_count_however_it_is_spelled(spelling, count):
    assert_array_equal(*(scores(fit(RandomForestRegressor, max_features=way)) for way in (spelling, count)))


def test_friedman_mse_is_a_deprecated_name_for_squared_error():
    with pytest.warns(FutureWarning, match="friedman_mse"):
        forest = fit(RandomForestRegressor, criterion="friedman_mse")
    assert_array_equal(scores(forest), scores(fit(RandomForestRegressor)))


def test_class_weights_are_row_weights():
    balanced = fit(RandomForestClassifier, class_weight="balanced", bootstrap=False)
    assert_allclose(balanced.estimators_[0].tree_.value[0, 0], 0.5)
    by_class = fit(RandomForestClassifier, class_weight={0: 1, 1: 3})
    assert_array_equal(scores(by_class), scores(fit(RandomForestClassifier, 1 + 2 * LABELS)))


def test_balanced_subsample_balances_each_bag():
    for tree in fit(RandomForestClassifier, class_weight="balanced_subsample"):
        assert_allclose(tree.tree_.value[0, 0], 0.5)


def test_weights_are_the_chances_of_being_drawn():
    weights = np.repeat([0.0, 1.0, 3.0, 0.0], 100)
    forest = fit(RandomForestRegressor, weights, n_estimators=20)
    weights[:] = 1
    assert_allclose(
        np.bincount(np.concatenate(forest.estimators_samples_) // 100) / 8000, [0, 0.25, 0.75], 0.06
    )
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert tree.tree_.value[0].item() == pytest.approx(Y[rows].mean())


def test_a_callable_scores_the_rows_out_of_bag():
    forest = fit(RandomForestRegressor, oob_score=mean_absolute_error, n_estimators=30)
    unseen = np.array([~np.isin(np.arange(400), rows) for rows in forest.estimators_samples_]).T
    expected = np.average(forest.predict_trees(X), axis=1, weights=unseen)
    assert_allclose(forest.oob_prediction_, expected)
    assert forest.oob_score_ == pytest.approx(np.abs(expected - Y).mean())
    assert not hasattr(forest.set_params(oob_score=False).fit(X, Y), "oob_score_")


def test_a_random_state_object_is_used_and_advanced():
    state = np.random.RandomState(5)
    first, second = (scores(fit(RandomForestRegressor, random_state=state)) for _ in range(2))
    assert_array_equal(first, scores(fit(RandomForestRegressor, random_state=np.random.RandomState(5))))
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_n_jobs_bounds_the_threads(n_jobs, monkeypatch):
    sizes, grow = [], bagging_recipe.grow_trees
    monkeypatch.setattr(bagging_recipe, "grow_trees", lambda *given: sizes.append(given[5]) or grow(*given))
    fit(RandomForestRegressor, n_jobs=n_jobs, n_estimators=30)
    assert sizes == [n_jobs]


def test_verbose_shows_progress(capsys):
    fit(RandomForestRegressor)
    assert "Growing" not in capsys.readouterr().err
    fit(RandomForestRegressor, verbose=1)
    assert "Growing" in capsys.readouterr().err


@every_forest
def test_a_warm_start_keeps_its_trees_and_ends_as_one_fit_would(kind):
    forest = fit(kind, warm_start=True)
    y, first = LABELS if is_classifier(forest) else Y, forest.model_.forest.trees[0]
    forest.set_params(n_estimators=30, oob_score=True).fit(X, y)
    whole = fit(kind, n_estimators=30, oob_score=True)
    assert forest.model_.forest.trees[0] is first
    assert_array_equal(scores(forest), scores(whole))
    assert forest.oob_score_ == whole.oob_score_
    with pytest.raises(ValueError, match="n_estimators=2 must be larger"):
        forest.set_params(n_estimators=2).fit(X, y)


def test_a_warm_start_never_scores_rows_with_trees_that_may_have_seen_them():
    noise = np.random.default_rng(1).normal(size=400)
    forest = RandomForestRegressor(60, warm_start=True, random_state=0).fit(X, noise)
    with pytest.warns(UserWarning, match="new trees alone"):
        forest.set_params(n_estimators=90, oob_score=True).fit(X[1:], noise[1:])
    assert forest.oob_score_ < 0.05
    assert not hasattr(forest, "estimators_samples_")


def test_a_warm_start_on_shuffled_rows_does_not_trust_the_earlier_bags():
    noise = np.random.default_rng(1).normal(size=400)
    forest = RandomForestRegressor(60, warm_start=True, random_state=0).fit(X, noise)
    with pytest.warns(UserWarning, match="new trees alone") as caught:
        forest.set_params(n_estimators=90, oob_score=True).fit(X[::-1], noise[::-1])
    assert forest.oob_score_ < 0.05
    assert caught[0].filename == __file__
