"""The state of the grower, in one part for each job, and of boosting around it.

Glossary:
    rank       A value's place among its column's distinct values. Trees are grown on ranks.
    tally      A row's weight. Whole weights also carry ROW_MARK, so one sum gives weight and row count.
    plane      One number per row that is added up on each side of a cut: the tally, a weighted target,
               or the weight of one class. Planes are handled in pairs.
    run        The rows that contribute to one pair of planes. Rows are kept sorted by class, so each
               row is in one run however many classes there are.
    cut        The highest rank that goes left.
    tag        A column's index, shifted left by FLAG_BITS, and the flags below.
    candidate  A tag, a cut, and each plane's sum on the left.
"""

from weald.jit.structs import Bytes, Embedded, Floats, Int, Ints, Kernel, Longs, Span, Struct, Word, Words
from weald.kernels.layouts.nodes import TreeNode

ROW_MARK = 2.0**-27
MOST_MARKED = 2**26  # Weight and count both stay exact below this.
BATCH = 320  # Candidates scored at a time: few enough to stay in the first-level cache.
MOST_BINS = 2**15 - 16
GROUP, GROUP_CUTS = 4, 32  # The columns that the quick search takes at a time, and their cuts in one pass.
PULL_BINS = 128
MOST_SAMPLED = 2**13  # The quick search's whole numbers are too coarse for more rows.

MISSING_RIGHT, MISSING_LEFT, RISING, FALLING, COARSE = 1, 2, 4, 8, 16  # COARSE: the cut is a bin's edge.
FLAG_BITS = 5


class RankColumn(Struct):
    ranks: Bytes  # 1, 2 or 4 bytes each, and 3 to spare.
    size_shift: Int
    direction: Int  # RISING, FALLING or 0.
    has_missing: bool  # If so, rank 0 stands for a missing value.
    exact: bool  # Never binned.
    zero_rank: Int  # Sparse: the rank of rows that are not listed.
    values: Floats  # Of each rank.
    rows: Ints  # Sparse: the row of each rank, ascending.


class CategoryCodes(Struct):
    """A column of level codes. Each tree rewrites it into ranks in an order of its own."""

    feature: int
    n_levels: int  # With the unseen level.
    offset: int  # Of its table, in a tree's `level_ranks`.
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
    offset: int  # Of its pairs, in the sample's `pairs`.


class RankSample(Struct):
    """One column's ranks for the rows under search."""

    ranks: Ints
    size: int
    low: int
    high: int
    pairs: Floats  # Two planes of each row, one run after another.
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
    tag: int
    cut: int
    threshold: float  # Or the ranks on either side of a best cut: see `splitter._find_neighbours`.
    n_left: int
    middle_value: float


class SortScratch(Struct):
    """For renumbering and sorting ranks."""

    local: Ints  # Each key's place among the distinct keys.
    distinct: Ints
    bitmap: Longs  # All zeros between uses.
    before: Ints  # How many bits are set before each word of the bitmap.
    starts: Ints  # Where each distinct key goes in `order`.
    order: Ints


class MedianLists(Struct):
    """The node's rows in order of each target, and a linked list through them."""

    target_ranks: Embedded[RankSample]
    places: Ints
    targets: Floats
    weights: Floats
    next: Ints
    previous: Ints


class LevelScratch(Struct):
    """For ordering one categorical column. Each list has an entry for each level."""

    counts: Floats
    tallies: Floats
    means: Floats
    shuffled: Ints
    keys: Ints


class GrowerSettings(Struct):
    max_depth: int
    min_split: int
    min_leaf: int
    min_weight_share: float
    min_decrease: float
    max_leaves: int  # 0 grows depth first.
    max_features: int
    tree_features: int
    max_bins: int
    least_copied_impurity: float  # A purer node has too small a subtree to gain from a copy of its ranks.
    grid_cuts: int  # 0 draws one cut at random.
    attempts: int
    midpoints: bool  # Cuts are the best ones, and not drawn.
    monotonic: bool
    keep_splits: bool  # Record splits' statistics too, where the leaves' do not imply them.


