"""Sends rows down trees."""

from typing import Any

from weald.jit.cross_lane import load_each, prefetch
from weald.jit.lanes import (
    LANES,
    counting_from,
    greater,
    load,
    store,
)
from weald.jit.lowering import compiled, inlined
from weald.jit.structs import LINE_BYTES, Floats, Span
from weald.kernels.descent import feature_of, fetch_nodes, goes_left, is_split, set_aside_arrivals, step_down
from weald.kernels.layouts.nodes import TreeNode
from weald.kernels.layouts.routing_jobs import BLOCK, TreeView, Walk

_LEVELS_AT_A_TIME = 3
_NODE_BYTES = TreeNode.dtype.itemsize


@inlined
def _go_down_a_level(walk: Walk, nodes: Span[TreeNode], cells: Any, n_moving: int) -> None:
    """Nodes are fetched in one loop and cells in another, as a single loop would wait on itself."""
    at, rows, numbers, tests = walk.descent.at, walk.descent.rows, walk.descent.numbers, walk.descent.tests
    offsets, row_step, feature_step = walk.descent.offsets, walk.row_step, walk.feature_step
    for place in range(0, n_moving, LANES):
        feature = fetch_nodes(nodes, at, numbers, tests, place)
        store(offsets, place, load(rows, place) * row_step + greater(feature, 0) * feature_step)
    next_nodes, next_values, fetched = walk.coming.nodes, walk.coming.values, walk.n_fetched
    node_bytes, value_bytes = _NODE_BYTES * len(next_nodes), 8 * len(next_values)
    for place in range(0, n_moving, LANES):
        prefetch(next_nodes, min(fetched, node_bytes))
        prefetch(next_values, min(fetched, value_bytes))
        fetched += LINE_BYTES
        step_down(load_each(cells, offsets[place:]), at, numbers, tests, place)
    walk.n_fetched = fetched


@compiled
def _descend(walk: Walk, nodes: Span[TreeNode], cells: Any, count: int) -> None:
    """Take the listed `rows` to their leaves, which are left in the lists of arrivals."""
    for place in range(0, count, LANES):
        store(walk.descent.at, place, 0)
    n_moving = count
    while n_moving:
        store(walk.descent.at, n_moving, 0)  # Spare lanes need a real node and row.
        store(walk.descent.rows, n_moving, walk.descent.rows[0])
        for _ in range(_LEVELS_AT_A_TIME):
            _go_down_a_level(walk, nodes, cells, n_moving)
        n_moving = set_aside_arrivals(walk.descent, n_moving, count - n_moving, False)


@inlined
def rank_levels(walk: Walk, tree: TreeView, first: int, size: int) -> None:
    """Write this tree's ranks of some rows' levels into the tile."""
    row_step = walk.row_step
    for index in range(len(walk.level_tables)):
        table = walk.level_tables[index]
        ranks, levels = tree.level_ranks[table.first :], walk.levels[index * walk.n_rows + first :]
        cells = walk.tile[first * row_step + table.feature * walk.feature_step :]
        for j in range(size):
            cells[j * row_step] = ranks[levels[j]]


@inlined
def read_levels(walk: Walk) -> None:
    """Save the level codes from the tile, where each tree will overwrite them."""
    for index in range(len(walk.level_tables)):
        cells = walk.tile[walk.level_tables[index].feature * walk.feature_step :]
        for j in range(walk.n_rows):
            walk.levels[index * walk.n_rows + j] = int(cells[j * walk.row_step])


