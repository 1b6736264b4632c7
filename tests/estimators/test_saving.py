from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import max_error

import weald
from weald.model.file import load_model, save_model

X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=["a", "b", "c"])
Y = (X["a"] > 0).astype(int) + (X["b"] > 0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.weald"


@pytest.mark.parametrize(
    "name", ["RandomForestRegressor", "RandomForestClassifier", "ExtraTreesRegressor", "ExtraTreesClassifier"]
)
def test_an_estimator_keeps_its_class_parameters_score_and_notes(name, path):
    fitted = getattr(weald, name)(40, bootstrap=True, oob_score=True, max_samples=0.5, random_state=1).fit(
        X, Y
    )
    fitted.model_.notes["id"] = "Id"
    fitted.save(path)
    loaded = weald.load(path)
    assert type(loaded) is type(fitted) and repr(loaded) == repr(fitted)
    assert loaded.oob_score_ == fitted.oob_score_
    assert loaded.feature_names_in_.tolist() == ["a", "b", "c"]
    assert np.array_equal(loaded.predict(X), fitted.predict(X))
    assert load_model(path).notes["id"] == "Id"


def test_parameters_that_json_would_bend_refit_to_the_same_forest(path):
    odd = {"class_weight": {np.int64(0): 3.0, 1: 1, 2: 0.5}, "max_features": 1.0, "max_depth": np.int8(4)}
    fitted = weald.RandomForestClassifier(3, categorical_features=np.zeros(3, bool), random_state=0, **odd)
    fitted.fit(X, Y).save(path)
    assert np.array_equal(weald.load(path).fit(X, Y).predict_proba(X), fitted.predict_proba(X))


def test_functions_and_generators_are_not_saved(path):
    weald.RandomForestRegressor(40, oob_score=max_error, random_state=np.random.RandomState(0)).fit(
        X, Y
    ).save(path)
    assert (weald.load(path).oob_score, weald.load(path).random_state) == (True, None)


def test_a_loaded_forest_grows_on_as_the_original_would(path):
    weald.RandomForestRegressor(3, random_state=0, warm_start=True).fit(X, Y).save(path)
    whole = weald.RandomForestRegressor(6, random_state=0).fit(X, Y)
    assert np.array_equal(weald.load(path).set_params(n_estimators=6).fit(X, Y).predict(X), whole.predict(X))


def test_a_subclass_loads_as_its_public_class(path):
    class Mine(weald.ExtraTreesRegressor):
        pass

    Mine(2, random_state=0).fit(X, Y).save(path)
    assert type(weald.load(path)) is weald.ExtraTreesRegressor


def test_what_could_not_be_loaded_is_not_saved(path):
    with pytest.raises(NotFittedError):
        weald.RandomForestRegressor().save(path)
    with pytest.raises(ValueError, match="'n_jobs' parameter"):
        weald.RandomForestRegressor(1, random_state=0).fit(X, Y).set_params(n_jobs="all").save(path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("os.system", {}, "class is unknown"),
        ("read_table", {}, "class is unknown"),
        ("RandomForestClassifier", {}, "another task"),
        ("RandomForestRegressor", {"colour": 1}, "'colour', that is unknown"),
        ("RandomForestRegressor", {"n_jobs": "all"}, "'n_jobs' parameter"),
        ("RandomForestRegressor", None, "parameters is not of type dict"),
    ],
)
def test_a_file_can_name_only_a_fitting_public_estimator(name, parameters, message, path):
    model = weald.RandomForestRegressor(1, random_state=0).fit(X, Y).model_
    save_model(replace(model, notes={"estimator": {"class": name, "parameters": parameters}}), path)
    with pytest.raises(ValueError, match=message):
        weald.load(path)
