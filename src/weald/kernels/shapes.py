"""Kernels on the shape of one fitted tree."""

from weald.kernels.layouts.trees import Preorder, Pruning, Totals
from weald.kernels.lowering import compiled


@compiled
def list_preorder(job: Preorder) -> None:
    nodes, stack, n_stacked = job.nodes, job.stack, 1
    stack[0] = 0
    for place in range(len(nodes)):
        index = job.order[place] = stack[n_stacked - 1]
        stack[n_stacked - 1], stack[n_stacked] = nodes[index].left + 1, nodes[index].left
        n_stacked += 1 if nodes[index].test else -1


@compiled
def link_preorder(job: Preorder) -> None:
    """Set `order` and each node's `left` from a well-formed `is_split`, as depth-first growth would."""
    nodes, stack, n_stacked, n_linked = job.nodes, job.stack, 1, 1
    stack[0] = 0
    for place in range(len(nodes)):
        index = job.order[place] = stack[n_stacked - 1]
        is_split = job.is_split[place]
        nodes[index].left = n_linked if is_split else index
        stack[n_stacked - 1], stack[n_stacked] = n_linked + 1, n_linked
        n_stacked, n_linked = n_stacked + 2 * is_split - 1, n_linked + 2 * is_split


@compiled
def add_up(job: Totals) -> None:
    nodes, columns, width = job.nodes, job.columns, job.width
    for index in range(len(nodes) - 1, -1, -1):
        left = nodes[index].left * width
        for column in range(width if nodes[index].test else 0):
            columns[index * width + column] += columns[left + column] + columns[left + width + column]


@compiled
def prune(job: Pruning) -> None:
    """Find the smallest subtree of least cost, which is where weakest-link pruning ends."""
    nodes, costs, kept = job.nodes, job.costs, job.kept
    for index in range(len(nodes) - 1, -1, -1):
        left, kept[index] = nodes[index].left, 1
        if nodes[index].test and costs[left] + costs[left + 1] < costs[index]:
            costs[index], kept[index] = costs[left] + costs[left + 1], 2
    for index in range(len(nodes)):
        if nodes[index].test and kept[index] != 2:
            kept[nodes[index].left] = kept[nodes[index].left + 1] = 0
