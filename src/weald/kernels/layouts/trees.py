"""Fitted trees, and the jobs that read them."""

from weald.kernels.structs import Bytes, Floats, Int, Ints, Singles, Span, Struct

BLOCK = 512  # Rows that descend a tree together.


class Node(Struct):
    """A split sends a row to `left` if its value is at most `number`, and otherwise to `left + 1`.

    `test` is twice (feature + 1), plus 1 if gaps go left. A leaf has test 0 and is its own `left`.
    Its `number` is its value, or a row of the tree's `values`.
    Children come after their parent.
    """

    number: float
    left: Int
    test: Int


class TreeView(Struct):
    nodes: Span[Node]
    values: Floats
    level_ranks: Ints


class LevelTable(Struct):
    """Where a categorical feature's entries start in each tree's `level_ranks`."""

    feature: int
    first: int


class Walk(Struct):
    """Routes a tile of rows through trees.

    Row r's feature f is `tile[r * row_step + f * feature_step]`.
    """

    trees: Span[TreeView]
    tile: Floats
    singles: Singles  # Optional: takes the place of `tile`.
    n_rows: int
    row_step: int
    feature_step: int
    level_tables: Span[LevelTable]
    level_firsts: Ints  # Or the same by feature, with -1 for a number.
    levels: Ints  # Room for the rows' level codes, one categorical feature after another.
    bags: Bytes  # Optional: a bit per tree and training row. A tree skips the rows in its bag.
    first_row: int  # Of the tile, among the training rows.
    width: int  # Numbers per leaf.
    sums: Floats  # Optional result: leaf values added over the trees.
    votes: Ints  # With bags: how many trees each row went through.
    leaves: Ints  # Optional result: rows by trees.
    coming: TreeView  # The next tree, which is fetched into the cache meanwhile.
    n_fetched: int  # Bytes.
    # A block's rows on their way: twice the index of each one's node, and what that node holds.
    rows: Ints
    at: Ints
    numbers: Floats
    tests: Ints
    offsets: Ints
    # Those that have reached a leaf, in no particular order.
    arrived_rows: Ints
    arrived_at: Ints
    arrived_numbers: Floats


class Preorder(Struct):
    """A tree's shape in preorder, the order that scikit-learn and the model file use."""

    nodes: Span[Node]
    order: Ints  # The node at each place in preorder.
    is_split: Bytes  # In preorder.
    stack: Ints


class Totals(Struct):
    """Adds to each row of `columns` (nodes by width) the rows of all the nodes below it."""

    nodes: Span[Node]
    columns: Floats
    width: int


class Pruning(Struct):
    nodes: Span[Node]
    costs: Floats  # Each node's cost as a leaf, replaced by the least cost of its subtree.
    kept: Bytes  # Result: 0 dropped, 1 a leaf, 2 a split.
