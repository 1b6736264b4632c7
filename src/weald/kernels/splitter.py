"""Kernels that find a node's best split, and leave the winning column's ranks in the whole sample."""

from collections.abc import Callable

from weald.jit.cross_lane import count_true, store_packed
from weald.jit.lanes import LANES, counting_from, load
from weald.jit.lowering import compiled, exported, float_of, inlined, run
from weald.jit.structs import Kernel
from weald.kernels import gathering
from weald.kernels.candidates import bin_shift, propose_best, propose_drawn
from weald.kernels.layouts import growing
from weald.kernels.layouts.growing import Grower, RankColumn, RankSample
from weald.kernels.medians import propose_best_medians, propose_drawn_medians
from weald.kernels.randomness import advanced, below, shuffle_in

Propose = Callable[[Grower, RankColumn, RankSample, int], None]
Gather = Callable[[Grower, RankColumn], RankSample]


@inlined
def _count_fresh_draws(g: Grower) -> int:
    """How many of `max_features` draws miss the known constants, which use up draws as in scikit-learn."""
    n_known, n_columns, state = g.current.n_constant, g.settings.tree_features, g.tree.random
    if n_known == 0 or g.settings.max_features >= n_columns:
        return g.settings.max_features
    for drawn in range(g.settings.max_features):
        state = advanced(state)
        n_known -= below(state, n_columns - drawn) < n_known
    g.tree.random = state
    return g.settings.max_features - (g.current.n_constant - n_known)


@compiled
def _refine(g: Grower, column: RankColumn) -> None:
    """Search the bins on either side of the winning edge at full resolution."""
    current, whole, picked, picked_ranks = g.current, g.whole, g.node.picked, g.node.picked_ranks
    in_bin = (1 << bin_shift(g, whole)) - 1
    under, over = gathering.neighbours(whole, current.cut)
    low = under - ((under - whole.low) & in_bin)
    high = min(whole.low + ((over - whole.low) | in_bin), whole.high)
    count = 0
    for j in range(0, whole.size, LANES):
        ranks = load(whole.ranks, j)
        near = (ranks >= low) & (ranks <= high) & (counting_from(j) < whole.size)
        store_packed(picked, count, counting_from(j), near)
        store_packed(picked_ranks, count, ranks, near)
        count += count_true(near)
    if count > 2:
        part = gathering.take_part(g, count, g.candidates.best_left, current.cut, low - 1)
        g.candidates.binning = False
        part.high += 1  # Its top rank is a cut too, as rows lie beyond it.
        propose_best(g, column, part, current.tag & ~growing.COARSE)
        run(g.pick, g)
        current.cut = min(current.cut, part.high - 1)


@inlined
def _find_neighbours(g: Grower) -> None:
    """Pack the ranks on either side of the cut into the threshold's bits, for `grower._place_midpoints`.

    The upper rank is 0 if only missing values go right.
    """
    under, over = gathering.neighbours(g.whole, g.current.cut)
    beside_missing = g.current.tag & growing.MISSING_RIGHT and over == g.whole.high
    g.current.threshold = float_of(under << 32 | (0 if beside_missing else over))


@inlined
def _mark_positions(g: Grower, inside: bool) -> None:
    rows, positions = g.node.rows, g.node.positions
    if len(positions):
        for j in range(g.whole.size):
            positions[rows[j]] = j if inside else -1


def _searcher(propose: Propose, gather_some: Gather, gather_all: Gather) -> Kernel:
    drawn, bins = propose in (propose_drawn, propose_drawn_medians), propose is propose_best

    @inlined
    def try_column(g: Grower, index: int) -> bool:
        """Propose a column's cuts, with missing values on either side. False if it is constant."""
        column = g.node.columns[index]
        sample = gather_some(g, column)
        if sample.low == sample.high:
            return False
        tag = (index << growing.FLAG_BITS) | column.direction
        if column.has_missing and sample.low == 0:
            gathering.move_missing_right(sample)
            tag |= growing.MISSING_RIGHT
        while True:
            propose(g, column, sample, tag)
            if not tag & growing.MISSING_RIGHT or sample.high - sample.low == 1:
                return True
            gathering.move_missing_left(sample)
            tag ^= growing.MISSING_RIGHT | growing.MISSING_LEFT

    @compiled
    def try_columns(g: Grower) -> None:
        """Draw columns, and draw on if all so far were constant. Those move to the front of `order`."""
        current, order = g.current, g.tree.order
        place, enough = current.n_constant, current.n_constant + _count_fresh_draws(g)
        # Every column that can split two rows does it equally well. Without a bootstrap, though,
        # a row of weight 2 must use up the draws that two copies of it would.
        if current.size == 2 and not g.settings.monotonic and (g.tree.bag.draws or g.node.weight == 2):
            enough = 0
        while place < g.settings.tree_features and (place < enough or place == current.n_constant):
            g.tree.random = advanced(g.tree.random)
            index = shuffle_in(g.tree.random, order, place, g.settings.tree_features)
            if not try_column(g, index):
                order[place], order[current.n_constant] = order[current.n_constant], index
                current.n_constant += 1
            place += 1
        run(g.pick, g)

    @exported
    def search(g: Grower) -> None:
        current = g.current
        _mark_positions(g, True)
        g.candidates.binning, g.candidates.binned = bins and g.settings.max_bins > 0, False
        try_columns(g)
        # The limits may allow a cut inside a bin, though none at an edge.
        if current.tag < 0 and g.candidates.binned:
            g.candidates.binning = False
            try_columns(g)
        if current.tag >= 0:
            column = g.node.columns[current.tag >> growing.FLAG_BITS]
            gather_all(g, column)
            if current.tag & (growing.MISSING_RIGHT | growing.MISSING_LEFT):
                gathering.move_missing_right(g.whole)
            if current.tag & growing.MISSING_LEFT:
                gathering.move_missing_left(g.whole)
            if bins and current.tag & growing.COARSE:
                _refine(g, column)
            if not drawn:
                _find_neighbours(g)
        _mark_positions(g, False)

    return search


_DENSE = gathering.gather_dense, gathering.gather_dense
_SPARSE = gathering.gather_listed, gathering.gather_sparse
_SPARSE_IN_FULL = gathering.gather_sparse, gathering.gather_sparse  # A median cannot use a stand-in.
best, drawn = _searcher(propose_best, *_DENSE), _searcher(propose_drawn, *_DENSE)
best_sparse, drawn_sparse = _searcher(propose_best, *_SPARSE), _searcher(propose_drawn, *_SPARSE)
best_medians = _searcher(propose_best_medians, *_DENSE)
drawn_medians = _searcher(propose_drawn_medians, *_DENSE)
best_medians_sparse = _searcher(propose_best_medians, *_SPARSE_IN_FULL)
drawn_medians_sparse = _searcher(propose_drawn_medians, *_SPARSE_IN_FULL)
