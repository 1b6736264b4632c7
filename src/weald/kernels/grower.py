"""The one grower. Criteria and split searches are kernels that it calls."""

import numpy as np

from weald.jit.lowering import bits_of, compiled, inlined, run
from weald.kernels.candidates import between
from weald.kernels.criteria import unmarked
from weald.kernels.layouts.grower_state import (
    ASPECT_BITS,
    FALLING,
    MISSING_LEFT,
    MISSING_RIGHT,
    RISING,
    Grower,
    NodeRecord,
)
from weald.kernels.randomness import advanced, scrambled, shuffle_in
from weald.kernels.row_lists import copy_to_next_block, draw_bag, list_bag, node_lists, partition

_ROUNDING = 1e-12
_LOW_HALF = 2**32 - 1


@compiled
def _write_value_row(g: Grower) -> int:
    """Write the node's vector of values, or find the row that its class's pure leaves share."""
    shared = g.by_class and g.pure
    if shared and g.pure_rows[g.classes[0]] >= 0:
        return g.pure_rows[g.classes[0]]
    row = g.values[g.n_value_rows * g.width :]
    for output in range(g.width):
        row[output] = 0.0 if g.by_class else g.means[output] * g.unit
    for plane in range(g.n_planes if g.by_class else 0):
        row[g.classes[plane]] = unmarked(g.totals[plane], g.rounder) / g.weight
    if shared:
        g.pure_rows[g.classes[0]] = g.n_value_rows
    g.n_value_rows += 1
    return g.n_value_rows - 1


@inlined
def _record_as_leaf(g: Grower) -> None:
    task = g.task
    number = min(max(g.means[0], task.floor), task.ceiling) * g.unit if g.width == 1 else _write_value_row(g)
    node, index = g.nodes[task.node], task.node
    node.number, node.left, node.test = number, index, 0
    g.counts[index], g.weights[index], g.impurities[index] = task.size, g.weight, g.impurity * g.impurity_unit
    if g.keep_splits:
        g.numbers[index] = number


@inlined
def _visit(g: Grower) -> bool:
    """Sum up the current node, and divide its rows if it has a split."""
    task = g.task
    g.rows, g.payload = node_lists(g, task.side)
    if task.size == 1 and g.width == 1 and task.depth:  # Half of a full tree's nodes.
        g.weight, g.means[0], g.impurity = unmarked(g.payload[0], g.rounder), g.payload[g.list_length], 0.0
        _record_as_leaf(g)
        return False
    g.columns, g.whole.size = g.blocks[task.block].columns, task.size
    run(g.summarise, g)
    if task.depth == 0:
        g.root_weight = g.weight
        if len(g.categories):
            run(g.order_levels, g)
    if g.keep_splits:
        _record_as_leaf(g)
    task.gain, task.aspect = -np.inf, -1
    if task.size >= g.min_split and task.depth < g.max_depth and not g.pure:
        if task.size <= g.blocks[task.block + 1].capacity:
            copy_to_next_block(g)
        run(g.search, g)
    if task.aspect < 0 or (
        g.min_decrease > 0 and task.gain < g.min_decrease * g.root_weight * (1 - _ROUNDING)
    ):
        if not g.keep_splits:
            _record_as_leaf(g)
        return False
    partition(g)
    return True


@inlined
def _branch(g: Grower, task: NodeRecord, left: NodeRecord, right: NodeRecord) -> None:
    """Write the task's split, and set up its children. `right` may be the task itself."""
    node, aspect, n_left = g.nodes[task.node], task.aspect, task.n_left
    # Where the node had no gaps, new ones follow most of its rows.
    missing_left = aspect & MISSING_LEFT != 0 or (aspect & MISSING_RIGHT == 0 and 2 * n_left > task.size)
    node.number, node.left, node.test = (
        task.threshold,
        g.n_nodes,
        2 * ((aspect >> ASPECT_BITS) + 1) + missing_left,
    )
    left.node, left.start, left.size, left.block = g.n_nodes, task.start, n_left, task.block
    right.node, right.start, right.size, right.block = (
        g.n_nodes + 1,
        task.start + n_left,
        task.size - n_left,
        task.block,
    )
    left.depth = right.depth = task.depth + 1
    left.side = right.side = 1 - task.side
    # Only depth-first growth leaves the front of `order` alone until a subtree is done.
    left.n_constant = right.n_constant = 0 if g.max_leaves else task.n_constant
    left.floor = right.floor = task.floor
    left.ceiling = right.ceiling = task.ceiling
    if aspect & RISING:
        left.ceiling = right.floor = task.middle_value
    elif aspect & FALLING:
        left.floor = right.ceiling = task.middle_value
    g.n_nodes += 2


