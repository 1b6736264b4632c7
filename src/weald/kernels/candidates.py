"""Ways to propose cuts of one column and to add up the planes on their left: by masks, or by a histogram."""

import numpy as np

from weald.jit.cross_lane import fold_pairs, separate, total_before, twice_each
from weald.jit.lanes import LANES, WIDE, Lanes, counting_from, load, load_pair, load_wide, splat, store, where
from weald.jit.lowering import compiled, inlined, run
from weald.jit.structs import Floats, Ints
from weald.kernels.criteria import left_sums
from weald.kernels.layouts.growing import BATCH, COARSE, MISSING_RIGHT, Grower, RankColumn, RankSample
from weald.kernels.randomness import advanced, fraction
from weald.kernels.sorting import last_at_most, renumber, sort_numbered

_FEW_ROWS = 32  # Up to here, comparing every row with every other beats a histogram.
_FEW_LOOKUPS = 16
_FEWEST_BINS = 64
_BINS_PER_ROW = 6  # Past this, shared among the runs, empty bins cost more than renumbering the ranks.
_Pair = tuple[Lanes, Lanes]
_LARGEST = np.finfo(np.float64).max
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
def _add_bins(g: Grower, sample: RankSample, ranks: Ints, low: int, high: int, shift: int, tag: int) -> int:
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
def _add_scattered(g: Grower, sample: RankSample, tag: int) -> None:
    """Add every cut of ranks that lie far apart, through a histogram of the distinct ones."""
    sorter = g.sorter
    n_distinct = renumber(sorter, sample.ranks, sample.size, sample.low, sample.high)
    if n_distinct > g.candidates.capacity:
        sort_numbered(sorter, sample.size, n_distinct)
        _add_in_order(g, sample, tag)
        return
    cuts, distinct = g.candidates.cuts, sorter.distinct
    for at in range(_add_bins(g, sample, sorter.local, 0, n_distinct - 1, 0, tag), g.candidates.count):
        cuts[at] = distinct[min(cuts[at], n_distinct - 1)]


@inlined
def _add_if_left(sums: _Pair, limits: Lanes, ranks: Ints, pairs: Floats, j: int) -> _Pair:
    goes_left = limits > ranks[j]
    even, odd = sums
    return where(goes_left, even + pairs[2 * j], even), where(goes_left, odd + pairs[2 * j + 1], odd)


@inlined
def _add_cuts(g: Grower, sample: RankSample, cuts: Lanes, count: int, tag: int) -> None:
    """Add the first `count` cuts. Each has a lane, so one pass of masked additions serves them all."""
    at, limits = make_room(g, count), cuts + 1
    for index in range(g.node.n_runs):
        rows = sample.runs[index]
        ranks, pairs, length = sample.ranks[rows.first :], sample.pairs[rows.offset :], rows.length
        sums = more = splat(0.0), splat(0.0)
        for j in range(0, length - 1, 2):
            sums = _add_if_left(sums, limits, ranks, pairs, j)
            more = _add_if_left(more, limits, ranks, pairs, j + 1)
        # A last row that is not an odd one out meets limits of 0, which spares a branch.
        sums = _add_if_left(sums, limits * (length & 1), ranks, pairs, length - 1)
        store(left_sums(g, 2 * index), at, sums[0] + more[0])
        store(left_sums(g, 2 * index + 1), at, sums[1] + more[1])
    store(g.candidates.cuts, at, cuts)
    store(g.candidates.tags, at, tag)
    g.candidates.count = at + count


@inlined
def _add_cut(g: Grower, sample: RankSample, cut: int, tag: int) -> None:
    """Add one cut. Here each row has a lane."""
    at = make_room(g, 1)
    for index in range(g.node.n_runs):
        rows = sample.runs[index]
        ranks, pairs, length = sample.ranks[rows.first :], sample.pairs[rows.offset :], rows.length
        last = (length - 1) & -LANES
        tail = where(counting_from(last) < length, load(ranks, last), cut + 1)
        sums = where(twice_each(tail) <= cut, load_wide(pairs, 2 * last), 0.0)
        for j in range(0, last, LANES):
            sums += where(twice_each(load(ranks, j)) <= cut, load_wide(pairs, 2 * j), 0.0)
        left_sums(g, 2 * index)[at], left_sums(g, 2 * index + 1)[at] = fold_pairs(sums)
    g.candidates.cuts[at], g.candidates.tags[at], g.candidates.count = cut, tag, at + 1


