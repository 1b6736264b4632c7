"""What only a single averaged forest can do: show its trees, one by one."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone

from weald.estimators.base import Estimator
from weald.estimators.out_of_bag import OUT_OF_BAG
from weald.estimators.structure import path_matrix
from weald.estimators.trees import FittedTree, trees_of, with_trees
from weald.forest.paths import leaves_in_preorder
from weald.forest.settings import draw_bag


class Ensemble(Estimator):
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
        forest = self._model.forests[0]
        paths = [
            path_matrix(ends, forest.outline(index).rights) for index, ends in enumerate(self.apply(X).T)
        ]
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    @property
    def estimators_(self) -> list[FittedTree]:
        """The trees. Assigning a list of trees replaces them."""
        return trees_of(self._model)

    @estimators_.setter
    def estimators_(self, trees: list[FittedTree]) -> None:
        own = {id(tree.nodes) for tree in self._model.forests[0].trees}
        self.model_ = with_trees(self._model, trees)
        all_own = all(id(tree.nodes) in own for tree in self.model_.forests[0].trees)
        for name in OUT_OF_BAG if all_own else (*OUT_OF_BAG, "_sampling_used"):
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
    def estimator_(self) -> Self:
        """An unfitted forest that grows one tree like these, on all the rows that it is given."""
        if not self.__sklearn_is_fitted__():
            raise AttributeError("estimator_ is only there once the forest is fitted.")
        single = {"n_estimators": 1, "bootstrap": False, "max_samples": None, "oob_score": False}
        return clone(self).set_params(**{name: single[name] for name in single.keys() & self.get_params()})

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """Which columns are categories. None if there is none."""
        schema = self._model.schema
        categorical = np.bincount(schema.sources, schema.level_counts) > 0
        return categorical if categorical.any() else None

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree was grown on, ascending, with repeats."""
        trees, sampling = self._model.forests[0].trees, vars(self).get("_sampling_used")
        if sampling is None:
            raise AttributeError(
                "estimators_samples_ is known only if this estimator grew all its trees on the same rows, "
                "and not once they are loaded, converted or merged."
            )
        bag, rows = sampling.new_bag(), np.arange(sampling.n_rows, dtype=np.int32)
        return [np.repeat(rows, draw_bag(bag, tree.seed)) for tree in trees]
