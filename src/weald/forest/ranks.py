"""The training table as trees see it: each value replaced by its rank in its column."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from weald.forest.threads import share_out
from weald.forest.tiles import is_sparse
from weald.jit.structs import address_of
from weald.kernels import kernel
from weald.kernels.layouts.growing import RankColumn
from weald.kernels.layouts.ranking_jobs import DIGIT_BITS, MANY, Numbering, Ranking, RankLookup
from weald.tables.features import Features, column_of, compressed, shape_of

SPARE_BYTES = 3  # Ranks of every width are read as four bytes.
_BLOCK_CELLS = 2**16
_MOST_HASHED = 2**14  # Distinct values.
_FEWEST_HASHED_ROWS = 1000
_FEWEST_RADIX_ROWS = 600  # From here, a radix sort beats NumPy's: several times on some processors.
_LINE = 16  # Columns of a row-major array that share a cache line.


@dataclass
class RankedTable:
    """Prepared once, and shared by every forest grown on these rows."""

    n_rows: int
    level_counts: np.ndarray
    columns: np.ndarray  # RankColumn structs. A categorical column's ranks are its level codes.
    ranges: np.ndarray  # (2, features): the least and the greatest value of each, unless sparse.
    sparse: bool = False
    memory: list[np.ndarray] = field(default_factory=list)  # What the structs point into.

    def point(self, indices: Any, name: str, array: np.ndarray, starts: Any, lengths: Any) -> None:
        """Aim one span of these columns at parts of an array."""
        self.memory.append(array)
        self.columns[name]["address"][indices] = address_of(array) + starts * array.itemsize
        self.columns[name]["length"][indices] = lengths

    def store_ranks(self, indices: Any, ranks: np.ndarray, highest: int, starts: Any, lengths: Any) -> None:
        dtype = np.min_scalar_type(highest)
        narrow = np.empty(ranks.size + SPARE_BYTES, dtype)
        narrow[: ranks.size] = ranks.ravel()
        size = dtype.itemsize
        self.point(indices, "ranks", narrow.view(np.uint8), starts * size, lengths * size + SPARE_BYTES)
        self.columns["size_shift"][indices] = size.bit_length() - 1

    def store_values(self, indices: np.ndarray, job: Ranking) -> None:
        counts = job.get("n_values")
        values = job.get("values")[: counts.sum()].copy()
        firsts, has_missing = counts.cumsum() - counts, job.get("has_missing")
        self.point(indices, "values", values, firsts, counts)
        self.columns["has_missing"][indices] = has_missing
        ends = values.take([firsts + has_missing, firsts + counts - 1], mode="clip")
        self.ranges[:, indices] = np.where(counts > has_missing, ends, np.nan)


def rank_table(features: Features, level_counts: np.ndarray, threads: int) -> RankedTable:
    n_rows, n_features = shape_of(features)
    ranges = np.zeros((2, 0 if is_sparse(features) else n_features))
    table = RankedTable(n_rows, level_counts, np.zeros(n_features, RankColumn.dtype), ranges)
    if is_sparse(features):
        _rank_sparse(table, compressed(features, "csc"))
        return table

    unsorted, per_block = np.flatnonzero(level_counts == 0), max(1, _BLOCK_CELLS // n_rows)
    threads = threads if n_rows * n_features > _BLOCK_CELLS else 1
    if n_rows >= _FEWEST_HASHED_ROWS:
        side_by_side = min(_LINE, -(-n_features // threads)) if _is_row_major(features) else 1
        groups = _in_blocks(unsorted, max(per_block, side_by_side))
        left = share_out(lambda share: [_hash(table, features, group) for group in share], groups, threads)
        unsorted = np.sort(np.concatenate([unsorted[:0], *chain(*left)]))
    share_out(partial(_sort, table, features), _in_blocks(unsorted, per_block), threads)
    every_rank = np.arange(level_counts.max() + 1.0)
    for index in np.flatnonzero(level_counts).tolist():
        codes = column_of(features, index)
        table.ranges[:, index] = codes.min(), codes.max()
        table.store_ranks(index, codes, level_counts[index], 0, n_rows)
        table.point(index, "values", every_rank, 0, level_counts[index] + 1)
    return table


def _in_blocks(indices: np.ndarray, size: int) -> list[np.ndarray]:
    return [indices[first : first + size] for first in range(0, len(indices), size)]


def _is_row_major(features: Features) -> bool:
    return isinstance(features, np.ndarray) and features.flags.c_contiguous


def _are_adjacent(indices: np.ndarray) -> bool:
    return indices[-1] - indices[0] == len(indices) - 1


def _copy_columns(features: Features, indices: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    if isinstance(features, np.ndarray) and _are_adjacent(indices):
        numbers[:] = features[:, indices[0] : indices[-1] + 1].T
    else:
        for row, index in zip(numbers, indices, strict=True):
            row[:] = column_of(features, index)
    return numbers


def _cells(features: Any, indices: np.ndarray) -> dict[str, Any]:
    """Where a `Numbering` finds these columns: in place if it can, as a row-major array is slow to copy."""
    n_rows, n_features = shape_of(features)
    if _is_row_major(features) and _are_adjacent(indices) and features.dtype in (np.float32, np.float64):
        name = "cells" if features.itemsize == 8 else "singles"
        return {name: features.ravel()[indices[0] :], "row_step": n_features, "column_step": 1}
    cells = _copy_columns(features, indices, np.empty((len(indices), n_rows)))
    return {"cells": cells, "row_step": 1, "column_step": n_rows}


def _hash(table: RankedTable, features: Features, indices: np.ndarray) -> np.ndarray:
    """Rank those of the columns that have few values, and return the others."""
    n_rows, most = table.n_rows, min(1 << (table.n_rows // 8).bit_length(), _MOST_HASHED)
    counts, distinct = np.zeros(len(indices), np.int64), np.empty((len(indices), most))
    numbering = Numbering(
        **_cells(features, indices),
        n_rows=n_rows,
        most=most,
        slots=np.zeros(4 * distinct.size, np.uint16),
        distinct=distinct,
        n_distinct=counts,
        places=np.empty(len(indices) * n_rows, np.uint16),
    )
    kernel("ranking.number_values")(numbering)
    few = np.flatnonzero(counts != MANY)
    if len(few):
        listed = distinct[few, : counts.max()]
        job = _rank(np.where(np.arange(counts.max()) < counts[few, None], listed, listed[:, :1]))
        shifts = (job.get("n_values") > 256).astype(np.int64)
        lengths = n_rows << shifts
        ranks = np.empty(lengths.sum() + SPARE_BYTES, np.uint8)
        lookup = RankLookup(numbering=numbering, columns=few, ranks_of_places=job.get("ranks"))
        lookup.set(size_shifts=shifts, ranks=ranks)
        kernel("ranking.look_up_ranks")(lookup)
        table.point(indices[few], "ranks", ranks, lengths.cumsum() - lengths, lengths + SPARE_BYTES)
        table.columns["size_shift"][indices[few]] = shifts
        table.store_values(indices[few], job)
    return indices[counts == MANY]


def _sort(table: RankedTable, features: Features, blocks: Iterator[np.ndarray]) -> None:
    """One slab serves all blocks. Smaller ones would each fault, and stay with the process when freed."""
    n_rows = table.n_rows
    scratch = np.empty((4, max(_BLOCK_CELLS, n_rows)))
    for indices in blocks:
        numbers = scratch[0, : len(indices) * n_rows].reshape(-1, n_rows)
        job = _rank(_copy_columns(features, indices, numbers), scratch[1:])
        highest = job.get("n_values").max() - 1
        table.store_ranks(indices, job.get("ranks"), highest, np.arange(len(indices)) * n_rows, n_rows)
        table.store_values(indices, job)


def _rank(numbers: np.ndarray, scratch: np.ndarray | None = None) -> Ranking:
    """Rank each row of `numbers`, which is overwritten. `scratch` has three rows of at least its size."""
    n_columns, n_rows = numbers.shape
    order, ranks, values = np.empty((3, numbers.size)) if scratch is None else scratch[:, : numbers.size]
    keys, order = numbers.view(np.int64), order.view(np.int64).reshape(numbers.shape)
    by_radix = n_rows >= _FEWEST_RADIX_ROWS
    job = Ranking(
        n_rows=n_rows,
        keys=keys,
        order=order,
        row_mask=(1 << n_rows.bit_length()) - 1,
        ranks=ranks.view(np.int32)[: numbers.size].reshape(numbers.shape),
        spare=values.view(np.int64),
        digit_counts=np.empty(1 << DIGIT_BITS if by_radix else 0, np.int32),
        values=values,
        n_values=np.empty(n_columns, np.int64),
        has_missing=np.empty(n_columns, np.uint8),
    )
    kernel("ranking.list_keys")(job)
    if not by_radix:
        order.sort()
    kernel("ranking.assign_ranks")(job)
    if not job.get("in_order"):
        order &= job.get("row_mask")
        # The stable sort is quick on keys that are nearly in order.
        order[:] = np.take_along_axis(order, np.take_along_axis(keys, order, 1).argsort(kind="stable"), 1)
        kernel("ranking.assign_ranks")(job)
    return job


def _rank_sparse(table: RankedTable, matrix: Any) -> None:
    """Ranks all entries at once, then renumbers each column's own, and its zero, to lie close together."""
    n_columns, every = matrix.shape[1], slice(None)
    starts, lengths = matrix.indptr[:-1].astype(np.int64), np.diff(matrix.indptr).astype(np.int64)
    job = _rank(np.append(matrix.data[: matrix.nnz], 0.0).astype(np.float64, copy=False)[None])
    shared, n_shared = job.get("ranks")[0], int(job.get("n_values")[0])
    bases = np.arange(n_columns) * n_shared
    keys = np.append(np.repeat(bases, lengths) + shared[:-1], bases + shared[-1])
    distinct, places = np.unique(keys, return_inverse=True)
    firsts = distinct.searchsorted(bases)
    n_values = np.diff(firsts, append=len(distinct))
    ranks = places[: matrix.nnz] - np.repeat(firsts, lengths)
    table.store_ranks(every, ranks, n_values.max() - 1, starts, lengths)
    table.point(every, "values", job.get("values")[distinct % n_shared], firsts, n_values)
    table.point(every, "rows", np.ascontiguousarray(matrix.indices, np.int32), starts, lengths)
    table.columns["has_missing"] = job.get("has_missing")[0] & (distinct[firsts] == bases)
    table.columns["zero_rank"] = places[matrix.nnz :] - firsts
    table.sparse = True
