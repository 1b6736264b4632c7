"""What a model remembers of its training rows: enough to know them again, and which trees saw which."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald.forest.forest import Forest
from weald.forest.settings import Sampling
from weald.model.linear import Linear, cells_of
from weald.tables.features import Features, compressed, shape_of, take_rows

# Saved models hold digests, so these must not change.
_SAMPLED_ROWS, _SAMPLED_FEATURES = 64, 128
_OF_SPARSE = "sparse "


@dataclass(frozen=True, eq=False)
class LinearFolds:
    """The linear term as fitted without each fold. The first axis of `slopes` and `effects` is the fold."""

    folds: np.ndarray  # Of each training row.
    slopes: np.ndarray
    effects: np.ndarray

    def without(self, fold: int, linear: Linear) -> Linear:
        return replace(linear, slopes=self.slopes[fold], effects=self.effects[fold])


@dataclass(frozen=True, eq=False)
class Lineage:
    n_rows: int
    rows_digest: str
    seeds_digest: str  # Of the trees that `samplings` describes, so that it lapses if they are changed.
    samplings: tuple[Sampling, ...]  # One for each forest, or none if the bags are unknown.
    linear_folds: LinearFolds | None = None

    @classmethod
    def of(
        cls,
        features: Features,
        forests: Sequence[Forest],
        samplings: Sequence[Sampling],
        linear_folds: LinearFolds | None = None,
    ) -> "Lineage":
        digests = _digest_rows(features, not isinstance(features, list | np.ndarray)), _digest_seeds(forests)
        return cls(shape_of(features)[0], *digests, tuple(samplings), linear_folds)

    def knows(self, features: Features) -> bool:
        """Whether these are the training rows, in their order.

        Only evenly spaced cells are compared. Mistaking other rows for them is safe: such rows would be
        scored by some of the trees instead of all.
        """
        if shape_of(features)[0] != self.n_rows:
            return False
        return _digest_rows(features, self.rows_digest.startswith(_OF_SPARSE)) == self.rows_digest

    def samplings_of(self, forests: Sequence[Forest]) -> tuple[Sampling, ...]:
        """How these forests drew their bags. Empty if that is unknown."""
        return self.samplings if _digest_seeds(forests) == self.seeds_digest else ()

    def keeping(self, forests: Sequence[Forest]) -> "Lineage":
        """For a choice among the same trees, whose bags are therefore still known."""
        return replace(self, seeds_digest=_digest_seeds(forests))


def _digest_seeds(forests: Sequence[Forest]) -> str:
    seeds = [[int(tree.seed) for tree in forest.trees] for forest in forests]
    return hashlib.sha256(repr(seeds).encode()).hexdigest()[:32]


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
        matrix: Any = compressed(
            csr_array(np.column_stack(sample) if isinstance(sample, list) else sample), "csr"
        )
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
    return _OF_SPARSE * by_entries + hashlib.sha256(places.tobytes() + cells.tobytes()).hexdigest()[:32]


def _spaced(length: int, most: int) -> np.ndarray:
    count = min(length, most)
    return np.arange(count) * (length - 1) // max(count - 1, 1)
