"""Joins fitted forests into one."""

from collections.abc import Iterable

import numpy as np
from sklearn.base import clone

from weald.estimators.plain import PlainForest
from weald.forest.forest import Forest
from weald.forest.tree import Tree
from weald.model.model import Model
from weald.model.terms import BaggedTerm
from weald.tables.schema import Schema


def merge(models: Iterable[PlainForest]) -> PlainForest:
    """One forest with the trees of all, so each model counts in proportion to its number of trees.

    They need the same columns, target, classes and criterion. Their rows and levels may differ. The result
    has the first one's class and parameters, and no out-of-bag figures or intervals.
    """
    if isinstance(models, PlainForest):
        raise TypeError("merge takes a list of forests, such as merge([first, second]).")
    models = list(models)
    if not models:
        raise ValueError("There is nothing to merge: pass one or more fitted forests.")
    for index, forest in enumerate(models):
        _check_mergeable(index, forest, models[0])
    first = models[0]._model
    schema = Schema.union(forest._model.schema for forest in models)
    trees = [tree for index, forest in enumerate(models) for tree in _recoded(index, forest._model, schema)]
    joined = Forest(trees, schema.level_counts, first.forest.criterion, len(first.task.names))
    merged = clone(models[0]).set_params(n_estimators=len(trees))
    merged.model_ = Model(schema, first.task, (BaggedTerm(joined),))
    return merged


def _check_mergeable(index: int, forest: PlainForest, first: PlainForest) -> None:
    if not isinstance(forest, PlainForest) or forest._model.leaf_rows is not None:
        raise TypeError(
            "Only weald's random, extra-trees and subspace forests can be merged, "
            f"and model {index} is a {type(forest).__module__}.{type(forest).__name__}."
        )
    schema, expected = forest._model.schema, first._model.schema
    if (schema.named, schema.names) != (expected.named, expected.names):
        raise ValueError(f"Model {index} does not have the columns of model 0, in the same order.")
    if difference := forest._model.difference_from(first._model):
        raise ValueError(f"Model {index} differs from model 0 in its {difference}.")


def _recoded(index: int, model: Model, schema: Schema) -> list[Tree]:
    """The model's trees, reading the levels of a wider schema. Levels new to a tree count as unseen."""
    forest, own = model.forest, model.schema
    if own == schema:
        return forest.trees
    for position in range(schema.n_columns):
        old, new = own.column(position), schema.column(position)
        if (old.parts, bool(old.levels)) != (new.parts, bool(new.levels)):
            raise ValueError(
                f"Model {index} reads the column {old.name!r} otherwise than the rest: it was empty, "
                "or its dates varied in fewer calendar parts. Fit that model on more rows."
            )
    places: list[int] = []
    for feature, first in forest.level_tables.tolist():
        old, new = own.column(own.sources[feature]), schema.column(own.sources[feature])
        places += [first + code for code in (*map(old.codes.code_of, new.levels), old.codes.unseen)]
    chosen = np.array(places, np.intp)
    return [tree._replace(level_ranks=tree.level_ranks[chosen]) for tree in forest.trees]
