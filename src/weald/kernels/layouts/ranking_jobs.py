"""The jobs that turn values into ranks."""

from typing import Annotated

import numpy as np

from weald.jit.structs import Bytes, Floats, Ints, Longs, Singles, Span, Struct

Shorts = Annotated[Span[int], np.uint16]
MANY = -1
DIGIT_BITS = 11


class Numbering(Struct):
    """Lists the distinct values of columns that have few. Every array has one part for each column."""

    cells: Floats
    singles: Singles  # Optional: takes the place of `cells`.
    row_step: int
    column_step: int
    n_rows: int
    most: int  # A power of two.
    slots: Shorts  # Hash tables of 4 * most, which start as zeros. A slot holds a place plus 1.
    distinct: Floats  # Result.
    n_distinct: Longs  # Result: or MANY. It starts as zeros.
    places: Shorts  # Result: each row's value, as a place in `distinct`.


class Ranking(Struct):
    """Ranks a block of columns of equal length by sorting."""

    n_rows: int
    keys: Longs  # The values' bits at first, then whole numbers that sort as they do.
    order: Longs  # The row is in the bits of `row_mask`, and the rest is the front of its key.
    row_mask: int
    spare: Longs  # For sorting. It shares the memory of `values`, which is written only afterwards.
    digit_counts: Ints
    are_cut_short: bool  # Whether the fronts lack any bit of the keys, which must then be looked up.
    in_order: bool  # Result: if false, the keys' fronts were too short, and the rest means nothing.
    ranks: Ints  # Result.
    values: Floats  # Result: each column's value of each rank, end to end.
    n_values: Longs  # Result.
    has_missing: Bytes  # Result: if so, rank 0 stands for a missing value.


class RankLookup(Struct):
    """Writes the ranks of columns that a `Numbering` has gone through."""

    numbering: Numbering
    columns: Longs
    ranks_of_places: Ints  # Columns by places.
    size_shifts: Longs
    ranks: Bytes  # Result: one column after another.
