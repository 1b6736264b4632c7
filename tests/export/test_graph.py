"""Inputs are made here as docs/deployment.md says, without the package's help."""

import json
import os
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from fits import fit_logs
from sklearn import ensemble

import weald
from weald.export import builder, ensembles
from weald.export.checking import Runner
from weald.export.graph import to_onnx
from weald.forest.tree_arrays import LEAF, TreeArrays, from_arrays
from weald.model.linear import LinearTerm
from weald.model.terms import BaggedTerm, BoostedTerm
from weald.tasks.links import Exp, Logistic

EPOCH = pd.Timestamp(0)


def table(n_rows=300, seed=0, n_tags=12):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": random.normal(size=n_rows),
            "floors": random.integers(5, size=n_rows),
            "town": random.choice(["Ålesund", "Bath", "Cork"], n_rows),
            "sold": EPOCH + pd.to_timedelta(random.integers(-(2**32), 2**32, size=n_rows), "s"),
            "tag": [f"t{tag}" for tag in random.integers(n_tags, size=n_rows)],
            "lift": pd.array(random.random(n_rows) < 0.5, "boolean"),
        }
    )
    y = X["size"] + X["floors"] + (X["town"] == "Bath") + X["sold"].dt.month / 4 + random.normal(size=n_rows)
    masked = X.columns if seed else ["size", "town", "sold"]  # New rows lack values that fit always had.
    X[masked] = X[masked].mask(random.random((n_rows, len(masked))) < 0.1)
    return X, y.to_numpy() + 10


def cells(column):
    if column.dtype.kind == "M":
        return ((column.dt.tz_localize(None) - EPOCH) / pd.Timedelta(seconds=1)).to_numpy()
    if column.dtype.kind == "O":
        return column.fillna("").to_numpy(object)
    return column.to_numpy(float, na_value=np.nan)


def session_of(proto):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def assert_agrees(model, X, feed=None):
    if feed is None:
        feed = {"X": X} if isinstance(X, np.ndarray) else {name: cells(X[name]) for name in X}
    proto, features = to_onnx(model), model.schema.encode(X)
    prediction, *probabilities = session_of(proto).run(None, feed)
    expected = model.predict(features)
    assert prediction.shape == expected.shape
    if model.task.kind == "classification":
        assert prediction.tolist() == expected.tolist()
        for found, shares in zip(probabilities, model.estimates(features), strict=True):
            np.testing.assert_allclose(found, shares, rtol=1e-9, strict=True)
    else:
        np.testing.assert_allclose(prediction, expected, rtol=1e-9, strict=True)
    assert Runner(model, proto.SerializeToString(), 1).differences(features).max() < 1e-9


def around_thresholds(model, feature):
    forests = [term.forest for term in model.terms]
    shapes = [forest.tree_arrays(index) for forest in forests for index in range(min(len(forest.trees), 5))]
    cuts = np.concatenate([shape.thresholds[shape.features == feature] for shape in shapes])
    return np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), [np.inf, -np.inf]])


def hard_rows(model):
    X = table(3000, seed=1, n_tags=15)[0]
    for name, feature in ("size", 0), ("floors", 1):
        X[name] = np.where(X.index < 2500, np.resize(around_thresholds(model, feature), len(X)), X[name])
    return X


def grades(y):
    return np.array(["poor", "très bien", "good", "fair"])[y.astype(int) % 4]


