"""Forests in the model file. Trees go in batches, so that NumPy does the work and little memory is needed."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from weald.forest.forest import Forest
from weald.forest.settings import CLASS_CRITERIA, REGRESSION_CRITERIA
from weald.forest.tree import Tree, level_offsets
from weald.kernels.layouts.nodes import TreeNode, feature_of, is_leaf, is_split, split_test
from weald.model.file.archive import ArchiveEntry, ArchiveWriter, pack_array

_BATCH_BYTES = 2**22
_TREE_BYTES = 1024  # A tree's Python objects.
_NODE_BYTES = TreeNode.dtype.itemsize
_STATISTICS = ("counts", "weights", "impurities")
_JOINED = ("values", "numbers", *_STATISTICS)
_SHORT_TABLE = 256  # Up to this length, a rank takes one byte, and each is a band of its own.


class LevelTables:
    """Where each categorical feature lies in a tree's `level_ranks`.

    A column with thousands of levels would fill most of the file, though a tree cuts its ranks in few places.
    So ranks are saved as bands, and every rank in a band loads as its lowest, which routes the same way.
    """

    def __init__(self, level_counts: np.ndarray) -> None:
        self.n_features, self._features = len(level_counts), np.flatnonzero(level_counts)
        self._lengths = level_counts[self._features] + 1
        self._firsts = level_offsets(level_counts)[self._features]

    def pack(
        self, ranks: np.ndarray, trees: np.ndarray, tests: np.ndarray, thresholds: np.ndarray
    ) -> dict[str, np.ndarray]:
        """`ranks` has a row for each tree. The other arrays describe each split."""
        starts = np.tile(self._spread(self._lengths <= _SHORT_TABLE), (len(ranks), 1))
        starts[:, self._firsts] = True
        features = feature_of(tests)
        cuts = np.flatnonzero(np.isin(features, self._features[self._lengths > _SHORT_TABLE]))
        tables = self._features.searchsorted(features[cuts])
        lowest_right = np.clip(np.floor(thresholds[cuts]) + 1, 0, self._lengths[tables] - 1)
        starts[trees[cuts], self._firsts[tables] + lowest_right.astype(np.intp)] = True
        counted = starts.cumsum(axis=1, dtype=np.int32)
        bands = np.take_along_axis(counted, ranks + self._spread(self._firsts), axis=1)
        bands -= self._spread(counted[:, self._firsts])
        return {"band_starts": starts.view(np.uint8), "bands": bands}

    def read(self, batch: ArchiveEntry, n_trees: int) -> np.ndarray:
        """A row of `level_ranks` for each tree."""
        shape = n_trees, int(self._lengths.sum())
        starts = batch["band_starts"].indices(2, *shape) != 0
        batch.require(starts[:, self._firsts].all(), "has a level table with no first band")
        n_bands = np.add.reduceat(starts, self._firsts, axis=1, dtype=np.intp)
        bands = batch["bands"].indices(self._spread(n_bands), *shape)
        earlier = n_bands.cumsum().reshape(n_bands.shape) - n_bands
        lowest = (np.arange(shape[1]) - self._spread(self._firsts)).astype(np.int32)
        return np.broadcast_to(lowest, shape)[starts][self._spread(earlier) + bands.astype(np.intp)]

    def _spread(self, per_table: np.ndarray) -> np.ndarray:
        return np.repeat(per_table, self._lengths, axis=-1)


def pack_forest(forest: Forest, writer: ArchiveWriter) -> dict[str, Any]:
    tables = LevelTables(forest.level_counts)
    return {
        "criterion": forest.criterion,
        "n_outputs": forest.n_outputs,
        "level_counts": pack_array(forest.level_counts, writer),
        "batches": [
            {name: pack_array(array, writer) for name, array in _arrays_of(trees, tables, writer).items()}
            for trees in _batches(forest.trees)
        ],
    }


def _batches(trees: list[Tree]) -> Iterator[list[Tree]]:
    first, n_bytes = 0, 0
    for end, tree in enumerate(trees, 1):
        n_bytes += tree.nodes.nbytes + tree.values.nbytes + tree.level_ranks.nbytes
        if n_bytes >= _BATCH_BYTES or end == len(trees):
            yield trees[first:end]
            first, n_bytes = end, 0


def _arrays_of(trees: list[Tree], tables: LevelTables, writer: ArchiveWriter) -> dict[str, np.ndarray]:
    # Joining structs as bytes is many times faster than field by field.
    nodes = np.concatenate([tree.nodes.view(np.uint8) for tree in trees]).view(TreeNode.dtype)
    writer.spend(len(trees) * _TREE_BYTES + nodes.nbytes)
    sizes = np.array([len(tree.nodes) for tree in trees])
    splits, leaves = np.flatnonzero(is_split(nodes["test"])), np.flatnonzero(is_leaf(nodes["test"]))
    owners, thresholds = np.repeat(np.arange(len(trees)), sizes // 2), nodes["number"][splits]
    roots, ranks = (sizes.cumsum() - sizes)[owners], np.stack([tree.level_ranks for tree in trees])
    return {
        "seeds": np.array([tree.seed for tree in trees], np.uint64),
        "n_splits": sizes // 2,
        "n_value_rows": np.array([len(tree.values) for tree in trees]),
        "keeps_splits": np.array([len(tree.numbers) > 0 for tree in trees], np.uint8),
        "tests": nodes["test"],
        "steps": (nodes["left"][splits] + roots - splits).astype(np.int32),
        "thresholds": thresholds,
        "leaves": nodes["number"][leaves],
        **tables.pack(ranks, owners, nodes["test"][splits], thresholds),
        **{name: np.concatenate([getattr(tree, name) for tree in trees]) for name in _JOINED},
    }


def read_forest(entry: ArchiveEntry, level_counts: np.ndarray, width: int) -> Forest:
    """`level_counts` is the schema's. A forest may read a categorical feature's codes as plain numbers."""
    own_counts = entry["level_counts"].indices(2**31, len(level_counts)).astype(np.int64)
    entry.require(((own_counts == level_counts) | (own_counts == 0)).all(), "does not match the schema")
    criterion = entry["criterion"].choice(REGRESSION_CRITERIA + CLASS_CRITERIA)
    tables = LevelTables(own_counts)
    trees = [tree for batch in entry["batches"].items(1) for tree in _read_trees(batch, tables, width)]
    return Forest(trees, own_counts, criterion, entry["n_outputs"].whole(1, width))


def _read_trees(batch: ArchiveEntry, tables: LevelTables, width: int) -> Iterator[Tree]:
    seeds = batch["seeds"].array((np.uint64,), None)
    n_trees = len(seeds)
    batch.require(n_trees, "has no trees")
    batch.reader.spend(n_trees * _TREE_BYTES)
    n_splits = batch["n_splits"].indices(2**30, n_trees).astype(np.int64)
    n_rows = batch["n_value_rows"].indices(2**31 if width > 1 else 1, n_trees).astype(np.int64)
    keeps_splits = batch["keeps_splits"].indices(2, n_trees).astype(bool)
    n_nodes = 2 * n_splits + 1
    n_numbers, n_records = n_nodes * keeps_splits, np.where(keeps_splits, n_nodes, n_splits + 1)

    batch.reader.spend(int(n_nodes.sum()) * _NODE_BYTES)
    leaves = _read_numbers(batch["leaves"], n_splits + 1, n_rows, width)
    columns = (
        _cut(_read_nodes(batch, n_splits, leaves, tables.n_features), n_nodes),
        _cut(_read_doubles(batch["values"], int(n_rows.sum()), width), n_rows),
        tables.read(batch, n_trees),
        *(_cut(_read_statistic(batch, name, int(n_records.sum())), n_records) for name in _STATISTICS),
        _cut(_read_numbers(batch["numbers"], n_numbers, n_rows, width), n_numbers),
        seeds.tolist(),
    )
    return map(Tree._make, zip(*columns, strict=True))


def _cut(array: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    return [array[start:end] for start, end in pairwise([0, *lengths.cumsum().tolist()])]


def _read_doubles(entry: ArchiveEntry, *shape: int) -> np.ndarray:
    numbers = entry.array((np.float64,), *shape)
    entry.require(not np.isnan(numbers).any(), "holds NaN")  # A row would step past a leaf of NaN.
    return numbers


def _read_numbers(entry: ArchiveEntry, lengths: np.ndarray, n_rows: np.ndarray, width: int) -> np.ndarray:
    numbers = _read_doubles(entry, int(lengths.sum()))
    if width > 1:
        are_rows = (numbers >= 0) & (numbers < np.repeat(n_rows, lengths)) & (numbers == np.floor(numbers))
        entry.require(are_rows.all(), "names a row of values that its tree lacks")
    return numbers


def _read_statistic(batch: ArchiveEntry, name: str, length: int) -> np.ndarray:
    numbers = batch[name].array((np.unsignedinteger, np.int32, np.int64, np.float64), length)
    if name != "impurities":  # Those of enormous targets overflow.
        limit = 2**31 if name == "counts" else np.inf
        batch[name].require(0 <= float(numbers.min()) <= float(numbers.max()) < limit, "is out of range")
    return numbers


def _read_nodes(
    batch: ArchiveEntry, n_splits: np.ndarray, numbers: np.ndarray, n_features: int
) -> np.ndarray:
    sizes = 2 * n_splits + 1
    ends = sizes.cumsum()
    roots, total = ends - sizes, int(ends[-1])
    tests = batch["tests"].indices(split_test(n_features, False), total)
    splits, leaves = np.flatnonzero(tests >= split_test(0, False)), np.flatnonzero(is_leaf(tests))
    agree = np.array_equal(splits.searchsorted(ends), n_splits.cumsum()) and len(leaves) == len(numbers)
    batch.require(agree, "has the wrong number of splits or leaves")
    steps = batch["steps"].indices(2**31, len(splits)).astype(np.intp, copy=False)
    batch.require(_form_trees(splits, splits + steps, n_splits), "has nodes that do not form trees")

    nodes = np.empty(total, TreeNode.dtype)
    lefts = np.arange(total) - np.repeat(roots, sizes)
    lefts[splits] += steps
    nodes["test"], nodes["left"] = tests, lefts
    nodes["number"][splits] = _read_doubles(batch["thresholds"], len(splits))
    nodes["number"][leaves] = numbers
    return nodes


def _form_trees(splits: np.ndarray, lefts: np.ndarray, n_splits: np.ndarray) -> bool:
    """Whether every node but a root is the child of just one split, earlier in its own tree."""
    ends = (2 * n_splits + 1).cumsum()
    if not ((splits < lefts).all() and (lefts < np.repeat(ends - 1, n_splits)).all()):
        return False
    # There are as many children as nodes below the roots, so if none is missed, none is shared.
    is_child = np.zeros(ends[-1], bool)
    is_child[lefts] = is_child[1:][lefts] = True
    return bool(np.count_nonzero(is_child) == 2 * len(splits))
