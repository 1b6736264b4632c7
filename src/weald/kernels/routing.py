"""Sends rows down trees."""

from typing import Any

from llvmlite import ir
from numba import types

from weald.jit.lane_moves import load_each, load_indices, prefetch, store_packed
from weald.jit.lanes import (
    FLOATS,
    INTS,
    LANES,
    PAIR,
    count_true,
    counting_from,
    greater,
    halved,
    load,
    shuffle,
    store,
    where,
)
from weald.jit.lowering import I32, I64, compiled, inlined, item_pointer, primitive
from weald.jit.structs import Floats, Span
from weald.kernels.layouts.nodes import TreeNode
from weald.kernels.layouts.routing_jobs import BLOCK, TreeView, Walk

_LEVELS_AT_A_TIME = 3
_NODE_BYTES, _LINE_BYTES = TreeNode.dtype.itemsize, 64


@inlined
def goes_left(number: Any, test: Any, value: Any) -> Any:
    """The routing rule, for one row or for lanes of them."""
    return (value <= number) | ((test & 1 == 1) & ~(value > number))


@primitive
def load_nodes(_: Any, nodes: Any, doubled: Any) -> Any:
    """The numbers, lefts and tests of nodes, from twice their indices: addresses scale by at most 8."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts, start = [], builder.extract_value(arguments[0], 0)
        for index in load_indices(builder, doubled, arguments[1]):
            item_pointer(builder, nodes, arguments[0], builder.lshr(index, I64(1)))  # For its bounds check.
            place = builder.gep(start, [builder.mul(index, I64(8))])
            parts.append(builder.load(builder.bitcast(place, PAIR.vector.as_pointer()), align=1))
        while len(parts) > 2:
            both = range(2 * parts[0].type.count)
            parts = [shuffle(builder, parts[at], parts[at + 1], both) for at in range(0, len(parts), 2)]
        words = [builder.bitcast(part, ir.VectorType(I32, 2 * LANES)) for part in parts]
        numbers = shuffle(builder, parts[0], parts[1], range(0, 2 * LANES, 2))
        lefts, tests = (shuffle(builder, words[0], words[1], range(field, 4 * LANES, 4)) for field in (2, 3))
        return context.make_tuple(builder, signature.return_type, [numbers, lefts, tests])

    return types.Tuple([FLOATS, INTS, INTS])(nodes, doubled), emit


@inlined
def _go_down_a_level(walk: Walk, nodes: Span[TreeNode], cells: Any, n_moving: int) -> None:
    """No branch depends on a row, so the processor works on many rows, and their cache misses, at once.

    Nodes are fetched in one loop and cells in another, as a single loop would wait on itself.
    """
    at, rows, numbers, tests, offsets = walk.at, walk.rows, walk.numbers, walk.tests, walk.offsets
    row_step, feature_step = walk.row_step, walk.feature_step
    for place in range(0, n_moving, LANES):
        number, left, test = load_nodes(nodes, at[place:])
        store(numbers, place, number)
        store(at, place, left + left)
        store(tests, place, test)
        store(offsets, place, load(rows, place) * row_step + greater(halved(test) - 1, 0) * feature_step)
    coming, fetched = walk.coming, walk.n_fetched
    next_nodes, next_values = coming.nodes, coming.values
    node_bytes, value_bytes = _NODE_BYTES * len(next_nodes), 8 * len(next_values)
    for place in range(0, n_moving, LANES):
        prefetch(next_nodes, min(fetched, node_bytes))
        prefetch(next_values, min(fetched, value_bytes))
        fetched += _LINE_BYTES
        test, left = load(tests, place), load(at, place)
        stays = (test == 0) | goes_left(load(numbers, place), test, load_each(cells, offsets[place:]))
        store(at, place, where(stays, left, left + 2))
    walk.n_fetched = fetched


@inlined
def _set_aside_arrivals(walk: Walk, n_moving: int, n_arrived: int) -> int:
    """Move the rows that are at a leaf to the lists of arrivals, and return how many others there are."""
    at, rows, numbers, tests, kept = walk.at, walk.rows, walk.numbers, walk.tests, 0
    arrived_rows, arrived_at, arrived_numbers = walk.arrived_rows, walk.arrived_at, walk.arrived_numbers
    for place in range(0, n_moving, LANES):
        inside, row, node = counting_from(place) < n_moving, load(rows, place), load(at, place)
        moving = inside & (load(tests, place) != 0)
        arrived = inside ^ moving
        store_packed(arrived_rows, n_arrived, row, arrived)
        store_packed(arrived_at, n_arrived, halved(node), arrived)
        store_packed(arrived_numbers, n_arrived, load(numbers, place), arrived)
        store_packed(rows, kept, row, moving)
        store_packed(at, kept, node, moving)
        n_arrived, kept = n_arrived + count_true(arrived), kept + count_true(moving)
    return kept


@compiled
def _descend(walk: Walk, nodes: Span[TreeNode], cells: Any, count: int) -> None:
    """Take the listed `rows` to their leaves, which are left in the lists of arrivals."""
    for place in range(0, count, LANES):
        store(walk.at, place, 0)
    n_moving = count
    while n_moving:
        store(walk.at, n_moving, 0)  # Spare lanes need a real node and row.
        store(walk.rows, n_moving, walk.rows[0])
        for _ in range(_LEVELS_AT_A_TIME):
            _go_down_a_level(walk, nodes, cells, n_moving)
        n_moving = _set_aside_arrivals(walk, n_moving, count - n_moving)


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
    rows, votes, count = walk.rows, walk.votes, 0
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
def _add_values(sums: Floats, values: Floats, width: int) -> None:
    if width < LANES:
        for output in range(width):
            sums[output] += values[output]
        return
    last = load(sums, width - LANES) + load(values, width - LANES)  # It may overlap the lanes before it.
    for output in range(0, width - LANES, LANES):
        store(sums, output, load(sums, output) + load(values, output))
    store(sums, width - LANES, last)


@inlined
def _add_leaves(walk: Walk, values: Floats, count: int) -> None:
    rows, numbers, width, sums = walk.arrived_rows, walk.arrived_numbers, walk.width, walk.sums
    if width == 1:
        for place in range(count):
            sums[rows[place]] += numbers[place]
        return
    for place in range(count):
        _add_values(sums[rows[place] * width :], values[int(numbers[place]) * width :], width)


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
            for place in range(count if len(walk.leaves) else 0):
                walk.leaves[walk.arrived_rows[place] * n_trees + index] = walk.arrived_at[place]


@inlined
def _take_row_down(walk: Walk, trees: Span[TreeView], row: Floats) -> None:
    """Leave in `at` the row's leaf in each tree. The trees take turns, so their cache misses overlap."""
    at, moving, level_firsts, n_moving = walk.at, walk.rows, walk.level_firsts, len(trees)
    for index in range(n_moving):
        at[index], moving[index] = 0, index
    while n_moving:
        kept = 0
        for place in range(n_moving):
            index = moving[kept] = moving[place]
            node = trees[index].nodes[at[index]]
            feature = max((node.test >> 1) - 1, 0)
            value = row[feature]
            if len(level_firsts) and level_firsts[feature] >= 0:
                value = trees[index].level_ranks[level_firsts[feature] + int(value)]
            at[index] = node.left + ((node.test != 0) & ~goes_left(node.number, node.test, value))
            kept += node.test != 0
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
                number = trees[index].nodes[walk.at[index]].number
                if width == 1:
                    sums[0] += number
                else:
                    _add_values(sums, trees[index].values[int(number) * width :], width)
        for output in range(width):
            sums[output] /= len(walk.trees)
