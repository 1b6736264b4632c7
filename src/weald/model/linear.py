"""The linear term of a model: one simple function of each feature, added up."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from weald.tables.features import Features, compressed, shape_of

_CHUNK_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class Linear:
    """A number adds `slope * (clip(value, low, high) - centre)`, a gap nothing, and a level its effect.

    Each feature's term averages zero over the training rows, so it is that feature's SHAP value.
    """

    numeric: np.ndarray  # int64 feature indices. The next four have an entry for each.
    lows: np.ndarray
    highs: np.ndarray
    centres: np.ndarray
    slopes: np.ndarray  # (numeric, width)
    categorical: np.ndarray  # int64 feature indices.
    firsts: np.ndarray  # int64: where each one's levels, and then its unseen level, start in `effects`.
    effects: np.ndarray  # (levels, width)

    @property
    def features(self) -> np.ndarray:
        """The feature that each of `terms` belongs to."""
        return np.concatenate([self.numeric, self.categorical])

    def predict(self, features: Features) -> np.ndarray:
        """(rows, width). There is no matrix product, whose last bits would depend on the batch."""
        sums = np.empty((shape_of(features)[0], self.slopes.shape[1]))
        for rows, terms in self.terms(features):
            sums[rows] = terms.sum(axis=2)
        return sums

    def terms(self, features: Features) -> Iterator[tuple[slice, np.ndarray]]:
        """For each chunk of rows, what each of `self.features` adds: (rows, width, features)."""
        features, used = compressed(features, "csr"), self.features
        n_numeric, width = self.slopes.shape
        step = max(1, _CHUNK_CELLS // max(len(used) * width, 1))
        for first in range(0, shape_of(features)[0], step):
            rows = slice(first, first + step)
            cells = cells_of(features, rows, used)
            terms = np.empty((len(cells), width, len(used)))
            np.multiply(self.centred(cells[:, :n_numeric])[:, None], self.slopes.T, terms[..., :n_numeric])
            levels = cells[:, n_numeric:].astype(np.intp) + self.firsts
            terms[..., n_numeric:] = self.effects[levels].transpose(0, 2, 1)
            yield rows, terms

    def centred(self, cells: np.ndarray) -> np.ndarray:
        """What the slopes multiply, from the cells of the numeric features."""
        centred = np.minimum(np.maximum(cells, self.lows), self.highs) - self.centres
        centred[np.isnan(centred)] = 0.0
        return centred


def cells_of(features: Features, rows: slice, chosen: np.ndarray) -> np.ndarray:
    """Some features of some rows, as a float64 matrix. Sparse features must be CSR."""
    if isinstance(features, list):
        cells = np.empty((len(chosen), len(features[0][rows])))
        for column, index in zip(cells, chosen.tolist(), strict=True):
            column[:] = features[index][rows]
        return cells.T
    block = features[rows][:, chosen]
    return np.asarray(block if isinstance(block, np.ndarray) else block.toarray(), np.float64)
