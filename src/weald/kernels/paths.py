"""Lists the nodes that rows pass, by climbing from their leaves."""

from weald.kernels.layouts.paths import Paths
from weald.kernels.lowering import compiled


@compiled
def write_paths(job: Paths) -> None:
    leaves, parents, cursors, first_node = job.leaves, job.parents, job.cursors, job.first_node
    for row in range(len(leaves)):
        node, path = leaves[row], job.passed[cursors[row] :]
        depth = job.depths[node]
        for place in range(depth, -1, -1):
            path[place], node = first_node + node, parents[node]
        cursors[row] += depth + 1
