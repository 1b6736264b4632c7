"""What only a single averaged forest can do: show its trees, one by one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from weald.estimators.base import Classifier, Estimator
from weald.estimators.out_of_bag import OUT_OF_BAG
from weald.estimators.structure import path_matrix
from weald.estimators.trees import (
    ClassificationTree,
    FittedTree,
    RegressionTree,
    categorical_columns,
    trees_of,
    with_trees,
)
from weald.forest.forest import leaves_in_preorder
from weald.forest.settings import draw_bag


class Ensemble(Estimator):
    _one_tree: ClassVar[dict[str, Any]] = {
        "n_estimators": 1,
        "bootstrap": False,
        "max_samples": None,
        "class_weight": None,
        "oob_score": False,
        "warm_start": False,
    }

    def predict_trees(self, X: Any) -> np.ndarray:
        """Each tree's own prediction, as (rows, trees), with a last axis if there are several outputs."""
        model = self._model
        return model.outputs.decide(
            model.link(model.forests[0].predict_trees(model.schema.encode(X), self.n_jobs))
        )

    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf that each row reaches in each tree: (rows, trees)."""
        model = self._model
        return leaves_in_preorder(model.forests[0], model.schema.encode(X), self.n_jobs)

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """A sparse matrix marking the nodes that each row passes, and the column where each tree starts."""
        return path_matrix(self._model, X, self.n_jobs)

    @property
    def estimators_(self) -> list[FittedTree]:
        """The trees. Assigning a list of trees replaces them."""
        return trees_of(self._model, lambda: self.estimator)

    @estimators_.setter
    def estimators_(self, trees: list[FittedTree]) -> None:
        earlier, model = self._model, with_trees(self._model, trees)
        own = {id(tree.nodes) for tree in earlier.forests[0].trees}
        if earlier.lineage and earlier.samplings and all(id(t.nodes) in own for t in model.forests[0].trees):
            model = replace(model, lineage=earlier.lineage.keeping(model.forests))
        elif model.lineage:  # Trees from elsewhere may share these seeds, and yet have seen other rows.
            model = replace(model, lineage=replace(model.lineage, samplings=()))
        self.model_ = model
        for name in OUT_OF_BAG:
            self.__dict__.pop(name, None)

    def __len__(self) -> int:
        return len(self._model.forests[0].trees)

    def __bool__(self) -> bool:
        return True  # Otherwise Python would ask for the length, which an unfitted forest lacks.

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[FittedTree]:
        return iter(self.estimators_)

    @property
    def estimator(self) -> FittedTree:
        """An unfitted tree with this forest's parameters, which grows on all the rows that it is given."""
        changes = {name: value for name, value in self._one_tree.items() if name in vars(self)}
        kind = ClassificationTree if isinstance(self, Classifier) else RegressionTree
        return kind(clone(self).set_params(**changes))

    @property
    def estimator_(self) -> FittedTree:
        """`estimator`, once the forest is fitted."""
        if not self.__sklearn_is_fitted__():
            raise AttributeError("estimator_ is only there once the forest is fitted.")
        return self.estimator

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """Which columns are categories. None if there is none."""
        return categorical_columns(self._model.schema)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree was grown on, ascending, with repeats."""
        if not self._model.samplings:
            raise AttributeError(
                "estimators_samples_ is known only if all the trees were grown on the same rows, "
                "and not for converted or merged forests."
            )
        trees, sampling = self._model.forests[0].trees, self._model.samplings[0]
        bag, rows = sampling.new_bag(), np.arange(sampling.n_rows, dtype=np.int32)
        return [np.repeat(rows, draw_bag(bag, tree.seed)) for tree in trees]
