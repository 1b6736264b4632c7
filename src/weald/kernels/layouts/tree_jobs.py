"""The structs of the kernels that pass over one fitted tree: `traversal` and `tree_shap`."""

from weald.jit.structs import Bytes, Floats, Ints, Longs, Span, Struct
from weald.kernels.layouts.nodes import TreeNode


class Preorder(Struct):
    """A tree's nodes in preorder, the order that scikit-learn and the model file use."""

    nodes: Span[TreeNode]
    order: Ints  # The node at each place in preorder.
    is_split: Bytes  # In preorder.
    stack: Ints


class SubtreeSums(Struct):
    """Adds to each row of `columns` (nodes by width) the rows of all the nodes below it."""

    nodes: Span[TreeNode]
    columns: Floats
    width: int


class Pruning(Struct):
    nodes: Span[TreeNode]
    costs: Floats  # Each node's cost as a leaf, replaced by the least cost of its subtree.
    kept: Bytes  # Result: 0 dropped, 1 a leaf, 2 a split.


class DecisionPaths(Struct):
    """Nodes are numbered in preorder. Row r's path, root first, goes into `passed` from `cursors[r]`."""

    leaves: Longs  # Of each row.
    parents: Longs
    depths: Longs
    first_node: int  # Added to each node's number.
    cursors: Longs  # Moved past the paths that are written.
    passed: Ints


class SplitStatistics(Struct):
    """Works out a tree's splits from its leaves."""

    nodes: Span[TreeNode]
    leaf_weights: Floats  # In the order of `nodes`.
    value_rows: Floats  # The tree's `values`.
    width: int
    logarithmic: bool  # Entropy or Poisson deviance. Otherwise squared error.
    two_classes: bool  # The one value is a share, and the other class has the rest.
    scale: float  # Multiplies each gain.
    splits: Ints  # Room for a list of nodes.
    leaves: Ints
    entropies: Floats  # Room for each node's sum of x log x.
    # Results by node. A leaf's gain is not written.
    weights: Floats
    values: Floats
    gains: Floats
    feature_gains: Floats  # Added to.


class TreeExtent(Struct):
    """Measures one tree. A player is one of the user's columns, with all its features."""

    nodes: Span[TreeNode]
    players: Ints  # Of each feature.
    path: Ints  # Room for a node at every depth.
    uses: Ints  # A zero for each player.
    depth: int  # Result.
    most_players: int  # Result: on any one path.


class PathEdge(Struct):
    """The edge into one node of the current path."""

    node: int
    player: int  # That the parent tests.
    earlier: int  # The depth of that player's last edge before this one, or 0.
    share: float  # The product of the player's edges' shares of the training weight, up to here.


class Attribution(Struct):
    """Adds one tree's Shapley values for some rows. Rows and points are padded to whole vectors."""

    nodes: Span[TreeNode]
    values: Floats
    weights: Floats  # Of each node.
    width: int
    scale: float
    players: Ints  # Of each feature.
    places: Ints  # Each feature's row of `cells`.
    cells: Floats  # Features by rows, with this tree's ranks for levels.
    results: Floats  # Players by width by rows.
    n_rows: int
    block: int  # Rows that go through the tree together.
    n_points: int
    points: Floats  # Of a quadrature rule on (0, 1).
    masses: Floats
    latest: Ints  # The depth of each player's last edge: zeros between calls.
    factors: Floats  # 2 by points, for a row that follows the edge and one that does not.
    credits: Floats  # Likewise: what the edge's player is paid for each unit of the sums below.
    # The rest have an entry for each depth.
    edges: Span[PathEdge]
    follows: Floats  # By block: 1 if the row takes every edge of this player so far, or else 0.
    inverses: Floats  # By points.
    products: Floats  # By block by points.
    sums: Floats  # By width by block by points.
    filled: Bytes  # By width: whether the entry of `sums` is in use.
