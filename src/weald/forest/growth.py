"""Grows trees on threads."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from weald.forest.ranks import RankedTable
from weald.forest.settings import Sampling, Settings, Targets
from weald.forest.threads import share_out
from weald.forest.tree import Tree, narrowed
from weald.forest.tree_arrays import pruned
from weald.forest.workspace import GrowthPlan
from weald.jit.structs import LINE_BYTES, aligned_bytes
from weald.kernels import kernel

Progress = Callable[[int], None]  # Told how many more trees are done.

_QUICK_CELLS = 20_000  # Up to here, Ctrl-C may as well wait for the end of a batch.
_STATISTICS = ("counts", "weights", "impurities")
_LARGEST_SLAB = 2**24
_BATCH_ROWS = 40_000  # Small trees are grown several to a call, so that threads seldom wait for the GIL.


class _Slabs:
    """Keeps copies of arrays side by side, because large allocations get huge pages and fault less."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)

    def copy(self, array: np.ndarray, more_to_come: int) -> np.ndarray:
        """A copy of a contiguous array, in a slab with room for about so many more like it."""
        source = array.reshape(-1).view(np.uint8)  # Bytes copy many times faster than structs.
        if len(source) > len(self._free):
            self._free = aligned_bytes(len(source) * (1 + min(more_to_come, _LARGEST_SLAB // len(source))))
        copy, self._free = self._free[: len(source)], self._free[len(source) + -len(source) % LINE_BYTES :]
        copy[:] = source
        return copy.view(array.dtype).reshape(array.shape)


def grow_trees(
    table: RankedTable,
    targets: Targets,
    settings: Settings,
    sampling: Sampling,
    seeds: np.ndarray,
    threads: int,
    progress: Progress | None = None,
    stop: np.ndarray | None = None,
) -> list[Tree]:
    """One tree for each seed. A tree does not depend on the other seeds, or on the number of threads.

    `stop` is one uint8. When another thread sets it, InterruptedError is raised at once.
    """
    stop = np.zeros(1, np.uint8) if stop is None else stop
    plan = GrowthPlan(table, targets, settings, sampling)
    per_batch = max(1, min(_BATCH_ROWS // table.n_rows, len(seeds) // (3 * threads)))
    batches: dict[int, list[Tree]] = {}

    def grow_batches(firsts: Iterator[int]) -> None:
        grower, results, slabs = plan.new_grower(), plan.new_results(per_batch), _Slabs()
        for first in firsts:
            used = np.array(seeds[first : first + per_batch], np.uint64)
            grower.set(seeds=used, stop=stop)
            grower.output.set(**results)
            kernel("grower.grow_trees")(grower)
            if stop[0]:
                return
            keep = partial(slabs.copy, more_to_come=(len(seeds) - first - 1) // (per_batch * threads))
            trees = copy_trees(results, used, keep)
            if settings.ccp_alpha:
                n_outputs = len(targets.values)
                trees = [pruned(tree, settings.criterion, n_outputs, settings.ccp_alpha) for tree in trees]
            batches[first] = trees
            if progress:
                progress(len(trees))

    firsts = range(0, len(seeds), per_batch)
    is_slow = table.n_rows * len(table.columns) > _QUICK_CELLS or plan.by_medians
    share_out(grow_batches, firsts, threads, stop=partial(stop.fill, 1) if is_slow else None)
    if stop[0]:
        raise InterruptedError("The fit was stopped.")
    return [tree for first in firsts for tree in batches[first]]


def copy_trees(results: dict[str, np.ndarray], seeds: np.ndarray, keep: Callable = np.copy) -> list[Tree]:
    """The trees in a grower's output, one for each seed. `keep` copies the nodes."""
    ends = results["sizes"][: len(seeds)].cumsum(axis=0).tolist()
    n_nodes, n_records, n_rows = ends[-1]
    nodes, values = keep(results["nodes"][:n_nodes]), results["values"][:n_rows].copy()
    level_ranks = results["level_ranks"][: len(seeds)].copy()
    counts, weights, impurities = (narrowed(results[name][:n_records]) for name in _STATISTICS)
    numbers = results["numbers"][:n_records].copy()
    trees = []
    for seed, ranks, start, end in zip(seeds.tolist(), level_ranks, [[0, 0, 0], *ends], ends, strict=False):
        own_nodes, records, rows = map(slice, start, end, strict=True)
        own = counts[records], weights[records], impurities[records]
        trees.append(Tree(nodes[own_nodes], values[rows], ranks, *own, numbers[records], seed))
    return trees
