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

from weald.kernels.layouts.trees import Node
from weald.kernels.structs import Bytes, Floats, Int, Ints, Kernel, Longs, Span, Struct, Word, Words

ROW_MARK = 2.0**-27
MOST_MARKED = 2**26  # Weight and count both stay exact below this.
BATCH = 320  # Candidates scored at a time: few enough to stay in the first-level cache.
MOST_BINS = 2**15 - 16
PADDING = 32  # Lanes read and write a little past the end of a list.

GAPS_RIGHT, GAPS_LEFT, RISING, FALLING, COARSE = 1, 2, 4, 8, 16
ASPECT_BITS = 5


class Column(Struct):
    ranks: Bytes  # 1, 2 or 4 bytes each, and 3 to spare.
    size_shift: Int
    direction: Int  # RISING, FALLING or 0.
    has_gaps: bool  # If so, rank 0 is the gap.
    exact: bool  # Never binned.
    zero_rank: Int  # Sparse: the rank of rows that are not listed.
    values: Floats  # Of each rank.
    rows: Ints  # Sparse: the row of each rank, ascending.


class Category(Struct):
    """A column of level codes. Each tree rewrites it into ranks in an order of its own."""

    feature: int
    n_levels: int  # With the unseen level.
    codes: Bytes


class Block(Struct):
    """The table, or room for a compact copy of a subtree's rows."""

    capacity: int
    columns: Span[Column]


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


class Run(Struct):
    first: int  # In the sample's ranks.
    length: int
    offset: int  # Of its pairs, in the grower's `pairs`.


class Sample(Struct):
    """One column's ranks for the rows under search."""

    ranks: Ints
    size: int
    low: int
    high: int
    runs: Span[Run]


class Task(Struct):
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


class Ranker(Struct):
    """Scratch space for renumbering and sorting ranks."""

    local: Ints
    distinct: Ints
    bitmap: Longs
    before: Ints
    order: Ints


class Medians(Struct):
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
    blocks: Span[Block]
    categories: Span[Category]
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
    stack: Span[Task]
    heap: Span[Task]
    pure_rows: Ints  # The row of `values` that each class's pure leaves share.
    n_nodes: int
    n_value_rows: int

    # The node in progress.
    task: Task
    columns: Span[Column]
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
    whole: Sample
    part: Sample
    picked: Ints
    positions: Ints  # Sparse: each row's place in the node, or -1.
    ranker: Ranker
    medians: Medians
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
    nodes: Span[Node]
    values: Floats
    level_ranks: Ints
    counts: Ints  # These four are by node while a tree grows.
    weights: Floats
    impurities: Floats
    numbers: Floats
