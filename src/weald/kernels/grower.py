"""The one grower. Criteria and split searches are kernels that it calls."""

import numpy as np

from weald.jit.lowering import bits_of, compiled, exported, inlined, run
from weald.kernels import row_lists
from weald.kernels.candidates import between
from weald.kernels.column_draws import draw_columns
from weald.kernels.criteria import unmarked
from weald.kernels.layouts import growing
from weald.kernels.layouts.growing import Grower, NodeRecord
from weald.kernels.layouts.nodes import LEAF_TEST
from weald.kernels.randomness import advanced, scrambled, shuffle_in
from weald.kernels.routing import feature_of, is_leaf, is_split, split_test

_ROUNDING = 1e-12
_LOW_HALF = 2**32 - 1


@compiled
def _write_value_row(g: Grower) -> int:
    """Write the node's vector of values, or find the row that its class's pure leaves share."""
    shared = g.data.by_class and g.node.pure
    if shared and g.tree.pure_rows[g.node.classes[0]] >= 0:
        return g.tree.pure_rows[g.node.classes[0]]
    row = g.output.values[g.tree.n_value_rows * g.data.width :]
    for output in range(g.data.width):
        row[output] = 0.0 if g.data.by_class else g.node.means[output] * g.data.unit
    if g.data.by_class:
        for plane in range(g.node.n_planes):
            row[g.node.classes[plane]] = unmarked(g.node.totals[plane], g.data.rounder) / g.node.weight
    if shared:
        g.tree.pure_rows[g.node.classes[0]] = g.tree.n_value_rows
    g.tree.n_value_rows += 1
    return g.tree.n_value_rows - 1


@inlined
def _record_as_leaf(g: Grower) -> None:
    current, index, output = g.current, g.current.node, g.output
    if g.data.width == 1:
        number = min(max(g.node.means[0], current.floor), current.ceiling) * g.data.unit
    else:
        number = _write_value_row(g)
    node = output.nodes[index]
    node.number, node.left, node.test = number, index, LEAF_TEST
    output.counts[index], output.weights[index] = current.size, g.node.weight
    output.impurities[index] = g.node.impurity * g.data.impurity_unit
    if g.settings.keep_splits:
        output.numbers[index] = number


@inlined
def _visit(g: Grower) -> bool:
    """Sum up the current node, and divide its rows if it has a split."""
    current = g.current
    g.node.rows, g.node.payload = row_lists.node_lists(g, current.side)
    if current.size == 1 and g.data.width == 1 and current.depth:  # Half of a full tree's nodes.
        g.node.weight = unmarked(g.node.payload[0], g.data.rounder)
        g.node.means[0], g.node.impurity = row_lists.node_targets(g, 0)[0], 0.0
        _record_as_leaf(g)
        return False
    g.node.columns, g.whole.size = g.data.blocks[current.block].columns, current.size
    orders_levels = current.depth == 0 and len(g.data.categories) > 0
    run(g.summarise_fully if orders_levels else g.summarise, g)
    if current.depth == 0:
        g.tree.root_weight = g.node.weight
    if orders_levels:
        run(g.order_levels, g)
    if g.settings.keep_splits:
        _record_as_leaf(g)
    current.gain, current.tag = -np.inf, -1
    if current.size >= g.settings.min_split and current.depth < g.settings.max_depth and not g.node.pure:
        fits = current.size <= g.data.blocks[current.block + 1].capacity
        if fits and g.node.impurity >= g.settings.least_copied_impurity:
            row_lists.copy_to_next_block(g)
        draw_columns(g)
        run(g.search, g)
    least_gain = g.settings.min_decrease * g.tree.root_weight * (1 - _ROUNDING)
    if current.tag < 0 or (g.settings.min_decrease > 0 and current.gain < least_gain):
        if not g.settings.keep_splits:
            _record_as_leaf(g)
        return False
    row_lists.partition(g)
    return True


@inlined
def _branch(g: Grower, parent: NodeRecord, left: NodeRecord, right: NodeRecord) -> None:
    """Write the parent's split, and set up its children. `right` may be the parent's own record."""
    node, tag, n_left = g.output.nodes[parent.node], parent.tag, parent.n_left
    # Where the node had no missing values, new ones follow most of its rows.
    side = tag & (growing.MISSING_LEFT | growing.MISSING_RIGHT)
    missing_left = side == growing.MISSING_LEFT if side else 2 * n_left > parent.size
    node.number, node.left = parent.threshold, g.tree.n_nodes
    node.test = split_test(tag >> growing.FLAG_BITS, missing_left)
    left.node, left.start, left.size = g.tree.n_nodes, parent.start, n_left
    right.node, right.start, right.size = g.tree.n_nodes + 1, parent.start + n_left, parent.size - n_left
    left.block = right.block = parent.block
    left.depth = right.depth = parent.depth + 1
    left.side = right.side = 1 - parent.side
    # Only depth-first growth leaves the front of `order` alone until a subtree is done.
    left.n_constant = right.n_constant = 0 if g.settings.max_leaves else parent.n_constant
    left.floor = right.floor = parent.floor
    left.ceiling = right.ceiling = parent.ceiling
    if tag & growing.RISING:
        left.ceiling = right.floor = parent.middle_value
    elif tag & growing.FALLING:
        left.floor = right.ceiling = parent.middle_value
    g.tree.n_nodes += 2


