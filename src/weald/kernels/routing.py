"""Sends rows down trees."""

from weald.kernels.lanes import LANES, count_true, load, store
from weald.kernels.layouts.trees import BLOCK, Node, TreeView, Walk
from weald.kernels.lowering import compiled, inlined
from weald.kernels.structs import Floats, Span

PLAIN = 2


@inlined
def goes_right(node: Node, value: float, has_gaps: bool) -> bool:
    """The routing rule."""
    beyond = not value <= node.number
    return beyond & ((value == value) | (node.test & 1 == 0)) if has_gaps else beyond


@inlined
def _step(nodes: Span[Node], at: int, row: Floats, feature_step: int, has_gaps: bool) -> int:
    node = nodes[at]
    return node.left + goes_right(node, row[(node.test >> 1) * feature_step], has_gaps)


@inlined
def _descend(walk: Walk, nodes: Span[Node], tile: Floats, n_moving: int, has_gaps: bool) -> None:
    """Move every row a few levels, drop those that have arrived, and repeat.

    No branch depends on a row, so the processor works on many rows, and their cache misses, at once.
    """
    at, moving, row_step, feature_step = walk.at, walk.moving, walk.row_step, walk.feature_step
    current, offsets = moving[BLOCK:], moving[2 * BLOCK :]
    for place in range(0, n_moving, LANES):
        store(current, place, 0)
        store(offsets, place, load(moving, place) * row_step)
    while n_moving:
        for _ in range(PLAIN):
            for place in range(n_moving):
                current[place] = _step(nodes, current[place], tile[offsets[place] :], feature_step, has_gaps)
        kept = 0
        for place in range(n_moving):
            j, node, offset = moving[place], current[place], offsets[place]
            at[j], moving[kept], offsets[kept] = node, j, offset
            current[kept] = _step(nodes, node, tile[offset:], feature_step, has_gaps)
            kept += nodes[node].test != 0
        n_moving = kept


@inlined
def rank_levels(walk: Walk, tree: TreeView, first: int, size: int) -> None:
    """Write this tree's ranks of some rows' levels into the tile."""
    row_step = walk.row_step
    for index in range(len(walk.level_tables)):
        table = walk.level_tables[index]
        ranks, levels = tree.level_ranks[table.first :], walk.levels[index * walk.n_rows + first :]
        cells = walk.tile[first * row_step + (table.feature + 1) * walk.feature_step :]
        for j in range(size):
            cells[j * row_step] = ranks[levels[j]]


@inlined
def _list_rows(walk: Walk, index: int, first: int, size: int) -> int:
    """List in `listed` the block's rows that go through this tree, and return how many there are."""
    listed, count = walk.listed, 0
    if not len(walk.bags):
        for j in range(size):
            listed[j] = j
        return size
    bag = walk.bags[index * (len(walk.bags) // len(walk.trees)) :]
    for j in range(size):
        row = walk.first_row + first + j
        out_of_bag = ~(bag[row >> 3] >> (row & 7)) & 1
        listed[count] = j
        count += out_of_bag
        walk.votes[first + j] += out_of_bag
    return count


@inlined
def _add_leaves(walk: Walk, tree: TreeView, first: int, count: int) -> None:
    nodes, at, listed, width, sums = (
        tree.nodes,
        walk.at,
        walk.listed,
        walk.width,
        walk.sums[first * walk.width :],
    )
    if width == 1:
        for place in range(count):
            sums[listed[place]] += nodes[at[listed[place]]].number
        return
    values = tree.values
    for place in range(count):
        leaf, row = values[int(nodes[at[listed[place]]].number) * width :], sums[listed[place] * width :]
        for output in range(0, width - LANES + 1, LANES):
            store(row, output, load(row, output) + load(leaf, output))
        for output in range(width & -LANES, width):
            row[output] += leaf[output]


@inlined
def read_levels(walk: Walk) -> None:
    """Save the level codes from the tile, where each tree will overwrite them."""
    for index in range(len(walk.level_tables)):
        cells = walk.tile[(walk.level_tables[index].feature + 1) * walk.feature_step :]
        for j in range(walk.n_rows):
            walk.levels[index * walk.n_rows + j] = int(cells[j * walk.row_step])


@inlined
def _finds_gaps(tile: Floats) -> bool:
    n_present = 0
    for at in range(0, len(tile) - LANES + 1, LANES):
        n_present += count_true(load(tile, at) == load(tile, at))
    for at in range(len(tile) & -LANES, len(tile)):
        n_present += tile[at] == tile[at]
    return n_present < len(tile)


@compiled
def route(walk: Walk) -> None:
    """One tree at a time over the whole tile, so that each tree is fetched from memory once."""
    at, moving, listed, n_trees = walk.at, walk.moving, walk.listed, len(walk.trees)
    has_gaps = walk.may_have_gaps and _finds_gaps(walk.tile)
    read_levels(walk)
    for index in range(n_trees):
        tree = walk.trees[index]
        for first in range(0, walk.n_rows, BLOCK):
            size = min(BLOCK, walk.n_rows - first)
            rank_levels(walk, tree, first, size)
            count = _list_rows(walk, index, first, size)
            for place in range(0, size, LANES):
                store(at, place, 0)
                store(moving, place, load(listed, place))
            if has_gaps:
                _descend(walk, tree.nodes, walk.tile[first * walk.row_step :], count, True)
            else:
                _descend(walk, tree.nodes, walk.tile[first * walk.row_step :], count, False)
            if len(walk.sums):
                _add_leaves(walk, tree, first, count)
            for j in range(size if len(walk.leaves) else 0):
                walk.leaves[(first + j) * n_trees + index] = at[j]
