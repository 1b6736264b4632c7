"""The job of listing the nodes that rows pass in one tree."""

from weald.kernels.structs import Ints, Longs, Struct


class Paths(Struct):
    """Nodes are numbered in preorder. Row r's path, root first, goes into `passed` from `cursors[r]`."""

    leaves: Longs  # Of each row.
    parents: Longs
    depths: Longs
    first_node: int  # Added to each node's number.
    cursors: Longs  # Moved past the paths that are written.
    passed: Ints
