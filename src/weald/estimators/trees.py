"""A forest's trees, each as a fitted estimator of its own."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, NoReturn, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone

from weald.estimators.base import Classifier, Estimator, Regressor
from weald.forest.forest import leaves_in_preorder, paths_in
from weald.forest.tree_arrays import LEAF, depths_of, impurity_decreases
from weald.insight.tree_plot import plot_tree
from weald.insight.tree_text import Node, TreeReader, tree_text
from weald.model.model import Model
from weald.model.terms import BaggedTerm
from weald.tables.features import column_of
from weald.tables.schema import Schema
from weald.training.recipe import Fit

_UNDEFINED = -2  # A leaf's feature and threshold.


def path_matrix(model: Model, X: Any, n_jobs: int | None) -> tuple[Any, np.ndarray]:
    """Rows by nodes, with a 1 for each node on the way to a row's leaves, and each tree's first column."""
    passed, bounds, firsts = paths_in(model.forest, model.schema.encode(X), n_jobs)
    kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    bounds = bounds.astype(np.int32) if len(passed) < 2**31 else bounds  # Or SciPy would widen `passed`.
    return kind((np.ones(len(passed), np.intp), passed, bounds), (len(bounds) - 1, firsts[-1])), firsts


def categorical_columns(schema: Schema) -> np.ndarray | None:
    categorical = np.bincount(schema.sources, schema.level_counts) > 0
    return categorical if categorical.any() else None


class TreeStructure:
    """Read-only arrays with an entry for each node, in preorder.

    `feature` and `threshold` refer to the columns of `transform(X)`. For a table of numbers those are X's.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._forest = model, model.forest
        shape = self._forest.tree_arrays(0)
        by_target = [own.reshape(len(own), -1) for own in model.task.estimates(shape.values)]
        is_split = shape.features != LEAF
        self.node_count = self.capacity = len(is_split)
        self.n_leaves, self.max_depth = int((~is_split).sum()), int(depths_of(shape.rights).max())
        self.n_features, self.n_outputs = model.schema.n_features, len(by_target)
        self.n_classes = np.array([own.shape[1] for own in by_target], np.intp)
        self.max_n_classes = int(self.n_classes.max())
        self.children_left = np.where(is_split, np.arange(1, self.node_count + 1), LEAF)
        self.children_right = shape.rights
        self.feature = np.where(is_split, shape.features, _UNDEFINED)
        self.threshold = np.where(is_split, shape.thresholds, _UNDEFINED)
        self.missing_go_to_left = shape.missing_left.astype(np.uint8)
        self.impurity, self.n_node_samples = shape.impurities, shape.counts
        self.weighted_n_node_samples = shape.weights
        self.value = np.zeros((self.node_count, self.n_outputs, self.max_n_classes))
        for target, own in enumerate(by_target):
            self.value[:, target, : own.shape[1]] = own
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False  # An edit would not reach the tree that predicts.

    def transform(self, X: Any) -> np.ndarray:
        """The numbers that this tree's thresholds apply to: dates as their parts, and levels as ranks."""
        features = self._model.schema.encode(X)
        numbers = np.stack([column_of(features, index) for index in range(self.n_features)], 1, dtype=float)
        for feature, first in self._forest.level_tables.tolist():
            numbers[:, feature] = self._forest.trees[0].level_ranks[first + numbers[:, feature].astype(int)]
        return numbers

    def apply(self, X: Any) -> np.ndarray:
        return leaves_in_preorder(self._forest, self._model.schema.encode(X), 1)[:, 0]

    def decision_path(self, X: Any) -> Any:
        return path_matrix(self._model, X, 1)[0]

    def predict(self, X: Any) -> np.ndarray:
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_node_depths(self) -> np.ndarray:
        """The root's is 1."""
        return depths_of(self.children_right) + 1

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        tree, criterion = self._forest.trees[0], self._forest.criterion
        decreases = impurity_decreases(tree, criterion, self.n_outputs, self.n_features)
        return decreases / (decreases.sum() or 1.0) if normalize else decreases


