"""A tree as parallel arrays in preorder, with every node's statistics: what other libraries read."""

import math
from typing import NamedTuple

import numpy as np

from weald.forest.settings import CLASS_CRITERIA
from weald.forest.tree import Tree, narrowed
from weald.kernels import kernel
from weald.kernels.layouts.nodes import TreeNode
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
    kernel("traversal.list_preorder")(
        Preorder(nodes=nodes, order=order, stack=np.empty(len(nodes) + 1, np.int32))
    )
    return order


def places_in(order: np.ndarray) -> np.ndarray:
    """The inverse of a permutation."""
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order))
    return places


def link_nodes(tests: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes from their tests and numbers in preorder, and the index that each was given."""
    is_split = tests != 0
    open_branches = 1 + np.cumsum(2 * is_split.view(np.int8) - 1)
    if not len(tests) or open_branches[-1] != 0 or open_branches[:-1].min(initial=1) < 1:
        raise ValueError("The splits and leaves do not form a tree.")
    nodes, order = np.empty(len(tests), TreeNode.dtype), np.empty(len(tests), np.int32)
    stack = np.empty(len(tests) + 1, np.int32)
    kernel("traversal.link_preorder")(
        Preorder(nodes=nodes, order=order, is_split=is_split.view(np.uint8), stack=stack)
    )
    nodes["test"][order], nodes["number"][order] = tests, numbers
    return nodes, order


def add_up(nodes: np.ndarray, of_leaves: np.ndarray) -> np.ndarray:
    """For each node, the sum over its leaves. `of_leaves` has a row for each, in the order of `nodes`."""
    columns = np.zeros((len(nodes), *of_leaves.shape[1:]))
    columns[nodes["test"] == 0] = of_leaves
    kernel("traversal.add_up")(SubtreeSums(nodes=nodes, columns=columns, width=columns[0].size))
    return columns


def node_weights(tree: Tree) -> np.ndarray:
    """In the order of `nodes`."""
    return tree.weights.astype(np.float64) if len(tree.numbers) else add_up(tree.nodes, tree.weights)


def _node_statistics(tree: Tree, criterion: str, n_outputs: int) -> tuple[np.ndarray, ...]:
    """Values, counts, weights and impurities in the order of `nodes`."""
    nodes = tree.nodes
    if len(tree.numbers):
        return (
            tree.values_of(tree.numbers),
            tree.counts.astype(np.intp),
            node_weights(tree),
            tree.impurities.astype(np.float64),
        )
    is_leaf = nodes["test"] == 0
    values, weights, gains, _ = merge_leaves(tree, criterion, n_outputs)
    # A node's loss is its leaves' losses plus what each split below it gained.
    gains[is_leaf] = tree.impurities * weights[is_leaf]
    kernel("traversal.add_up")(SubtreeSums(nodes=nodes, columns=gains, width=1))
    return values, add_up(nodes, tree.counts).astype(np.intp), weights, np.maximum(gains, 0.0) / weights


def to_arrays(tree: Tree, criterion: str, n_outputs: int) -> TreeArrays:
    order = preorder(tree.nodes)
    tests, is_split = tree.nodes["test"][order], tree.nodes["test"][order] != 0
    return TreeArrays(
        (tests >> 1).astype(np.intp) - 1,
        np.where(is_split, tree.nodes["number"][order], 0.0),
        (tests & 1).astype(bool),
        np.where(is_split, places_in(order)[tree.nodes["left"][order] + is_split], LEAF),
        *(statistic[order] for statistic in _node_statistics(tree, criterion, n_outputs)),
    )


def from_arrays(shape: TreeArrays, level_ranks: np.ndarray, seed: int, keep_splits: bool) -> Tree:
    """The reverse of `to_arrays`. It does not read `rights`."""
    is_split, width = shape.features != LEAF, shape.values.shape[1]
    kept = np.ones(len(is_split), bool) if keep_splits else ~is_split
    numbers = shape.values[:, 0] if width == 1 else np.cumsum(kept) - 1.0
    tests = np.where(is_split, 2 * (shape.features + 1) + shape.missing_left, 0)
    nodes, order = link_nodes(tests, np.where(is_split, shape.thresholds, numbers))
    places = places_in(order)
    places = places[kept[places]]
    return Tree(
        nodes,
        shape.values[kept] if width > 1 else np.empty((0, 1)),
        level_ranks,
        narrowed(shape.counts[places]),
        narrowed(shape.weights[places]),
        narrowed(shape.impurities[places]),
        numbers[places] if keep_splits else np.empty(0),
        seed,
    )


def impurity_decreases(tree: Tree, criterion: str, n_outputs: int, n_features: int) -> np.ndarray:
    """How much each feature's splits lowered the tree's impurity."""
    if not len(tree.numbers):
        merged = merge_leaves(tree, criterion, n_outputs, n_features)
        return merged.feature_gains / merged.weights[0]
    _, _, weights, impurities = _node_statistics(tree, criterion, n_outputs)
    losses, is_split = weights * impurities, tree.nodes["test"] != 0
    lefts, features = tree.nodes["left"][is_split], (tree.nodes["test"][is_split] >> 1) - 1
    gains = np.maximum(losses[is_split] - losses[lefts] - losses[lefts + 1], 0.0)
    return np.bincount(features, gains, n_features) / weights[0]


def pruned(tree: Tree, criterion: str, n_outputs: int, alpha: float) -> Tree:
    """Minimal cost-complexity pruning: each leaf costs its share of the impurity, plus `alpha`."""
    values, counts, weights, impurities = _node_statistics(tree, criterion, n_outputs)
    kept = np.empty(len(tree.nodes), np.uint8)
    costs = weights * impurities / weights[0] + alpha
    kernel("traversal.prune")(Pruning(nodes=tree.nodes, costs=costs, kept=kept))
    order = preorder(tree.nodes)
    order = order[kept[order] > 0]
    tests = tree.nodes["test"][order] * (kept[order] == 2)
    statistics = (statistic[order] for statistic in (values, counts, weights, impurities))
    shape = TreeArrays((tests >> 1) - 1, tree.nodes["number"][order], tests & 1, np.empty(0), *statistics)
    return from_arrays(shape, tree.level_ranks, tree.seed, keep_splits=bool(len(tree.numbers)))


class _Statistics(NamedTuple):
    """In the order of `nodes`. A gain is a fall in weight times impurity, and 0 at a leaf."""

    values: np.ndarray
    weights: np.ndarray
    gains: np.ndarray
    feature_gains: np.ndarray


def merge_leaves(tree: Tree, criterion: str, n_outputs: int, n_features: int = 0) -> _Statistics:
    """For a tree that keeps its leaves' statistics alone. Give `n_features` to have gains by feature."""
    size, width = len(tree.nodes), tree.values.shape[1]
    merged = _Statistics(np.empty((size, width)), np.empty(size), np.zeros(size), np.zeros(n_features))
    job = SplitStatistics(
        nodes=tree.nodes,
        leaf_weights=tree.weights.astype(np.float64),
        value_rows=tree.values,
        width=width,
        logarithmic=criterion in ("poisson", "entropy"),
        two_classes=criterion in CLASS_CRITERIA and width == 1,
        scale=1 / (n_outputs * (math.log(2) if criterion == "entropy" else 1)),
        splits=np.empty(size, np.int32),
        leaves=np.empty(size, np.int32),
        entropies=np.empty(size),
        **merged._asdict(),
    )
    kernel("traversal.merge_leaves")(job)
    return merged