@compiled
def _heap_push(g: Grower, count: int) -> None:
    heap, at = g.heap, count
    while at and heap[(at - 1) >> 1].gain < g.task.gain:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = g.task


@compiled
def _heap_drop_best(g: Grower, remaining: int) -> None:
    heap, at = g.heap, 0
    while 2 * at + 1 < remaining:
        child = 2 * at + 1
        child += child + 1 < remaining and heap[child + 1].gain > heap[child].gain
        if heap[child].gain <= heap[remaining].gain:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = heap[remaining]


@compiled
def _plant(g: Grower) -> None:
    """Draw the tree's rows and columns, and put its root on the stack."""
    draw_bag(g.bag)
    g.random = scrambled(scrambled(g.bag.seed))
    for column in range(len(g.order)):
        g.order[column] = column
    for place in range(g.tree_features if g.tree_features < len(g.order) else 0):
        g.random = advanced(g.random)
        shuffle_in(g.random, g.order, place, len(g.order))
    for label in range(len(g.pure_rows)):
        g.pure_rows[label] = -1
    root = g.stack[0]
    root.node = root.start = root.depth = root.side = root.block = root.n_constant = 0
    root.size, root.floor, root.ceiling = list_bag(g), -np.inf, np.inf
    g.n_nodes, g.n_value_rows = 1, 0


@compiled
def _grow(g: Grower) -> None:
    """Nodes wait on a stack to be searched. With a limit on leaves, their splits then wait in a heap."""
    stack, n_stacked, n_heaped = g.stack, 1, 0
    while not g.stop[0]:
        if n_stacked:
            n_stacked -= 1
            g.task = stack[n_stacked]
            if not _visit(g):
                continue
            if g.max_leaves:
                _heap_push(g, n_heaped)
                n_heaped += 1
                continue
            _branch(g, g.task, stack[n_stacked + 1], stack[n_stacked])
        elif n_heaped and g.n_nodes < 2 * g.max_leaves - 1:
            _branch(g, g.heap[0], stack[1], stack[0])
            n_heaped -= 1
            _heap_drop_best(g, n_heaped)
        else:
            return
        n_stacked += 2


@compiled
def _place_midpoints(g: Grower) -> None:
    """Left to the end, when the lookups' cache misses hold nothing up."""
    nodes, splits, columns, count = g.nodes, g.row_lists, g.blocks[0].columns, 0
    for index in range(g.n_nodes):
        splits[count] = index
        count += nodes[index].test != 0
    for place in range(count):
        node = nodes[splits[place]]
        values, under, over = (
            columns[(node.test >> 1) - 1].values,
            bits_of(node.number) >> 32,
            bits_of(node.number) & _LOW_HALF,
        )
        node.number = between(values[under], values[over], 0.5) if over else np.inf


@compiled
def _harvest(g: Grower, sizes_at: int) -> None:
    """Pack the statistics worth keeping, and move the results' spans past this tree."""
    nodes, counts, weights, impurities = g.nodes, g.counts, g.weights, g.impurities
    kept = g.n_nodes * g.keep_splits
    g.numbers = g.numbers[kept:]
    for index in range(kept, g.n_nodes):
        counts[kept], weights[kept], impurities[kept] = counts[index], weights[index], impurities[index]
        kept += nodes[index].test == 0
    g.sizes[sizes_at], g.sizes[sizes_at + 1], g.sizes[sizes_at + 2] = g.n_nodes, kept, g.n_value_rows
    g.nodes, g.values = nodes[g.n_nodes :], g.values[g.n_value_rows * g.width :]
    g.counts, g.weights, g.impurities = counts[kept:], weights[kept:], impurities[kept:]
    for index in range(len(g.categories)):
        g.level_ranks = g.level_ranks[g.categories[index].n_levels :]


@compiled
def grow_trees(g: Grower) -> None:
    """Grow a tree for each seed, and leave in its place the seed that was finally used."""
    for tree in range(len(g.seeds)):
        g.bag.seed, attempt = g.seeds[tree], 0
        while not g.stop[0]:
            _plant(g)
            if g.stack[0].size:  # A uniform draw may hit only rows of no weight.
                _grow(g)
                attempt += 1
                if g.n_nodes > 1 or attempt == g.attempts:
                    break
            g.bag.seed = advanced(g.random)
        if g.stop[0]:
            return
        g.seeds[tree] = g.bag.seed
        if g.midpoints:
            _place_midpoints(g)
        _harvest(g, 3 * tree)