class GrowerData(Struct):
    """The training rows."""

    blocks: Span[RankBlock]
    categories: Span[CategoryCodes]
    has_missing: bool  # Whether any column has.
    row_order: Ints  # Optional: the rows sorted by class.
    row_weights: Floats  # Optional.
    marked: bool  # Whether tallies carry ROW_MARK.
    rounder: float  # Adding and subtracting it strips a tally's marks.
    targets: Floats  # One target of every row after another.
    n_targets: int
    n_outputs: int
    width: int  # Numbers per leaf.
    by_class: bool  # Whether each class has a plane.
    centred: bool  # Whether a node measures its targets from its first row's.
    unit: float  # The targets were divided by this.
    impurity_unit: float
    balance_labels: Ints  # Optional: outputs by rows. Classes are balanced within each bag.


class TreeState(Struct):
    """The tree in progress."""

    bag: Bag
    class_draws: Floats  # How often each class is in the bag.
    random: Word
    root_weight: float
    order: Ints  # Of the columns.
    row_lists: Ints  # Two, which partitions write to in turn.
    payloads: Floats  # Tallies and targets, in the order of the row lists.
    list_length: int
    stack: Span[NodeRecord]
    heap: Span[NodeRecord]
    splits: Ints  # The nodes that wait for their thresholds.
    pure_rows: Ints  # The row of `values` that each class's pure leaves share.
    n_nodes: int
    n_value_rows: int


class NodeState(Struct):
    """The rows of the node in progress, and their sums."""

    columns: Span[RankColumn]
    rows: Ints
    payload: Floats
    positions: Ints  # Sparse: each training row's place in the node, or -1.
    picked: Ints  # The places of the rows that go into the grower's `part`,
    picked_ranks: Ints  # and their ranks.
    totals: Floats  # Of each plane.
    classes: Ints  # Of each plane.
    n_planes: int
    count_plane: int  # Without marks, rows are counted in a plane of their own.
    n_runs: int
    n_drawn: int  # The columns of `order` up to here are drawn, or known to be constant.
    means: Floats
    weight: float
    origin: float
    impurity: float
    pure: bool


class CandidateCuts(Struct):
    """The candidates that wait to be scored, and the histogram that they come from."""

    count: int
    capacity: int  # The most that one column may add at once.
    stride: int
    left: Floats  # Planes by `stride`.
    cuts: Ints
    tags: Ints
    thresholds: Floats
    best_left: Floats  # The winner's sums.
    binning: bool  # Whether columns may be binned,
    binned: bool  # and whether any was.
    cells: Floats  # The histogram, all zeros between uses.
    row_cells: Ints  # Each row's cell.
    running_sums: Floats  # Of each plane, where the rows are sorted instead. All zeros between uses.


class QuickState(Struct):
    """The rows that the quick search looks at, a group of their columns, and the best cut so far."""

    size: int
    rows: Ints  # The node's own, or `drawn_rows`.
    drawn_rows: Ints  # These five are a sample's.
    weights: Floats
    targets: Floats
    drawn_weight: float
    spread: float  # The sum of weight times distance from the mean.

    terms: Ints  # See `node_samples`.
    count_bits: int
    low_bits: int  # Of the count and the weight.
    total: int  # Of the terms,
    weight: int  # and of their weights.
    least_weight: int  # Of a side, where rows are not counted.
    unit: float  # What a term's distance of 1 stands for, at a rounded weight of 1.
    classes: Ints  # Of each row.
    class_ends: Ints  # The terms' running sum at the end of each class,
    right_ends: Ints  # and the same on the right of each cut.

    group: Ints
    tile: Ints
    cuts: Ints
    thresholds: Floats  # Of drawn cuts.
    steps: Ints  # For each lane: which of its column's cuts it has,
    marks: Ints  # where that lies in the column's range, in 128ths,
    halves: Ints  # which half of the group its column is in,
    precedence: Ints  # how it fares in a tie,
    offsets: Ints  # and how many steps it lies from a cut that is refined.
    score_eight_cuts: Kernel
    score_one_cut: Kernel
    score_one_column: Kernel
    found: int  # Their result, as a key: the bits of a gain.
    pulls: Floats  # These five are for `sample_cuts`.
    even_pull: float
    lowest_cut: int
    highest_cut: int
    bins: Floats  # All zeros between uses.
    key: int  # These three are the best cut's.
    tag: int
    cut: int


