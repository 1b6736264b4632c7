"""Finds a good cut for a fraction of the cost of the best, in trees that are deep enough to make up for it.

Columns are searched four at a time, on rounded sums. A large node is first searched on a sample, which is
enlarged until the winner's gain is far beyond chance. If none settles it, the node gets the full search.
"""

from collections.abc import Callable
from math import sqrt

from weald.jit.cross_lane import any_true, lane
from weald.jit.lowering import compiled, exported, inlined, run, single_of
from weald.jit.structs import Ints, Kernel
from weald.kernels import gathering, group_cuts, node_samples, sample_cuts
from weald.kernels.candidates import draw_cut
from weald.kernels.column_draws import draws_another, note_if_constant
from weald.kernels.column_groups import NO_CUT, fill_tile
from weald.kernels.group_cuts import MOST_EXHAUSTED
from weald.kernels.layouts.growing import FLAG_BITS, GROUP, MISSING_LEFT, MISSING_RIGHT, MOST_SAMPLED, Grower
from weald.kernels.splitter import find_neighbours

_FIRST_SAMPLE = 256
_GROWTH = 4  # From one sample to the next. The node has at least so many times the rows of any.
_BEYOND_CHANCE = 30.0  # Times what one cut gains by chance. The best of many seldom gains half as much.
_NEARLY_ALL = 5.0  # A sample with at most this times the node's own noise settles it in any case.
_MANY_COLUMNS = 6
_FEWEST_REFINED = 48


@inlined
def _finds_varied_column(g: Grower) -> bool:
    """If all the drawn columns are constant, draw until one is not. The whole sample then has its ranks."""
    while draws_another(g):
        whole = gathering.gather_dense(g, g.node.columns[g.tree.order[g.current.n_constant]])
        if whole.low < whole.high:
            return True
        g.current.n_constant += 1
    return False


@inlined
def _search_fully(g: Grower) -> None:
    g.whole.size = g.current.size
    run(g.summarise_fully, g)
    run(g.search_fully, g)


@inlined
def _is_jagged(g: Grower) -> bool:
    """A column of a few dozen values is often codes, whose gain has peaks that a sample would confuse."""
    return g.whole.high - g.whole.low > MOST_EXHAUSTED and g.node.columns[g.quick.tag >> FLAG_BITS].exact


@inlined
def _search_winner_fully(g: Grower) -> None:
    order, first, end = g.tree.order, g.current.n_constant, g.node.n_drawn
    for place in range(first, end):
        if order[place] == g.quick.tag >> FLAG_BITS:
            order[first], order[place] = order[place], order[first]
    g.node.n_drawn = first + 1
    _search_fully(g)
    if g.current.tag < 0:  # The sample only guessed at the number of rows on each side.
        g.node.n_drawn = end
        run(g.search_fully, g)


@compiled
def _fetch_winner(g: Grower, rows: Ints, size: int) -> None:
    """Put these rows' ranks in the whole sample, with missing values on the winner's side."""
    quick, whole = g.quick, g.whole
    column, whole.size = g.node.columns[quick.tag >> FLAG_BITS], size
    gathering.gather(whole, rows, column.ranks, column.size_shift)
    if column.has_missing and whole.low == 0:
        gathering.move_missing_right(whole)
        if quick.tag & MISSING_RIGHT:
            return
        if quick.cut < whole.low:  # Missing values that are on their own go right.
            quick.tag, quick.cut = quick.tag & ~MISSING_LEFT | MISSING_RIGHT, whole.high - 1
        else:
            gathering.move_missing_left(whole)
            quick.tag |= MISSING_LEFT


@inlined
def _accept(g: Grower, tag: int, cut: int) -> None:
    current, n_left = g.current, gathering.count_left(g.whole, cut)
    if min(n_left, current.size - n_left) >= g.settings.min_leaf:
        current.gain, current.tag, current.cut, current.n_left = 0.0, tag, cut, n_left


def _column_trier(try_cuts: Callable[..., None]) -> Kernel:
    @compiled
    def try_columns(g: Grower) -> None:
        quick, order, end = g.quick, g.tree.order, g.node.n_drawn
        quick.key = NO_CUT
        for first in range(g.current.n_constant, end, GROUP):
            count = min(end - first, GROUP)
            for place in range(GROUP):  # Two columns are held twice.
                quick.group[place] = order[first + (place if place < count else place & 1 & count - 1)]
            low, high = fill_tile(g)
            if quick.size == g.current.size and any_true(low == high):
                for place in range(count):
                    note_if_constant(g, first + place, lane(low, place) == lane(high, place))
            if any_true(low < high):
                try_cuts(g, low, high, count)

    return try_columns


