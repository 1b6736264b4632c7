"""Encoded rows as they travel between workers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from weald.model.held_out import HeldOut
from weald.model.model import Model
from weald.model.outputs import Outputs
from weald.tables.features import Features, column_of, shape_of, take_rows


class Rows(NamedTuple):
    """A tuple of arrays, so that Dask sees its size."""

    features: Features
    targets: np.ndarray  # (rows, outputs): numbers in the user's units, or class indices.
    weights: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return Rows(take_rows(self.features, rows), self.targets[rows], weights)


# Measures a model wherever its rows are: all of them, or the held-out ones. `HeldOut` picks from those.
Judge = Callable[[Model, HeldOut, Rows], Any]


def join(parts: Sequence[Rows]) -> Rows:
    features, targets, weights = zip(*parts, strict=True)
    return Rows(
        _join_features(features),
        np.concatenate(targets),
        None if weights[0] is None else np.concatenate(weights),
    )


def _join_features(parts: Sequence[Features]) -> Features:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    if all(map(sparse.issparse, parts)):
        return sparse.vstack(parts, "csr")
    indices = range(shape_of(parts[0])[1])
    return [np.concatenate([column_of(part, index) for part in parts]) for index in indices]


def distinct_rows(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of class indices, and which of them each row is."""
    if indices.shape[1] > 1:
        return np.unique(indices, axis=0, return_inverse=True)
    present = np.bincount(indices[:, 0]) > 0  # Far quicker than a sort.
    return np.flatnonzero(present)[:, None], (present.cumsum() - 1)[indices[:, 0]]


def labels_of(indices: np.ndarray, outputs: Outputs) -> np.ndarray:
    return np.column_stack([labels[at] for labels, at in zip(outputs.classes, indices.T, strict=True)])