@inlined
def _list_rows(walk: Walk, index: int, first: int, size: int) -> int:
    """List in `rows` those of the block that go through this tree, and return how many there are."""
    rows, votes, count = walk.descent.rows, walk.votes, 0
    if not len(walk.bags):
        for j in range(0, size, LANES):
            store(rows, j, counting_from(first + j))
        return size
    bag, first_row = walk.bags[index * (len(walk.bags) // len(walk.trees)) :], walk.first_row
    for row in range(first, first + size):
        out_of_bag = ~(bag[(first_row + row) >> 3] >> ((first_row + row) & 7)) & 1
        rows[count] = row
        count += out_of_bag
        votes[row] += out_of_bag
    return count


@inlined
def add_scaled(sums: Floats, values: Floats, scale: float, width: int) -> None:
    if width < LANES:
        for output in range(width):
            sums[output] += scale * values[output]
        return
    last = load(sums, width - LANES) + scale * load(values, width - LANES)  # It may overlap the others.
    for output in range(0, width - LANES, LANES):
        store(sums, output, load(sums, output) + scale * load(values, output))
    store(sums, width - LANES, last)


@inlined
def _add_leaves(walk: Walk, values: Floats, count: int) -> None:
    rows, numbers, width, sums = (
        walk.descent.arrived_rows,
        walk.descent.arrived_numbers,
        walk.width,
        walk.sums,
    )
    if width == 1:
        for place in range(count):
            sums[rows[place]] += numbers[place]
        return
    for place in range(count):
        add_scaled(sums[rows[place] * width :], values[int(numbers[place]) * width :], 1.0, width)


@compiled
def route(walk: Walk) -> None:
    """One tree at a time over the whole tile, so that each tree is fetched from memory once."""
    n_trees = len(walk.trees)
    read_levels(walk)
    for index in range(n_trees):
        tree, walk.coming, walk.n_fetched = walk.trees[index], walk.trees[min(index + 1, n_trees - 1)], 0
        for first in range(0, walk.n_rows, BLOCK):
            size = min(BLOCK, walk.n_rows - first)
            rank_levels(walk, tree, first, size)
            count = _list_rows(walk, index, first, size)
            if len(walk.singles):
                _descend(walk, tree.nodes, walk.singles, count)
            else:
                _descend(walk, tree.nodes, walk.tile, count)
            if len(walk.sums):
                _add_leaves(walk, tree.values, count)
            if len(walk.leaves):
                rows, nodes = walk.descent.arrived_rows, walk.descent.arrived_nodes
                for place in range(count):
                    walk.leaves[rows[place] * n_trees + index] = nodes[place]


@inlined
def _take_row_down(walk: Walk, trees: Span[TreeView], row: Floats) -> None:
    """Leave in `at` the row's leaf in each tree. The trees take turns, so their cache misses overlap."""
    at, moving, level_offsets, n_moving = walk.descent.at, walk.descent.rows, walk.level_offsets, len(trees)
    for index in range(n_moving):
        at[index], moving[index] = 0, index
    while n_moving:
        kept = 0
        for place in range(n_moving):
            index = moving[kept] = moving[place]
            node = trees[index].nodes[at[index]]
            feature = max(feature_of(node.test), 0)
            value = row[feature]
            if len(level_offsets) and level_offsets[feature] >= 0:
                value = trees[index].level_ranks[level_offsets[feature] + int(value)]
            at[index] = node.left + (is_split(node.test) & ~goes_left(node.number, node.test, value))
            kept += is_split(node.test)
        n_moving = kept


@compiled
def average_few(walk: Walk) -> None:
    """The mean leaf value of rows that are too few to fill lanes. The tile holds one row after another."""
    width = walk.width
    for row in range(walk.n_rows):
        sums = walk.sums[row * width :]
        for output in range(width):
            sums[output] = 0.0
        for first in range(0, len(walk.trees), BLOCK):
            trees = walk.trees[first : first + BLOCK]
            _take_row_down(walk, trees, walk.tile[row * walk.row_step :])
            for index in range(len(trees)):
                number = trees[index].nodes[walk.descent.at[index]].number
                if width == 1:
                    sums[0] += number
                else:
                    add_scaled(sums, trees[index].values[int(number) * width :], 1.0, width)
        for output in range(width):
            sums[output] /= len(walk.trees)
