"""The grower's state.

Glossary:
    rank       A value's place among its column's distinct values. Trees are grown on ranks.
    tally      A row's weight. Whole weights also carry ROW_MARK, so one sum gives weight and row count.
    plane      One number per row that is added up on each side of a cut: the tally, a weighted target,
               or the weight of one class. Planes are handled two at a time.
    run        The rows that contribute to one pair of planes. Rows are kept sorted by class, so each
               row is in one run however many classes there are.
    cut        The highest rank that goes left.
    aspect     A column's index and how it is being looked at: see the flags below.
    candidate  An aspect, a cut, and each plane's sum on the left.
"""

from weald.jit.structs import Bytes, Floats, Int, Ints, Kernel, Longs, Span, Struct, Word, Words
from weald.kernels.layouts.nodes import TreeNode

ROW_MARK = 2.0**-27
MOST_MARKED = 2**26  # Weight and count both stay exact below this.
BATCH = 320  # Candidates scored at a time: few enough to stay in the first-level cache.
MOST_BINS = 2**15 - 16
PADDING = 32  # Lanes read and write a little past the end of a list.

MISSING_RIGHT, MISSING_LEFT, RISING, FALLING, COARSE = 1, 2, 4, 8, 16
ASPECT_BITS = 5


class RankColumn(Struct):
    ranks: Bytes  # 1, 2 or 4 bytes each, and 3 to spare.
    size_shift: Int
    direction: Int  # RISING, FALLING or 0.
    has_missing: bool  # If so, rank 0 is the gap.
    exact: bool  # Never binned.
    zero_rank: Int  # Sparse: the rank of rows that are not listed.
    values: Floats  # Of each rank.
    rows: Ints  # Sparse: the row of each rank, ascending.


class CategoryCodes(Struct):
    """A column of level codes. Each tree rewrites it into ranks in an order of its own."""

    feature: int
    n_levels: int  # With the unseen level.
    codes: Bytes


class RankBlock(Struct):
    """The table, or room for a compact copy of a subtree's rows."""

    capacity: int
    columns: Span[RankColumn]


class Bag(Struct):
    """Draws one tree's rows."""

    seed: Word
    n_units: int  # Rows, or groups of rows.
    draws: int  # 0 takes every row once.
    replace: bool
    cumulative: Floats  # Optional: the running total of the units' chances.
    groups: Ints  # Optional: each row's unit.
    unit_counts: Ints
    counts: Ints  # Result: how often each row was drawn.


class RowRun(Struct):
    first: int  # In the sample's ranks.
    length: int
    offset: int  # Of its pairs, in the grower's `pairs`.


class RankSample(Struct):
    """One column's ranks for the rows under search."""

    ranks: Ints
    size: int
    low: int
    high: int
    runs: Span[RowRun]


class NodeRecord(Struct):
    """A node in the making: a range of the row list."""

    node: int
    start: int
    size: int
    depth: int
    side: int  # Which of the two row lists holds it.
    block: int
    n_constant: int  # So many columns at the front of `order` are constant here.
    floor: float
    ceiling: float
    # Its best split:
    gain: float
    aspect: int
    cut: int
    threshold: float  # Of a best cut, the bits hold the ranks on either side: see `search._find_neighbours`.
    n_left: int
    middle_value: float


class SortScratch(Struct):
    """Scratch space for renumbering and sorting ranks."""

    local: Ints
    distinct: Ints
    bitmap: Longs
    before: Ints
    order: Ints


class MedianLists(Struct):
    """The node's rows in order of each target, and a linked list through them."""

    places: Ints
    targets: Floats
    weights: Floats
    next: Ints
    previous: Ints


class Grower(Struct):
    """All that one thread needs to grow trees."""

    # The steps that differ between forests.
    summarise: Kernel
    search: Kernel
    pick: Kernel
    order_levels: Kernel

    # Settings.
    max_depth: int
    min_split: int
    min_leaf: int
    min_weight_share: float
    min_decrease: float
    max_leaves: int  # 0 grows depth first.
    max_features: int
    tree_features: int
    max_bins: int
    grid_cuts: int  # 0 draws one cut at random.
    attempts: int
    midpoints: bool  # Cuts are the best ones, and not drawn.
    monotonic: bool
    by_class: bool
    centred: bool
    keep_splits: bool  # Record splits' statistics too, where the leaves' do not imply them.
    marked: bool
    rounder: float  # Adding and subtracting it strips a tally's marks.

    # Data.
    bag: Bag
    blocks: Span[RankBlock]
    categories: Span[CategoryCodes]
    row_order: Ints
    row_weights: Floats  # Optional.
    targets: Floats  # One plane of training rows after another.
    n_targets: int
    n_outputs: int
    width: int  # Numbers per leaf.
    unit: float  # The targets were divided by this.
    impurity_unit: float
    balance_labels: Ints  # Optional: outputs by rows. Classes are balanced within each bag.
    class_draws: Floats
    stop: Bytes

    # The tree in progress.
    random: Word
    root_weight: float
    order: Ints
    row_lists: Ints  # Two, which partitions write to in turn.
    payloads: Floats  # Tallies and targets, in the order of the row lists.
    list_length: int
    stack: Span[NodeRecord]
    heap: Span[NodeRecord]
    pure_rows: Ints  # The row of `values` that each class's pure leaves share.
    n_nodes: int
    n_value_rows: int

    # The node in progress.
    task: NodeRecord
    columns: Span[RankColumn]
    rows: Ints
    payload: Floats
    pairs: Floats
    totals: Floats
    means: Floats
    classes: Ints  # Of each plane.
    n_planes: int
    count_plane: int  # Without marks, rows are counted in a plane of their own.
    n_runs: int
    weight: float
    origin: float
    impurity: float
    pure: bool
    whole: RankSample
    part: RankSample
    picked: Ints
    positions: Ints  # Sparse: each row's place in the node, or -1.
    ranker: SortScratch
    medians: MedianLists
    cells: Floats  # A histogram, all zeros between uses.
    places: Ints  # Each row's cell.
    level_sums: Floats
    binning: bool
    binned: bool

    # Candidates.
    capacity: int
    stride: int
    n_candidates: int
    left: Floats
    cuts: Ints
    aspects: Ints
    thresholds: Floats
    best_left: Floats

    # Results, one tree after another.
    seeds: Words
    sizes: Longs  # Per tree: nodes, records and rows of values.
    nodes: Span[TreeNode]
    values: Floats
    level_ranks: Ints
    counts: Ints  # These four are by node while a tree grows.
    weights: Floats
    impurities: Floats
    numbers: Floats


MEAN_DRAWN_WEIGHT = 16
CLASS_LANES = 8  # A row of several classes is padded to a multiple of this.


class BoostingJob(Struct):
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

    columns: Span[RankColumn]  # With level codes, not a tree's ranks of them.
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
