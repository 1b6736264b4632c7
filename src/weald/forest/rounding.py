"""Shortens the numbers in trees, so that they compress well."""

import numpy as np

from weald.forest.forest import Forest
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
            nodes["number"][leaves] = _multiples(nodes["number"][leaves], grain)
        impurities = np.ldexp(_multiples(fractions, 2.0**-_IMPURITY_BITS), exponents)
        return tree._replace(nodes=nodes, values=_multiples(tree.values, grain), impurities=impurities)

    return forest.with_trees(list(map(shortened, forest.trees)))


def _multiples(numbers: np.ndarray, grain: float) -> np.ndarray:
    return np.round(numbers / grain) * grain + 0.0  # Minus zero is zero.


def with_short_thresholds(forest: Forest, features: Features) -> Forest:
    """Each threshold stays between the same two values of these dense rows, so they reach the same leaves."""
    nodes = np.concatenate([tree.nodes.view(np.uint8) for tree in forest.trees]).view(
        forest.trees[0].nodes.dtype
    )
    splits = np.flatnonzero(is_split(nodes["test"]))
    tested = feature_of(nodes["test"][splits]).astype(np.min_scalar_type(len(forest.level_counts)))
    by_feature = np.split(splits[tested.argsort(kind="stable")], np.bincount(tested).cumsum()[:-1])
    for feature, own in enumerate(by_feature):
        if forest.level_counts[feature]:
            nodes["number"][own] = np.floor(nodes["number"][own]) + 0.5
        elif len(own):
            nodes["number"][own] = _shortest_between(column_of(features, feature), nodes["number"][own])
    each = np.split(nodes, np.cumsum([len(tree.nodes) for tree in forest.trees])[:-1])
    return forest.with_trees([tree._replace(nodes=own) for tree, own in zip(forest.trees, each, strict=True)])


def _shortest_between(column: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Each moves by less than half of its gap, to a multiple of the greatest power of two that allows that."""
    values = np.unique(column[np.isfinite(column)]).astype(np.float64)
    unders, overs = np.append(np.nan, values), np.append(values, np.nan)
    with np.errstate(all="ignore"):
        grains = np.ldexp(0.25, np.frexp(overs - unders)[1])
        gaps = values.searchsorted(thresholds, "right")
        short = np.round(thresholds / grains[gaps]) * grains[gaps]
        short = np.where(short < unders[gaps], short + grains[gaps], short)
        short = np.where(short >= overs[gaps], short - grains[gaps], short)
    return np.where((unders[gaps] <= short) & (short < overs[gaps]), short + 0.0, thresholds)
