"""A split's weight, mean and gain follow from its children's, so trees store only their leaves'."""

import math

from weald.kernels.layouts.gains import Merges
from weald.kernels.lowering import compiled, inlined


@inlined
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0.0 else 0.0


@inlined
def _note_entropy(job: Merges, index: int) -> None:
    values = job.values[index * job.width :]
    total = _x_log_x(1.0 - values[0]) if job.two_classes else 0.0
    for output in range(job.width):
        total += _x_log_x(values[output])
    job.entropies[index] = total


@inlined
def _fill_leaves(job: Merges) -> int:
    """Returns the number of splits. Listing the two kinds first spares a branch that cannot be predicted."""
    nodes, splits, leaves, values, width = job.nodes, job.splits, job.leaves, job.values, job.width
    n_splits = 0
    for index in range(len(nodes)):
        splits[n_splits] = leaves[index - n_splits] = index
        n_splits += nodes[index].test != 0
    for place in range(len(nodes) - n_splits):
        index = leaves[place]
        job.weights[index], number = job.leaf_weights[place], nodes[index].number
        if width == 1:
            values[index] = number
        for output in range(width if width > 1 else 0):
            values[index * width + output] = job.value_rows[int(number) * width + output]
        if job.logarithmic:
            _note_entropy(job, index)
    return n_splits


@compiled
def merge_leaves(job: Merges) -> None:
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
        gain = left_weight * right_share * squares * (1 + job.two_classes)
        if job.logarithmic:
            _note_entropy(job, index)
            gain = left_weight * (entropies[left] - entropies[index])
            gain += right_weight * (entropies[left + 1] - entropies[index])
        job.gains[index] = gain = max(gain, 0.0) * job.scale
        if len(job.feature_gains):
            job.feature_gains[(nodes[index].test >> 1) - 1] += gain
