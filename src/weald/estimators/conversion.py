"""Turns a fitted scikit-learn forest into one of ours, through its public attributes."""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from weald.estimators.forests import COUNTERPARTS
from weald.estimators.parameters import CRITERION_ALIASES
from weald.estimators.plain import OUT_OF_BAG, PlainForest
from weald.forest.forest import Forest
from weald.forest.settings import CLASS_CRITERIA, REGRESSION_CRITERIA
from weald.forest.tree import Tree
from weald.forest.tree_arrays import LEAF, TreeArrays, from_arrays
from weald.model.model import Model
from weald.model.terms import BaggedTerm
from weald.tables.schema import Schema
from weald.tasks.classification import Classification
from weald.tasks.regression import Regression
from weald.tasks.targets import default_names
from weald.tasks.task import Task

_COUNTERPARTS: dict[type, Any] = {getattr(ensemble, kind.__name__): kind for kind in COUNTERPARTS}


def from_sklearn(fitted: Any) -> PlainForest:
    """The weald forest with the same parameters, trees and predictions. The original is not changed."""
    criterion = _check_convertible(fitted)
    schema, task = _schema_of(fitted), _task_of(fitted)
    # Medians and clipped values cannot be worked out again from the leaves.
    keep_splits = criterion == "absolute_error" or fitted.monotonic_cst is not None
    trees = [_convert(tree.tree_, task, keep_splits) for tree in fitted.estimators_]
    converted = _COUNTERPARTS[type(fitted)](**deepcopy(fitted.get_params(deep=False)))
    forest = Forest(trees, schema.level_counts, criterion, fitted.n_outputs_)
    converted.model_ = Model(schema, task, (BaggedTerm(forest),))
    for name in vars(fitted).keys() & OUT_OF_BAG:
        setattr(converted, name, deepcopy(getattr(fitted, name)))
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


def _task_of(fitted: Any) -> Task:
    names = default_names(fitted.n_outputs_)
    if not is_classifier(fitted):
        return Regression(names)
    classes = fitted.classes_ if len(names) > 1 else [fitted.classes_]
    return Classification(names, classes=tuple(map(np.copy, classes)))


def _convert(tree: Any, task: Task, keep_splits: bool) -> Tree:
    counts = task.n_classes if isinstance(task, Classification) else (1,) * task.width
    if tuple(tree.n_classes) != counts:
        raise ValueError("The trees have different classes or outputs, from a warm_start on other labels.")
    order = _preorder(tree.children_left, tree.children_right)
    values = np.hstack([tree.value[order, target, :count] for target, count in enumerate(counts)])
    if isinstance(task, Classification) and task.width == 1:  # Only the second class has a score.
        values = values[:, 1:].sum(axis=1, keepdims=True)
    shape = TreeArrays(
        np.maximum(tree.feature[order], LEAF),
        widened_thresholds(tree.threshold[order]),
        tree.missing_go_to_left[order].astype(bool),
        np.empty(0),
        values,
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


def widened_thresholds(thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the largest double that is at most it once rounded to float32."""
    nearest = thresholds.astype(np.float32)
    with np.errstate(over="ignore"):
        below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    # A double exactly halfway rounds to whichever neighbour is even.
    return np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))
