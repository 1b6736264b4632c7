import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.exceptions import NotFittedError

import weald
from weald.estimators.conversion import widened_thresholds

RANDOM = np.random.default_rng(0)
X = np.where(RANDOM.random((200, 3)) < 0.1, np.nan, RANDOM.normal(size=(200, 3)))
Y = np.exp(np.nan_to_num(X[:, :2]) + RANDOM.normal(0, 0.5, (200, 2)))
LABELS = np.column_stack(
    [np.array(["a", "b", "c"])[np.digitize(Y[:, 0], [1, 2])], np.where(Y[:, 1] > 1, "y", "n")]
)


def awkward_rows(forest):
    """Doubles at, beside and halfway between the float32 values around the forest's thresholds."""
    cuts = np.concatenate([tree.tree_.threshold for tree in forest.estimators_]).astype(np.float32)
    cuts = cuts[np.isfinite(cuts)]
    halves = [(cuts + np.nextafter(cuts, np.float32(way)).astype(float)) / 2 for way in (-9, 9)]
    cells = np.concatenate([cuts, *halves, *(np.nextafter(half, way) for half in halves for way in (-9, 9))])
    return np.vstack([X, np.random.default_rng(1).choice(cells, (3000, 3))])


@pytest.mark.parametrize(
    "kind, y, parameters",
    [
        ("RandomForestRegressor", Y[:, 0], {}),
        ("RandomForestRegressor", Y[:, 0], {"criterion": "absolute_error"}),
        ("RandomForestRegressor", Y[:, 0], {"criterion": "poisson", "max_leaf_nodes": 20}),
        ("RandomForestRegressor", Y[:, 0], {"monotonic_cst": [1, 0, -1]}),
        ("ExtraTreesRegressor", Y, {"ccp_alpha": 0.01}),
        ("RandomForestClassifier", LABELS[:, 0], {"criterion": "log_loss", "class_weight": "balanced"}),
        ("RandomForestClassifier", LABELS[:, 1], {"max_leaf_nodes": 9}),
        ("RandomForestClassifier", np.full(200, 7), {}),
        ("ExtraTreesClassifier", LABELS, {"min_samples_leaf": 3}),
    ],
)
def test_a_converted_forest_predicts_the_same_and_survives_a_file(kind, y, parameters, tmp_path):
    theirs = getattr(ensemble, kind)(5, random_state=0, **parameters).fit(X, y)
    converted, rows = weald.from_sklearn(theirs), awkward_rows(theirs)
    assert theirs.get_params().items() <= converted.get_params().items()
    converted.save(tmp_path / "model")
    for ours in (converted, weald.load(tmp_path / "model")):
        assert type(ours) is getattr(weald, kind)
        assert_array_equal(ours.predict(rows), theirs.predict(rows))
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-7)
        if hasattr(theirs, "predict_proba"):
            assert_allclose(*(np.hstack(m.predict_proba(rows)) for m in (ours, theirs)), atol=1e-15)


def test_a_double_passes_a_widened_threshold_just_when_its_rounding_passes_the_original():
    cuts = np.append(
        RANDOM.normal(size=500) * 10.0 ** RANDOM.integers(-46, 37, 500), [0.0, 0.5, -1.0, 2.0**24]
    )
    widened = widened_thresholds(cuts)
    assert (widened.astype(np.float32) <= cuts).all()
    assert (np.nextafter(widened, np.inf).astype(np.float32) > cuts).all()


def test_names_and_out_of_bag_figures_are_kept():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    theirs = ensemble.RandomForestRegressor(25, oob_score=True, random_state=0).fit(frame, Y[:, 0])
    ours = weald.from_sklearn(theirs)
    assert_array_equal(ours.predict(frame[["c", "a", "b"]]), theirs.predict(frame))
    assert ours.oob_score_ == theirs.oob_score_
    assert not hasattr(ours, "estimators_samples_")


def test_other_estimators_are_refused_by_name():
    class Shifted(ensemble.RandomForestRegressor):
        pass

    for other in (Shifted(), ensemble.GradientBoostingRegressor()):
        with pytest.raises(TypeError, match=type(other).__name__):
            weald.from_sklearn(other)
    with pytest.raises(NotFittedError):
        weald.from_sklearn(ensemble.RandomForestRegressor())


@pytest.mark.skipif(
    "categorical_features" not in ensemble.RandomForestRegressor().get_params(),
    reason="new in scikit-learn 1.10",
)
def test_categorical_splits_are_refused_by_column():
    frame = pd.DataFrame({"size": Y[:, 1], "town": pd.Categorical(LABELS[:, 0])})
    theirs = ensemble.RandomForestRegressor(2, categorical_features=["town"]).fit(frame, Y[:, 0])
    with pytest.raises(ValueError, match=r"categorical_features \['town'\]"):
        weald.from_sklearn(theirs)
