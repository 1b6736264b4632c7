"""Enough about a model's training rows to know them again."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.model.linear import cells_of
from weald.tables.features import Features, compressed, shape_of, take_rows

# Saved models hold digests, so these must not change.
_SAMPLED_ROWS, _SAMPLED_FEATURES = 64, 128
_OF_SPARSE = "sparse "


@dataclass(frozen=True)
class Fingerprint:
    n_rows: int
    digest: str

    @classmethod
    def of(cls, features: Features) -> "Fingerprint":
        return cls(shape_of(features)[0], _digest_rows(features, not isinstance(features, list | np.ndarray)))

    def matches(self, features: Features) -> bool:
        """Whether these are the training rows, in their order.

        Only evenly spaced cells are compared. Mistaking other rows for them is safe: such rows would be
        scored by some of the trees instead of all.
        """
        if shape_of(features)[0] != self.n_rows:
            return False
        return _digest_rows(features, self.digest.startswith(_OF_SPARSE)) == self.digest


def _digest_rows(features: Features, by_entries: bool) -> str:
    """The same for every layout, and in single precision, so that it survives a trip through a file.

    A grid of sparse cells could be all zeros, so `by_entries` takes whatever else the sampled rows hold.
    """
    n_rows, n_features = shape_of(features)
    rows, chosen = _spaced(n_rows, _SAMPLED_ROWS), _spaced(n_features, _SAMPLED_FEATURES)
    places = np.empty(0, "<i8")
    if by_entries:
        from scipy.sparse import csr_array

        sample = take_rows(features, rows)
        sample = np.column_stack(sample) if isinstance(sample, list) else sample
        matrix: Any = compressed(csr_array(sample), "csr")
        matrix.eliminate_zeros()
        places, cells = np.append(matrix.indptr, matrix.indices).astype("<i8"), matrix.data
    elif isinstance(features, list):
        cells = np.array([features[index][rows] for index in chosen.tolist()], np.float64).T
    elif isinstance(features, np.ndarray):
        cells = features[rows[:, None], chosen]
    else:
        cells = cells_of(take_rows(features, rows), slice(None), chosen)
    with np.errstate(over="ignore"):
        cells = cells.astype("<f4") + np.float32(0)  # Without negative zeros.
    cells[np.isnan(cells)] = -np.pi
    digest = hashlib.sha256(places.tobytes() + cells.tobytes()).hexdigest()[:32]
    return _OF_SPARSE + digest if by_entries else digest


def _spaced(length: int, most: int) -> np.ndarray:
    count = min(length, most)
    return np.arange(count) * (length - 1) // max(count - 1, 1)