_try_best, _try_drawn = _column_trier(group_cuts.try_best), _column_trier(group_cuts.try_drawn)


def _searchers(pack: Callable[[Grower, bool], None]) -> tuple[Kernel, Kernel]:
    @compiled
    def a_sample_settles(g: Grower) -> bool:
        quick, size, n_planes = g.quick, g.current.size, g.node.n_planes
        wanted = max(_FIRST_SAMPLE, 32 * g.settings.min_leaf, 8 * n_planes)
        # Chance is shared among the classes, and a cut's gain comes from a few of them.
        n_others = g.node.impurity / (1.0 - g.node.impurity) if g.data.by_class else 1.0
        beyond = _BEYOND_CHANCE / sqrt(min(max(n_others, 1.0), 100.0))
        while _GROWTH * wanted <= size and wanted + n_planes <= MOST_SAMPLED:
            chance = node_samples.draw_sample(g, wanted)
            pack(g, True)
            _try_best(g)
            unit = quick.unit / quick.weight
            is_clear = single_of(quick.key) * unit * unit >= beyond * chance
            if quick.key != NO_CUT and (is_clear or chance * size <= _NEARLY_ALL * g.node.impurity):
                return True
            wanted *= _GROWTH
        return False

    @inlined
    def pack_all_rows(g: Grower) -> None:
        g.quick.rows, g.quick.size = g.node.rows, g.current.size
        pack(g, False)

    @inlined
    def finds_cut(g: Grower) -> bool:
        current = g.current
        if current.size >= _GROWTH * _FIRST_SAMPLE and a_sample_settles(g):
            return True
        # Histograms take longer to set up and to score, but less for each row of a few columns.
        few_columns = g.node.n_drawn - current.n_constant < _MANY_COLUMNS
        if current.size > (_GROWTH * _FIRST_SAMPLE if few_columns else MOST_SAMPLED):
            return False
        pack_all_rows(g)
        while True:
            _try_best(g)
            if g.quick.key != NO_CUT or not _finds_varied_column(g):
                return g.quick.key != NO_CUT

    @exported
    def best(g: Grower) -> None:
        current, quick, whole = g.current, g.quick, g.whole
        if current.size == 2 and g.node.n_drawn == current.n_constant:
            if not _finds_varied_column(g):
                return
            quick.tag, quick.cut = g.tree.order[current.n_constant] << FLAG_BITS, whole.low
            if g.data.has_missing:
                _fetch_winner(g, g.node.rows, current.size)
        elif finds_cut(g):
            _fetch_winner(g, quick.rows, quick.size)
            if quick.size < current.size and _is_jagged(g):
                _search_winner_fully(g)
                return
            if quick.size >= _FEWEST_REFINED and whole.high - whole.low > MOST_EXHAUSTED:
                group_cuts.refine(g)
            if quick.size < current.size:
                sample_cuts.survey_sample(g)
                _fetch_winner(g, g.node.rows, current.size)
                sample_cuts.settle_cut(g)
        else:
            if current.size > MOST_EXHAUSTED:
                _search_fully(g)
            return
        _accept(g, quick.tag, quick.cut)
        if current.tag >= 0:
            find_neighbours(g)
        else:
            _search_fully(g)

    @exported
    def drawn(g: Grower) -> None:
        """For tables without missing values. A random cut needs the node's range, so nothing is sampled."""
        current, quick = g.current, g.quick
        if current.size > (MOST_SAMPLED if g.settings.min_leaf == 1 else node_samples.MOST_COUNTED):
            _search_fully(g)
            return
        quick.key = NO_CUT
        if g.node.n_drawn > current.n_constant:
            pack_all_rows(g)
            _try_drawn(g)
        if quick.key != NO_CUT:
            gathering.gather_dense(g, g.node.columns[quick.tag >> FLAG_BITS])
            _accept(g, quick.tag, quick.cut)
        elif _finds_varied_column(g):
            index = g.tree.order[current.n_constant]
            cut, current.threshold = draw_cut(g, g.node.columns[index], g.whole, 0, 0)
            _accept(g, index << FLAG_BITS, cut)

    return best, drawn


best_values, drawn_values = _searchers(node_samples.pack_values)
best_classes, drawn_classes = _searchers(node_samples.pack_classes)
