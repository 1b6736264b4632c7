"""Trees that are averaged, other statistics of their predictions, and the paths that rows take."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from weald.forest import tree_arrays as arrays
from weald.forest.settings import Sampling, draw_bag
from weald.forest.threads import share_out, thread_count
from weald.forest.tiles import InPlaceTile, SparseRows, Tile, can_read_in_place, is_sparse, rows_per_tile
from weald.forest.tree import Tree, level_offsets
from weald.jit.structs import PADDING, address_of
from weald.kernels import kernel
from weald.kernels.layouts.tree_jobs import DecisionPaths
from weald.kernels.layouts.walks import BLOCK, MOST_WAITING, LevelTable, PathStep, TreeView, Walk
from weald.tables.features import Features, compressed, shape_of, take_rows

_WALKS_PER_THREAD = 25_000  # Fewer (rows times trees) take less time than starting a thread.
_FEW_ROWS = 12
_BLOCK_VOTES = 2**20  # Trees' predictions that are held at once.


class Forest:
    """Never changed once made, so any number of threads may use it. `n_jobs` is as in `thread_count`."""

    def __init__(
        self, trees: Sequence[Tree], level_counts: np.ndarray, criterion: str, n_outputs: int = 1
    ) -> None:
        self.trees, self.level_counts = list(trees), level_counts
        self.criterion, self.n_outputs = criterion, n_outputs
        self.width = self.trees[0].values.shape[1]
        self._per_thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Forest, (self.trees, self.level_counts, self.criterion, self.n_outputs)

    def with_trees(self, trees: Sequence[Tree]) -> Forest:
        return Forest(trees, self.level_counts, self.criterion, self.n_outputs)

    def predict(self, features: Features, n_jobs: int | None = None) -> np.ndarray:
        """The mean leaf value of each row: (rows, width)."""
        n_rows = shape_of(features)[0]
        if n_rows <= _FEW_ROWS and not is_sparse(features):
            return self._predict_few(features if isinstance(features, np.ndarray) else np.array(features).T)
        means = np.empty((n_rows, self.width))

        def visitor(walk: Walk, tiles: Iterator[slice]) -> None:
            for rows in tiles:  # Clearing and dividing a tile at a time keeps its sums in the cache.
                means[rows] = 0.0
                walk.set(sums=means[rows])
                kernel("tile_routing.route")(walk)
                means[rows] /= len(self.trees)

        self.visit_tiles(features, n_jobs, visitor, in_place=True)
        return means

    def predict_out_of_bag(
        self,
        features: Features,
        sampling: Sampling,
        n_jobs: int | None = None,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """The same for the training rows, each over the trees that did not see it. NaN if all did.

        `rows` says which of them the features are, if not all.
        """
        n_rows, bags = shape_of(features)[0], self.bags(sampling, n_jobs)
        if rows is not None:
            bags = np.packbits(
                bags[:, rows >> 3] >> (rows & 7).astype(np.uint8) & 1, axis=1, bitorder="little"
            )
        sums, votes = np.zeros((n_rows, self.width)), np.zeros(n_rows, np.int32)
        self._route(features, n_jobs, {"sums": sums, "votes": votes}, bags=np.ascontiguousarray(bags))
        sums /= np.where(votes, votes, np.nan)[:, None]
        return sums

    def bags(self, sampling: Sampling, n_jobs: int | None = None) -> np.ndarray:
        """A row of bits for each tree, lowest first, set for the training rows that it saw."""
        bags = np.empty((len(self.trees), (sampling.n_rows + 7) // 8), np.uint8)

        def draw(indices: Iterator[int]) -> None:
            bag = sampling.new_bag()
            for index in indices:
                bags[index] = np.packbits(draw_bag(bag, self.trees[index].seed) != 0, bitorder="little")

        threads = thread_count(n_jobs) if sampling.n_rows > _WALKS_PER_THREAD else 1
        share_out(draw, range(len(self.trees)), threads)
        return bags

    def leaves(self, features: Features, n_jobs: int | None = None) -> np.ndarray:
        """Where each row ends, as an index into each tree's `nodes`: (rows, trees)."""
        leaves = np.empty((shape_of(features)[0], len(self.trees)), np.int32)
        self._route(features, n_jobs, {"leaves": leaves})
        return leaves

    def predict_trees(self, features: Features, n_jobs: int | None = None) -> np.ndarray:
        """Each tree's own prediction: (rows, trees, width)."""
        found = zip(self.trees, self.leaves(features, n_jobs).T, strict=True)
        return np.stack([tree.values_of(tree.nodes["number"][leaves]) for tree, leaves in found], axis=1)

    def tree_arrays(self, index: int) -> arrays.TreeArrays:
        return arrays.to_arrays(self.trees[index], self.criterion, self.n_outputs)

    def importances(self, n_jobs: int | None = None) -> np.ndarray:
        """Each feature's share of the decrease in impurity, averaged over the trees."""
        n_features, shares = len(self.level_counts), {}

        def measure(indices: Iterator[int]) -> None:
            for index in indices:
                tree = self.trees[index]
                decreases = arrays.impurity_decreases(tree, self.criterion, self.n_outputs, n_features)
                used = np.flatnonzero(decreases)
                shares[index] = used, decreases[used] / decreases.sum()

        share_out(measure, range(len(self.trees)), thread_count(n_jobs))
        total = np.zeros(n_features)
        for _, (used, share) in sorted(shares.items()):
            total[used] += share
        return total / (total.sum() or 1.0)

    def new_walk(self) -> Walk:
        walk = Walk(trees=self._views, level_tables=self.level_tables, width=self.width)
        walk.descent.make_room(BLOCK + PADDING)
        return walk

    def visit_tiles(
        self,
        features: Features,
        n_jobs: int | None,
        visitor: Callable[[Walk, Iterator[slice]], None],
        cost: int = 1,
        in_place: bool = False,
    ) -> None:
        """Each thread calls `visitor` with a walk whose tile holds each of its slices of rows in turn.

        `cost` is the work for a row and a tree, relative to routing it. With `in_place`, the tile may be
        the features themselves, in any form, so only `tile_routing.route` may read it.
        """
        features, n_rows = compressed(features, "csr"), shape_of(features)[0]
        worthwhile = n_rows * len(self.trees) * cost // _WALKS_PER_THREAD
        threads = min(thread_count(n_jobs), worthwhile) if worthwhile > 1 else 1
        in_place = in_place and not len(self.level_tables) and can_read_in_place(features)
        most = rows_per_tile(features, self.width, cost, in_place)
        n_tiles = threads * -(-n_rows // (threads * most))
        capacity = -(-n_rows // n_tiles)

        def work(firsts: Iterator[int]) -> None:
            walk = self.new_walk()
            walk.reserve({"lists": 2 * (capacity + PADDING), "waiting": MOST_WAITING})
            tile: Tile | SparseRows | InPlaceTile
            if not in_place:
                tile = Tile(walk, features, capacity)
            elif is_sparse(features):
                tile = SparseRows(walk, features, self._zero_paths)
            else:
                tile = InPlaceTile(walk, features)
            visitor(walk, (tile.fill(first, min(first + capacity, n_rows)) for first in firsts))

        share_out(work, range(0, n_rows, capacity), threads)

    @cached_property
    def level_tables(self) -> np.ndarray:
        """The categorical features, and where each one's table starts in a tree's `level_ranks`."""
        tables = np.empty(np.count_nonzero(self.level_counts), LevelTable.dtype)
        tables["feature"] = np.flatnonzero(self.level_counts)
        tables["first"] = level_offsets(self.level_counts)[tables["feature"]]
        return tables

    @cached_property
    def _views(self) -> np.ndarray:
        spans = [tuple((address_of(array), array.size) for array in tree[:3]) for tree in self.trees]
        return np.array(spans, TreeView.dtype)

    @cached_property
    def _zero_paths(self) -> np.ndarray:
        steps = np.zeros(sum(len(tree.nodes) for tree in self.trees), PathStep.dtype)
        kernel("sparse_routing.list_zero_paths")(Walk(trees=self._views, zero_paths=steps))
        return steps

    def _route(
        self, features: Features, n_jobs: int | None, results: dict[str, np.ndarray], **inputs: Any
    ) -> None:
        def visitor(walk: Walk, tiles: Iterator[slice]) -> None:
            for rows in tiles:
                walk.set(**{name: array[rows] for name, array in results.items()}, **inputs)
                kernel("tile_routing.route")(walk)

        self.visit_tiles(features, n_jobs, visitor, in_place=True)

    def _predict_few(self, rows: np.ndarray) -> np.ndarray:
        """Setting up a walk takes longer than routing a few rows, so each thread keeps one."""
        if not hasattr(self._per_thread, "kept"):
            cells, means = np.empty((_FEW_ROWS, len(self.level_counts))), np.empty((_FEW_ROWS, self.width))
            walk = self.new_walk()
            walk.set(tile=cells, row_step=cells.shape[1], sums=means)
            if len(self.level_tables):
                walk.set(level_offsets=level_offsets(self.level_counts).astype(np.int32))
            self._per_thread.kept = kernel("routing.average_few"), walk, cells, means
        average, walk, cells, means = self._per_thread.kept
        cells[: len(rows)] = rows
        walk.set(n_rows=len(rows))
        average(walk)
        return means[: len(rows)].copy()


def summarise_trees(
    forest: Forest, features: Features, summary: Callable[[np.ndarray], np.ndarray], n_jobs: int | None
) -> np.ndarray:
    """(rows, width), from a `summary` that reduces the last axis of (rows, width, trees) and may edit it.

    Rows go in blocks, so memory does not grow as rows times trees.
    """
    features, n_rows = compressed(features, "csr"), shape_of(features)[0]
    result = np.empty((n_rows, forest.width))
    size = max(_BLOCK_VOTES // (len(forest.trees) * forest.width), 1)
    inner_jobs = n_jobs if n_rows <= size else 1

    def summarise(firsts: Iterator[int]) -> None:
        for first in firsts:
            rows = slice(first, first + size)
            votes = forest.predict_trees(take_rows(features, rows), inner_jobs)
            result[rows] = summary(np.ascontiguousarray(votes.transpose(0, 2, 1)))

    share_out(summarise, range(0, n_rows, size), thread_count(n_jobs))
    return result


def trimmed_mean(votes: np.ndarray, share: float) -> np.ndarray:
    """The mean over the last axis, without that share of it at each end. Sorts `votes` in place."""
    n_trees = votes.shape[-1]
    dropped = min(int(round(share * n_trees, 9)), (n_trees - 1) // 2)  # 0.29 * 100 is 28.999...
    votes.sort()
    return votes[..., dropped : n_trees - dropped].mean(axis=-1)


def leaves_in_preorder(forest: Forest, features: Features, n_jobs: int | None) -> np.ndarray:
    """Where each row ends in each tree, as a place in preorder: (rows, trees)."""
    leaves = forest.leaves(features, n_jobs)
    places = np.empty(leaves.shape[::-1], np.intp)
    for tree, found, row in zip(forest.trees, leaves.T, places, strict=True):
        arrays.places_in(arrays.preorder(tree.nodes)).take(found, out=row)
    return places.T


def paths_in(forest: Forest, features: Features, n_jobs: int | None) -> tuple[np.ndarray, ...]:
    """Every row's nodes end to end, where each row's start or end, and each tree's first node.

    Nodes are numbered in preorder, and on from one tree to the next.
    """
    firsts = np.cumsum([0, *(len(tree.nodes) for tree in forest.trees)])
    if firsts[-1] >= 2**31:
        raise ValueError(f"The trees have {firsts[-1]:,} nodes, too many to list together. Ask each tree.")
    leaves = leaves_in_preorder(forest, features, n_jobs).T
    rights = [arrays.right_children(tree.nodes, arrays.preorder(tree.nodes)) for tree in forest.trees]
    depths = list(map(arrays.depths_of, rights))
    bounds = np.append(0, np.cumsum(sum(map(np.take, depths, leaves, strict=True)) + len(leaves)))
    passed, cursors = np.empty(bounds[-1], np.int32), bounds[:-1].copy()
    job = DecisionPaths(cursors=cursors, passed=passed)
    for index, ends in enumerate(leaves):
        parents = arrays.parents_of(rights[index])
        job.set(leaves=ends, parents=parents, depths=depths[index], first_node=firsts[index])
        kernel("traversal.write_paths")(job)
    return passed, bounds, firsts
