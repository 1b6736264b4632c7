"""The training table as trees see it: each value replaced by its rank in its column."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weald.forest.threads import share_out
from weald.kernels.layouts.growing import Column
from weald.kernels.layouts.ranking import Ranking
from weald.kernels.native import kernel, prepare
from weald.kernels.structs import address_of
from weald.tables.features import Features, column_of, compressed, shape_of

SPARE_BYTES = 3  # Ranks of every width are read as four bytes.
_BLOCK_CELLS = 2**16
_MOST_SLOTS = 2**17


@dataclass
class RankedTable:
    """Prepared once, and shared by every forest grown on these rows."""

    n_rows: int
    level_counts: np.ndarray
    columns: np.ndarray  # Column structs. A categorical column's ranks are its level codes.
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


def rank_table(features: Features, level_counts: np.ndarray, threads: int) -> RankedTable:
    prepare(["ranking.list_keys", "ranking.assign_ranks"], threads)
    n_rows, n_features = shape_of(features)
    table = RankedTable(n_rows, level_counts, np.zeros(n_features, Column.dtype))
    if not isinstance(features, list | np.ndarray):
        _rank_sparse(table, compressed(features, "csc"))
        return table

    numeric, per_block = np.flatnonzero(level_counts == 0), max(1, _BLOCK_CELLS // n_rows)
    blocks = [numeric[first : first + per_block] for first in range(0, len(numeric), per_block)]

    def rank_blocks(share: Iterator[np.ndarray]) -> None:
        numbers = np.empty((min(per_block, len(numeric)), n_rows))
        for indices in share:
            _copy_columns(features, indices, numbers[: len(indices)])
            job = _rank(numbers[: len(indices)])
            counts = job.get("n_keys")
            table.store_ranks(
                indices, job.get("ranks"), counts.max() - 1, np.arange(len(indices)) * n_rows, n_rows
            )
            table.point(
                indices, "values", job.get("values")[: counts.sum()].copy(), counts.cumsum() - counts, counts
            )
            table.columns["has_gaps"][indices] = job.get("has_gaps")

    share_out(rank_blocks, blocks, threads)
    if len(numeric) < n_features:
        every_rank = np.arange(level_counts.max() + 1.0)
        for index in np.flatnonzero(level_counts).tolist():
            table.store_ranks(index, column_of(features, index), level_counts[index], 0, n_rows)
            table.point(index, "values", every_rank, 0, level_counts[index] + 1)
    return table


def _copy_columns(features: Features, indices: np.ndarray, numbers: np.ndarray) -> None:
    if isinstance(features, np.ndarray) and indices[-1] - indices[0] == len(indices) - 1:
        numbers[:] = features[:, indices[0] : indices[-1] + 1].T
    else:
        for row, index in zip(numbers, indices, strict=True):
            row[:] = column_of(features, index)


def _rank(numbers: np.ndarray) -> Ranking:
    """Rank each row of `numbers`, which is overwritten."""
    n_columns, n_rows = numbers.shape
    keys = numbers.view(np.int64)
    job = Ranking(
        n_rows=n_rows,
        keys=keys,
        numbers=numbers,
        n_keys=np.empty(n_columns, np.int64),
        ranks=np.empty(numbers.shape, np.int32),
        slots=np.empty(min(1 << (n_rows // 2).bit_length(), _MOST_SLOTS), np.int32),
        rank_of_key=np.empty(_MOST_SLOTS // 4, np.int32),
        has_gaps=np.empty(n_columns, np.uint8),
    )
    kernel("ranking.list_keys")(job)
    width = job.get("width")
    job.set(order=np.argsort(keys[:, :width], axis=1), values=np.empty(n_columns * width))
    kernel("ranking.assign_ranks")(job)
    return job


def _rank_sparse(table: RankedTable, matrix: Any) -> None:
    """All columns share one list of values, since each has few of its own."""
    job = _rank(np.append(matrix.data[: matrix.nnz], 0.0).astype(np.float64, copy=False)[None])
    ranks, n_values = job.get("ranks")[0], job.get("n_keys")[0]
    every, starts, lengths = (
        slice(None),
        matrix.indptr[:-1].astype(np.int64),
        np.diff(matrix.indptr).astype(np.int64),
    )
    table.store_ranks(every, ranks, n_values - 1, starts, lengths)
    table.point(every, "values", job.get("values"), 0, n_values)
    table.point(every, "rows", np.ascontiguousarray(matrix.indices, np.int32), starts, lengths)
    table.columns["has_gaps"], table.columns["zero_rank"] = job.get("has_gaps")[0], ranks[-1]
    table.sparse = True
