"""Adds many cuts of one column to the candidates at once, by running totals over a histogram."""

from weald.jit.cross_lane import fold_pairs, separate, total_before
from weald.jit.lanes import LANES, WIDE, counting_from, load, load_pair, load_wide, splat, store
from weald.jit.lowering import compiled, inlined, run
from weald.jit.structs import Floats, Ints
from weald.kernels.criteria import left_sums
from weald.kernels.layouts.grower_state import BATCH, Grower, RankSample
from weald.kernels.sorting import renumber, sort_numbered

_POINT = 27  # Binary places of 1 / depth: exact, and within 32 bits, up to MOST_BINS.


@inlined
def make_room(g: Grower, count: int) -> int:
    """Where `count` more candidates go, after scoring those that wait if the batch is full."""
    if g.candidates.count + count > BATCH and g.candidates.count:
        run(g.pick, g)
    return g.candidates.count


@inlined
def _add_row(cells: Floats, places: Ints, pairs: Floats, j: int) -> None:
    store(cells, 2 * places[j], load_pair(cells, 2 * places[j]) + load_pair(pairs, 2 * j))


@inlined
def fill_cells(cells: Floats, sample: RankSample, index: int, bins: Ints, n_bins: int) -> None:
    """Add one run's pairs to the histogram."""
    rows = sample.runs[index]
    places, pairs, length = bins[rows.first :], sample.pairs[rows.offset :], rows.length
    # Rows in one bin wait for each other's additions, so long runs take turns among four copies.
    apart = 2 * (n_bins + LANES) if length > 4 * n_bins and n_bins <= BATCH else 0
    second, third, fourth = cells[apart:], cells[2 * apart :], cells[3 * apart :]
    for j in range(0, length - 3, 4):
        _add_row(cells, places, pairs, j)
        _add_row(second, places, pairs, j + 1)
        _add_row(third, places, pairs, j + 2)
        _add_row(fourth, places, pairs, j + 3)
    for j in range(length & -4, length):
        _add_row(cells, places, pairs, j)
    if apart:
        for cell in range(0, 2 * n_bins, LANES):
            front, back = load(cells, cell) + load(second, cell), load(third, cell) + load(fourth, cell)
            store(cells, cell, front + back)
            store(second, cell, 0.0)
            store(third, cell, 0.0)
            store(fourth, cell, 0.0)


@inlined
def _add_up_cells(cells: Floats, n_cells: int, evens: Floats, odds: Floats) -> None:
    """Empty the histogram into running totals, which run down each lane in turn."""
    front = back = splat(0.0)
    for cell in range(0, 2 * n_cells, 2 * LANES):
        front, back = front + load(cells, cell), back + load(cells, cell + LANES)
    even, odd = separate(front, back)
    even, odd = total_before(even), total_before(odd)
    for first in range(0, n_cells, LANES):
        more_even, more_odd = separate(load(cells, 2 * first), load(cells, 2 * first + LANES))
        store(cells, 2 * first, 0.0)
        store(cells, 2 * first + LANES, 0.0)
        even, odd = even + more_even, odd + more_odd
        store(evens, first, even)
        store(odds, first, odd)


@compiled
def add_bins(g: Grower, sample: RankSample, ranks: Ints, low: int, high: int, shift: int, tag: int) -> int:
    """Add a cut after every 2**shift ranks from `low`, and return where they start.

    Each lane has `depth` neighbouring bins, so that adding them up seldom crosses lanes. The
    last cuts may lie past `high`.
    """
    depth = ((high - low) >> shift) // LANES + 1
    n_cells, places, inverse = depth * LANES, g.candidates.row_cells, (1 << _POINT) // depth + 1
    for j in range(0, sample.size, WIDE):
        bins = (load_wide(ranks, j) - low) >> shift
        store(places, j, bins * LANES - (bins * inverse >> _POINT) * (n_cells - 1))
    at, cells = make_room(g, n_cells), g.candidates.cells
    for index in range(g.node.n_runs):
        fill_cells(cells, sample, index, places, n_cells)
        _add_up_cells(cells, n_cells, left_sums(g, 2 * index)[at:], left_sums(g, 2 * index + 1)[at:])
    cuts, tags = g.candidates.cuts[at:], g.candidates.tags[at:]
    next_cuts = (counting_from(0) * depth + 1) * (1 << shift) + (low - 1)
    for first in range(0, n_cells, LANES):
        store(cuts, first, next_cuts)
        store(tags, first, tag)
        next_cuts += 1 << shift
    g.candidates.count = at + n_cells
    return at


@compiled
def _add_in_order(g: Grower, sample: RankSample, tag: int) -> None:
    """Add every cut by going through the sorted rows, where a histogram would outgrow the cache."""
    order, ranks, pairs, sums = g.sorter.order, sample.ranks, sample.pairs, g.candidates.running_sums
    for place in range(sample.size):
        j, at = order[place], make_room(g, 1)
        for index in range(g.node.n_runs):
            rows, pair = sample.runs[index], load_pair(sums, 2 * index)
            if rows.first <= j < rows.first + rows.length:
                pair += load_pair(pairs, rows.offset + 2 * (j - rows.first))
            store(sums, 2 * index, pair)
            left_sums(g, 2 * index)[at], left_sums(g, 2 * index + 1)[at] = fold_pairs(pair)
        g.candidates.cuts[at], g.candidates.tags[at] = ranks[j], tag
        g.candidates.count = at + (place + 1 == sample.size or ranks[order[place + 1]] != ranks[j])
    for plane in range(2 * g.node.n_runs):
        sums[plane] = 0.0


@compiled
def add_scattered(g: Grower, sample: RankSample, tag: int) -> None:
    """Add every cut of ranks that lie far apart, through a histogram of the distinct ones."""
    sorter = g.sorter
    n_distinct = renumber(sorter, sample.ranks, sample.size, sample.low, sample.high)
    if n_distinct > g.candidates.capacity:
        sort_numbered(sorter, sample.size, n_distinct)
        _add_in_order(g, sample, tag)
        return
    cuts, distinct = g.candidates.cuts, sorter.distinct
    for at in range(add_bins(g, sample, sorter.local, 0, n_distinct - 1, 0, tag), g.candidates.count):
        cuts[at] = distinct[min(cuts[at], n_distinct - 1)]
