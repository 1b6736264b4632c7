"""The statistics of a tree's splits, worked out from those of its leaves."""

import math
from typing import NamedTuple

import numpy as np

from weald.forest.settings import CLASS_CRITERIA
from weald.forest.tree import Tree
from weald.kernels.layouts.gains import Merges
from weald.kernels.native import kernel


class Merged(NamedTuple):
    """In the order of `nodes`. A gain is a fall in weight times impurity, and 0 at a leaf."""

    values: np.ndarray
    weights: np.ndarray
    gains: np.ndarray
    feature_gains: np.ndarray


def merge_leaves(tree: Tree, criterion: str, n_outputs: int, n_features: int = 0) -> Merged:
    """For a tree that keeps its leaves' statistics alone. Give `n_features` to have gains by feature."""
    size, width = len(tree.nodes), tree.values.shape[1]
    merged = Merged(np.empty((size, width)), np.empty(size), np.zeros(size), np.zeros(n_features))
    job = Merges(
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
    kernel("gains.merge_leaves")(job)
    return merged