class FittedTree(Estimator):
    """It takes the tables that its forest takes, and predicts in the same labels and units.

    `forest` is an unfitted forest that grows one tree on all its rows. Its parameters, such as `max_depth`,
    can be read from the tree. `random_state` is the tree's own seed.
    """

    n_jobs = None

    def __init__(self, forest: Any = None, random_state: int | None = None) -> None:
        self.forest, self.random_state = forest, random_state

    def __getattr__(self, name: str) -> Any:
        forest = vars(self).get("forest")
        if name.startswith("_") or name not in getattr(forest, "__dict__", ()):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(forest, name)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # type: ignore[override]
        if self.__sklearn_is_fitted__():
            raise TypeError("Fitting this tree again would not change its forest. Fit clone(tree) instead.")
        recipe = clone(self.forest).recipe()
        job = recipe.prepare(*recipe.reader.read(X, y, sample_weight))
        if isinstance(self.random_state, Integral):
            job = replace(job, seeds=np.array([self.random_state], np.uint64))
        return self.adopt(recipe.run(job))

    def save(self, path: Any) -> NoReturn:
        raise TypeError(
            "Only whole forests can be saved. Assign [tree] to a forest's estimators_, and save that."
        )

    @cached_property
    def tree_(self) -> TreeStructure:
        return TreeStructure(self._model)

    @cached_property
    def nodes(self) -> list[Node]:
        """Every node in preorder, in the user's column names, levels and labels."""
        return list(TreeReader(self._model, 0).nodes())

    def apply(self, X: Any) -> np.ndarray:
        """The number of each row's leaf."""
        return self.tree_.apply(X)

    def decision_path(self, X: Any) -> Any:
        """A sparse matrix of rows by nodes, with a 1 for each node that a row passes."""
        return self.tree_.decision_path(X)

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """Which columns are categories. None if there is none."""
        return categorical_columns(self._model.schema)

    def get_depth(self) -> int:
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves

    def to_text(self, max_depth: int | None = None) -> str:
        """A line for each node, down to `max_depth`."""
        return tree_text(self._model, 0, max_depth)

    def plot(self, max_depth: int | None = None, ax: Any = None) -> Any:
        """Draws the tree and returns the matplotlib axes. By default, as many levels as are easily read."""
        return plot_tree(self._model, 0, max_depth, ax)


class RegressionTree(Regressor, FittedTree):
    pass


class ClassificationTree(Classifier, FittedTree):
    pass


class TreeList(list[FittedTree]):
    """Refuses changes in place, which would not reach the forest."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError(
            "estimators_ cannot be changed in place. Assign a list, such as model.estimators_[:10], to it."
        )

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __imul__ = _refuse

    def __iadd__(self, others: Iterable[FittedTree]) -> list[FittedTree]:  # type: ignore[override,misc]
        return [*self, *others]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


# Kept beside the estimators, so that looking at a tree neither changes a forest nor enlarges its pickle.
_TREES: WeakKeyDictionary[Model, TreeList] = WeakKeyDictionary()


def trees_of(model: Model, template: Callable[[], FittedTree]) -> TreeList:
    """`template` gives an unfitted tree of the right kind."""
    if model not in _TREES:
        blank = template()
        models = (model.with_term(BaggedTerm(model.forest.with_trees([tree]))) for tree in model.forest.trees)
        _TREES[model] = TreeList(
            type(blank)(blank.forest, int(own.forest.trees[0].seed)).adopt(Fit(own)) for own in models
        )
    return _TREES[model]


def with_trees(model: Model, trees: Iterable[FittedTree]) -> Model:
    """The model with other trees, which must have been grown for the same columns and target."""
    trees, forest = list(trees), model.forest
    if not trees or not all(isinstance(tree, FittedTree) for tree in trees):
        raise TypeError("estimators_ must be one or more trees from the estimators_ of weald's forests.")
    for index, tree in enumerate(trees):
        same_columns = tree.model_.schema is model.schema or tree.model_.schema == model.schema
        if difference := tree.model_.difference_from(model) if same_columns else "columns or levels":
            raise ValueError(f"Tree {index} differs from this forest in its {difference}.")
    grown, own = [tree.model_.forest.trees[0] for tree in trees], {id(tree.nodes) for tree in forest.trees}
    # Trees from elsewhere may share these seeds, and yet have seen other rows.
    are_own = all(id(tree.nodes) in own for tree in grown)
    sampling = getattr(model.terms[0], "sampling", None) if are_own else None
    return model.with_term(BaggedTerm(forest.with_trees(grown), sampling=sampling))
