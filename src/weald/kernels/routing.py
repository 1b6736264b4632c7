"""Sends rows down trees.

Many rows go down a tree together, a level at a time. No branch depends on a row, so the processor works
on all of them, and their cache misses, at once.
"""

from typing import Any

from weald.jit.cross_lane import count_true, load_each, load_records, prefetch, store_packed
from weald.jit.lanes import LANES, Lanes, counting_from, greater, halved, load, store, where
from weald.jit.lowering import compiled, exported, inlined
from weald.jit.structs import LINE_BYTES, Floats, Ints, Span
from weald.kernels.layouts import nodes as encoding
from weald.kernels.layouts.nodes import TreeNode
from weald.kernels.layouts.walks import BLOCK, Descent, TreeView, Walk

_LEVELS_AT_A_TIME = 3
_NODE_BYTES = TreeNode.dtype.itemsize

split_test, feature_of = inlined(encoding.split_test), inlined(encoding.feature_of)
is_leaf, is_split = inlined(encoding.is_leaf), inlined(encoding.is_split)
_missing_goes_left = inlined(encoding.missing_goes_left)


@inlined
def goes_left(number: Any, test: Any, value: Any) -> Any:
    """The routing rule, for one row or for lanes of them."""
    return (value <= number) | (_missing_goes_left(test) & ~(value > number))


@inlined
def fetch_nodes(nodes: Span[TreeNode], at: Ints, numbers: Floats, tests: Ints, place: int) -> Lanes:
    """Read the nodes of one vector of rows, move `at` to their left children, and return their features."""
    number, left, test = load_records(nodes, at[place:])
    store(numbers, place, number)
    store(at, place, left + left)
    store(tests, place, test)
    return feature_of(test)


@inlined
def step_down(values: Lanes, at: Ints, numbers: Floats, tests: Ints, place: int) -> None:
    """After `fetch_nodes`, move on the rows that go right."""
    test, left = load(tests, place), load(at, place)
    store(at, place, where(is_leaf(test) | goes_left(load(numbers, place), test, values), left, left + 2))


@inlined
def set_aside_arrivals(descent: Descent, n_moving: int, n_arrived: int, with_groups: bool) -> int:
    """Move the rows that are at a leaf to the lists of arrivals, and return how many others there are."""
    at, rows, numbers, tests = descent.at, descent.rows, descent.numbers, descent.tests
    arrived_rows, arrived_numbers = descent.arrived_rows, descent.arrived_numbers
    groups, arrived_groups, arrived_nodes = descent.groups, descent.arrived_groups, descent.arrived_nodes
    kept = 0
    for place in range(0, n_moving, LANES):
        inside, row, node = counting_from(place) < n_moving, load(rows, place), load(at, place)
        moving = inside & is_split(load(tests, place))
        arrived = inside ^ moving
        if with_groups:
            group = load(groups, place)
            store_packed(arrived_groups, n_arrived, group, arrived)
            store_packed(groups, kept, group, moving)
        else:
            store_packed(arrived_nodes, n_arrived, halved(node), arrived)
        store_packed(arrived_rows, n_arrived, row, arrived)
        store_packed(arrived_numbers, n_arrived, load(numbers, place), arrived)
        store_packed(rows, kept, row, moving)
        store_packed(at, kept, node, moving)
        n_arrived, kept = n_arrived + count_true(arrived), kept + count_true(moving)
    return kept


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
def add_leaf(sums: Floats, all_values: Floats, number: float, scale: float, width: int) -> None:
    """Add a multiple of the values that a leaf's number stands for."""
    if width == 1:
        sums[0] += scale * number
        return
    values = all_values[int(number) * width :]
    if width < LANES:
        for output in range(width):
            sums[output] += scale * values[output]
        return
    last = load(sums, width - LANES) + scale * load(values, width - LANES)  # It may overlap the others.
    for output in range(0, width - LANES, LANES):
        store(sums, output, load(sums, output) + scale * load(values, output))
    store(sums, width - LANES, last)


@exported
def route(walk: Walk) -> None:
    """One tree at a time over the whole tile, so that each tree is fetched from memory once."""
    n_trees, sums, width = len(walk.trees), walk.sums, walk.width
    rows, nodes, numbers = walk.descent.arrived_rows, walk.descent.arrived_nodes, walk.descent.arrived_numbers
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
            if len(sums):
                for place in range(count):
                    add_leaf(sums[rows[place] * width :], tree.values, numbers[place], 1.0, width)
            if len(walk.leaves):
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


@exported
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
                add_leaf(sums, trees[index].values, number, 1.0, width)
        for output in range(width):
            sums[output] /= len(walk.trees)
