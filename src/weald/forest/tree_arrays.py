"""A tree as parallel arrays in preorder, with every node's statistics: what other libraries read."""

import math
from typing import NamedTuple

import numpy as np

from weald.forest.settings import CLASS_CRITERIA
from weald.forest.tree import Tree, narrowed
from weald.kernels import kernel
from weald.kernels.layouts import nodes as encoding
from weald.kernels.layouts.nodes import TreeNode, feature_of, is_leaf, is_split
from weald.kernels.layouts.tree_jobs import Preorder, Pruning, SplitStatistics, SubtreeSums

LEAF = -1


class TreeArrays(NamedTuple):
    """A split's left child is the next node. A categorical feature's threshold is on the tree's ranks."""

    features: np.ndarray  # LEAF at a leaf.
    thresholds: np.ndarray
    missing_left: np.ndarray
    rights: np.ndarray  # LEAF at a leaf.
    values: np.ndarray  # (nodes, width)
    counts: np.ndarray
    weights: np.ndarray
    impurities: np.ndarray


def preorder(nodes: np.ndarray) -> np.ndarray:
    """The index in `nodes` of each place in preorder."""
    order = np.empty(len(nodes), np.int32)
    job = Preorder(nodes=nodes, order=order, stack=np.empty(len(nodes) + 1, np.int32))
    kernel("traversal.list_preorder")(job)
    return order


def places_in(order: np.ndarray) -> np.ndarray:
    """The inverse of a permutation."""
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order))
    return places


