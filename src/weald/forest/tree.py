"""One fitted tree, in the form that is quickest to walk and smallest to keep."""

from typing import NamedTuple

import numpy as np


class Tree(NamedTuple):
    """Statistics are kept for the leaves alone, in the order of `nodes`, and `numbers` is then empty.

    Where the leaves' do not imply the splits' (medians, clipped values), they are kept for every node.
    """

    nodes: np.ndarray  # Of `TreeNode`.
    values: np.ndarray  # (rows, width). Leaves name a row. No rows if the width is 1.
    level_ranks: np.ndarray  # int32: for each categorical feature, its levels' ranks and the unseen level's.
    counts: np.ndarray  # Distinct training rows. These three have the narrowest type that is exact.
    weights: np.ndarray
    impurities: np.ndarray
    numbers: np.ndarray  # Each node's `number` if it were a leaf.
    seed: int  # Redraws its bag.

    def values_of(self, numbers: np.ndarray) -> np.ndarray:
        """The values that leaves' numbers stand for, with a last axis of the tree's width."""
        return self.values[numbers.astype(np.intp)] if len(self.values) else numbers[..., None]


def level_offsets(level_counts: np.ndarray) -> np.ndarray:
    """Where each feature's table starts in a tree's `level_ranks`, or -1 if the feature is numeric.

    A table has an entry for each level, and a last one for unseen levels.
    """
    lengths = np.where(level_counts, level_counts + 1, 0)
    return np.where(level_counts, lengths.cumsum() - lengths, -1)


def narrowed(numbers: np.ndarray) -> np.ndarray:
    """A copy of numbers that are not negative, as small whole numbers if that loses nothing."""
    highest = numbers.max(initial=0)
    if highest < 2**32 and highest == int(highest):
        whole = numbers.astype(np.min_scalar_type(int(highest)))
        if (whole == numbers).all():
            return whole
    return numbers.copy()
