"""Chooses the cuts that the quick search tries in a group of columns, and keeps the best."""

from weald.jit.cross_lane import any_true, lane, repeated, side_by_side
from weald.jit.lanes import Lanes, lesser, store, where
from weald.jit.lowering import inlined, run
from weald.jit.structs import Kernel
from weald.kernels.candidates import draw_between
from weald.kernels.column_groups import NO_CUT, load_cuts, load_group
from weald.kernels.layouts.growing import FLAG_BITS, GROUP, GROUP_CUTS, MISSING_RIGHT, Grower

_CUTS = GROUP_CUTS // GROUP  # Of each column, in one pass.
MOST_EXHAUSTED = 2 * _CUTS  # With so many rows or ranks, every cut is tried.


@inlined
def _lane_of(key: int) -> int:
    """The lane whose precedence is in a key's lowest bits."""
    return (key & (_CUTS - 1)) * GROUP + (GROUP - 1 - (key & (GROUP_CUTS - 1)) // _CUTS)


@inlined
def _score(g: Grower, scorer: Kernel, flags: int) -> None:
    """Of equal gains, the first that was found stays."""
    quick = g.quick
    run(scorer, g)
    better, place = quick.found > quick.key, _lane_of(quick.found)
    cut, tag = quick.cuts[place], quick.group[place & (GROUP - 1)] << FLAG_BITS | flags
    quick.cut, quick.tag = cut if better else quick.cut, tag if better else quick.tag
    quick.key = max(quick.key, quick.found | (GROUP_CUTS - 1))


@inlined
def _cuts_of_pass(g: Grower, index: int, lows: Lanes, spans: Lanes) -> Lanes:
    """Fixed marks reach a column's tails, and rows' own ranks follow its bulk, so each has a pass."""
    quick, size, steps = g.quick, g.quick.size, load_cuts(g.quick.steps, 0)
    if size <= MOST_EXHAUSTED:
        cuts = where(steps < size - _CUTS * index, load_cuts(quick.tile, GROUP_CUTS * index), NO_CUT)
    elif index:
        for step in range(_CUTS):
            row = (2 * step + 1) * size // (2 * _CUTS)
            store(quick.cuts, GROUP * step, load_group(quick.tile, GROUP * row))
        cuts = load_cuts(quick.cuts, 0)
    else:
        marks = load_cuts(quick.marks, 0)
        cuts = lows + (spans >> 7) * marks + ((spans & 127) * marks >> 7)
    short = spans <= (MOST_EXHAUSTED if size > _CUTS else 0)  # So few rows get only one pass.
    return where(short, lows + steps + _CUTS * index, cuts)


@inlined
def _try_cuts(g: Grower, low: Lanes, high: Lanes, n_columns: int, flags: int) -> None:
    quick, halves = g.quick, load_cuts(g.quick.halves, 0)
    if not any_true(high - low > 1):
        store(quick.cuts, 0, high - 1)
        _score(g, quick.score_one_cut, flags)
        return
    lows, spans = repeated(low, halves), repeated(high - low, halves)
    index, n_passes = 0, 1 + (quick.size > _CUTS and any_true(high - low > _CUTS))
    while index < n_passes:
        cuts = _cuts_of_pass(g, index, lows, spans)
        if n_columns <= GROUP // 2 and n_passes > 1:  # The group holds them twice, so one pass does for both.
            cuts, index = where(halves == 0, cuts, _cuts_of_pass(g, 1, lows, spans)), 1
        store(quick.cuts, 0, lesser(cuts, lows + spans - 1))
        _score(g, quick.score_eight_cuts, flags)
        index += 1


@inlined
def _lacks_missing(g: Grower, place: int) -> int:
    return 1 - g.node.columns[g.quick.group[place]].has_missing


@inlined
def try_best(g: Grower, low: Lanes, high: Lanes, n_columns: int) -> None:
    """With missing values on the left, where their rank puts them, and then on the right."""
    tile, flags = g.quick.tile, 0
    while True:
        _try_cuts(g, low, high, n_columns, flags)
        if flags or not g.data.has_missing:
            return
        lacks = side_by_side(
            _lacks_missing(g, 0), _lacks_missing(g, 1), _lacks_missing(g, 2), _lacks_missing(g, 3)
        )
        moved = (low + lacks == 0) & (low < high)
        if not any_true(moved):
            return
        # The other columns get an empty range.
        flags, high = MISSING_RIGHT, where(moved, high + 1, 0)
        low = high
        for j in range(g.quick.size):
            ranks = load_group(tile, GROUP * j)
            ranks = where(ranks == 0, high, ranks)
            store(tile, GROUP * j, ranks)
            low = lesser(low, ranks)


@inlined
def try_drawn(g: Grower, low: Lanes, high: Lanes, n_columns: int) -> None:
    """One random cut of each column."""
    quick, earlier = g.quick, g.quick.key
    for place in range(GROUP):
        quick.cuts[place] = NO_CUT
        if place < n_columns and lane(low, place) < lane(high, place):
            column, ends = g.node.columns[quick.group[place]], (lane(low, place), lane(high, place))
            drawn = draw_between(g, column, ends, quick.tile[place:], quick.size, GROUP, 0)
            quick.cuts[place], quick.thresholds[place] = drawn
    _score(g, quick.score_one_cut, 0)
    threshold = quick.thresholds[_lane_of(quick.found) & (GROUP - 1)]
    g.current.threshold = threshold if quick.key > earlier else g.current.threshold


@inlined
def refine(g: Grower) -> None:
    """Try cuts within an eighth of the winner's range on either side. Its ranks are in the whole sample."""
    quick, whole = g.quick, g.whole
    offsets = load_cuts(quick.offsets, 0) * ((whole.high - whole.low) // (4 * GROUP_CUTS) + 1)
    store(quick.cuts, 0, lesser(offsets, whole.high - 1 - quick.cut) + quick.cut)
    run(quick.score_one_column, g)
    if quick.found != NO_CUT:
        quick.cut = quick.cuts[_lane_of(quick.found)]
