"""Kernels that find a node's best split, and leave the winning column's ranks in the whole sample."""

from collections.abc import Callable

from weald.jit.lane_moves import store_packed
from weald.jit.lanes import LANES, count_true, counting_from, load
from weald.jit.lowering import compiled, float_of, inlined, run
from weald.jit.structs import Kernel
from weald.kernels.candidates import bin_shift, propose_best, propose_drawn
from weald.kernels.gathering import (
    gather_dense,
    gather_listed,
    gather_sparse,
    neighbours,
    replace_rank,
    take_part,
)
from weald.kernels.layouts.grower_state import (
    ASPECT_BITS,
    COARSE,
    MISSING_LEFT,
    MISSING_RIGHT,
    Grower,
    RankColumn,
    RankSample,
)
from weald.kernels.medians import propose_best_medians, propose_drawn_medians
from weald.kernels.randomness import advanced, below, shuffle_in

Propose = Callable[[Grower, RankColumn, RankSample, int], None]
Gather = Callable[[Grower, RankColumn], RankSample]


@compiled
def _move_missing_right(sample: RankSample) -> None:
    sample.low, sample.high = neighbours(sample, 0)[1], sample.high + 1
    replace_rank(sample, 0, sample.high)


@compiled
def _move_missing_left(sample: RankSample) -> None:
    """From the right, to join the lowest rank."""
    replace_rank(sample, sample.high, sample.low)
    sample.high -= 1


@inlined
def _count_fresh_draws(g: Grower) -> int:
    """How many of `max_features` draws miss the known constants, which use up draws as in scikit-learn."""
    n_known, n_columns, state = g.task.n_constant, g.tree_features, g.random
    if n_known == 0 or g.max_features >= n_columns:
        return g.max_features
    for drawn in range(g.max_features):
        state = advanced(state)
        n_known -= below(state, n_columns - drawn) < n_known
    g.random = state
    return g.max_features - (g.task.n_constant - n_known)


@compiled
def _refine(g: Grower, column: RankColumn) -> None:
    """Search the bins on either side of the winning edge at full resolution."""
    task, whole, picked, picked_ranks = g.task, g.whole, g.picked, g.ranker.order
    in_bin = (1 << bin_shift(g, whole)) - 1
    under, over = neighbours(whole, task.cut)
    low, high = (
        under - ((under - whole.low) & in_bin),
        min(whole.low + ((over - whole.low) | in_bin), whole.high),
    )
    count = 0
    for j in range(0, whole.size, LANES):
        ranks = load(whole.ranks, j)
        near = (ranks >= low) & (ranks <= high) & (counting_from(j) < whole.size)
        store_packed(picked, count, counting_from(j), near)
        store_packed(picked_ranks, count, ranks, near)
        count += count_true(near)
    if count > 2:
        part = take_part(g, picked_ranks, count, g.best_left, task.cut, low - 1)
        g.binning, part.high = False, part.high + 1  # Its top rank is a cut too, as rows lie beyond it.
        propose_best(g, column, part, task.aspect & ~COARSE)
        run(g.pick, g)
        task.cut = min(task.cut, part.high - 1)


@inlined
def _find_neighbours(g: Grower) -> None:
    """Put the ranks on either side in the threshold's two halves. The upper one is 0 for the gaps."""
    under, over = neighbours(g.whole, g.task.cut)
    beside_missing = g.task.aspect & MISSING_RIGHT and over == g.whole.high
    g.task.threshold = float_of(under << 32 | (0 if beside_missing else over))


@inlined
def _mark_positions(g: Grower, inside: bool) -> None:
    rows, positions = g.rows, g.positions
    for j in range(g.whole.size if len(positions) else 0):
        positions[rows[j]] = j if inside else -1


def _searcher(propose: Propose, gather_some: Gather, gather_all: Gather) -> Kernel:
    drawn, bins = propose in (propose_drawn, propose_drawn_medians), propose is propose_best

    @inlined
    def try_column(g: Grower, index: int) -> bool:
        """Propose a column's cuts, with its gaps on either side. False if it is constant."""
        column = g.columns[index]
        sample = gather_some(g, column)
        if sample.low == sample.high:
            return False
        aspect = (index << ASPECT_BITS) | column.direction
        if column.has_missing and sample.low == 0:
            _move_missing_right(sample)
            aspect |= MISSING_RIGHT
        while True:
            propose(g, column, sample, aspect)
            if not aspect & MISSING_RIGHT or sample.high - sample.low == 1:
                return True
            _move_missing_left(sample)
            aspect ^= MISSING_RIGHT | MISSING_LEFT

    @compiled
    def try_columns(g: Grower) -> None:
        """Draw columns, and draw on if all so far were constant. Those move to the front of `order`."""
        task, order = g.task, g.order
        place, enough = task.n_constant, task.n_constant + _count_fresh_draws(g)
        # Every column that can split two rows does it equally well. Without a bootstrap, though,
        # a row of weight 2 must use up the draws that two copies of it would.
        if task.size == 2 and not g.monotonic and (g.bag.draws or g.weight == 2):
            enough = 0
        while place < g.tree_features and (place < enough or place == task.n_constant):
            g.random = advanced(g.random)
            index = shuffle_in(g.random, order, place, g.tree_features)
            if not try_column(g, index):
                order[place], order[task.n_constant] = order[task.n_constant], index
                task.n_constant += 1
            place += 1
        run(g.pick, g)

    @compiled
    def search(g: Grower) -> None:
        task = g.task
        _mark_positions(g, True)
        g.binning, g.binned = bins and g.max_bins > 0, False
        try_columns(g)
        if task.aspect < 0 and g.binned:  # The limits may allow a cut inside a bin, though none at an edge.
            g.binning = False
            try_columns(g)
        if task.aspect >= 0:
            column = g.columns[task.aspect >> ASPECT_BITS]
            gather_all(g, column)
            if task.aspect & (MISSING_RIGHT | MISSING_LEFT):
                _move_missing_right(g.whole)
            if task.aspect & MISSING_LEFT:
                _move_missing_left(g.whole)
            if bins and task.aspect & COARSE:
                _refine(g, column)
            if not drawn:
                _find_neighbours(g)
        _mark_positions(g, False)

    return search


best = _searcher(propose_best, gather_dense, gather_dense)
drawn = _searcher(propose_drawn, gather_dense, gather_dense)
best_sparse = _searcher(propose_best, gather_listed, gather_sparse)
drawn_sparse = _searcher(propose_drawn, gather_listed, gather_sparse)
best_medians = _searcher(propose_best_medians, gather_dense, gather_dense)
drawn_medians = _searcher(propose_drawn_medians, gather_dense, gather_dense)
best_medians_sparse = _searcher(propose_best_medians, gather_sparse, gather_sparse)
drawn_medians_sparse = _searcher(propose_drawn_medians, gather_sparse, gather_sparse)
