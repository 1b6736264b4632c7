"""The state of one chain of boosting rounds."""

from weald.kernels.layouts.growing import Column, Grower
from weald.kernels.structs import Floats, Ints, Kernel, Span, Struct, Words

MEAN_DRAWN_WEIGHT = 16
CLASS_LANES = 8  # A row of several classes is padded to a multiple of this.


class Chain(Struct):
    """A row's slope is its truth less its estimate, and its curvature the loss's second derivative."""

    grower: Grower  # Each round overwrites its targets and row weights.
    grow: Kernel
    seeds: Words  # One for each round to add.
    are_classes: bool
    width: int
    stride: int  # The width with its padding.
    rate: float
    damping: float  # Added to each leaf's curvature.
    longest_step: float
    draws: float  # About so many rows shape a tree.

    columns: Span[Column]  # With level codes, not a tree's ranks of them.
    first_levels: Ints  # Where each feature's table starts in `level_ranks`, or -1 if it is numeric.
    level_ranks: Ints  # Of the tree in progress.
    truth: Floats  # A number, or the index of a class.
    weights: Floats  # 0 for the rows that are held out.
    estimates: Floats  # Numbers, the second class's odds, or each class's probability.
    slopes: Floats  # With several classes, these two are summed over them, without their signs.
    curvatures: Floats
    mixtures: Floats  # Several classes: for each round, a number for each class.

    rows: Ints  # A node is a range of this list.
    spare_rows: Ints
    ranks: Ints
    ranges: Ints  # Each node's start and end.
    column_ranks: Ints  # Sparse: one column spelled out.
    sums: Floats

    # Results, one tree's leaves after another's.
    steps: Floats
    counts: Ints
    covers: Floats
