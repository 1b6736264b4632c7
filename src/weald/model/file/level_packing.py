"""Trees' level tables in the model file.

A column with thousands of levels would fill most of the file, though a tree cuts its ranks in few places.
So ranks are saved as bands, and every rank in a band loads as its lowest, which routes the same way.
"""

import numpy as np

from weald.forest.tree import level_offsets
from weald.kernels.layouts.nodes import feature_of
from weald.model.file.array_packing import ArchiveEntry

_SHORT_TABLE = 256  # Up to this length, a rank takes one byte, and each is a band of its own.


class LevelTables:
    """Where each categorical feature lies in a tree's `level_ranks`."""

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
        return {
            "band_starts": starts.view(np.uint8),
            "bands": bands - self._spread(counted[:, self._firsts]),
        }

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
