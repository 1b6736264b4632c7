"""Shows rows to the routing kernel, a tile at a time."""

from typing import Any

import numpy as np

from weald.kernels.layouts.walks import BLOCK, Walk
from weald.tables.features import Features, shape_of

_TILE_CELLS, _SPARSE_TILE_CELLS = 2**19, 2**22
_MOST_ROWS = 2**17
_FEWEST_IN_PLACE = 2048  # Of a wide row, a tree reads only a few cache lines.
_MOST_CELLS = 2**31 - 1  # Kernels find a cell by a 32-bit offset.
_SPANS = {np.dtype(np.float32): "singles", np.dtype(np.float64): "tile"}


def is_sparse(features: Features) -> bool:
    return not isinstance(features, list | np.ndarray)


def rows_per_tile(features: Any, width: int, cost: int, in_place: bool) -> int:
    """The more rows share a node, the less each costs, for as long as they stay in the cache."""
    n_features = shape_of(features)[1]
    if is_sparse(features) and in_place:
        return max(min(_TILE_CELLS * shape_of(features)[0] // (4 * features.nnz + 1), _MOST_ROWS // cost), 1)
    if is_sparse(features):
        return max(1, min(_SPARSE_TILE_CELLS // n_features, BLOCK))
    fitting = max(_TILE_CELLS // (n_features + width), _FEWEST_IN_PLACE if in_place else 32)
    return min(fitting, _MOST_ROWS // cost + 1)


def can_read_in_place(features: Features) -> bool:
    if is_sparse(features):
        return shape_of(features)[1] * BLOCK > _SPARSE_TILE_CELLS  # A dense tile would have too few rows.
    if not isinstance(features, np.ndarray) or features.dtype not in _SPANS:
        return False
    if features.flags.c_contiguous:
        return _FEWEST_IN_PLACE * features.shape[1] <= _MOST_CELLS
    return features.flags.f_contiguous and features.size <= _MOST_CELLS


class SparseRows:
    """CSR rows that the kernel reads one at a time."""

    def __init__(self, walk: Walk, features: Any, zero_paths: np.ndarray) -> None:
        self._walk, self._features = walk, features
        walk.set(tile=np.append(1.0, np.zeros(features.shape[1])), zero_paths=zero_paths)

    def fill(self, first: int, last: int) -> slice:
        starts = self._features.indptr[first : last + 1].astype(np.int64)
        stored = slice(starts[0], starts[-1])
        self._walk.set(
            n_rows=last - first,
            first_row=first,
            entry_starts=starts - starts[0],
            entry_features=np.ascontiguousarray(self._features.indices[stored], np.int32),
            entries=np.ascontiguousarray(self._features.data[stored], np.float64),
        )
        return slice(first, last)


class InPlaceTile:
    """Rows that the kernel reads where they are."""

    def __init__(self, walk: Walk, features: Any) -> None:
        self._walk, self._cells = walk, features.ravel("K")
        n_rows, n_features = features.shape
        self._row_step: int = n_features if features.flags.c_contiguous else 1
        walk.set(row_step=self._row_step, feature_step=1 if features.flags.c_contiguous else n_rows)

    def fill(self, first: int, last: int) -> slice:
        cells = self._cells[first * self._row_step :]
        self._walk.set(n_rows=last - first, first_row=first, **{_SPANS[cells.dtype]: cells})
        return slice(first, last)


class Tile:
    """One thread's copy of some rows. Sparse features must be CSR, without duplicate entries."""

    def __init__(self, walk: Walk, features: Features, capacity: int) -> None:
        self._walk, self._features = walk, features
        n_features = shape_of(features)[1]
        # Follow the input's order, so that the copy runs straight through memory.
        row_major = isinstance(features, np.ndarray) and abs(features.strides[1]) <= abs(features.strides[0])
        memory = np.zeros((capacity, n_features) if row_major else (n_features, capacity))
        self.cells = memory if row_major else memory.T
        self._entries: tuple[np.ndarray, np.ndarray] | None = None
        walk.set(
            tile=memory,
            row_step=n_features if row_major else 1,
            feature_step=1 if row_major else capacity,
            levels=np.empty(capacity * len(walk.get("level_tables")), np.int32),
        )

    def fill(self, first: int, last: int) -> slice:
        features, cells = self._features, self.cells[: last - first]
        self._walk.set(n_rows=last - first, first_row=first)
        if isinstance(features, np.ndarray):
            cells[:] = features[first:last]
        elif isinstance(features, list):
            for cell_column, values in zip(cells.T, features, strict=True):
                cell_column[:] = values[first:last]
        else:
            if self._entries:
                self.cells[self._entries] = 0.0
            starts = features.indptr[first : last + 1]
            stored = slice(starts[0], starts[-1])
            self._entries = np.repeat(np.arange(last - first), np.diff(starts)), features.indices[stored]
            cells[self._entries] = features.data[stored]
        return slice(first, last)
