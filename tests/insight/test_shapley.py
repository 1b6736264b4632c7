import math

import numpy as np
import pytest
from kinds import KINDS, fitted, matrix_of, shops
from scipy import special
from sklearn import ensemble
from twins import goes_left, ranked_levels

import weald
from weald.forest.tree_arrays import LEAF
from weald.insight import shapley


def worths(model, matrix):
    """The score of each row for every set of known columns: (sets, rows, width)."""
    sets, sources = np.arange(2**model.schema.n_columns), model.schema.sources
    total = np.zeros((len(sets), len(matrix), model.task.width))
    for forest, weight in ((term.forest, term.mean_weight) for term in model.terms):
        for index, tree in enumerate(forest.trees):
            shape, ranked = forest.tree_arrays(index), ranked_levels(matrix, forest.level_counts, tree)
            pending = [(0, np.full(total.shape[:2], weight / len(forest.trees)))]
            while pending:
                node, reach = pending.pop()
                if shape.features[node] == LEAF:
                    total += reach[..., None] * shape.values[node]
                    continue
                known = (sets >> sources[shape.features[node]] & 1)[:, None]
                left = np.where(
                    known, goes_left(shape, node, ranked), shape.weights[node + 1] / shape.weights[node]
                )
                pending += [(node + 1, reach * left), (shape.rights[node], reach * (1 - left))]
    if model.linear:
        terms = np.concatenate([found for _, found in model.linear.parts(matrix)])
        total += np.einsum("rwf,sf->srw", terms, sets[:, None] >> sources[model.linear.features] & 1)
    return total + (0 if model.intercept is None else model.intercept)


def by_definition(worth, n_columns):
    values = np.zeros((worth.shape[1], n_columns, worth.shape[2]))
    for known in range(len(worth)):
        for column in (column for column in range(n_columns) if not known >> column & 1):
            chance = 1 / (n_columns * math.comb(n_columns - 1, known.bit_count()))
            values[:, column] += chance * (worth[known | 1 << column] - worth[known])
    return values


@pytest.mark.parametrize("kind", KINDS)
def test_values_are_the_shapley_values_of_the_users_columns(kind):
    model = fitted(kind).model
    model = model.first(0.3 if len(model.terms) == 1 else 0.04)
    matrix = matrix_of(model, fitted(kind).X[:11])
    worth, width = worths(model, matrix), model.task.width
    expected = by_definition(worth, model.schema.n_columns)
    np.testing.assert_allclose(shapley.shap_values(model, matrix)[..., -width:], expected, atol=1e-12)
    np.testing.assert_allclose(shapley.expected_value(model)[-width:], worth[0, 0], atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_values_add_up_to_the_score_also_after_loading(kind, tmp_path):
    estimator, X, _ = fitted(kind)
    X = X if kind in ("sparse", "converted") else shops(30, seed=1)[0].replace({"town": {"Ayr": "Unseen"}})
    values = estimator.shap_values(X)
    scores = estimator.expected_value_ + values.sum(axis=1)
    link = {"log target": np.exp, "auto, two classes": special.expit}.get(kind, lambda scores: scores)
    linked = special.softmax(scores, axis=1) if kind == "auto, three classes" else link(scores)
    predicted = getattr(estimator, "predict_proba", estimator.predict)(X)
    predicted = np.hstack(predicted) if isinstance(predicted, list) else predicted
    assert values.shape == (*X.shape, *predicted.shape[1:])
    np.testing.assert_allclose(linked, predicted, atol=1e-11)
    estimator.save(tmp_path / "model.weald")
    np.testing.assert_array_equal(weald.load(tmp_path / "model.weald").shap_values(X), values)


@pytest.mark.parametrize("n_classes", [0, 2, 11])
def test_values_equal_tree_explainers(n_classes):
    shap, random = pytest.importorskip("shap"), np.random.default_rng(n_classes)
    X = random.normal(size=(700, 25)).astype(np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=len(X))
    X[random.random(X.shape) < 0.05] = np.nan
    kind = ensemble.RandomForestClassifier if n_classes else ensemble.RandomForestRegressor
    forest = kind(4, random_state=0).fit(X[70:], (y.astype(int) % n_classes if n_classes else y)[70:])
    explainer, converted = shap.TreeExplainer(forest), weald.from_sklearn(forest)
    np.testing.assert_allclose(converted.shap_values(X[:70]), explainer.shap_values(X[:70]), atol=1e-11)
    np.testing.assert_allclose(converted.expected_value_, explainer.expected_value, atol=1e-12)


def test_a_path_with_hundreds_of_columns_stays_exact(monkeypatch):
    random = np.random.default_rng(0)
    X, y = np.eye(300), random.normal(size=300)
    X[:, ::9] = np.where(X[:, ::9], np.nan, 0)
    X = X.astype(object)
    X[:, 1::9] = np.where(X[:, 1::9] == 1, "yes", "no")

    def fit():
        return weald.RandomForestRegressor(1, bootstrap=False, random_state=0).fit(X, y)

    estimator, rows = fit(), X[::15]
    assert estimator[0].get_depth() > 250
    values = estimator.shap_values(rows)
    np.testing.assert_allclose(estimator.expected_value_ + values.sum(axis=1), y[::15], atol=1e-11)
    monkeypatch.setattr(shapley, "_points_needed", lambda n_players: (n_players + 1) // 2)
    np.testing.assert_allclose(values, fit().shap_values(rows), atol=1e-11)


def test_a_row_has_the_same_bits_in_any_batch_on_any_threads():
    X, y = shops(600)
    estimator = weald.RandomForestRegressor(10, random_state=0, n_jobs=1).fit(X, y)
    values = estimator.shap_values(X)
    for threads in (2, 7):
        np.testing.assert_array_equal(estimator.set_params(n_jobs=threads).shap_values(X), values)
    np.testing.assert_array_equal(estimator.shap_values(X[77:78]), values[77:78])


@pytest.mark.parametrize("kind", [weald.RandomForestRegressor, weald.RandomForestClassifier])
def test_trees_without_a_split_give_no_column_anything(kind):
    X = shops(20)[0]
    estimator = kind(3).fit(X, np.ones(20))
    assert not estimator.shap_values(X).any()
    np.testing.assert_allclose(estimator.expected_value_, 1.0)


def test_the_kinds_include_a_linear_term_and_weighted_forests():
    model = fitted("auto").model
    assert model.linear and model.linear.effects.any() and {term.weight for term in model.terms} != {1.0}
