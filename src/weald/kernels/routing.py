"""The routing rule, the steps that every walk down a tree shares, and the walk of a few rows."""

from typing import Any

from weald.jit.cross_lane import count_true, load_records, store_packed
from weald.jit.lanes import (
    LANES,
    Lanes,
    counting_from,
    halved,
    load,
    loader,
    store,
    where,
)
from weald.jit.lowering import exported, inlined
from weald.jit.structs import Bytes, Floats, Ints, Span
from weald.kernels.layouts import nodes as encoding
from weald.kernels.layouts.nodes import TreeNode
from weald.kernels.layouts.walks import BLOCK, Descent, TreeView, Walk

_HALF = LANES // 2
_load_half = loader(_HALF)

split_test, feature_of = inlined(encoding.split_test), inlined(encoding.feature_of)
is_leaf, is_split = inlined(encoding.is_leaf), inlined(encoding.is_split)
missing_goes_left = inlined(encoding.missing_goes_left)


@inlined
def goes_left(number: Any, test: Any, value: Any) -> Any:
    """The routing rule, for one row or for lanes of them."""
    return (value <= number) | (missing_goes_left(test) & ~(value > number))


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
def rank_levels(walk: Walk, tree: TreeView) -> None:
    """Write this tree's ranks of the rows' levels into the tile."""
    row_step = walk.row_step
    for index in range(len(walk.level_tables)):
        table = walk.level_tables[index]
        ranks, levels = tree.level_ranks[table.first :], walk.levels[index * walk.n_rows :]
        cells = walk.tile[table.feature * walk.feature_step :]
        for j in range(walk.n_rows):
            cells[j * row_step] = ranks[levels[j]]


@inlined
def read_levels(walk: Walk) -> None:
    """Save the level codes from the tile, where each tree will overwrite them."""
    for index in range(len(walk.level_tables)):
        cells = walk.tile[walk.level_tables[index].feature * walk.feature_step :]
        for j in range(walk.n_rows):
            walk.levels[index * walk.n_rows + j] = int(cells[j * walk.row_step])


@inlined
def bag_of(walk: Walk, index: int) -> Bytes:
    return walk.bags[index * (len(walk.bags) // len(walk.trees)) :]


@inlined
def is_out_of_bag(bag: Bytes, row: int) -> int:
    return ~(bag[row >> 3] >> (row & 7)) & 1


@inlined
def add_leaf(sums: Floats, all_values: Floats, number: float, scale: float, width: int) -> None:
    """Add a multiple of the values that a leaf's number stands for."""
    if width == 1:
        sums[0] += scale * number
        return
    values = all_values[int(number) * width :]
    if width < _HALF:
        for output in range(width):
            sums[output] += scale * values[output]
        return
    if width < LANES:  # The two halves overlap.
        back = _load_half(sums, width - _HALF) + scale * _load_half(values, width - _HALF)
        store(sums, 0, _load_half(sums, 0) + scale * _load_half(values, 0))
        store(sums, width - _HALF, back)
        return
    last = load(sums, width - LANES) + scale * load(values, width - LANES)  # It may overlap the others.
    for output in range(0, width - LANES, LANES):
        store(sums, output, load(sums, output) + scale * load(values, output))
    store(sums, width - LANES, last)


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
