"""Fetches one column's ranks for a node's rows."""

from weald.jit.cross_lane import count_true, largest, prefetch, smallest, store_packed, total
from weald.jit.lanes import (
    LANES,
    WIDE,
    counting_from,
    greater,
    lesser,
    load,
    load_pair,
    load_wide,
    store,
    where,
)
from weald.jit.lowering import compiled, inlined, read_four
from weald.jit.structs import LINE_BYTES, Bytes, Floats, Ints
from weald.kernels.layouts.growing import Grower, RankColumn, RankSample
from weald.kernels.sorting import last_at_most

TOP_RANK = 2**31 - 1
_FEW_ROWS = 24
_FEW_SPARSE_ROWS = 64


@inlined
def rank_mask(size_shift: int) -> int:
    return (1 << (8 << size_shift)) - 1


@inlined
def rank_at(ranks: Bytes, size_shift: int, index: int) -> int:
    """Reads any width in the same way, so that mixed columns cost no branch."""
    return read_four(ranks, index << size_shift) & rank_mask(size_shift)


@inlined
def _pad(sample: RankSample) -> None:
    """Repeat a rank past the end, so that whole vectors can be read."""
    store(sample.ranks, sample.size, sample.ranks[0])
    store(sample.ranks, sample.size + LANES, sample.ranks[0])


@inlined
def neighbours(sample: RankSample, cut: int) -> tuple[int, int]:
    """The highest rank up to the cut, and the lowest above it."""
    ranks, size = sample.ranks, sample.size
    if size <= LANES:
        under, over = -1, TOP_RANK
        for j in range(size):
            # The shifted sign bit masks the ranks on the other side, without a branch.
            under = max(under, ranks[j] | (cut - ranks[j]) >> 63)
            over = min(over, (ranks[j] | (ranks[j] - cut - 1) >> 63) & TOP_RANK)
        return under, over
    _pad(sample)
    found = load_wide(ranks, 0)
    unders, overs = where(found <= cut, found, -1), where(found > cut, found, TOP_RANK)
    for j in range(WIDE, size, WIDE):
        found = load_wide(ranks, j)
        unders = greater(unders, where(found <= cut, found, -1))
        overs = lesser(overs, where(found > cut, found, TOP_RANK))
    return largest(unders), smallest(overs)


@inlined
def count_left(sample: RankSample, cut: int) -> int:
    ranks, last = sample.ranks, (sample.size - 1) & -LANES
    counts = where((load(ranks, last) <= cut) & (counting_from(last) < sample.size), 1, 0)
    for j in range(0, last, LANES):
        counts += where(load(ranks, j) <= cut, 1, 0)
    return total(counts)


@inlined
def find_range(sample: RankSample) -> None:
    _pad(sample)
    ranks = sample.ranks
    low = high = load_wide(ranks, 0)
    for j in range(WIDE, sample.size, WIDE):
        low, high = lesser(low, load_wide(ranks, j)), greater(high, load_wide(ranks, j))
    sample.low, sample.high = smallest(low), largest(high)


@inlined
def _replace_rank(sample: RankSample, old: int, new: int) -> None:
    ranks = sample.ranks
    for j in range(0, sample.size, WIDE):
        store(ranks, j, where(load_wide(ranks, j) == old, new, load_wide(ranks, j)))


@compiled
def move_missing_right(sample: RankSample) -> None:
    sample.low, sample.high = neighbours(sample, 0)[1], sample.high + 1
    _replace_rank(sample, 0, sample.high)


@compiled
def move_missing_left(sample: RankSample) -> None:
    """From the right, to join the lowest rank."""
    _replace_rank(sample, sample.high, sample.low)
    sample.high -= 1


@inlined
def _gather_many(ranks: Ints, rows: Ints, size: int, source: Bytes, size_shift: int) -> None:
    for j in range(0, size - 3, 4):
        ranks[j] = rank_at(source, size_shift, rows[j])
        ranks[j + 1] = rank_at(source, size_shift, rows[j + 1])
        ranks[j + 2] = rank_at(source, size_shift, rows[j + 2])
        ranks[j + 3] = rank_at(source, size_shift, rows[j + 3])
    for j in range(size - 3, size):
        ranks[j] = rank_at(source, size_shift, rows[j])


@inlined
def gather(sample: RankSample, rows: Ints, source: Bytes, size_shift: int) -> None:
    ranks, size = sample.ranks, sample.size
    if size <= _FEW_ROWS:
        low, high = TOP_RANK, 0
        for j in range(size):
            rank = rank_at(source, size_shift, rows[j])
            ranks[j], low, high = rank, min(low, rank), max(high, rank)
        sample.low, sample.high = low, high
        return
    if size_shift == 0:  # A constant width compiles to a plain load.
        _gather_many(ranks, rows, size, source, 0)
    elif size_shift == 1:
        _gather_many(ranks, rows, size, source, 1)
    else:
        _gather_many(ranks, rows, size, source, 2)
    find_range(sample)


