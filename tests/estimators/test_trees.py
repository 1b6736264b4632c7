import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.tree import export_graphviz

from weald import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor, SubspaceForestRegressor

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(0, 700, 200), "D"),
        "town": RANDOM.choice(list("abcdefgh"), 200),
        "area": np.where(RANDOM.random(200) < 0.2, np.nan, RANDOM.random(200)),
    }
)
Y = FRAME.town.isin(["a", "d"]) + FRAME.area.fillna(2) + FRAME.sold.dt.month / 6


@pytest.fixture
def forest():
    return RandomForestRegressor(6, random_state=0).fit(FRAME, Y)


def test_a_forest_is_the_mean_of_its_trees(forest):
    assert len(forest) == len(forest.estimators_) == 6 and forest[-1] is forest.estimators_[5]
    assert_allclose(np.mean([tree.predict(FRAME) for tree in forest], axis=0), forest.predict(FRAME))
    assert_allclose(
        np.mean([tree.feature_importances_ for tree in forest], axis=0), forest.feature_importances_
    )
    assert forest.is_categorical_.tolist() == [False, True, False]


def test_a_classifiers_trees_answer_in_its_labels():
    forest = RandomForestClassifier(4, random_state=0).fit(FRAME, np.where(Y > 2, "dear", "cheap"))
    assert_allclose(
        np.mean([tree.predict_proba(FRAME) for tree in forest], axis=0), forest.predict_proba(FRAME)
    )
    assert set(forest[0].predict(FRAME)) == {"dear", "cheap"}


def test_walking_the_arrays_gives_each_rows_path_leaf_and_prediction(forest):
    rows = FRAME[:40].assign(town=[*FRAME.town[:35], *["new"] * 5])
    paths, starts = forest.decision_path(rows)
    for index, estimator in enumerate(forest.estimators_):
        tree, own_paths = estimator.tree_, paths[:, starts[index] : starts[index + 1]].toarray()
        assert_array_equal(own_paths, estimator.decision_path(rows).toarray())
        leaves = []
        for numbers, marks in zip(tree.transform(rows), own_paths, strict=True):
            path = [0]
            while tree.children_left[at := path[-1]] != -1:
                value = numbers[tree.feature[at]]
                left = tree.missing_go_to_left[at] if np.isnan(value) else value <= tree.threshold[at]
                path.append((tree.children_left if left else tree.children_right)[at])
            assert np.flatnonzero(marks).tolist() == path
            leaves.append(at)
        assert leaves == estimator.apply(rows).tolist() == forest.apply(rows)[:, index].tolist()
        assert_array_equal(tree.value[leaves, 0, 0], estimator.predict(rows))
        assert estimator.get_depth() == max(node.depth for node in estimator.nodes)
        assert estimator.get_n_leaves() == sum(node.left is None for node in estimator.nodes)


def test_assigning_trees_changes_the_forest(forest):
    each, bags = forest.predict_trees(FRAME), forest.estimators_samples_
    forest.estimators_ = forest.estimators_[2:4]
    assert_allclose(forest.predict(FRAME), each[:, 2:4].mean(axis=1))
    assert_array_equal(forest.estimators_samples_, bags[2:4])
    other = RandomForestRegressor(2, random_state=1).fit(FRAME, -Y)
    forest.estimators_ += other.estimators_
    assert_allclose(forest.predict(FRAME), (each[:, 2:4].mean(axis=1) + other.predict(FRAME)) / 2, atol=1e-12)
    assert not hasattr(forest, "estimators_samples_")


def test_changes_that_could_not_take_effect_are_refused(forest):
    with pytest.raises(TypeError, match="Assign a list"):
        forest.estimators_.pop()
    with pytest.raises(TypeError, match="Assign a list"):
        forest.estimators_[0] = forest[1]
    with pytest.raises(ValueError, match="read-only"):
        forest[0].tree_.threshold[0] = 0
    with pytest.raises(TypeError, match="one or more trees"):
        forest.estimators_ = []
    with pytest.raises(ValueError, match="Tree 6 differs from this forest in its columns"):
        forest.estimators_ += RandomForestRegressor(1).fit(FRAME[["area"]], Y).estimators_
    with pytest.raises(TypeError, match="clone"):
        forest[0].fit(FRAME, Y)
    assert len(forest) == 6


def test_trees_pickle_by_themselves_and_add_nothing_to_their_forests_pickle(forest):
    size = len(pickle.dumps(forest))
    assert forest[0].tree_ is forest[0].tree_
    assert len(pickle.dumps(forest)) == size
    assert_array_equal(pickle.loads(pickle.dumps(forest.estimators_))[0].apply(FRAME), forest[0].apply(FRAME))


def test_the_template_grows_one_tree_on_all_rows(forest):
    assert forest.estimator_.fit(FRAME, Y).tree_.n_node_samples[0] == 200


@pytest.mark.parametrize("kind", [ExtraTreesRegressor, SubspaceForestRegressor])
def test_a_trees_clone_grows_the_same_tree_from_its_rows(kind):
    X = np.random.default_rng(0).random((200, 8))
    forest = kind(3, max_depth=4).fit(X, Y)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert tree.max_depth == 4
        assert_array_equal(clone(tree).fit(X[rows], np.asarray(Y)[rows]).predict(X), tree.predict(X))


def test_scikit_learn_exports_a_tree_to_graphviz():
    tree = RandomForestClassifier(1, bootstrap=False).fit([[0], [1]], ["no", "yes"])[0]
    assert "x[0] <= 0.5" in export_graphviz(tree, filled=True)
