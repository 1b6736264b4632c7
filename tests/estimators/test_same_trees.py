"""Without bootstrap and ties, a tree is scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from weald import RandomForestClassifier, RandomForestRegressor

CRITERIA = ["squared_error", "absolute_error", "poisson", "gini", "entropy", "log_loss"]
LIMITS = [
    {"max_depth": 3},
    {"min_samples_leaf": 0.1},
    {"min_samples_split": 90},
    {"min_samples_split": 0.25},
    {"min_weight_fraction_leaf": 0.08},
    {"max_leaf_nodes": 7},
    {"min_impurity_decrease": 0.01},
    {"ccp_alpha": 0.01},
    {"monotonic_cst": [1, 0, -1], "max_depth": 3},
]


def make_case(criterion, variant, n_classes):
    random = np.random.default_rng(3)
    X = random.normal(size=(400, 3)).astype(np.float32)
    signal = X @ random.normal(size=(3, 2)) * 0.3 + np.sin(2 * X[:, :2]) + random.normal(size=(400, 2))
    y = np.exp(signal / 2) if criterion in CRITERIA[:3] else np.digitize(signal, [0.2, -0.8][: n_classes - 1])
    # Weights break the ties that whole counts of classes, and medians of even counts, would make.
    has_ties = criterion not in ("squared_error", "poisson")
    weights = random.uniform(0.5, 2, 400) if variant == "weights" or has_ties else None
    if variant == "missing":
        X[random.random(X.shape) < 0.15] = np.nan
    if variant == "sparse":
        X = csr_array(X * (random.random(X.shape) < 0.6))
    return X, y if variant == "outputs" else y[:, 0], weights


@pytest.mark.parametrize("variant", ["plain", "weights", "missing", "sparse", "outputs"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_tree_is_that_of_scikit_learn_under_every_limit(criterion, variant):
    regression = criterion in CRITERIA[:3]
    forest = RandomForestRegressor if regression else RandomForestClassifier
    reference = DecisionTreeRegressor if regression else DecisionTreeClassifier
    for limit in LIMITS:
        monotonic = "monotonic_cst" in limit
        if monotonic and variant == "outputs":
            continue
        X, y, weights = make_case(criterion, variant, 2 if monotonic or variant == "plain" else 3)
        parameters = {"criterion": criterion, "min_samples_leaf": 12, "random_state": 0} | limit
        ours = forest(1, bootstrap=False, max_features=None, max_bins=None, **parameters).fit(X, y, weights)
        theirs = reference(**parameters).fit(X, y, weights)
        tree, expected = ours.estimators_[0].tree_, theirs.tree_
        assert tree.node_count == expected.node_count > 1, limit
        assert_allclose(
            tree.predict(X),
            expected.value[theirs.apply(X)].reshape(tree.predict(X).shape),
            atol=1e-9,
            err_msg=str(limit),
        )
        if "max_leaf_nodes" not in limit:  # scikit-learn numbers such trees in the order of their growth.
            assert_array_equal(ours.apply(X)[:, 0], theirs.apply(X))
            assert (ours.decision_path(X)[0] != theirs.decision_path(X)).nnz == 0
            assert_array_equal(tree.compute_node_depths(), expected.compute_node_depths())
            for name in [
                "children_left",
                "children_right",
                "feature",
                "threshold",
                "value",
                "impurity",
                "n_node_samples",
                "weighted_n_node_samples",
                "n_classes",
                "n_leaves",
                "max_depth",
            ]:
                assert_allclose(
                    getattr(tree, name), getattr(expected, name), atol=1e-6, err_msg=f"{name} {limit}"
                )
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
        assert_allclose(
            tree.compute_feature_importances(False), expected.compute_feature_importances(False), atol=1e-9
        )


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_full_tree_on_one_column_predicts_new_rows_as_scikit_learn_does(criterion):
    X, y, weights = make_case(criterion, "weights", 3)
    regression, X, new = (
        criterion in CRITERIA[:3],
        X[:, :1],
        np.linspace(-3, 3, 999, dtype=np.float32)[:, None],
    )
    ours = (RandomForestRegressor if regression else RandomForestClassifier)(
        1, bootstrap=False, max_bins=None
    )
    theirs = (DecisionTreeRegressor if regression else DecisionTreeClassifier)()
    assert_allclose(
        *(model.set_params(criterion=criterion).fit(X, y, weights).predict(new) for model in (ours, theirs))
    )
