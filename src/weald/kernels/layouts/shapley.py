"""The jobs that find Shapley values. A player is one of the user's columns, with all its features."""

from weald.kernels.layouts.trees import Node
from weald.kernels.structs import Bytes, Floats, Ints, Span, Struct


class Survey(Struct):
    """Measures one tree."""

    nodes: Span[Node]
    players: Ints  # Of each feature.
    path: Ints  # Room for a node at every depth.
    uses: Ints  # A zero for each player.
    depth: int  # Result.
    most_players: int  # Result: on any one path.


class Step(Struct):
    """The edge into one node of the current path."""

    node: int
    player: int  # That the parent tests.
    earlier: int  # The depth of that player's last step before this one, or 0.
    share: float  # The product of the player's steps' shares of the training weight, up to here.


class Attribution(Struct):
    """Adds one tree's Shapley values for some rows. Rows and points are padded to whole vectors."""

    nodes: Span[Node]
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
    latest: Ints  # The depth of each player's last step: zeros between calls.
    factors: Floats  # 2 by points.
    # The rest have an entry for each depth.
    steps: Span[Step]
    follows: Floats  # By block: 1 if the row takes every step of this player so far, or else 0.
    inverses: Floats  # By points.
    products: Floats  # By block by points.
    sums: Floats  # By width by block by points.
    filled: Bytes  # By width: whether the entry of `sums` is in use.