def right_children(nodes: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each place in preorder, the place of its right child, or LEAF."""
    splits = is_split(nodes["test"][order])
    return np.where(splits, places_in(order)[nodes["left"][order] + splits], LEAF)


def parents_of(rights: np.ndarray) -> np.ndarray:
    """Each node's parent, from the `rights` of `TreeArrays`. The root is its own."""
    parents, splits = np.zeros(len(rights), np.intp), np.flatnonzero(rights != LEAF)
    parents[splits + 1] = parents[rights[splits]] = splits
    return parents


def depths_of(rights: np.ndarray) -> np.ndarray:
    """Each node's distance from the root. Every pass doubles the stride, so deep trees need few."""
    above, depths = parents_of(rights), np.minimum(np.arange(len(rights)), 1)
    while above.any():
        depths, above = depths + depths[above], above[above]
    return depths


def link_nodes(tests: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes from their tests and numbers in preorder, and the index that each was given."""
    splits = is_split(tests)
    open_branches = 1 + np.cumsum(2 * splits.view(np.int8) - 1)
    if not len(tests) or open_branches[-1] != 0 or open_branches[:-1].min(initial=1) < 1:
        raise ValueError("The splits and leaves do not form a tree.")
    nodes, order = np.empty(len(tests), TreeNode.dtype), np.empty(len(tests), np.int32)
    job = Preorder(nodes=nodes, order=order, is_split=splits.view(np.uint8))
    job.reserve({"stack": len(nodes) + 1})
    kernel("traversal.link_preorder")(job)
    nodes["test"][order], nodes["number"][order] = tests, numbers
    return nodes, order


def add_up(nodes: np.ndarray, of_leaves: np.ndarray) -> np.ndarray:
    """For each node, the sum over its leaves. `of_leaves` has a row for each, in the order of `nodes`."""
    columns = np.zeros((len(nodes), *of_leaves.shape[1:]))
    columns[is_leaf(nodes["test"])] = of_leaves
    kernel("traversal.add_up")(SubtreeSums(nodes=nodes, columns=columns, width=columns[0].size))
    return columns


def node_weights(tree: Tree) -> np.ndarray:
    """In the order of `nodes`."""
    return tree.weights.astype(np.float64) if len(tree.numbers) else add_up(tree.nodes, tree.weights)


def _merge_leaves(tree: Tree, criterion: str, n_outputs: int, n_features: int = 0) -> SplitStatistics:
    """Every node's value, weight and gain, for a tree that keeps its leaves' statistics alone.

    A gain is a fall in weight times impurity, and 0 at a leaf. Give `n_features` to have gains by feature.
    """
    size, width = len(tree.nodes), tree.values.shape[1]
    job = SplitStatistics(
        nodes=tree.nodes,
        leaf_weights=tree.weights.astype(np.float64),
        value_rows=tree.values,
        width=width,
        logarithmic=criterion in ("poisson", "entropy"),
        two_classes=criterion in CLASS_CRITERIA and width == 1,
        scale=1 / (n_outputs * (math.log(2) if criterion == "entropy" else 1)),
        values=np.empty((size, width)),
        weights=np.empty(size),
        gains=np.zeros(size),
        feature_gains=np.zeros(n_features),
    )
    job.reserve({"splits": size, "leaves": size, "entropies": size})
    kernel("traversal.merge_leaves")(job)
    return job


def _node_statistics(tree: Tree, criterion: str, n_outputs: int) -> tuple[np.ndarray, ...]:
    """Values, counts, weights and impurities in the order of `nodes`."""
    if len(tree.numbers):
        counts, impurities = tree.counts.astype(np.intp), tree.impurities.astype(np.float64)
        return tree.values_of(tree.numbers), counts, node_weights(tree), impurities
    nodes, leaves = tree.nodes, is_leaf(tree.nodes["test"])
    merged = _merge_leaves(tree, criterion, n_outputs)
    values, weights, gains = map(merged.get, ("values", "weights", "gains"))
    # A node's loss is its leaves' losses plus what each split below it gained.
    gains[leaves] = tree.impurities * weights[leaves]
    kernel("traversal.add_up")(SubtreeSums(nodes=nodes, columns=gains, width=1))
    return values, add_up(nodes, tree.counts).astype(np.intp), weights, np.maximum(gains, 0.0) / weights


def to_arrays(tree: Tree, criterion: str, n_outputs: int) -> TreeArrays:
    order = preorder(tree.nodes)
    tests = tree.nodes["test"][order]
    return TreeArrays(
        feature_of(tests).astype(np.intp),
        np.where(is_split(tests), tree.nodes["number"][order], 0.0),
        encoding.missing_goes_left(tests),
        right_children(tree.nodes, order),
        *(statistic[order] for statistic in _node_statistics(tree, criterion, n_outputs)),
    )


def from_arrays(arrays: TreeArrays, level_ranks: np.ndarray, seed: int, keep_splits: bool) -> Tree:
    """The reverse of `to_arrays`. It does not read `rights`."""
    splits, width = arrays.features != LEAF, arrays.values.shape[1]
    kept = np.ones(len(splits), bool) if keep_splits else ~splits
    numbers = arrays.values[:, 0] if width == 1 else np.cumsum(kept) - 1.0
    tests = np.where(splits, encoding.split_test(arrays.features, arrays.missing_left), encoding.LEAF_TEST)
    nodes, order = link_nodes(tests, np.where(splits, arrays.thresholds, numbers))
    places = places_in(order)
    places = places[kept[places]]
    return Tree(
        nodes,
        arrays.values[kept] if width > 1 else np.empty((0, 1)),
        level_ranks,
        narrowed(arrays.counts[places]),
        narrowed(arrays.weights[places]),
        narrowed(arrays.impurities[places]),
        numbers[places] if keep_splits else np.empty(0),
        seed,
    )


def impurity_decreases(tree: Tree, criterion: str, n_outputs: int, n_features: int) -> np.ndarray:
    """How much each feature's splits lowered the tree's impurity."""
    if not len(tree.numbers):
        merged = _merge_leaves(tree, criterion, n_outputs, n_features)
        return merged.get("feature_gains") / merged.get("weights")[0]
    _, _, weights, impurities = _node_statistics(tree, criterion, n_outputs)
    losses, splits = weights * impurities, is_split(tree.nodes["test"])
    lefts, features = tree.nodes["left"][splits], feature_of(tree.nodes["test"][splits])
    gains = np.maximum(losses[splits] - losses[lefts] - losses[lefts + 1], 0.0)
    return np.bincount(features, gains, n_features) / weights[0]


def pruned(tree: Tree, criterion: str, n_outputs: int, alpha: float) -> Tree:
    """Minimal cost-complexity pruning: each leaf costs its share of the impurity, plus `alpha`."""
    values, counts, weights, impurities = _node_statistics(tree, criterion, n_outputs)
    kept = np.empty(len(tree.nodes), np.uint8)
    costs = weights * impurities / weights[0] + alpha
    kernel("traversal.prune")(Pruning(nodes=tree.nodes, costs=costs, kept=kept))
    order = preorder(tree.nodes)
    order = order[kept[order] > 0]
    tests = np.where(kept[order] == 2, tree.nodes["test"][order], encoding.LEAF_TEST)
    splits = feature_of(tests), tree.nodes["number"][order], encoding.missing_goes_left(tests), np.empty(0)
    statistics = (statistic[order] for statistic in (values, counts, weights, impurities))
    arrays = TreeArrays(*splits, *statistics)
    return from_arrays(arrays, tree.level_ranks, tree.seed, keep_splits=bool(len(tree.numbers)))
