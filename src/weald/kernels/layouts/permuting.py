"""The job of permutation importance."""

from weald.kernels.layouts.trees import Walk
from weald.kernels.structs import Bytes, Floats, Ints, Singles, Struct

MOST_DONORS = 7  # A row and its donors fill one vector.
BLOCK = 128  # Rows that go down a tree together.
MOST_TRIPS = 2048  # At least a block's worth of vectors.


class Shuffle(Struct):
    """How each row's score changes when one group of features comes from another row, a donor.

    The walk's tile holds one feature after another. Row r has the seat `r << shift` in it, and its donors
    the seats after that. A cell is a row and a group whose score changes at all.
    """

    walk: Walk
    n_rows: int
    n_donors: int
    shift: int
    n_groups: int
    groups: Singles  # At feature + 1. `n_groups` for a feature that stays in place, and at 0.
    skipped: Bytes  # Optional: trees by rows, set where the tree saw the row.
    scales: Floats  # Each row's weight for one tree.
    scores: Floats  # Result: rows by width.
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
    taken: Floats
    numbers: Floats
    tests: Ints
    offsets: Ints
    # Those that have reached a leaf.
    arrived_seats: Ints
    arrived_taken: Floats
    arrived_numbers: Floats
