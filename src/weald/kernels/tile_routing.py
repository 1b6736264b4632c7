"""Sends a tile of rows down trees.

Near the root, each node divides its list of rows between its children. Where a node has few rows, they join
a block of others, which goes on down a level at a time. No branch depends on a row, so the processor works
on many of them, and their cache misses, at once. A row is known by the offset of its first cell.
"""

from typing import Any

from weald.jit.cross_lane import (
    count_true,
    load_each,
    load_each_as_is,
    prefetch,
    rounded_down_like,
    store_packed,
)
from weald.jit.lanes import LANES, counting_from, greater, load, splat, store, where
from weald.jit.lowering import compiled, exported, inlined
from weald.jit.structs import LINE_BYTES, Ints, Span
from weald.kernels import routing
from weald.kernels.layouts.nodes import TreeNode
from weald.kernels.layouts.walks import BLOCK, MOST_WAITING, Walk
from weald.kernels.routing import add_leaf, feature_of, goes_left, is_leaf, is_split
from weald.kernels.sparse_routing import route_sparse_rows

_FEW_ROWS = 16
_LEVELS_AT_A_TIME = 2
_NODE_BYTES = TreeNode.dtype.itemsize


@inlined
def _row_at(offset: int, inverse_step: int) -> int:
    return offset * inverse_step >> 32


@inlined
def _go_down_a_level(walk: Walk, nodes: Span[TreeNode], cells: Any, n_moving: int) -> None:
    """Nodes are fetched in one loop and cells in another, as a single loop would wait on itself."""
    at, rows, numbers, tests = walk.descent.at, walk.descent.rows, walk.descent.numbers, walk.descent.tests
    offsets, feature_step = walk.descent.offsets, walk.feature_step
    for place in range(0, n_moving, LANES):
        feature = routing.fetch_nodes(nodes, at, numbers, tests, place)
        store(offsets, place, load(rows, place) + greater(feature, 0) * feature_step)
    next_nodes, next_values, fetched = walk.coming.nodes, walk.coming.values, walk.n_fetched
    node_bytes, value_bytes = _NODE_BYTES * len(next_nodes), 8 * len(next_values)
    for place in range(0, n_moving, LANES):
        prefetch(next_nodes, min(fetched, node_bytes))
        prefetch(next_values, min(fetched, value_bytes))
        fetched += LINE_BYTES
        routing.step_down(load_each(cells, offsets[place:]), at, numbers, tests, place)
    walk.n_fetched = fetched


@compiled
def _finish_block(walk: Walk, index: int, cells: Any, count: int) -> None:
    """Take the block's rows from the nodes that they are at to their leaves, and record those."""
    descent, tree, n_moving = walk.descent, walk.trees[index], count
    while n_moving:
        store(descent.at, n_moving, 0)  # Spare lanes need a real node and row.
        store(descent.rows, n_moving, 0)
        for _ in range(_LEVELS_AT_A_TIME):
            _go_down_a_level(walk, tree.nodes, cells, n_moving)
        n_moving = routing.set_aside_arrivals(descent, n_moving, count - n_moving, False)
    rows, nodes, numbers = descent.arrived_rows, descent.arrived_nodes, descent.arrived_numbers
    sums, leaves, values, width, inverse = walk.sums, walk.leaves, tree.values, walk.width, walk.inverse_step
    if len(sums):
        for place in range(count):
            add_leaf(sums[_row_at(rows[place], inverse) * width :], values, numbers[place], 1.0, width)
    if len(leaves):
        for place in range(count):
            leaves[_row_at(rows[place], inverse) * len(walk.trees) + index] = nodes[place]


@compiled
def _finish_leaf(walk: Walk, index: int, leaf: int, rows: Ints) -> None:
    """Record a leaf that many rows have reached. If it is of one class, the others need no addition."""
    values, number = walk.trees[index].values, walk.trees[index].nodes[leaf].number
    sums, leaves, width, inverse = walk.sums, walk.leaves, walk.width, walk.inverse_step
    n_addends, output, addend = int(width == 1), 0, number
    for each in range(0 if width == 1 else width):
        if values[int(number) * width + each]:
            n_addends, output, addend = n_addends + 1, each, values[int(number) * width + each]
    if len(sums) and n_addends == 1:
        for place in range(len(rows)):
            sums[_row_at(rows[place], inverse) * width + output] += addend
    elif len(sums):
        for place in range(len(rows)):
            add_leaf(sums[_row_at(rows[place], inverse) * width :], values, number, 1.0, width)
    if len(leaves):
        for place in range(len(rows)):
            leaves[_row_at(rows[place], inverse) * len(walk.trees) + index] = leaf


