"""A forest's trees, each as a fitted estimator of its own."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, NoReturn, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import clone

from weald.estimators.base import Classifier, Estimator, Regressor
from weald.estimators.tree_structure import TreeStructure
from weald.insight.tree_plot import plot_tree
from weald.insight.tree_text import Node, TreeReader, tree_text
from weald.model.model import Model
from weald.model.terms import BaggedTerm
from weald.tables.schema import Schema
from weald.training.recipe import Fit


def categorical_columns(schema: Schema) -> np.ndarray | None:
    categorical = np.bincount(schema.sources, schema.level_counts) > 0
    return categorical if categorical.any() else None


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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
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
    sampling = (
        getattr(model.terms[0], "sampling", None) if all(id(tree.nodes) in own for tree in grown) else None
    )
    return model.with_term(BaggedTerm(forest.with_trees(grown), sampling=sampling))
