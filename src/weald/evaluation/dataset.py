"""Encoded rows together with their true values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weald.tables.features import Features, column_of, shape_of, take_rows


class Dataset(NamedTuple):
    """A tuple of arrays, so that Dask sees its size."""

    features: Features
    truth: np.ndarray  # (rows, targets), in the task's coding.
    weights: np.ndarray | None = None  # The user's sample weights, without those of the classes.
    groups: np.ndarray | None = None  # Numbered from 0, without holes. A group is held out whole.
    times: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return len(self.truth)

    @property
    def relative_weights(self) -> np.ndarray:
        """At most 1, so that no sum of them overflows."""
        return np.ones(self.n_rows) if self.weights is None else self.weights / (self.weights.max() or 1.0)

    def take(self, rows: np.ndarray) -> Dataset:
        """By indices or a mask."""
        weights, groups, times = (None if part is None else part[rows] for part in self[2:])
        groups = None if groups is None else renumbered(groups)
        return Dataset(take_rows(self.features, rows), self.truth[rows], weights, groups, times)


def renumbered(codes: np.ndarray) -> np.ndarray:
    """From 0, without holes, in the same order."""
    return np.unique(codes, return_inverse=True)[1]


def concatenate(parts: Sequence[Dataset]) -> Dataset:
    """For parts without groups or times."""
    features, truth, weights, *_ = zip(*parts, strict=True)
    joined = None if weights[0] is None else np.concatenate(weights)
    return Dataset(concatenate_features(features), np.concatenate(truth), joined)


def concatenate_features(parts: Sequence[Features]) -> Features:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    if any(isinstance(part, list | np.ndarray) for part in parts):
        indices = range(shape_of(parts[0])[1])
        return [np.concatenate([column_of(part, index) for part in parts]) for index in indices]
    from scipy import sparse

    return sparse.vstack(parts, "csr")
