"""The way from a tree's root to each node, with nodes numbered in preorder."""

import numpy as np

from weald.forest.forest import Forest
from weald.forest.outline import LEAF, places_in, preorder
from weald.tables.features import Features


def parents_of(rights: np.ndarray) -> np.ndarray:
    """Each node's parent, from an outline's right children. The root is its own."""
    parents, splits = np.zeros(len(rights), np.intp), np.flatnonzero(rights != LEAF)
    parents[splits + 1] = parents[rights[splits]] = splits
    return parents


def depths_of(rights: np.ndarray) -> np.ndarray:
    """Each node's distance from the root. Every pass doubles the stride, so deep trees need few."""
    above, depths = parents_of(rights), np.minimum(np.arange(len(rights)), 1)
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


def paths_to(leaves: np.ndarray, rights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes from the root to each of `leaves`, end to end, and where each path starts or ends."""
    parents, bounds = parents_of(rights), np.append(0, np.cumsum(depths_of(rights)[leaves] + 1))
    nodes, slots, at = np.zeros(bounds[-1], np.int32), bounds[1:] - 1, leaves
    while len(at):
        nodes[slots] = at
        climbing = at != 0
        slots, at = slots[climbing] - 1, parents[at[climbing]]
    return nodes, bounds
