"""A tree as scikit-learn's parallel arrays, for code that walks `tree_`."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from weald.forest.forest import leaves_in_preorder, paths_in
from weald.forest.tree_arrays import LEAF, depths_of, impurity_decreases
from weald.model.model import Model
from weald.tables.features import column_of

_UNDEFINED = -2  # A leaf's feature and threshold.


def path_matrix(model: Model, X: Any, n_jobs: int | None) -> tuple[Any, np.ndarray]:
    """Rows by nodes, with a 1 for each node on the way to a row's leaves, and each tree's first column."""
    passed, bounds, firsts = paths_in(model.forest, model.schema.encode(X), n_jobs)
    kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    bounds = bounds.astype(np.int32) if len(passed) < 2**31 else bounds  # Or SciPy would widen `passed`.
    return kind((np.ones(len(passed), np.intp), passed, bounds), (len(bounds) - 1, firsts[-1])), firsts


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
