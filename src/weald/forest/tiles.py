"""Copies rows, a tile at a time, into the layout that the routing kernel reads."""

import numpy as np

from weald.kernels.layouts.trees import BLOCK, Walk
from weald.tables.features import Features, shape_of

_SPARSE_TILE_CELLS = 2**22


def rows_per_tile(features: Features, tile_bytes: int) -> int:
    n_features = shape_of(features)[1]
    if isinstance(features, list | np.ndarray):
        return max(tile_bytes // (8 * n_features), 32)
    return int(np.clip(_SPARSE_TILE_CELLS // n_features, 1, BLOCK))


class Tile:
    """One thread's copy of some rows. Sparse features must be CSR, without duplicate entries."""

    def __init__(self, walk: Walk, features: Features, capacity: int) -> None:
        self._walk, self._features = walk, features
        n_slots = shape_of(features)[1] + 1
        # Follow the input's order, so that the copy runs straight through memory.
        row_major = isinstance(features, np.ndarray) and abs(features.strides[1]) <= abs(features.strides[0])
        memory = np.zeros((capacity, n_slots) if row_major else (n_slots, capacity))
        slots = memory if row_major else memory.T
        slots[:, 0] = -np.inf
        self.cells = slots[:, 1:]
        self._entries: tuple[np.ndarray, np.ndarray] | None = None
        walk.set(
            tile=memory,
            n_rows=capacity,
            row_step=n_slots if row_major else 1,
            feature_step=1 if row_major else capacity,
            may_have_gaps=True,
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
            self._walk.set(may_have_gaps=np.isnan(features.data[stored]).any())
        return slice(first, last)
