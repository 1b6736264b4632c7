"""Ways to propose cuts of one column, and to add up the planes on the left of each."""

import numpy as np

from weald.jit.cross_lane import fold_pairs, twice_each
from weald.jit.lanes import LANES, Lanes, counting_from, load, load_wide, splat, store, where
from weald.jit.lowering import inlined
from weald.jit.structs import Floats, Ints
from weald.kernels.criteria import left_sums
from weald.kernels.histograms import add_bins, add_scattered, make_room
from weald.kernels.layouts.grower_state import COARSE, MISSING_RIGHT, Grower, RankColumn, RankSample
from weald.kernels.randomness import advanced, fraction
from weald.kernels.sorting import last_at_most

_FEW_ROWS = 32  # Up to here, comparing every row with every other beats a histogram.
_FEWEST_BINS = 64
_BINS_PER_ROW = 6  # Past this, shared among the runs, empty bins cost more than renumbering the ranks.
_Pair = tuple[Lanes, Lanes]
_LARGEST = np.finfo(np.float64).max


@inlined
def _add_if_left(sums: _Pair, limits: Lanes, ranks: Ints, pairs: Floats, j: int) -> _Pair:
    goes_left = limits > ranks[j]
    even, odd = sums
    return where(goes_left, even + pairs[2 * j], even), where(goes_left, odd + pairs[2 * j + 1], odd)


@inlined
def add_cuts(g: Grower, sample: RankSample, cuts: Lanes, count: int, tag: int) -> None:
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
def add_cut(g: Grower, sample: RankSample, cut: int, tag: int) -> None:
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
            add_cut(g, sample, cut, tag)
    elif high - low <= LANES:
        add_cuts(g, sample, counting_from(low), high - low, tag)
    elif size <= _FEW_ROWS:
        for j in range(0, size, LANES):
            add_cuts(g, sample, load(sample.ranks, j), min(size - j, LANES), tag)
    elif g.candidates.binning and not column.exact:
        shift = bin_shift(g, sample)
        if shift:
            g.candidates.binned = True
            if tag & MISSING_RIGHT:  # Missing values share the top bin, but may be best on their own.
                add_cut(g, sample, high - 1, tag)
        add_bins(g, sample, sample.ranks, low, high, shift, tag | (COARSE if shift else 0))
    elif high - low < min(_FEWEST_BINS + _BINS_PER_ROW * size // (g.node.n_runs + 1), g.candidates.capacity):
        add_bins(g, sample, sample.ranks, low, high, 0, tag)
    else:
        add_scattered(g, sample, tag)


@inlined
def between(low: float, high: float, share: float) -> float:
    """A threshold that share of the way from low to high. It is below high, and finite if it can be."""
    point = max(low, -_LARGEST) * (1.0 - share) + min(high, _LARGEST) * share
    return point if low <= point < high else low


@inlined
def draw_cut(g: Grower, column: RankColumn, sample: RankSample, tag: int, step: int) -> tuple[int, float]:
    """A random point between the node's least and greatest values, or a grid's point, and its cut."""
    low, high = sample.low, sample.high - (1 if tag & MISSING_RIGHT else 0)
    if low == high:
        return low, np.inf
    g.tree.random = advanced(g.tree.random)
    share = (step + 1) / (g.settings.grid_cuts + 1) if g.settings.grid_cuts else fraction(g.tree.random)
    threshold = between(column.values[low], column.values[high], share)
    if sample.size <= _FEW_ROWS:  # These lookups do not wait for each other, as a bisection's do.
        cut = low
        for j in range(sample.size):
            rank = min(sample.ranks[j], high)
            cut = max(cut, rank * (column.values[rank] <= threshold))
        return cut, threshold
    return last_at_most(column.values, low, high - low, threshold), threshold


@inlined
def propose_drawn(g: Grower, column: RankColumn, sample: RankSample, tag: int) -> None:
    previous = -1
    for step in range(max(g.settings.grid_cuts, 1)):
        cut, threshold = draw_cut(g, column, sample, tag, step)
        if cut != previous:
            add_cut(g, sample, cut, tag)
            g.candidates.thresholds[g.candidates.count - 1], previous = threshold, cut
