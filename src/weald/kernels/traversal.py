"""Passes over the nodes of one fitted tree: preorder, paths, pruning, and the statistics of splits."""

from weald.jit.cross_lane import lane
from weald.jit.lanes import splat, x_log_x
from weald.jit.lowering import exported, inlined
from weald.kernels.layouts.tree_jobs import DecisionPaths, Preorder, Pruning, SplitStatistics, SubtreeSums
from weald.kernels.routing import feature_of, is_split


@exported
def list_preorder(job: Preorder) -> None:
    nodes, stack, n_stacked = job.nodes, job.stack, 1
    stack[0] = 0
    for place in range(len(nodes)):
        index = job.order[place] = stack[n_stacked - 1]
        stack[n_stacked - 1], stack[n_stacked] = nodes[index].left + 1, nodes[index].left
        n_stacked += 1 if is_split(nodes[index].test) else -1


@exported
def link_preorder(job: Preorder) -> None:
    """Set `order` and each node's `left` from a well-formed `is_split`, as depth-first growth would."""
    nodes, stack, n_stacked, n_linked = job.nodes, job.stack, 1, 1
    stack[0] = 0
    for place in range(len(nodes)):
        index = job.order[place] = stack[n_stacked - 1]
        splits = job.is_split[place]
        nodes[index].left = n_linked if splits else index
        stack[n_stacked - 1], stack[n_stacked] = n_linked + 1, n_linked
        n_stacked, n_linked = n_stacked + 2 * splits - 1, n_linked + 2 * splits


@exported
def add_up(job: SubtreeSums) -> None:
    nodes, columns, width = job.nodes, job.columns, job.width
    for index in range(len(nodes) - 1, -1, -1):
        left = nodes[index].left * width
        if is_split(nodes[index].test):
            for column in range(width):
                columns[index * width + column] += columns[left + column] + columns[left + width + column]


@exported
def prune(job: Pruning) -> None:
    """Find the smallest subtree of least cost, which is where weakest-link pruning ends."""
    nodes, costs, kept = job.nodes, job.costs, job.kept
    for index in range(len(nodes) - 1, -1, -1):
        left, kept[index] = nodes[index].left, 1
        if is_split(nodes[index].test) and costs[left] + costs[left + 1] < costs[index]:
            costs[index], kept[index] = costs[left] + costs[left + 1], 2
    for index in range(len(nodes)):
        if is_split(nodes[index].test) and kept[index] != 2:
            kept[nodes[index].left] = kept[nodes[index].left + 1] = 0


@exported
def write_paths(job: DecisionPaths) -> None:
    leaves, parents, cursors, first_node = job.leaves, job.parents, job.cursors, job.first_node
    for row in range(len(leaves)):
        node, path = leaves[row], job.passed[cursors[row] :]
        depth = job.depths[node]
        for place in range(depth, -1, -1):
            path[place], node = first_node + node, parents[node]
        cursors[row] += depth + 1


@inlined
def _x_log_x(x: float) -> float:
    return lane(x_log_x(splat(x)), 0)


@inlined
def _note_entropy(job: SplitStatistics, index: int) -> None:
    values = job.values[index * job.width :]
    total = _x_log_x(1.0 - values[0]) if job.two_classes else 0.0
    for output in range(job.width):
        total += _x_log_x(values[output])
    job.entropies[index] = total


@inlined
def _fill_leaves(job: SplitStatistics) -> int:
    """Returns the number of splits. Listing the two kinds first spares a branch that cannot be predicted."""
    nodes, splits, leaves, values, width = job.nodes, job.splits, job.leaves, job.values, job.width
    n_splits = 0
    for index in range(len(nodes)):
        splits[n_splits] = leaves[index - n_splits] = index
        n_splits += is_split(nodes[index].test)
    for place in range(len(nodes) - n_splits):
        index = leaves[place]
        job.weights[index], number = job.leaf_weights[place], nodes[index].number
        if width == 1:
            values[index] = number
        else:
            for output in range(width):
                values[index * width + output] = job.value_rows[int(number) * width + output]
        if job.logarithmic:
            _note_entropy(job, index)
    return n_splits


@exported
def merge_leaves(job: SplitStatistics) -> None:
    """With children's weights l and r and means a and b, squared error falls by l r (a - b)^2 / (l + r)."""
    nodes, weights, values, entropies, width = job.nodes, job.weights, job.values, job.entropies, job.width
    for place in range(_fill_leaves(job) - 1, -1, -1):
        index = job.splits[place]
        left = nodes[index].left
        left_weight, right_weight = weights[left], weights[left + 1]
        weights[index] = left_weight + right_weight
        left_share, right_share = left_weight / weights[index], right_weight / weights[index]
        squares = 0.0
        for output in range(width):
            first, second = values[left * width + output], values[(left + 1) * width + output]
            values[index * width + output] = left_share * first + right_share * second
            squares += (first - second) * (first - second)
        gain = left_weight * right_share * squares * (2 if job.two_classes else 1)
        if job.logarithmic:
            _note_entropy(job, index)
            gain = left_weight * (entropies[left] - entropies[index])
            gain += right_weight * (entropies[left + 1] - entropies[index])
        job.gains[index] = gain = max(gain, 0.0) * job.scale
        if len(job.feature_gains):
            job.feature_gains[feature_of(nodes[index].test)] += gain
