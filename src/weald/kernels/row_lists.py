"""A tree's rows: drawing its bag, listing them, and partitioning the list at each split.

A node is a range of a list of rows, with each row's tally and targets alongside. A split writes the
range into the other of two lists, left rows first and each side in its old order:

    list 0   a b c d e        b and e go left
    list 1   b e | a c d      the children's own splits write back into list 0
"""

from weald.jit.cross_lane import count_true, store_packed
from weald.jit.lanes import LANES, load, store
from weald.jit.lowering import compiled, exported, inlined, write_narrow
from weald.jit.structs import Floats, Ints
from weald.kernels.gathering import rank_at
from weald.kernels.layouts.growing import ROW_MARK, Bag, Grower
from weald.kernels.randomness import advanced, below, fraction, scrambled
from weald.kernels.sorting import last_at_most


@exported
def draw_bag(bag: Bag) -> None:
    n_units, cumulative, state = bag.n_units, bag.cumulative, scrambled(bag.seed)
    counts = bag.unit_counts if len(bag.groups) else bag.counts
    start = 0 if bag.draws else 1
    for unit in range(n_units):
        counts[unit] = start
    if bag.draws and not bag.replace:
        wanted = bag.draws
        for unit in range(n_units):
            state = advanced(state)
            counts[unit] = below(state, n_units - unit) < wanted
            wanted -= counts[unit]
    elif len(cumulative):
        for _ in range(bag.draws):
            state = advanced(state)
            counts[last_at_most(cumulative, 0, n_units, fraction(state) * cumulative[n_units])] += 1
    else:
        for _ in range(bag.draws):
            state = advanced(state)
            counts[below(state, n_units)] += 1
    for row in range(len(bag.groups)):
        bag.counts[row] = counts[bag.groups[row]]


@compiled
def _balance_classes(g: Grower, size: int) -> None:
    """Give each class that was drawn the same weight in this bag, for each output."""
    counts, draws, rows = g.tree.bag.counts, g.tree.class_draws, g.tree.row_lists
    for output in range(len(g.data.balance_labels) // len(counts)):
        labels, n_drawn, n_labels = g.data.balance_labels[output * len(counts) :], 0, 0
        for label in range(len(draws)):
            draws[label] = 0.0
        for j in range(size):
            n_labels += draws[labels[rows[j]]] == 0
            n_drawn += counts[rows[j]]
            draws[labels[rows[j]]] += counts[rows[j]]
        for j in range(size):
            g.tree.payloads[j] *= n_drawn / (n_labels * draws[labels[rows[j]]])


@compiled
def list_bag(g: Grower) -> int:
    """Fill the first list with the bag's distinct rows, and return how many there are."""
    counts, weights, row_order = g.tree.bag.counts, g.data.row_weights, g.data.row_order
    rows, tallies = g.tree.row_lists, g.tree.payloads
    size, mark = 0, ROW_MARK if g.data.marked else 0.0
    for place in range(len(counts)):
        row = row_order[place] if len(row_order) else place
        weight = counts[row] * (weights[row] if len(weights) else 1.0)
        rows[size], tallies[size] = row, weight + mark
        size += weight > 0
    for target in range(g.data.n_targets):
        source, listed = g.data.targets[target * len(counts) :], tallies[(1 + target) * g.tree.list_length :]
        for j in range(size):
            listed[j] = source[rows[j]]
    _balance_classes(g, size)
    return size


@inlined
def node_lists(g: Grower, side: int) -> tuple[Ints, Floats]:
    """The current node's rows and payload in one of the two lists."""
    first, start = side * g.tree.list_length, g.current.start
    return g.tree.row_lists[first + start :], g.tree.payloads[first * (1 + g.data.n_targets) + start :]


@inlined
def node_targets(g: Grower, target: int) -> Floats:
    """One target of the current node's rows. The payload holds the tallies first."""
    return g.node.payload[(1 + target) * g.tree.list_length :]


@inlined
def _move_side(g: Grower, target: int, to_left: bool) -> None:
    """Move one side's rows, with their tallies and one target."""
    ranks, rows, tallies, targets = g.whole.ranks, g.node.rows, g.node.payload, node_targets(g, target)
    new_rows, new_tallies = node_lists(g, 1 - g.current.side)
    new_targets = new_tallies[(1 + target) * g.tree.list_length :]
    cut, at = g.current.cut, 0 if to_left else g.current.n_left
    for j in range(0, g.current.size, LANES):
        chosen = load(ranks, j) <= cut if to_left else load(ranks, j) > cut
        store_packed(new_rows, at, load(rows, j), chosen)
        store_packed(new_tallies, at, load(tallies, j), chosen)
        store_packed(new_targets, at, load(targets, j), chosen)
        at += count_true(chosen)


@inlined
def partition(g: Grower) -> None:
    """Whole vectors are written, so the right side goes last, and what it overruns is put back."""
    (rows, tallies), end = node_lists(g, 1 - g.current.side), g.current.size
    for target in range(g.data.n_targets):
        targets = tallies[(1 + target) * g.tree.list_length :]
        next_rows, next_tallies, next_targets = load(rows, end), load(tallies, end), load(targets, end)
        _move_side(g, target, True)
        _move_side(g, target, False)
        store(rows, end, next_rows)
        store(tallies, end, next_tallies)
        store(targets, end, next_targets)


@compiled
def copy_to_next_block(g: Grower) -> None:
    """Copy the node's ranks side by side, so that its whole subtree reads them from the cache."""
    current, rows, size = g.current, g.node.rows, g.current.size
    current.block += 1
    copies = g.data.blocks[current.block].columns
    for place in range(current.n_constant, g.settings.tree_features):
        column, copy = g.node.columns[g.tree.order[place]], copies[g.tree.order[place]].ranks
        source, size_shift = column.ranks, column.size_shift
        for j in range(size):
            write_narrow(copy, size_shift, j, rank_at(source, size_shift, rows[j]))
    for j in range(size):
        rows[j] = j
    g.node.columns = copies
