"""Which rows of each chunk a tree gets. It follows from the seeds alone, whichever worker draws them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from weald.dask.first_pass import TableSurvey
from weald.dask.partitions import Chunk
from weald.evaluation.dataset import Dataset, concatenate
from weald.tasks.classification import distinct_rows


class Piece(NamedTuple):
    """One partition's rows for several trees."""

    rows: Dataset
    owners: np.ndarray  # Each row's tree, as a position among them.


@dataclass(frozen=True, eq=False)
class RowDraw:
    """Every chunk gives every tree its share, so it makes no difference how the data is sorted."""

    survey: TableSurvey
    seed: int
    rows_per_tree: int
    held_out: np.ndarray  # How many of each chunk's rows no tree may have.
    bounds: np.ndarray  # The rows, or else the weight, in the chunks before each one. Then the total.
    by_weight: bool  # With replacement, as scikit-learn's bootstrap with weights. Otherwise without.
    factors: np.ndarray | None  # What the weight of a row with each of `distinct` is multiplied by.
    distinct: np.ndarray  # Rows of truth, sorted.

    def held_rows(self, chunk: int) -> np.ndarray:
        random = np.random.default_rng([self.seed, chunk])
        return np.sort(random.choice(self.survey.lengths[chunk], self.held_out[chunk], replace=False))

    def for_trees(self, chunk: int, rows: Dataset, seeds: np.ndarray) -> Piece:
        rows = rows._replace(weights=self._weights(rows))
        free = np.delete(np.arange(rows.n_rows), self.held_rows(chunk))
        cumulative = rows.weights[free].cumsum() if self.by_weight and rows.weights is not None else None
        picks, repeats = [], []
        for seed in seeds.tolist():
            (count,) = shares(self.rows_per_tree, self.bounds[chunk : chunk + 2], self.bounds[-1], seed)
            random = np.random.default_rng([seed, chunk])
            if cumulative is None:
                drawn = random.choice(len(free), min(count, len(free)), replace=False, shuffle=False)
            else:
                drawn = cumulative.searchsorted(
                    random.random(count * cumulative.any()) * cumulative.max(initial=0), "right"
                )
            distinct, times = np.unique(drawn, return_counts=True)
            picks.append(free[distinct])
            repeats.append(times)
        taken = rows.take(np.concatenate(picks))
        if self.by_weight:
            taken = taken._replace(weights=np.concatenate(repeats).astype(np.float64))
        owners = np.arange(len(seeds), dtype=np.min_scalar_type(len(seeds)))
        return Piece(taken, owners.repeat(list(map(len, picks))))

    def _weights(self, rows: Dataset) -> np.ndarray | None:
        if self.factors is None:
            return rows.weights
        factors = self.factors[distinct_rows(np.vstack([self.distinct, rows.truth]))[1][len(self.distinct) :]]
        return factors if rows.weights is None else factors * rows.weights


def shares(count: int, bounds: np.ndarray, total: float, seed: int) -> np.ndarray:
    """How many of `count` evenly spaced marks along `total`, from a random start, lie between the bounds."""
    start = (seed >> 44) / 2**20
    return np.diff(np.floor(count * (bounds / total) + start)).astype(np.int64)


def draw_pieces(
    partition: int, chunks: Iterator[Chunk], draw: RowDraw, batches: list[np.ndarray], with_held_out: bool
) -> list[Piece | Dataset | None]:
    """A piece for each batch of seeds, then the held-out rows. None where the partition is empty."""
    pieces: list[list[Piece]] = [[] for _ in batches]
    held = []
    for number, rows in draw.survey.reread(partition, chunks):
        for own, seeds in zip(pieces, batches, strict=True):
            own.append(draw.for_trees(number, rows, seeds))
        if with_held_out:
            held.append(rows.take(draw.held_rows(number)))
    return [*map(_joined, pieces), concatenate(held) if held else None]


def _joined(pieces: list[Piece]) -> Piece | None:
    if len(pieces) < 2:
        return next(iter(pieces), None)
    return Piece(
        concatenate([piece.rows for piece in pieces]), np.concatenate([piece.owners for piece in pieces])
    )