FITS = {
    "regression": lambda X, y: weald.RandomForestRegressor(7).fit(X, y),
    "log target": lambda X, y: fit_logs(weald.ExtraTreesRegressor(7), X, y),
    "medians": lambda X, y: weald.RandomForestRegressor(2, criterion="absolute_error").fit(X, y),
    "only roots": lambda X, y: weald.RandomForestRegressor(3).fit(X, 0 * y + 2),
    "stumps": lambda X, y: weald.RandomForestRegressor(5, max_depth=1).fit(X, y),
    "two targets": lambda X, y: weald.RandomForestRegressor(4).fit(X, np.c_[y, y**2]),
    "one class": lambda X, y: weald.RandomForestClassifier(2).fit(X, y > 0),
    "binary with ties": lambda X, y: weald.RandomForestClassifier(4).fit(X, y > 14),
    "multiclass with ties": lambda X, y: weald.RandomForestClassifier(6).fit(X, grades(y)),
    "mixed leaves": lambda X, y: weald.ExtraTreesClassifier(5, min_samples_leaf=17).fit(X, y.round()),
    "two labels": lambda X, y: weald.RandomForestClassifier(4).fit(X, np.c_[y > 14, y // 2].astype(int)),
    "auto": lambda X, y: weald.AutoForestRegressor().fit(X, y),
    "auto log target": lambda X, y: fit_logs(weald.AutoForestRegressor(), X, y),
    "auto binary": lambda X, y: weald.AutoForestClassifier().fit(X, y > 14),
    "auto multiclass": lambda X, y: weald.AutoForestClassifier().fit(X, np.digitize(y, [13, 15])),
}


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_missing_values_unseen_levels_and_values_around_thresholds_agree(fit):
    model = fit(*table()).model_
    assert_agrees(model, hard_rows(model))


@pytest.mark.parametrize("kind", ["regression", "multiclass with ties"])
def test_trees_in_many_groups_agree(kind, monkeypatch):
    monkeypatch.setattr(ensembles, "_GROUP_COLUMNS", 3)
    model = FITS[kind](*table(600, n_tags=400)).model_
    assert sum(node.op_type == "TreeEnsemble" for node in to_onnx(model).graph.node) > 3
    assert_agrees(model, table(seed=1, n_tags=450)[0])


@pytest.mark.parametrize(
    ("kind", "link", "scale"),
    [
        ("regression", Exp(1.0), 0.1),
        ("regression", Exp(0.0), 1e-60),
        ("binary with ties", Logistic(), -30.0),
        ("multiclass with ties", Logistic(), 30.0),
    ],
)
def test_every_term_and_link_agrees(kind, link, scale):
    model, random = FITS[kind](*table()).model_, np.random.default_rng(0)
    counts, width, forest = model.schema.level_counts, model.task.width, model.forest
    numeric, categorical = np.array([1, 0]), np.flatnonzero(counts)
    lengths = counts[categorical] + 1
    slopes, effects = random.random((2, width)), random.random((lengths.sum(), width))
    limits = np.array([[1.0, -1.0], [3.0, 1.0], [2.0, 0.1]])
    linear = LinearTerm(numeric, *limits, slopes, categorical, lengths.cumsum() - lengths, effects)
    boosted = BoostedTerm(forest.with_trees(forest.trees[:2] * 2), 0.05, np.arange(2))
    terms = BaggedTerm(forest, scale), boosted, BaggedTerm(forest, 0.0)
    blend = replace(
        model, terms=terms, intercept=np.ones(width), linear=linear, task=replace(model.task, link=link)
    )
    assert_agrees(blend, hard_rows(model))


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_no_constant_is_rounded_to_single_precision(scale):
    X, y = table()
    model = weald.RandomForestRegressor(3).fit(X, y * scale).model_
    assert_agrees(replace(model, intercept=np.array([scale]), terms=(model.terms[0].times(1 + 1e-8),)), X)


def test_an_array_is_one_matrix_with_its_categories():
    random = np.random.default_rng(0)
    X = np.c_[
        random.integers(-2, 4, size=(400, 2)), random.normal(size=400), random.integers(6, size=400) / 2
    ]
    X[random.random(X.shape) < [0.1, 0, 0.1, 0]] = np.nan
    model = (
        weald.RandomForestRegressor(5, categorical_features=[0, 3]).fit(X, np.nansum(X, axis=1) + 9).model_
    )
    X[::7], X[1::7], X[2::7], X[3::7] = np.nan, 77.0, -0.0, -np.nan
    assert_agrees(model, X)


@pytest.mark.parametrize("levels", [["a", "b"], ["1", "01"], [2**60, 2**60 + 1]])
def test_unnamed_levels_that_no_double_stands_for_come_as_text(levels):
    X = np.array([[level, row] for row in range(20) for level in levels], object)
    model = weald.RandomForestRegressor(3, categorical_features=[0]).fit(X, np.arange(40) % 2).model_
    assert_agrees(model, X, {"x0": X[:, 0].astype(str), "x1": X[:, 1].astype(float)})


def test_missing_values_and_whole_numbers_match_in_their_usual_spellings():
    X = pd.DataFrame({"code": [1, 2, -3, None] * 10})
    model = weald.RandomForestRegressor(3, categorical_features=["code"]).fit(X, [1, 2, 3, 4] * 10).model_
    texts = np.array(["1", "1.0", "-3.0", "", "nan", "NA", "None", "9"], object)
    assert_agrees(model, pd.DataFrame({"code": texts}), {"code": texts})


def test_a_converted_forest_predicts_as_scikit_learn_does():
    X, y = table()
    X = X[["size", "floors"]].to_numpy(float)
    original = ensemble.RandomForestRegressor(5).fit(X, y)
    converted = weald.from_sklearn(original)
    X = np.resize(around_thresholds(converted.model_, 0).clip(-9, 9), (999, 2))
    np.testing.assert_allclose(
        session_of(converted.to_onnx()).run(None, {"X": X})[0], original.predict(X), 1e-9
    )


def test_every_day_has_its_calendar_parts_on_the_wall_clock():
    days = pd.date_range("1896-01-01", "2104-12-31", freq="31h", tz="Europe/Vienna")
    X, y = pd.DataFrame({"when": days}), 1 + days.month * 100 + days.day + days.day_of_week * 9 + days.hour
    assert_agrees(weald.RandomForestRegressor(2, max_features=2).fit(X[::40], y[::40]).model_, X)


def deep_model(depth):
    X, size = np.arange(depth + 1.0)[:, None], 2 * depth + 1
    model = weald.RandomForestRegressor(1).fit(X[:2], [0, 1]).model_
    places, ones = np.arange(size), np.ones(size)
    features = np.where((places % 2 == 0) & (places < size - 1), 0, LEAF)
    shape = TreeArrays(features, places / 2, ones > 0, places + 2, places[:, None] + 1.0, ones, ones, ones)
    tree = from_arrays(shape, np.empty(0, np.int32), 0, keep_splits=False)
    return model.with_term(BaggedTerm(model.forest.with_trees([tree]))), X


def test_a_tree_thousands_of_levels_deep_runs(caplog):
    assert_agrees(*deep_model(1000 if os.name == "nt" else 5000))
    assert ("8 MB of stack" in caplog.text) == (os.name != "nt")


@pytest.mark.parametrize("depth", [5001, 12_000])
def test_a_tree_that_would_crash_onnxruntime_is_refused(depth):
    with pytest.raises(ValueError, match=f"Tree 0 is {depth:,} levels deep.*max_depth"):
        to_onnx(deep_model(depth)[0])


def test_any_column_name_works_and_the_graph_describes_itself():
    names = ["prediction", "", "_", "_0", "_1", "größe in m²"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 6)), columns=names).assign(empty=np.nan)
    model = weald.RandomForestClassifier(3).fit(X, np.where(X[""] > 0, "yes", "no")).model_
    assert_agrees(model, X, {name or "__": cells(X[name]) for name in X})
    prediction, probabilities = to_onnx(model).graph.output
    assert (prediction.name, json.loads(probabilities.doc_string)) == ("prediction_", ["no", "yes"])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.array([-3, 4], np.int8), [-3, 4]),
        (np.array([1, 2**64 - 1], np.uint64), [1, 2**64 - 1]),
        (np.array([b"a", b"b"]), ["a", "b"]),
        (np.array(["2020-01-01", "2021-01-01"], "M8[D]"), ["2020-01-01", "2021-01-01"]),
    ],
)
def test_labels_keep_their_type_where_onnx_has_it(labels, expected):
    X = np.array([[0.0], [1.0]])
    proto = weald.RandomForestClassifier(1, bootstrap=False).fit(X, labels).to_onnx()
    assert session_of(proto).run(None, {"X": X})[0].tolist() == expected


def test_the_size_is_counted_from_above_and_refused_past_the_limit(monkeypatch):
    model = weald.RandomForestRegressor(20).fit(*table(2000, n_tags=500)).model_
    monkeypatch.setattr(builder, "_MOST_BYTES", to_onnx(model).ByteSize())
    with pytest.raises(ValueError, match="too large for ONNX"):
        to_onnx(model)
