"""Ways to propose cuts of one column, and to add up the planes on the left of each."""

import numpy as np

from weald.kernels.lanes import (
    LANES,
    Lanes,
    counting_from,
    fold_pairs,
    lane,
    load,
    load_pair,
    load_wide,
    running_total,
    separate,
    splat,
    store,
    twice_each,
    where,
)
from weald.kernels.layouts.growing import BATCH, COARSE, GAPS_RIGHT, Column, Grower, Run, Sample
from weald.kernels.lowering import compiled, inlined, run
from weald.kernels.randomness import advanced, fraction
from weald.kernels.sorting import last_at_most, renumber
from weald.kernels.structs import Floats, Ints

_FEW_ROWS = 32  # Up to here, comparing every row with every other beats a histogram.
_FEWEST_BINS = 64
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
def _add_row(cells: Floats, ranks: Ints, pairs: Floats, j: int, low: int, shift: int) -> None:
    cell = 2 * ((ranks[j] - low) >> shift)
    store(cells, cell, load_pair(cells, cell) + load_pair(pairs, 2 * j))


@inlined
def fill_cells(g: Grower, all_ranks: Ints, rows: Run, low: int, shift: int, n_bins: int) -> None:
    """Add a run's pairs to the histogram."""
    ranks, pairs, length, cells = all_ranks[rows.first :], g.pairs[rows.offset :], rows.length, g.cells
    # Rows in one bin wait for each other's additions, so long runs take turns among four copies.
    apart = 2 * (n_bins + LANES) if length > 4 * n_bins and n_bins <= BATCH else 0
    second, third, fourth = cells[apart:], cells[2 * apart :], cells[3 * apart :]
    for j in range(0, length - 3, 4):
        _add_row(cells, ranks, pairs, j, low, shift)
        _add_row(second, ranks, pairs, j + 1, low, shift)
        _add_row(third, ranks, pairs, j + 2, low, shift)
        _add_row(fourth, ranks, pairs, j + 3, low, shift)
    for j in range(length & -4, length):
        _add_row(cells, ranks, pairs, j, low, shift)
    for cell in range(0, 2 * n_bins if apart else 0, LANES):
        store(
            cells, cell, (load(cells, cell) + load(second, cell)) + (load(third, cell) + load(fourth, cell))
        )
        store(second, cell, 0.0)
        store(third, cell, 0.0)
        store(fourth, cell, 0.0)


@compiled
def _add_bins(g: Grower, sample: Sample, ranks: Ints, low: int, high: int, shift: int, aspect: int) -> int:
    """Add a cut after every 2**shift ranks from `low`, and return where they start."""
    n_bins = ((high - low) >> shift) + 1
    at, cells = make_room(g, n_bins), g.cells
    for index in range(g.n_runs):
        fill_cells(g, ranks, sample.runs[index], low, shift, n_bins)
        evens, odds = g.left[2 * index * g.stride + at :], g.left[(2 * index + 1) * g.stride + at :]
        even_before = odd_before = splat(0.0)
        for first in range(0, n_bins, LANES):
            even, odd = separate(load(cells, 2 * first), load(cells, 2 * first + LANES))
            store(cells, 2 * first, 0.0)
            store(cells, 2 * first + LANES, 0.0)
            even, odd = running_total(even), running_total(odd)
            store(evens, first, even + even_before)
            store(odds, first, odd + odd_before)
            even_before, odd_before = even_before + lane(even, LANES - 1), odd_before + lane(odd, LANES - 1)
    cuts, aspects, next_cuts = g.cuts[at:], g.aspects[at:], counting_from(1) * (1 << shift) + (low - 1)
    for first in range(0, n_bins, LANES):
        store(cuts, first, next_cuts)
        store(aspects, first, aspect)
        next_cuts += LANES << shift
    g.n_candidates = at + n_bins
    return at


@compiled
def _add_scattered(g: Grower, sample: Sample, aspect: int) -> None:
    """Add every cut of ranks that lie far apart, through a histogram of the distinct ones."""
    ranker = g.ranker
    n_distinct = renumber(ranker, sample.ranks, sample.size, sample.low, sample.high)
    bins = ranker.local if n_distinct <= g.capacity else ranker.order
    for window in range((n_distinct - 1) // g.capacity + 1):
        low = window * g.capacity
        high = min(low + g.capacity, n_distinct - 1)
        for j in range(sample.size if n_distinct > g.capacity else 0):
            bins[j] = min(max(ranker.local[j], low), high)
        at = _add_bins(g, sample, bins, low, high, 0, aspect)
        for first in range(0, high - low + 1, LANES):
            store(g.cuts, at + first, load(ranker.distinct, low + first))
        g.n_candidates -= high < n_distinct - 1  # The last bin also holds all the later ranks.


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
    elif high - low < min(4 * size, g.capacity):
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
