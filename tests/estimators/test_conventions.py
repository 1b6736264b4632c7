"""The forests inside scikit-learn's own machinery."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostClassifier, StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import IterativeImputer
from sklearn.inspection import (
    DecisionBoundaryDisplay,
    PartialDependenceDisplay,
    partial_dependence,
    permutation_importance,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

from weald import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor

FORESTS = [RandomForestRegressor, RandomForestClassifier, ExtraTreesRegressor, ExtraTreesClassifier]
X = np.random.default_rng(0).random((300, 4))
Y = 10 * X[:, 0] + 5 * X[:, 2]
LABELS = np.where(Y > 7.5, "high", "low")


def regressor(**parameters):
    return RandomForestRegressor(10, random_state=0, **parameters)


def classifier():
    return RandomForestClassifier(10, random_state=0)


@pytest.fixture
def axes():
    from matplotlib.figure import Figure

    return Figure().subplots()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", FORESTS)
def test_the_estimator_checks_pass(kind):
    forest = kind(5)
    reason = "A bootstrap of weighted rows is not one of repeated rows. scikit-learn's forests fail this too."
    excused = {f"check_sample_weight_equivalence_on_{data}_data": reason for data in ("dense", "sparse")}
    results = check_estimator(
        forest, expected_failed_checks=excused if forest.bootstrap else {}, on_fail=None
    )
    assert len(results) > 40
    assert {check["check_name"]: check["exception"] for check in results if check["status"] == "failed"} == {}


@pytest.mark.parametrize("kind", FORESTS)
def test_defaults_and_tags_are_those_of_scikit_learn(kind):
    theirs = getattr(sklearn.ensemble, kind.__name__)()
    assert theirs.get_params().items() <= kind().get_params().items()
    assert get_tags(kind()) == get_tags(theirs)


def test_a_clone_is_unfitted_and_grows_the_same_forest():
    forest = regressor(max_depth=3).fit(X, Y)
    for name in ("estimators_", "estimator_", "feature_importances_", "n_features_in_", "is_categorical_"):
        assert hasattr(forest, name) and not hasattr(clone(forest), name)
    with pytest.raises(NotFittedError):
        clone(forest).apply(X)
    assert_array_equal(clone(forest).fit(X, Y).predict(X), forest.predict(X))


@pytest.mark.parametrize("way", ["pickle", "deepcopy", "joblib", "memory map"])
def test_a_copy_works_as_the_original_did(way, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(d=LABELS)
    forest = classifier().fit(frame, Y.astype(int) // 5, sample_weight=1 + X[:, 1])
    forest.predict(frame[:1])
    text = forest.estimators_[3].to_text()
    joblib.dump(forest, tmp_path / "forest")
    twin = {
        "pickle": lambda: pickle.loads(pickle.dumps(forest)),
        "deepcopy": lambda: copy.deepcopy(forest),
        "joblib": lambda: joblib.load(tmp_path / "forest"),
        "memory map": lambda: joblib.load(tmp_path / "forest", mmap_mode="r"),
    }[way]()
    assert_array_equal(twin.predict_proba(frame), forest.predict_proba(frame))
    assert_array_equal(twin.apply(frame), forest.apply(frame))
    assert_array_equal(twin.feature_importances_, forest.feature_importances_)
    assert_array_equal(twin.estimators_samples_, forest.estimators_samples_)
    assert twin.estimators_[3].to_text() == text


def test_weights_are_routed_through_a_pipeline():
    weights = 1.0 * (X[:, 0] < 0.5)
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, regressor().set_fit_request(sample_weight=True))
        clone(pipeline).fit(X, Y, sample_weight=weights)
        assert pipeline.fit(X, Y, sample_weight=weights).predict(X).max() <= Y[weights > 0].max()


def test_a_grid_search_in_two_processes_scores_as_in_one():
    pipeline, grid = (
        make_pipeline(StandardScaler(), regressor()),
        {"randomforestregressor__max_depth": [1, 8]},
    )
    one, two = (GridSearchCV(pipeline, grid, cv=2, n_jobs=n_jobs).fit(X, Y) for n_jobs in (1, 2))
    assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    assert two.best_estimator_[-1].max_depth == 8


@pytest.mark.parametrize("wrapper", [CalibratedClassifierCV, AdaBoostClassifier])
def test_a_wrapped_classifier_predicts_new_rows(wrapper):
    assert wrapper(classifier()).fit(X[:200], LABELS[:200]).score(X[200:], LABELS[200:]) > 0.85


def test_a_wrapped_regressor_predicts_new_rows():
    logged = TransformedTargetRegressor(regressor(), func=np.log, inverse_func=np.exp)
    for wrapped in (logged, StackingRegressor([("forest", regressor())], cv=2)):
        assert wrapped.fit(X[:200], Y[:200]).score(X[200:], Y[200:]) > 0.95


def test_selectors_find_the_columns_that_matter():
    for selector in (RFE(regressor(), n_features_to_select=2), SelectFromModel(regressor(), threshold=0.05)):
        assert selector.fit(X, Y).get_support().tolist() == [True, False, True, False]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_imputer_fills_a_column_from_the_others():
    table = np.column_stack([X, Y])
    table[:30, -1] = np.nan
    assert (
        np.abs(IterativeImputer(regressor(), max_iter=2).fit_transform(table)[:30, -1] - Y[:30]).mean() < 0.6
    )


def test_inspection_recovers_the_effects(axes):
    forest = regressor().fit(X, Y)
    importances = permutation_importance(forest, X, Y, n_repeats=2, random_state=0).importances_mean
    assert np.argsort(-importances)[:2].tolist() == [0, 2]
    curve = partial_dependence(forest, X, [0], grid_resolution=5, kind="both")
    assert_allclose(curve["average"][0], 10 * curve["grid_values"][0] + 2.5, atol=0.7)
    display = PartialDependenceDisplay.from_estimator(forest, X, [0], grid_resolution=5, ax=axes)
    assert_allclose(display.pd_results[0]["average"], curve["average"])


def test_a_decision_boundary_is_drawn(axes):
    forest = classifier().fit(X[:, [0, 2]], LABELS)
    display = DecisionBoundaryDisplay.from_estimator(forest, X[:, [0, 2]], grid_resolution=9, ax=axes)
    assert (display.response[0, 0], display.response[-1, -1]) == (1, 0)