@inlined
def bin_shift(g: Grower, sample: RankSample) -> int:
    """Bins divide the node's own range of ranks, so resolution grows with depth."""
    most, shift = min(g.settings.max_bins, max(sample.size, _FEWEST_BINS)), 0
    while (sample.high - sample.low) >> shift >= most:
        shift += 1
    return shift


@inlined
def propose_best(g: Grower, column: RankColumn, sample: RankSample, tag: int) -> None:
    """Every cut, or the edges of bins if the column has many values."""
    size, low, high = sample.size, sample.low, sample.high
    if high - low <= 4 and size > _FEW_ROWS:
        for cut in range(low, high):
            _add_cut(g, sample, cut, tag)
    elif high - low <= LANES:
        _add_cuts(g, sample, counting_from(low), high - low, tag)
    elif size <= _FEW_ROWS:
        for j in range(0, size, LANES):
            _add_cuts(g, sample, load(sample.ranks, j), min(size - j, LANES), tag)
    elif g.candidates.binning and not column.exact:
        shift = bin_shift(g, sample)
        if shift:
            g.candidates.binned = True
            if tag & MISSING_RIGHT:  # Missing values share the top bin, but may be best on their own.
                _add_cut(g, sample, high - 1, tag)
        _add_bins(g, sample, sample.ranks, low, high, shift, tag | (COARSE if shift else 0))
    elif high - low < min(_FEWEST_BINS + _BINS_PER_ROW * size // (g.node.n_runs + 1), g.candidates.capacity):
        _add_bins(g, sample, sample.ranks, low, high, 0, tag)
    else:
        _add_scattered(g, sample, tag)


@inlined
def between(low: float, high: float, share: float) -> float:
    """A threshold that share of the way from low to high. It is below high, and finite if it can be."""
    point = max(low, -_LARGEST) * (1.0 - share) + min(high, _LARGEST) * share
    return point if low <= point < high else low


@inlined
def draw_between(
    g: Grower, column: RankColumn, ends: tuple[int, int], ranks: Ints, size: int, stride: int, step: int
) -> tuple[int, float]:
    """The cut and the threshold at a random point between two ranks' values, or at a grid's point."""
    (low, high), values = ends, column.values
    g.tree.random = advanced(g.tree.random)
    share = (step + 1) / (g.settings.grid_cuts + 1) if g.settings.grid_cuts else fraction(g.tree.random)
    threshold = between(values[low], values[high], share)
    if size > _FEW_LOOKUPS:
        return last_at_most(values, low, high - low, threshold), threshold
    cut = low
    for j in range(size):  # These lookups do not wait for each other, as a bisection's do.
        rank = min(ranks[j * stride], high)
        cut = max(cut, rank * (values[rank] <= threshold))
    return cut, threshold


@inlined
def draw_cut(g: Grower, column: RankColumn, sample: RankSample, tag: int, step: int) -> tuple[int, float]:
    low, high = sample.low, sample.high - (1 if tag & MISSING_RIGHT else 0)
    if low == high:
        return low, np.inf
    return draw_between(g, column, (low, high), sample.ranks, sample.size, 1, step)


@inlined
def propose_drawn(g: Grower, column: RankColumn, sample: RankSample, tag: int) -> None:
    previous = -1
    for step in range(max(g.settings.grid_cuts, 1)):
        cut, threshold = draw_cut(g, column, sample, tag, step)
        if cut != previous:
            _add_cut(g, sample, cut, tag)
            g.candidates.thresholds[g.candidates.count - 1], previous = threshold, cut
