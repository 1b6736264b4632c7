"""A forest's trees, each as a fitted estimator of its own."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn, Self
from weakref import WeakKeyDictionary

import numpy as np

from weald.estimators.base import Classifier, Estimator, FitOptions, Regressor
from weald.estimators.structure import TreeStructure
from weald.insight.tree_plot import plot_tree
from weald.insight.trees import Node, TreeReader, tree_text
from weald.model.model import Model


class FittedTree(Estimator):
    """It takes the tables that its forest takes, and predicts in the same labels and units."""

    n_jobs = None

    @classmethod
    def holding(cls, model: Model) -> Self:
        tree = cls()
        tree.model_ = model
        return tree

    def _fit(self, options: FitOptions, X: Any, y: Any, sample_weight: Any) -> None:
        raise TypeError("A forest's tree cannot be fitted by itself. Fit a forest with n_estimators=1.")

    @property
    def criterion(self) -> str:
        return self._model.forests[0].criterion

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


def trees_of(model: Model) -> TreeList:
    if model not in _TREES:
        forest, kind = model.forests[0], ClassificationTree if model.outputs.classes else RegressionTree
        singles = (
            replace(model.with_forests((forest.with_trees([tree]),)), notes={}) for tree in forest.trees
        )
        _TREES[model] = TreeList(map(kind.holding, singles))
    return _TREES[model]


def target_difference(model: Model, other: Model) -> str | None:
    """What keeps the leaves of two plain forests from being averaged, if anything does."""
    ours, theirs = model.outputs, other.outputs
    agreements = {
        "task": bool(ours.classes) == bool(theirs.classes),
        "number of outputs": len(ours.names) == len(theirs.names),
        "classes": all(map(np.array_equal, ours.classes, theirs.classes)),
        "criterion": model.forests[0].criterion == other.forests[0].criterion,
        "log target": model.link == other.link,
    }
    return next((name for name, agrees in agreements.items() if not agrees), None)


def with_trees(model: Model, trees: Iterable[FittedTree]) -> Model:
    """The model with other trees, which must have been grown for the same columns and target."""
    trees, forest = list(trees), model.forests[0]
    if not trees or not all(isinstance(tree, FittedTree) for tree in trees):
        raise TypeError("estimators_ must be one or more trees from the estimators_ of weald's forests.")
    for index, tree in enumerate(trees):
        same_columns = tree.model_.schema is model.schema or tree.model_.schema == model.schema
        if difference := target_difference(tree.model_, model) if same_columns else "columns or levels":
            raise ValueError(f"Tree {index} differs from this forest in its {difference}.")
    grown = [tree.model_.forests[0].trees[0] for tree in trees]
    return model.with_forests((forest.with_trees(grown),))
