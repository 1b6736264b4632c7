"""What a model remembers of its training rows: enough to know them again, and which trees saw which."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from weald.forest.forest import Forest
from weald.forest.settings import Sampling
from weald.model.linear import Linear
from weald.tables.features import Features, compressed, shape_of, take_rows

_SAMPLED_ROWS = 128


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
        digests = _digest_rows(features), _digest_seeds(forests)
        return cls(shape_of(features)[0], *digests, tuple(samplings), linear_folds)

    def knows(self, features: Features) -> bool:
        """Whether these are the training rows, in their order.

        Only evenly spaced rows are compared. Mistaking other rows for them is safe: such rows would be
        scored by some of the trees instead of all.
        """
        return shape_of(features)[0] == self.n_rows and _digest_rows(features) == self.rows_digest

    def samplings_of(self, forests: Sequence[Forest]) -> tuple[Sampling, ...]:
        """How these forests drew their bags. Empty if that is unknown."""
        return self.samplings if _digest_seeds(forests) == self.seeds_digest else ()

    def keeping(self, forests: Sequence[Forest]) -> "Lineage":
        """For a choice among the same trees, whose bags are therefore still known."""
        return replace(self, seeds_digest=_digest_seeds(forests))


def _digest_seeds(forests: Sequence[Forest]) -> str:
    seeds = [[int(tree.seed) for tree in forest.trees] for forest in forests]
    return hashlib.sha256(repr(seeds).encode()).hexdigest()[:32]


def _digest_rows(features: Features) -> str:
    """The same for every layout, and in single precision, so that it survives a trip through a file."""
    n_rows = shape_of(features)[0]
    sample = take_rows(features, np.linspace(0, n_rows - 1, min(n_rows, _SAMPLED_ROWS)).astype(np.intp))
    if isinstance(sample, list | np.ndarray):
        cells = np.column_stack(sample) if isinstance(sample, list) else sample
        places, values = np.arange(cells.size), cells.ravel()
    else:
        stored = compressed(sample, "csr").tocoo()  # type: ignore[union-attr]
        places, values = stored.row.astype(np.int64) * stored.shape[1] + stored.col, stored.data
    with np.errstate(over="ignore"):
        values = np.nan_to_num(values.astype("<f4"), nan=-np.pi)
    filled = values != 0
    return hashlib.sha256(places[filled].astype("<i8").tobytes() + values[filled].tobytes()).hexdigest()[:32]
