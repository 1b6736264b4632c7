"""The job of turning values into ranks."""

from weald.kernels.structs import Bytes, Floats, Ints, Longs, Struct


class Ranking(Struct):
    """A block of columns of equal length. `keys` and `numbers` are the same memory."""

    n_rows: int
    keys: Longs
    numbers: Floats
    n_keys: Longs  # Per column: how many keys need sorting, and in the end how many ranks it has.
    ranks: Ints
    slots: Ints  # A hash table, a power of two long.
    width: int  # The longest list of keys.
    order: Longs  # The keys' sorting order, `width` for each column.
    rank_of_key: Ints
    values: Floats  # Result: each column's value of each rank, end to end.
    has_gaps: Bytes  # If so, rank 0 is the gap.
