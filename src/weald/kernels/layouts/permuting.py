"""The job of permutation importance."""

from weald.kernels.layouts.trees import Walk
from weald.kernels.structs import Bytes, Floats, Ints, Struct

SEATS = 8  # A row and its donors fill one vector.
MOST_DONORS = SEATS - 1
BLOCK = 128  # Rows that go down a tree together.
MOST_TRIPS = 2048  # At least a block's worth of vectors.


class Shuffle(Struct):
    """How each row's score changes when one group of features comes from another row, a donor.

    The walk's tile holds one feature after another. A row's donors are the rows after it, and seat
    `row * SEATS + k` stands for the row with its k-th donor. A cell is a row and a group whose score changes.
    """

    walk: Walk
    n_rows: int
    n_donors: int
    n_groups: int
    groups: Ints  # At feature + 1. `n_groups` for a feature that stays in place, and at 0.
    are_features: bool  # Whether each feature is the group of its own number.
    voters: Bytes  # Optional: trees by rows, with bit k set if the tree scores the row's k-th seat.
    bits: Ints  # 1, 2, 4 and so on.
    scales: Floats  # Rows by donors: the weight of one tree.
    scores: Floats  # Result: rows by donors by width, with nothing shuffled.
    cell_numbers: Ints  # Rows by groups: 0, or the cell's number. They count from 1 as they are found.
    cells: Ints  # Result: each cell's place in `cell_numbers`.
    n_cells: int
    changes: Floats  # Result: cells by donors by width.
    leaves: Floats  # The number in each row's own leaf.
    # A block's rows on their own paths, and by groups + 1 by lanes, the `stamp` if the donor has left it.
    rows: Ints
    nodes: Ints
    parted: Ints
    stamp: int
    # Trips under way: twice the index of a node, a donor's seat, and the group taken from that donor.
    at: Ints
    seats: Ints
    taken: Ints
    numbers: Floats
    tests: Ints
    offsets: Ints
    # Those that have reached a leaf.
    arrived_seats: Ints
    arrived_taken: Ints
    arrived_numbers: Floats
