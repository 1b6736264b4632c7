"""Scores up to eight cuts of each of four columns in one pass over the rows, with a lane for each cut.

    tile    a0 b0 c0 d0 | a1 b1 c1 d1 | ...     the ranks of columns a to d in rows 0, 1 and so on
    cuts    a  b  c  d  | a  b  c  d  | ...     eight times

A lane adds up the terms of the rows on its right. Each scorer is a kernel apart, as it needs every register.
"""

from collections.abc import Callable

from weald.jit.cross_lane import largest, repeated, side_by_side
from weald.jit.lanes import (
    Lanes,
    bits_of_singles,
    filled_like,
    greater,
    lesser,
    loader,
    singles,
    store,
    where,
)
from weald.jit.lowering import exported, inlined, read_four
from weald.jit.structs import Ints, Kernel
from weald.kernels.gathering import TOP_RANK, rank_mask
from weald.kernels.layouts.growing import GROUP, GROUP_CUTS, Grower

NO_CUT = -1
load_one, load_group, load_cuts = loader(1), loader(GROUP), loader(GROUP_CUTS)
Load = Callable[[Ints, int], Lanes]


@inlined
def fill_tile(g: Grower) -> tuple[Lanes, Lanes]:
    """Fetch the ranks of the columns in `group`, and return each one's lowest and highest."""
    columns, group, rows, tile = g.node.columns, g.quick.group, g.quick.rows, g.quick.tile
    a, b, c, d = columns[group[0]], columns[group[1]], columns[group[2]], columns[group[3]]
    a_ranks, b_ranks, c_ranks, d_ranks = a.ranks, b.ranks, c.ranks, d.ranks
    a_shift, b_shift, c_shift, d_shift = a.size_shift, b.size_shift, c.size_shift, d.size_shift
    masks = side_by_side(rank_mask(a_shift), rank_mask(b_shift), rank_mask(c_shift), rank_mask(d_shift))
    low, high = filled_like(masks, TOP_RANK), filled_like(masks, 0)
    for j in range(g.quick.size):
        row = rows[j]
        ranks = masks & side_by_side(
            read_four(a_ranks, row << a_shift),
            read_four(b_ranks, row << b_shift),
            read_four(c_ranks, row << c_shift),
            read_four(d_ranks, row << d_shift),
        )
        store(tile, GROUP * j, ranks)
        low, high = lesser(low, ranks), greater(high, ranks)
    return low, high


def _scorers(load_lanes: Load, load_row: Load, step: int) -> tuple[Kernel, Kernel]:
    """For values and for classes. A row is `step` ranks of the tile, or else one of the whole sample."""

    @inlined
    def goes_right(ranks: Ints, j: int, cuts: Lanes) -> Lanes:
        return repeated(load_row(ranks, step * j), cuts) > cuts

    @inlined
    def find_best(g: Grower, squares: Lanes, weights: Lanes, sums: Lanes) -> None:
        """The result is the bits of a gain, whose lowest are replaced by its lane's precedence."""
        quick, gains = g.quick, squares / (weights * (g.quick.weight - weights))
        allowed = (weights >= quick.least_weight) & (weights <= quick.weight - quick.least_weight)
        if quick.count_bits:
            counts = sums & ((1 << quick.count_bits) - 1)
            allowed = (counts >= g.settings.min_leaf) & (counts <= quick.size - g.settings.min_leaf)
        keys = bits_of_singles(gains) & -GROUP_CUTS | load_lanes(quick.precedence, 0)
        quick.found = largest(where(allowed, keys, NO_CUT))

    @exported
    def score_values(g: Grower) -> None:
        quick, cuts, terms = g.quick, load_lanes(g.quick.cuts, 0), g.quick.terms
        ranks, sums = quick.tile if step == GROUP else g.whole.ranks, cuts & 0
        for j in range(quick.size):
            sums = where(goes_right(ranks, j, cuts), sums + repeated(load_one(terms, j), cuts), sums)
        weights = singles((sums & ((1 << quick.low_bits) - 1)) >> quick.count_bits)
        excess = singles(sums >> quick.low_bits) * quick.weight - weights * (quick.total >> quick.low_bits)
        find_best(g, excess * excess, weights, sums)

    @exported
    def score_classes(g: Grower) -> None:
        """Rows are sorted by class. The running sums are stored after every row, which spares a branch."""
        quick, cuts, terms, classes = g.quick, load_lanes(g.quick.cuts, 0), g.quick.terms, g.quick.classes
        ranks, sums, ends = quick.tile if step == GROUP else g.whole.ranks, cuts & 0, quick.right_ends
        for j in range(quick.size):
            sums = where(goes_right(ranks, j, cuts), sums + repeated(load_one(terms, j), cuts), sums)
            store(ends, GROUP_CUTS * classes[j], sums)
        count_bits, weights = quick.count_bits, singles(sums >> quick.count_bits)
        squares, right_before, all_before = filled_like(weights, 0), cuts & 0, 0
        for plane in range(g.node.n_planes):
            label = g.node.classes[plane]
            right, whole = load_lanes(ends, GROUP_CUTS * label), quick.class_ends[label]
            excess = singles(right - right_before >> count_bits) * quick.weight
            excess -= weights * (whole - all_before >> count_bits)
            squares, right_before, all_before = squares + excess * excess, right, whole
        find_best(g, squares, weights, sums)

    return score_values, score_classes


eight_cuts_values, eight_cuts_classes = _scorers(load_cuts, load_group, GROUP)
one_cut_values, one_cut_classes = _scorers(load_group, load_group, GROUP)
one_column_values, one_column_classes = _scorers(load_cuts, load_one, 1)
