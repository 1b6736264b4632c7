"""Sends wide sparse rows down trees, one at a time.

Such trees are thousands of levels deep, and a row has a zero at nearly every node. So each path that zeros
take is listed, and a row runs along it without reading a node, up to the first feature that it has.
"""

from weald.jit.lowering import compiled, exported, inlined
from weald.jit.structs import Floats, Span
from weald.kernels.layouts.nodes import TreeNode
from weald.kernels.layouts.walks import PathStep, Walk
from weald.kernels.routing import add_leaf, bag_of, feature_of, goes_left, is_leaf, is_out_of_bag


@inlined
def _child(node: TreeNode, value: float) -> int:
    return node.left + 1 - goes_left(node.number, node.test, value)


@exported
def list_zero_paths(walk: Walk) -> None:
    """Children come after their parent, so a node that no earlier path has reached starts one."""
    steps = walk.zero_paths
    for index in range(len(walk.trees)):
        nodes, count = walk.trees[index].nodes, 0
        for first in range(len(nodes)):
            at = first
            while not (steps[at].place or (count and not at)):
                steps[at].place, steps[count].node = count, at
                steps[count].cell, count = feature_of(nodes[at].test) + 1, count + 1
                if not is_leaf(nodes[at].test):
                    at = _child(nodes[at], 0.0)
        steps = steps[len(nodes) :]


@inlined
def _leaf_of(nodes: Span[TreeNode], steps: Span[PathStep], cells: Floats) -> int:
    place = 0
    while True:
        while cells[steps[place].cell] == 0.0:
            place += 1
        step = steps[place]
        if not step.cell:
            return step.node
        place = steps[_child(nodes[step.node], cells[step.cell])].place


@inlined
def _route_row(walk: Walk, row: int) -> None:
    width, n_trees, sums, leaves, first = walk.width, len(walk.trees), walk.sums, walk.leaves, 0
    for index in range(n_trees):
        tree = walk.trees[index]
        steps, first = walk.zero_paths[first:], first + len(tree.nodes)
        if len(walk.bags):
            if not is_out_of_bag(bag_of(walk, index), walk.first_row + row):
                continue
            walk.votes[row] += 1
        leaf = _leaf_of(tree.nodes, steps, walk.tile)
        if len(sums):
            add_leaf(sums[row * width :], tree.values, tree.nodes[leaf].number, 1.0, width)
        if len(leaves):
            leaves[row * n_trees + index] = leaf


@compiled
def route_sparse_rows(walk: Walk) -> None:
    """The tile is a 1, which ends every path, and then a row of zeros that holds each row in turn."""
    starts, features, entries, cells = walk.entry_starts, walk.entry_features, walk.entries, walk.tile[1:]
    for row in range(walk.n_rows):
        for entry in range(starts[row], starts[row + 1]):
            cells[features[entry]] = entries[entry]
        _route_row(walk, row)
        for entry in range(starts[row], starts[row + 1]):
            cells[features[entry]] = 0.0
