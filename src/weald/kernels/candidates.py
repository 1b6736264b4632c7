"""Ways to propose cuts of one column, and to add up the planes on the left of each."""

import numpy as np

from weald.kernels.lanes import (
    LANES,
    WIDE,
    Lanes,
    counting_from,
    fold_pairs,
    load,
    load_pair,
    load_wide,
    separate,
    splat,
    store,
    total_before,
    twice_each,
    where,
)
from weald.kernels.layouts.growing import BATCH, COARSE, GAPS_RIGHT, Column, Grower, Run, Sample
from weald.kernels.lowering import compiled, inlined, run
from weald.kernels.randomness import advanced, fraction
from weald.kernels.sorting import last_at_most, renumber, sort_numbered
from weald.kernels.structs import Floats, Ints

_FEW_ROWS = 32  # Up to here, comparing every row with every other beats a histogram.
_FEWEST_BINS = 64
_POINT = 27  # Binary places of 1 / depth: exact, and within 32 bits, up to MOST_BINS.
_LARGEST = np.finfo(np.float64).max


@inlined
def make_room(g: Grower, count: int) -> int:
    """Where `count` more candidates go, after scoring those that wait if the batch is full."""
    if g.n_candidates + count > BATCH and g.n_candidates:
        run(g.pick, g)
    return g.n_candidates


@inlined
def _add_if_left(
    sums: tuple[Lanes, Lanes], limits: Lanes, ranks: Ints, pairs: Floats, j: int
) -> tuple[Lanes, Lanes]:
    goes_left = limits > ranks[j]
    even, odd = sums
    return where(goes_left, even + pairs[2 * j], even), where(goes_left, odd + pairs[2 * j + 1], odd)


@inlined
def add_cuts(g: Grower, sample: Sample, cuts: Lanes, count: int, aspect: int) -> None:
    """Add the first `count` cuts. Each has a lane, so one pass of masked additions serves them all."""
    at, limits = make_room(g, count), cuts + 1
    for index in range(g.n_runs):
        rows = sample.runs[index]
        ranks, pairs, length = sample.ranks[rows.first :], g.pairs[rows.offset :], rows.length
        sums = more = splat(0.0), splat(0.0)
        for j in range(0, length - 1, 2):
            sums, more = (
                _add_if_left(sums, limits, ranks, pairs, j),
                _add_if_left(more, limits, ranks, pairs, j + 1),
            )
        sums = _add_if_left(sums, limits * (length & 1), ranks, pairs, length - 1)
        store(g.left, 2 * index * g.stride + at, sums[0] + more[0])
        store(g.left, (2 * index + 1) * g.stride + at, sums[1] + more[1])
    store(g.cuts, at, cuts)
    store(g.aspects, at, aspect)
    g.n_candidates = at + count


@inlined
def add_cut(g: Grower, sample: Sample, cut: int, aspect: int) -> None:
    """Add one cut. Here each row has a lane."""
    at = make_room(g, 1)
    for index in range(g.n_runs):
        rows = sample.runs[index]
        ranks, pairs, length = sample.ranks[rows.first :], g.pairs[rows.offset :], rows.length
        last = (length - 1) & -LANES
        tail = where(counting_from(last) < length, load(ranks, last), cut + 1)
        sums = where(twice_each(tail) <= cut, load_wide(pairs, 2 * last), 0.0)
        for j in range(0, last, LANES):
            sums += where(twice_each(load(ranks, j)) <= cut, load_wide(pairs, 2 * j), 0.0)
        g.left[2 * index * g.stride + at], g.left[(2 * index + 1) * g.stride + at] = fold_pairs(sums)
    g.cuts[at], g.aspects[at], g.n_candidates = cut, aspect, at + 1


@inlined
def _add_row(cells: Floats, places: Ints, pairs: Floats, j: int) -> None:
    store(cells, 2 * places[j], load_pair(cells, 2 * places[j]) + load_pair(pairs, 2 * j))


@inlined
def fill_cells(g: Grower, bins: Ints, rows: Run, n_bins: int) -> None:
    """Add a run's pairs to the histogram."""
    places, pairs, length, cells = bins[rows.first :], g.pairs[rows.offset :], rows.length, g.cells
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
    for cell in range(0, 2 * n_bins if apart else 0, LANES):
        store(
            cells, cell, (load(cells, cell) + load(second, cell)) + (load(third, cell) + load(fourth, cell))
        )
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
def _add_bins(g: Grower, sample: Sample, ranks: Ints, low: int, high: int, shift: int, aspect: int) -> int:
    """Add a cut after every 2**shift ranks from `low`, and return where they start.

    Each lane has `depth` neighbouring bins, so that adding them up seldom crosses lanes. The
    last cuts may lie past `high`.
    """
    depth = ((high - low) >> shift) // LANES + 1
    n_cells, places, inverse = depth * LANES, g.places, (1 << _POINT) // depth + 1
    for j in range(0, sample.size, WIDE):
        bins = (load_wide(ranks, j) - low) >> shift
        store(places, j, bins * LANES - (bins * inverse >> _POINT) * (n_cells - 1))
    at = make_room(g, n_cells)
    for index in range(g.n_runs):
        fill_cells(g, places, sample.runs[index], n_cells)
        _add_up_cells(
            g.cells, n_cells, g.left[2 * index * g.stride + at :], g.left[(2 * index + 1) * g.stride + at :]
        )
    cuts, aspects, next_cuts = (
        g.cuts[at:],
        g.aspects[at:],
        (counting_from(0) * depth + 1) * (1 << shift) + (low - 1),
    )
    for first in range(0, n_cells, LANES):
        store(cuts, first, next_cuts)
        store(aspects, first, aspect)
        next_cuts += 1 << shift
    g.n_candidates = at + n_cells
    return at


