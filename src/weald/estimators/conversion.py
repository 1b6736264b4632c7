"""Turns a fitted scikit-learn forest into one of ours, through its public attributes."""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from weald.estimators import forests
from weald.estimators.out_of_bag import OUT_OF_BAG
from weald.estimators.parameters import CRITERION_ALIASES
from weald.estimators.plain import PlainForest
from weald.estimators.targets import default_names
from weald.forest.forest import Forest
from weald.forest.settings import CLASS_CRITERIA, REGRESSION_CRITERIA
from weald.forest.tree import Tree
from weald.forest.tree_arrays import LEAF, TreeArrays, from_arrays
from weald.model.model import Model
from weald.model.outputs import Outputs
from weald.tables.schema import Schema

_COUNTERPARTS: dict[type, Any] = {
    ensemble.RandomForestRegressor: forests.RandomForestRegressor,
    ensemble.RandomForestClassifier: forests.RandomForestClassifier,
    ensemble.ExtraTreesRegressor: forests.ExtraTreesRegressor,
    ensemble.ExtraTreesClassifier: forests.ExtraTreesClassifier,
}


def from_sklearn(fitted: Any) -> PlainForest:
    """The weald forest with the same parameters, trees and predictions. The original is not changed."""
    criterion = _check_convertible(fitted)
    schema, outputs = _schema_of(fitted), _outputs_of(fitted)
    # Medians and clipped values cannot be worked out again from the leaves.
    keep_splits = criterion == "absolute_error" or fitted.monotonic_cst is not None
    trees = [_convert(tree.tree_, outputs, keep_splits) for tree in fitted.estimators_]
    converted = _COUNTERPARTS[type(fitted)](**deepcopy(fitted.get_params(deep=False)))
    converted.model_ = Model(
        schema, outputs, (Forest(trees, schema.level_counts, criterion, fitted.n_outputs_),)
    )
    vars(converted).update(
        {name: deepcopy(getattr(fitted, name)) for name in OUT_OF_BAG if hasattr(fitted, name)}
    )
    return converted


def _check_convertible(fitted: Any) -> str:
    """Returns the criterion that the trees were grown with."""
    kind = type(fitted)
    if kind not in _COUNTERPARTS:  # A subclass may predict in its own way.
        raise TypeError(
            f"from_sklearn takes scikit-learn's own {', '.join(known.__name__ for known in _COUNTERPARTS)}, "
            f"not {kind.__module__}.{kind.__name__}. From a pipeline or a search, pass the forest inside it."
        )
    check_is_fitted(fitted, "estimators_")
    categorical = getattr(fitted, "is_categorical_", None)
    if categorical is not None:
        names = np.array(_schema_of(fitted).names)[categorical].tolist()
        raise ValueError(
            f"The categorical_features {names} cannot be carried over exactly: scikit-learn groups their "
            "levels anew at each split, and weald orders them once for each tree. Fit a weald forest instead."
        )
    criteria = {CRITERION_ALIASES.get(tree.criterion, tree.criterion) for tree in fitted.estimators_}
    if len(criteria) != 1 or not criteria <= {*REGRESSION_CRITERIA, *CLASS_CRITERIA}:
        raise ValueError(f"The trees must share one built-in criterion, but they have {criteria}.")
    return criteria.pop()


def _schema_of(fitted: Any) -> Schema:
    names = fitted.feature_names_in_.tolist() if hasattr(fitted, "feature_names_in_") else None
    booleans, empty = np.zeros((2, fitted.n_features_in_), bool)
    return Schema(names, booleans, empty, {})


def _outputs_of(fitted: Any) -> Outputs:
    names = default_names(fitted.n_outputs_)
    if not is_classifier(fitted):
        return Outputs(names)
    return Outputs(names, tuple(map(np.copy, fitted.classes_ if len(names) > 1 else [fitted.classes_])))


def _convert(tree: Any, outputs: Outputs, keep_splits: bool) -> Tree:
    if tuple(tree.n_classes) != (outputs.n_classes or (1,) * len(outputs.names)):
        raise ValueError(
            "The trees have different classes or outputs, as a warm_start on other labels leaves."
        )
    order = _preorder(tree.children_left, tree.children_right)
    shape = TreeArrays(
        np.maximum(tree.feature[order], LEAF),
        widened_thresholds(tree.threshold[order]),
        tree.missing_go_to_left[order].astype(bool),
        np.empty(0),
        _values(tree.value[order], outputs),
        tree.n_node_samples[order],
        tree.weighted_n_node_samples[order],
        np.maximum(tree.impurity[order], 0.0),
    )
    return from_arrays(shape, np.empty(0, np.int32), 0, keep_splits)


def _preorder(lefts: np.ndarray, rights: np.ndarray) -> np.ndarray | slice:
    """Only trees that were grown best first are in another order."""
    splits = np.flatnonzero(lefts != LEAF)
    if (lefts[splits] == splits + 1).all():
        return slice(None)
    edges = np.tile(splits, 2), np.append(lefts[splits], rights[splits])
    graph = csr_array((np.ones(2 * len(splits)), edges), shape=(len(lefts), len(lefts)))
    return csgraph.depth_first_order(graph, 0, return_predecessors=False)


def _values(padded: np.ndarray, outputs: Outputs) -> np.ndarray:
    """(nodes, outputs, most classes) as (nodes, width)."""
    if not outputs.classes:
        return padded[:, :, 0]
    if len(outputs.classes) == 1:
        return padded[:, 0] if outputs.width > 1 else padded[:, 0, 1:].sum(axis=1, keepdims=True)
    return np.hstack([padded[:, output, :count] for output, count in enumerate(outputs.n_classes)])


def widened_thresholds(thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the largest double that is at most it once rounded to float32."""
    nearest = thresholds.astype(np.float32)
    with np.errstate(over="ignore"):
        below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    # A double exactly halfway rounds to whichever neighbour is even.
    return np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))
