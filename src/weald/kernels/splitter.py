"""Kernels that find a node's best split, and leave the winning column's ranks in the whole sample."""

from collections.abc import Callable

from weald.jit.lowering import compiled, exported, float_of, inlined, run
from weald.jit.structs import Kernel
from weald.kernels import gathering
from weald.kernels.candidates import bin_shift, propose_best, propose_drawn
from weald.kernels.column_draws import draws_another, note_if_constant
from weald.kernels.layouts import growing
from weald.kernels.layouts.growing import Grower, RankColumn, RankSample
from weald.kernels.medians import propose_best_medians, propose_drawn_medians

Propose = Callable[[Grower, RankColumn, RankSample, int], None]
Gather = Callable[[Grower, RankColumn], RankSample]


@compiled
def _refine(g: Grower, column: RankColumn) -> None:
    """Search the bins on either side of the winning edge at full resolution."""
    current, whole = g.current, g.whole
    in_bin = (1 << bin_shift(g, whole)) - 1
    under, over = gathering.neighbours(whole, current.cut)
    low = under - ((under - whole.low) & in_bin)
    high = min(whole.low + ((over - whole.low) | in_bin), whole.high)
    count = gathering.pick_between(g, low, high)
    if count > 2:
        part = gathering.take_part(g, count, g.candidates.best_left, current.cut, low - 1)
        g.candidates.binning = False
        part.high += 1  # Its top rank is a cut too, as rows lie beyond it.
        propose_best(g, column, part, current.tag & ~growing.COARSE)
        run(g.pick, g)
        current.cut = min(current.cut, part.high - 1)


@inlined
def find_neighbours(g: Grower) -> None:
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
        place = g.current.n_constant
        while place < g.node.n_drawn or draws_another(g):
            if not try_column(g, g.tree.order[place]):
                note_if_constant(g, place, True)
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
                find_neighbours(g)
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
