"""Gives each categorical column an order for one tree, learned from that tree's rows alone.

A coin decides between two orders. One is by row count. The other is by mean target, except that rare
levels, whose means are mostly noise, sit together at the overall mean in order of count. Ties fall at
random. Levels that the tree has not seen share one rank, as the rarest of all.
"""

from weald.jit.lowering import compiled, exported, write_narrow
from weald.jit.structs import Ints
from weald.kernels.candidates import fill_cells
from weald.kernels.criteria import unmarked
from weald.kernels.gathering import gather
from weald.kernels.layouts.growing import ROW_MARK, CategoryCodes, Grower
from weald.kernels.randomness import advanced, below, shuffle_in
from weald.kernels.sorting import sort_stably

_COMMON = 10  # Rows that a level needs to be placed by its mean.
_MIDDLE_KEY = 2**23


@compiled
def _sum_levels(g: Grower, n_levels: int, plane: int) -> None:
    """Find each level's row count, and its mean of one plane less the overall mean."""
    counts, means, tallies = g.levels.counts, g.levels.means, g.levels.tallies
    cells, rounder = g.candidates.cells, g.data.rounder if g.data.by_class else 0.0
    for level in range(n_levels):
        counts[level] = means[level] = tallies[level] = 0.0
    for index in range(g.node.n_runs):
        fill_cells(cells, g.whole, index, g.whole.ranks, n_levels)
        for level in range(n_levels):
            if not g.data.marked and 2 * index == g.node.count_plane:
                counts[level] = cells[2 * level]
            elif g.data.by_class or index == 0:
                tallies[level] += cells[2 * level] + (cells[2 * level + 1] if g.data.by_class else 0.0)
            if index == plane >> 1:
                means[level] = unmarked(cells[2 * level + (plane & 1)], rounder)
            cells[2 * level] = cells[2 * level + 1] = 0.0
    overall = unmarked(g.node.totals[plane], rounder) / g.node.weight
    for level in range(n_levels):
        weight = unmarked(tallies[level], g.data.rounder)
        counts[level] += (tallies[level] - weight) / ROW_MARK
        means[level] = means[level] / weight - overall if counts[level] >= _COMMON else 0.0


@compiled
def _rank_levels(g: Grower, n_levels: int, by_mean: bool, table: Ints) -> None:
    counts, means, levels, keys = g.levels.counts, g.levels.means, g.levels.shuffled, g.levels.keys
    n_listed, farthest = 0, 0.0
    for level in range(n_levels):
        levels[n_listed] = level
        n_listed += counts[level] > 0 or level == n_levels - 1  # The unseen level stands for all absent ones.
        farthest = max(farthest, abs(means[level]))
    scale, state, top = (_MIDDLE_KEY - 2 * _COMMON) / farthest if farthest else 0.0, g.tree.random, 0
    for place in range(n_listed):
        state = advanced(state)
        level = shuffle_in(state, levels, place, n_listed)
        key = int(counts[level])
        if by_mean:
            key = _MIDDLE_KEY + min(key, _COMMON) + int(means[level] * scale)
            key -= 2 * _COMMON if means[level] < 0 else 0  # Below all the rare levels.
        keys[place], top = key, max(top, key)
    g.tree.random = state
    sort_stably(g.sorter, keys, n_listed, 0, top)
    for rank in range(n_listed):
        table[levels[g.sorter.order[rank]]] = rank
    for level in range(n_levels):
        table[level] = table[level if counts[level] > 0 else n_levels - 1]


@compiled
def _order_column(g: Grower, category: CategoryCodes) -> None:
    column, table = g.node.columns[category.feature], g.output.level_ranks[category.offset :]
    ranks, size_shift = column.ranks, column.size_shift
    gather(g.whole, g.node.rows, category.codes, size_shift)
    first_plane = 0 if g.data.by_class else 1
    g.tree.random = advanced(g.tree.random)
    _sum_levels(g, category.n_levels, first_plane + below(g.tree.random, g.node.n_planes - first_plane))
    g.tree.random = advanced(g.tree.random)
    _rank_levels(g, category.n_levels, below(g.tree.random, 2) == 0, table)
    rows, levels = g.node.rows, g.whole.ranks
    for j in range(g.whole.size):
        write_narrow(ranks, size_shift, rows[j], table[levels[j]])


@exported
def order_levels(g: Grower) -> None:
    """Runs on the root, once it is summed up."""
    for index in range(len(g.data.categories)):
        _order_column(g, g.data.categories[index])