@inlined
def gather_dense(g: Grower, column: RankColumn) -> RankSample:
    gather(g.whole, g.node.rows, column.ranks, column.size_shift)
    return g.whole


@inlined
def pick_between(g: Grower, low: int, high: int) -> int:
    """Pick the rows of the whole sample with ranks from low to high, and return how many there are."""
    whole, picked, picked_ranks, count = g.whole, g.node.picked, g.node.picked_ranks, 0
    for j in range(0, whole.size, LANES):
        ranks = load(whole.ranks, j)
        near = (ranks >= low) & (ranks <= high) & (counting_from(j) < whole.size)
        store_packed(picked, count, counting_from(j), near)
        store_packed(picked_ranks, count, ranks, near)
        count += count_true(near)
    return count


@compiled
def take_part(g: Grower, count: int, sums: Floats, limit: int, other_rank: int) -> RankSample:
    """A sample of the `picked` rows, and one stand-in of `other_rank` for the others.

    The stand-in makes the planes of the ranks up to `limit` add up to `sums`.
    """
    part, pairs, picked, ranks = g.part, g.part.pairs, g.node.picked, g.node.picked_ranks
    size = offset = 0
    for index in range(g.node.n_runs):
        source, run = g.whole.runs[index], part.runs[index]
        run.first, run.offset = size, offset
        even, odd = sums[2 * index], sums[2 * index + 1]
        for k in range(count):
            j = picked[k] - source.first
            if 0 <= j < source.length:
                store(pairs, offset, load_pair(g.whole.pairs, source.offset + 2 * j))
                even -= pairs[offset] * (ranks[k] <= limit)
                odd -= pairs[offset + 1] * (ranks[k] <= limit)
                part.ranks[size] = ranks[k]
                size, offset = size + 1, offset + 2
        part.ranks[size], pairs[offset], pairs[offset + 1] = other_rank, even, odd
        size, offset = size + 1, offset + 2
        run.length = size - run.first
    part.size = size
    find_range(part)
    return part


@compiled
def _pick_listed(g: Grower, column: RankColumn) -> int:
    """Pick the node's rows that a sparse column lists, and return how many there are."""
    listed, picked, ranks, positions = column.rows, g.node.picked, g.node.picked_ranks, g.node.positions
    count = 0
    prefetch(column.ranks, 0)  # Columns come in random order, so each of their parts misses the cache.
    for line in range(4):
        prefetch(listed, LINE_BYTES * line)
    if g.whole.size > _FEW_SPARSE_ROWS:
        for offset in range(0, min(8 * len(column.values), 8 * LINE_BYTES), LINE_BYTES):
            prefetch(column.values, offset)
    if len(listed) > 16 * g.whole.size:  # Looking up the node's rows beats reading all the entries.
        for j in range(g.whole.size):
            entry = last_at_most(listed, 0, len(listed), g.node.rows[j])
            picked[count], ranks[count] = j, entry
            count += listed[entry] == g.node.rows[j]
    else:
        for entry in range(len(listed)):
            picked[count], ranks[count] = positions[listed[entry]], entry
            count += positions[listed[entry]] >= 0
    for k in range(count):
        ranks[k] = rank_at(column.ranks, column.size_shift, ranks[k])
    return count


@compiled
def _fill_whole(g: Grower, column: RankColumn, count: int) -> RankSample:
    whole = g.whole
    for j in range(0, whole.size, LANES):
        store(whole.ranks, j, column.zero_rank)
    for k in range(count):
        whole.ranks[g.node.picked[k]] = g.node.picked_ranks[k]
    find_range(whole)
    return whole


@compiled
def gather_sparse(g: Grower, column: RankColumn) -> RankSample:
    return _fill_whole(g, column, _pick_listed(g, column))


@compiled
def gather_listed(g: Grower, column: RankColumn) -> RankSample:
    """A sparse column with its zeros as one row, so that searching it costs only its entries."""
    count = _pick_listed(g, column)
    if count == 0:
        g.part.low = g.part.high = column.zero_rank
        return g.part
    if g.whole.size <= _FEW_SPARSE_ROWS or 2 * count > g.whole.size:
        return _fill_whole(g, column, count)
    return take_part(g, count, g.node.totals, TOP_RANK, column.zero_rank)
