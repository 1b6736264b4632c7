"""The structs of the kernels that send rows down trees: `routing`, `permuting` and `quantiles`."""

from weald.jit.structs import Bytes, Embedded, Floats, Int, Ints, Longs, Singles, Span, Struct
from weald.kernels.layouts.nodes import TreeNode

BLOCK = 512  # Rows that descend a tree together, once their nodes have few.
MOST_WAITING = 64  # Below so many levels, rows join a block however many they are.


class TreeView(Struct):
    nodes: Span[TreeNode]
    values: Floats
    level_ranks: Ints


class LevelTable(Struct):
    """Where a categorical feature's entries start in each tree's `level_ranks`."""

    feature: int
    first: int


class Descent(Struct):
    """Rows on their way down one tree, and those that have reached a leaf, in no particular order."""

    rows: Ints
    at: Ints  # Twice the index of each one's node.
    numbers: Floats  # These two are what that node holds.
    tests: Ints
    offsets: Ints  # Of the cell that it reads.
    groups: Ints  # When permuting: the group of features that comes from a donor.
    arrived_rows: Ints
    arrived_nodes: Ints
    arrived_numbers: Floats
    arrived_groups: Ints

    def make_room(self, n_rows: int) -> None:
        self.reserve(dict.fromkeys(self.fields, n_rows), zeroed=True)


class WaitingRows(Struct):
    """A right child's rows, while its sibling's go down."""

    node: int
    start: int
    spare: int
    size: int


class PathStep(Struct):
    """A tree has one for each node, in the order of its paths of zeros."""

    cell: Int  # The feature that the step's node reads, plus 1, or 0 at a leaf.
    node: Int
    place: Int  # The step of the node that has this step's index.


class Walk(Struct):
    """Routes a tile of rows through trees.

    Row r's feature f is `tile[r * row_step + f * feature_step]`.
    """

    trees: Span[TreeView]
    tile: Floats
    singles: Singles  # Optional: takes the place of `tile`.
    entry_starts: Longs  # Optional: these three are sparse rows, as CSR.
    entry_features: Ints
    entries: Floats
    zero_paths: Span[PathStep]  # For those: one tree's after another.
    n_rows: int
    row_step: int
    feature_step: int
    level_tables: Span[LevelTable]
    level_offsets: Ints  # Or the same by feature, with -1 for a number.
    levels: Ints  # Room for the rows' level codes, one categorical feature after another.
    bags: Bytes  # Optional: a bit per tree and training row. A tree skips the rows in its bag.
    first_row: int  # Of the tile, among the training rows.
    width: int  # Numbers per leaf.
    sums: Floats  # Optional result: leaf values added over the trees.
    votes: Ints  # With bags: how many trees each row went through.
    leaves: Ints  # Optional result: rows by trees.
    inverse_step: int  # 2**32 over `row_step`, rounded up, which spares a division.
    lists: Ints  # Room for the tile's rows, twice.
    waiting: Span[WaitingRows]
    coming: TreeView  # The next tree, which is fetched into the cache meanwhile.
    n_fetched: int  # Bytes.
    descent: Embedded[Descent]


PAIRS_PER_ROW = 8  # A row and its donors fill one vector.
MOST_DONORS = PAIRS_PER_ROW - 1
SHUFFLE_BLOCK = 128  # Rows that go down a tree together.
MOST_DETOURS = 2048  # At least a block's worth of vectors.


class Shuffle(Struct):
    """How each row's score changes when one group of features comes from another row, a donor.

    The walk's tile holds one feature after another. A row's donors are the rows after it. The pair of a row
    and its k-th donor is `row * PAIRS_PER_ROW + k`. A cell is a row and a group whose score changes.
    """

    walk: Walk
    n_rows: int
    n_donors: int
    n_groups: int
    groups: Ints  # At feature + 1. `n_groups` for a feature that stays in place, and at 0.
    are_features: bool  # Whether each feature is the group of its own number.
    voters: Bytes  # Optional: trees by rows, with bit k set if the tree scores the row with its k-th donor.
    bits: Ints  # 1, 2, 4 and so on.
    scales: Floats  # Rows by donors: the weight of one tree.
    scores: Floats  # Result: rows by donors by width, with nothing shuffled.
    cell_numbers: Ints  # Rows by groups: 0, or the cell's number. They count from 1 as they are found.
    cells: Ints  # Result: each cell's place in `cell_numbers`.
    n_cells: int
    changes: Floats  # Result: cells by donors by width.
    leaves: Floats  # The number in each row's own leaf.
    rows: Ints  # A block's rows that are still on their own paths,
    nodes: Ints  # and the node that each is at.
    parted: Ints  # Rows by groups + 1 by lanes: the `stamp`, if that donor has left the row's path.
    stamp: int  # New for each block and tree, so that `parted` need not be cleared.
    detours: Embedded[Descent]  # Its rows are pairs.
    tested_groups: Ints  # Of the node that each detour is at.


WORD_SHIFT = 5  # Bitmaps use 32 bits of each word, so that no arithmetic on a word overflows.


class LeafGrouping(Struct):
    """Lists one tree's training rows leaf by leaf."""

    leaves: Ints  # Each row's node.
    weights: Floats
    starts: Ints  # Result, from zeros: node i's rows are `members[starts[i] : starts[i + 1]]`.
    members: Ints  # Result: ascending within each leaf.
    totals: Floats  # Result, from zeros: each node's weight.
    running: Floats  # Optional result: the weight of each member and of those before it in its leaf.


class QuantilePooling(Struct):
    """Finds quantiles of the training targets that share leaves with each of a tile's rows."""

    leaves: Ints  # Rows by trees.
    roots: Longs  # Where each tree begins in `starts` and `totals`.
    starts: Ints
    totals: Floats
    members: Ints  # Trees by training rows.
    running: Floats  # The same. Empty if the weights are equal.
    targets: Floats
    weights: Floats
    shares: Floats  # The quantiles to find, ascending.
    found: Floats  # Result: rows by quantiles.
    firsts: Longs  # Room for one row's leaf in each tree: its part of `members`, and its weight.
    counts: Longs
    leaf_weights: Floats
    fewest: Longs  # While bisecting: bounds on how many of each leaf's rows come up to the quantile,
    most: Longs
    middles: Longs  # and how many come up to the row that is tried.
    votes: Floats  # One for each training row. These three are all zeros before and after.
    voted: Longs  # A bit for each of `votes` that is not zero,
    voted_words: Longs  # and a bit for each of those words that is not.