@inlined
def _divide(rows: Ints, rights: Ints, size: int, cells: Any, number: float, test: int) -> int:
    """Keep the rows that go left, move the others to `rights`, and return how many are kept."""
    limit = rounded_down_like(cells, number)
    store(rows, size, 0)
    for place in range(0, size, LANES):
        left = goes_left(limit, splat(test), load_each_as_is(cells, rows[place:]))
        store(rights, place, where(left, -1, 0))
    n_left = 0
    for place in range(0, size, LANES):
        some, left = load(rows, place), load(rights, place) < 0
        store_packed(rights, place - n_left, some, ~left)
        store_packed(rows, n_left, some, left)
        n_left += count_true(left)
    return n_left - (-size % LANES) * goes_left(number, test, cells[0])  # Less the spare lanes.


@inlined
def _join_block(walk: Walk, index: int, cells: Any, node: int, rows: Ints, size: int, in_block: int) -> int:
    """Returns how many rows the block then has. A full one is finished."""
    block_rows, block_nodes = walk.descent.rows, walk.descent.at
    for place in range(0, size, 2 * LANES):
        for part in range(0, 2 * LANES, LANES):
            store(block_rows, in_block + part, load(rows, place + part))
            store(block_nodes, in_block + part, 2 * node)
        in_block += min(size - place, 2 * LANES)
        if in_block >= BLOCK:
            _finish_block(walk, index, cells, in_block)
            in_block = 0
    return in_block


@compiled
def _route_tree(walk: Walk, index: int, cells: Any, size: int) -> None:
    """A node's rows lie from `start` in `lists`, and as many places from `spare` are free.

    Left children go first. Then whatever follows either range is not in use, and vectors may overrun it.
    """
    nodes, lists, waiting = walk.trees[index].nodes, walk.lists, walk.waiting
    at, start, spare, n_waiting, in_block = 0, 0, len(lists) >> 1, 0, 0
    while True:
        node = nodes[at]
        if size >= _FEW_ROWS and is_split(node.test) and n_waiting < MOST_WAITING:
            column = cells[feature_of(node.test) * walk.feature_step :]
            if routing.missing_goes_left(node.test):  # With a constant test, the rule is one comparison.
                n_left = _divide(lists[start:], lists[spare:], size, column, node.number, 1)
            else:
                n_left = _divide(lists[start:], lists[spare:], size, column, node.number, 0)
            right, n_right = waiting[n_waiting], size - n_left
            right.node, right.start, right.spare, right.size = node.left + 1, spare, start + n_left, n_right
            at, spare, size, n_waiting = node.left, spare + n_right, n_left, n_waiting + 1
            continue
        if size >= _FEW_ROWS and is_leaf(node.test):
            _finish_leaf(walk, index, at, lists[start : start + size])
        else:
            in_block = _join_block(walk, index, cells, at, lists[start:], size, in_block)
        if not n_waiting:
            break
        n_waiting -= 1
        right = waiting[n_waiting]
        at, start, spare, size = right.node, right.start, right.spare, right.size
    _finish_block(walk, index, cells, in_block)


@inlined
def _list_rows(walk: Walk, index: int) -> int:
    """List the rows that go through this tree, and return how many there are."""
    rows, votes, row_step, count = walk.lists, walk.votes, walk.row_step, 0
    if not len(walk.bags):
        for row in range(0, walk.n_rows, LANES):
            store(rows, row, counting_from(row) * row_step)
        return walk.n_rows
    bag, first_row = routing.bag_of(walk, index), walk.first_row
    for row in range(walk.n_rows):
        out_of_bag = routing.is_out_of_bag(bag, first_row + row)
        rows[count] = row * row_step
        count += out_of_bag
        votes[row] += out_of_bag
    return count


@exported
def route(walk: Walk) -> None:
    """One tree at a time over the whole tile, so that each tree is fetched from memory once."""
    if len(walk.entry_starts):
        route_sparse_rows(walk)
        return
    n_trees, walk.inverse_step = len(walk.trees), ((1 << 32) - 1) // walk.row_step + 1
    routing.read_levels(walk)
    for index in range(n_trees):
        walk.coming, walk.n_fetched = walk.trees[min(index + 1, n_trees - 1)], 0
        routing.rank_levels(walk, walk.trees[index])
        if len(walk.singles):
            _route_tree(walk, index, walk.singles, _list_rows(walk, index))
        else:
            _route_tree(walk, index, walk.tile, _list_rows(walk, index))