@compiled
def _add_in_order(g: Grower, sample: Sample, aspect: int) -> None:
    """Add every cut by going through the sorted rows, where a histogram would outgrow the cache."""
    order, ranks, pairs, sums = g.ranker.order, sample.ranks, g.pairs, g.cells
    for place in range(sample.size):
        j, at = order[place], make_room(g, 1)
        for index in range(g.n_runs):
            rows, pair = sample.runs[index], load_pair(sums, 2 * index)
            if rows.first <= j < rows.first + rows.length:
                pair += load_pair(pairs, rows.offset + 2 * (j - rows.first))
            store(sums, 2 * index, pair)
            g.left[2 * index * g.stride + at], g.left[(2 * index + 1) * g.stride + at] = fold_pairs(pair)
        g.cuts[at], g.aspects[at] = ranks[j], aspect
        g.n_candidates = at + (place + 1 == sample.size or ranks[order[place + 1]] != ranks[j])
    for plane in range(2 * g.n_runs):
        sums[plane] = 0.0


@compiled
def _add_scattered(g: Grower, sample: Sample, aspect: int) -> None:
    """Add every cut of ranks that lie far apart, through a histogram of the distinct ones."""
    ranker = g.ranker
    n_distinct = renumber(ranker, sample.ranks, sample.size, sample.low, sample.high)
    if n_distinct > g.capacity:
        sort_numbered(ranker, sample.size, n_distinct)
        _add_in_order(g, sample, aspect)
        return
    cuts, distinct = g.cuts, ranker.distinct
    for at in range(_add_bins(g, sample, ranker.local, 0, n_distinct - 1, 0, aspect), g.n_candidates):
        cuts[at] = distinct[min(cuts[at], n_distinct - 1)]


@inlined
def bin_shift(g: Grower, sample: Sample) -> int:
    """Bins divide the node's own range of ranks, so resolution grows with depth."""
    most, shift = min(g.max_bins, max(sample.size, _FEWEST_BINS)), 0
    while (sample.high - sample.low) >> shift >= most:
        shift += 1
    return shift


@inlined
def propose_best(g: Grower, column: Column, sample: Sample, aspect: int) -> None:
    """Every cut, or the edges of bins if the column has many values."""
    size, low, high = sample.size, sample.low, sample.high
    if high - low <= 4 and size > _FEW_ROWS:
        for cut in range(low, high):
            add_cut(g, sample, cut, aspect)
    elif high - low <= LANES:
        add_cuts(g, sample, counting_from(low), high - low, aspect)
    elif size <= _FEW_ROWS:
        for j in range(0, size, LANES):
            add_cuts(g, sample, load(sample.ranks, j), min(size - j, LANES), aspect)
    elif g.binning and not column.exact:
        shift = bin_shift(g, sample)
        if shift:
            g.binned = True
            if aspect & GAPS_RIGHT:  # The gaps share the top bin, but may be best on their own.
                add_cut(g, sample, high - 1, aspect)
        _add_bins(g, sample, sample.ranks, low, high, shift, aspect | (COARSE if shift else 0))
    elif high - low < min(_FEWEST_BINS + 6 * size // (g.n_runs + 1), g.capacity):
        _add_bins(g, sample, sample.ranks, low, high, 0, aspect)
    else:
        _add_scattered(g, sample, aspect)


@inlined
def between(low: float, high: float, share: float) -> float:
    """A threshold that share of the way from low to high. It is below high, and finite if it can be."""
    point = max(low, -_LARGEST) * (1.0 - share) + min(high, _LARGEST) * share
    return point if low <= point < high else low


@inlined
def draw_cut(g: Grower, column: Column, sample: Sample, aspect: int, step: int) -> tuple[int, float]:
    """A random point between the node's least and greatest values, or a grid's point, and its cut."""
    low, high = sample.low, sample.high - (aspect & GAPS_RIGHT)
    if low == high:
        return low, np.inf
    g.random = advanced(g.random)
    share = (step + 1) / (g.grid_cuts + 1) if g.grid_cuts else fraction(g.random)
    threshold = between(column.values[low], column.values[high], share)
    if sample.size <= _FEW_ROWS:  # These lookups do not wait for each other, as a bisection's do.
        cut = low
        for j in range(sample.size):
            rank = min(sample.ranks[j], high)
            cut = max(cut, rank * (column.values[rank] <= threshold))
        return cut, threshold
    return last_at_most(column.values, low, high - low, threshold), threshold


@inlined
def propose_drawn(g: Grower, column: Column, sample: Sample, aspect: int) -> None:
    previous = -1
    for step in range(max(g.grid_cuts, 1)):
        cut, threshold = draw_cut(g, column, sample, aspect, step)
        if cut != previous:
            add_cut(g, sample, cut, aspect)
            g.thresholds[g.n_candidates - 1], previous = threshold, cut
