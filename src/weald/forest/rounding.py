"""Shortens the numbers in trees, so that they compress well."""

import numpy as np

from weald.arithmetic import nearest_multiples
from weald.forest.forest import Forest
from weald.forest.threads import map_on_threads
from weald.forest.tree import Tree
from weald.kernels.layouts.nodes import feature_of, is_leaf, is_split
from weald.tables.features import Features, column_of

_IMPURITY_BITS = 8


def with_short_leaves(forest: Forest, grain: float) -> Forest:
    """Leaves become multiples of `grain`, a power of two. Impurities keep two or three digits."""

    def shortened(tree: Tree) -> Tree:
        nodes, fractions, exponents = tree.nodes.copy(), *np.frexp(tree.impurities.astype(np.float64))
        if forest.width == 1:
            leaves = is_leaf(nodes["test"])
            nodes["number"][leaves] = nearest_multiples(nodes["number"][leaves], grain)
        impurities = np.ldexp(nearest_multiples(fractions, 2.0**-_IMPURITY_BITS), exponents)
        return tree._replace(nodes=nodes, values=nearest_multiples(tree.values, grain), impurities=impurities)

    return forest.with_trees(list(map(shortened, forest.trees)))


def with_short_thresholds(forest: Forest, features: Features, threads: int) -> Forest:
    """Each threshold stays between the same two values of these dense rows, so they reach the same leaves."""
    nodes = np.concatenate([tree.nodes.view(np.uint8) for tree in forest.trees]).view(
        forest.trees[0].nodes.dtype
    )
    splits = np.flatnonzero(is_split(nodes["test"]))
    tested = feature_of(nodes["test"][splits]).astype(np.min_scalar_type(len(forest.level_counts)))
    by_feature = np.split(splits[tested.argsort(kind="stable")], np.bincount(tested).cumsum()[:-1])

    def shorten(feature: int) -> np.ndarray:
        thresholds = nodes["number"][by_feature[feature]]
        if forest.level_counts[feature] or not len(thresholds):
            return np.floor(thresholds) + 0.5
        return _shortest_between(column_of(features, feature), thresholds)

    for own, short in zip(by_feature, map_on_threads(shorten, range(len(by_feature)), threads), strict=True):
        nodes["number"][own] = short
    each = np.split(nodes, np.cumsum([len(tree.nodes) for tree in forest.trees])[:-1])
    return forest.with_trees([tree._replace(nodes=own) for tree, own in zip(forest.trees, each, strict=True)])


def _shortest_between(column: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Each moves to a nearby multiple of a power of two that is about a third of its gap."""
    values = np.unique(column[np.isfinite(column)]).astype(np.float64)
    unders, overs = np.append(np.nan, values), np.append(values, np.nan)
    with np.errstate(all="ignore"):
        grains = np.ldexp(0.25, np.frexp(overs - unders)[1])
        gaps = values.searchsorted(thresholds, "right")
        grain, under, over = grains[gaps], unders[gaps], overs[gaps]
        short = nearest_multiples(thresholds, grain)
        short += grain * (short < under) - grain * (short >= over)
    return np.where((under <= short) & (short < over), short + 0.0, thresholds)