@compiled
def _heap_push(g: Grower, count: int) -> None:
    heap, at = g.tree.heap, count
    while at and heap[(at - 1) >> 1].gain < g.current.gain:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = g.current


@compiled
def _heap_drop_best(g: Grower, remaining: int) -> None:
    heap, at = g.tree.heap, 0
    while 2 * at + 1 < remaining:
        child = 2 * at + 1
        child += child + 1 < remaining and heap[child + 1].gain > heap[child].gain
        if heap[child].gain <= heap[remaining].gain:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = heap[remaining]


@compiled
def _start_tree(g: Grower) -> None:
    """Draw the tree's rows and columns, and put its root on the stack."""
    row_lists.draw_bag(g.tree.bag)
    g.tree.random = scrambled(scrambled(g.tree.bag.seed))
    for column in range(len(g.tree.order)):
        g.tree.order[column] = column
    if g.settings.tree_features < len(g.tree.order):
        for place in range(g.settings.tree_features):
            g.tree.random = advanced(g.tree.random)
            shuffle_in(g.tree.random, g.tree.order, place, len(g.tree.order))
    for label in range(len(g.tree.pure_rows)):
        g.tree.pure_rows[label] = -1
    root = g.tree.stack[0]
    root.node = root.start = root.depth = root.side = root.block = root.n_constant = 0
    root.size, root.floor, root.ceiling = row_lists.list_bag(g), -np.inf, np.inf
    g.tree.n_nodes, g.tree.n_value_rows = 1, 0


@compiled
def _grow(g: Grower) -> None:
    """Nodes wait on a stack to be searched. With a limit on leaves, their splits then wait in a heap."""
    stack, n_stacked, n_heaped = g.tree.stack, 1, 0
    while not g.stop[0]:
        if n_stacked:
            n_stacked -= 1
            g.current = stack[n_stacked]
            if not _visit(g):
                continue
            if g.settings.max_leaves:
                _heap_push(g, n_heaped)
                n_heaped += 1
                continue
            _branch(g, g.current, stack[n_stacked + 1], stack[n_stacked])
        elif n_heaped and g.tree.n_nodes < 2 * g.settings.max_leaves - 1:
            _branch(g, g.tree.heap[0], stack[1], stack[0])
            n_heaped -= 1
            _heap_drop_best(g, n_heaped)
        else:
            return
        n_stacked += 2


@compiled
def _place_midpoints(g: Grower) -> None:
    """Turn the ranks beside each cut into a threshold. At the end, the lookups' cache misses overlap."""
    nodes, splits, columns, count = g.output.nodes, g.tree.splits, g.data.blocks[0].columns, 0
    for index in range(g.tree.n_nodes):
        splits[count] = index
        count += is_split(nodes[index].test)
    for place in range(count):
        node = nodes[splits[place]]
        values = columns[feature_of(node.test)].values
        under, over = bits_of(node.number) >> 32, bits_of(node.number) & _LOW_HALF
        node.number = between(values[under], values[over], 0.5) if over else np.inf


@compiled
def _finish_tree(g: Grower) -> None:
    """Pack the statistics worth keeping, and move the output's spans past this tree."""
    output, n_nodes, n_rows = g.output, g.tree.n_nodes, g.tree.n_value_rows
    nodes, counts, weights, impurities = output.nodes, output.counts, output.weights, output.impurities
    if g.settings.keep_splits:
        kept, output.numbers = n_nodes, output.numbers[n_nodes:]
    else:
        kept = 0
        for index in range(n_nodes):
            counts[kept], weights[kept], impurities[kept] = counts[index], weights[index], impurities[index]
            kept += is_leaf(nodes[index].test)
    output.sizes[0], output.sizes[1], output.sizes[2] = n_nodes, kept, n_rows
    output.sizes, output.nodes = output.sizes[3:], nodes[n_nodes:]
    output.values = output.values[n_rows * g.data.width :]
    output.counts, output.weights, output.impurities = counts[kept:], weights[kept:], impurities[kept:]
    for index in range(len(g.data.categories)):
        output.level_ranks = output.level_ranks[g.data.categories[index].n_levels :]


@exported
def grow_trees(g: Grower) -> None:
    """Grow a tree for each seed, and leave in its place the seed that was finally used."""
    for tree in range(len(g.seeds)):
        g.tree.bag.seed, attempt = g.seeds[tree], 0
        while not g.stop[0]:
            _start_tree(g)
            if g.tree.stack[0].size:  # A uniform draw may hit only rows of no weight.
                _grow(g)
                attempt += 1
                if g.tree.n_nodes > 1 or attempt == g.settings.attempts:
                    break
            g.tree.bag.seed = advanced(g.tree.random)
        if g.stop[0]:
            return
        g.seeds[tree] = g.tree.bag.seed
        if g.settings.midpoints:
            _place_midpoints(g)
        _finish_tree(g)