class GrowerOutput(Struct):
    """One tree after another. Each span is moved past a tree when it is done."""

    sizes: Longs  # Three for each tree: its nodes, its records of statistics, and its rows of values.
    nodes: Span[TreeNode]
    values: Floats
    level_ranks: Ints
    counts: Ints  # These four are by node while a tree grows.
    weights: Floats
    impurities: Floats
    numbers: Floats


class Grower(Struct):
    """All that one thread needs to grow trees."""

    summarise: Kernel  # These differ between forests.
    search: Kernel
    pick: Kernel
    order_levels: Kernel
    summarise_fully: Kernel  # The same as the first two, unless those are the quick search's.
    search_fully: Kernel
    seeds: Words
    stop: Bytes
    settings: Embedded[GrowerSettings]
    data: Embedded[GrowerData]
    tree: Embedded[TreeState]
    current: NodeRecord
    node: Embedded[NodeState]
    whole: Embedded[RankSample]  # All the node's rows.
    part: Embedded[RankSample]  # Some of them, and a stand-in for the others.
    candidates: Embedded[CandidateCuts]
    quick: Embedded[QuickState]
    sorter: Embedded[SortScratch]
    medians: Embedded[MedianLists]
    levels: Embedded[LevelScratch]
    output: Embedded[GrowerOutput]


SQUARED_LOSS, LOGISTIC_LOSS, SOFTMAX_LOSS = range(3)
MEAN_DRAWN_WEIGHT = 16
CLASS_LANES = 8  # A row of several classes is padded to a multiple of this.


class BoostingJob(Struct):
    """Adds rounds to a chain. The trees, with their final leaves, are left in the grower's output."""

    grower: Grower  # Each round overwrites its targets and row weights.
    grow: Kernel
    seeds: Words  # One for each round to add.
    loss: int
    width: int
    stride: int  # The width with its padding.
    rate: float
    damping: float  # Added to each leaf's Hessian.
    longest_step: float
    draws: float  # A tree is grown on about so many rows.

    columns: Span[RankColumn]  # With level codes, not a tree's ranks of them.
    level_offsets: Ints  # Of each feature's table in a tree's `level_ranks`, or -1 if it is numeric.
    latest: Span[GrowerOutput]  # One: the grower's output as it stood at the start of this round's tree.
    values: Floats  # Softmax: the leaves' steps, which take the place of the grower's `values`.
    truth: Floats  # A number, or the index of a class.
    weights: Floats  # 0 for the rows that are held out.
    estimates: Floats  # Numbers, the second class's odds, or each class's probability.
    gradients: Floats  # Under softmax, the gradient for the row's own class,
    hessians: Floats  # and the sum of the Hessian's diagonal.
    mixtures: Floats  # Softmax: for each round, a number for each class.
    drawn_rows: Ints
    chances: Floats  # Of each drawn row.

    rows: Ints  # A node is a range of this list.
    right_rows: Ints  # Those that go right, while a node is partitioned.
    ranks: Ints
    ranges: Ints  # Each node's start and end.
    column_ranks: Ints  # Sparse: one column's rank for every row, less its rank of zero.
    leaf_gradients: Floats  # Softmax: these three have an entry for each class.
    leaf_hessians: Floats
    leaf_factors: Floats
