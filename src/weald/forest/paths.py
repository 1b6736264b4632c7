"""The way from a tree's root to each node, with nodes numbered in preorder."""

import numpy as np

from weald.forest.forest import Forest
from weald.forest.tree_arrays import LEAF, places_in, preorder, right_children
from weald.kernels import kernel
from weald.kernels.layouts.tree_jobs import DecisionPaths
from weald.tables.features import Features


def parents_of(rights: np.ndarray) -> np.ndarray:
    """Each node's parent, from the `rights` of `TreeArrays`. The root is its own."""
    parents, splits = np.zeros(len(rights), np.intp), np.flatnonzero(rights != LEAF)
    parents[splits + 1] = parents[rights[splits]] = splits
    return parents


def depths_of(rights: np.ndarray) -> np.ndarray:
    """Each node's distance from the root."""
    return _depths(parents_of(rights))


def _depths(parents: np.ndarray) -> np.ndarray:
    """Every pass doubles the stride, so deep trees need few."""
    above, depths = parents, np.minimum(np.arange(len(parents)), 1)
    while above.any():
        depths, above = depths + depths[above], above[above]
    return depths


def leaves_in_preorder(forest: Forest, features: Features, n_jobs: int | None) -> np.ndarray:
    """Where each row ends in each tree: (rows, trees)."""
    leaves = forest.leaves(features, n_jobs)
    places = np.empty(leaves.shape[::-1], np.intp)
    for tree, found, row in zip(forest.trees, leaves.T, places, strict=True):
        places_in(preorder(tree.nodes)).take(found, out=row)
    return places.T


def paths_in(forest: Forest, features: Features, n_jobs: int | None) -> tuple[np.ndarray, ...]:
    """Every row's nodes end to end, where each row's start or end, and each tree's first node.

    Nodes are numbered on from one tree to the next.
    """
    firsts = np.cumsum([0, *(len(tree.nodes) for tree in forest.trees)])
    if firsts[-1] >= 2**31:
        raise ValueError(f"The trees have {firsts[-1]:,} nodes, too many to list together. Ask each tree.")
    leaves = leaves_in_preorder(forest, features, n_jobs).T
    parents = [parents_of(right_children(tree.nodes, preorder(tree.nodes))) for tree in forest.trees]
    depths = list(map(_depths, parents))
    bounds = np.append(0, np.cumsum(sum(map(np.take, depths, leaves)) + len(leaves)))
    passed, cursors = np.empty(bounds[-1], np.int32), bounds[:-1].copy()
    job = DecisionPaths(cursors=cursors, passed=passed)
    for index, ends in enumerate(leaves):
        job.set(leaves=ends, parents=parents[index], depths=depths[index], first_node=firsts[index])
        kernel("traversal.write_paths")(job)
    return passed, bounds, firsts
