"""A model's scores of some rows, and how they change when groups of columns come from other rows."""

from typing import NamedTuple

import numpy as np

from weald.forest.tiles import Tile
from weald.kernels.layouts.permuting import BLOCK, MOST_TRIPS, Shuffle
from weald.kernels.native import kernel
from weald.model.linear import Linear
from weald.model.model import Model
from weald.tables.features import Features, shape_of, take_rows

_LANES = 8
_LIST_LENGTH = MOST_TRIPS + 6 * _LANES  # Lanes go a little past the end of a list.


class Shuffled(NamedTuple):
    """There is an entry for each row and group whose score changes."""

    scores: np.ndarray  # (rows, width), with nothing shuffled.
    rows: np.ndarray  # Each entry's place among the rows.
    groups: np.ndarray
    changes: np.ndarray  # (entries, donors, width)


class Shuffler:
    """One thread's working memory.

    `groups` has each feature's group, or `n_groups` if it stays in place. `bags` is empty, or has each
    forest's, and then a row is scored only by what was fitted without it.
    """

    def __init__(
        self,
        model: Model,
        features: Features,
        bags: list[np.ndarray],
        groups: np.ndarray,
        shape: tuple[int, int, int],
    ) -> None:
        """`shape` has the most rows, the number of groups, and the most donors."""
        capacity, self._n_groups, most_donors = shape
        self._model, self._features, self._bags, self._groups = model, features, bags, groups
        self._cells, self._cell_numbers = np.zeros((2, capacity * self._n_groups), np.int32)
        self._changes = np.zeros(capacity * self._n_groups * most_donors * model.outputs.width)
        whole = ("rows", "nodes", "at", "seats", "tests", "offsets", "arrived_seats")
        fractional = ("taken", "numbers", "arrived_taken", "arrived_numbers")
        self._job = Shuffle(
            n_groups=self._n_groups,
            groups=np.append(self._n_groups, groups).astype(np.float32),
            cell_numbers=self._cell_numbers,
            cells=self._cells,
            changes=self._changes,
            leaves=np.empty(capacity),
            parted=np.zeros(min(capacity, BLOCK) * (self._n_groups + 1) * _LANES, np.int32),
            **dict(zip(whole, np.zeros((len(whole), _LIST_LENGTH), np.int32), strict=True)),
            **dict(zip(fractional, np.zeros((len(fractional), _LIST_LENGTH)), strict=True)),
        )

    def shuffled(self, rows: np.ndarray, donors: np.ndarray) -> Shuffled:
        """`donors` is (donors, rows)."""
        model, job, shift = self._model, self._job, len(donors).bit_length()
        seated = np.repeat(rows[:, None], 1 << shift, axis=1)
        seated[:, 1 : len(donors) + 1] = donors.T
        stacked = take_rows(self._features, seated.ravel())
        stacked = np.asfortranarray(stacked) if isinstance(stacked, np.ndarray) else stacked
        scores = np.zeros((len(rows), model.outputs.width))
        scores += 0.0 if model.intercept is None else model.intercept
        n_cells = len(rows) * self._n_groups
        changes = self._changes[: n_cells * len(donors) * scores.shape[1]].reshape(n_cells, len(donors), -1)
        job.set(n_rows=len(rows), n_donors=len(donors), shift=shift, scores=scores, n_cells=0)
        if model.linear:
            terms = self._linear_terms(model.linear, stacked, rows)
            scores += terms[:, 0].sum(axis=-1)
            self._add_linear(terms[:, 1 : len(donors) + 1] - terms[:, :1], model.linear, changes)
        for index, (forest, weight) in enumerate(zip(model.forests, model.weights, strict=True)):
            n_trees = np.full(len(rows), len(forest.trees))
            if self._bags:
                skipped = _in_bag(self._bags[index], rows)
                n_trees -= skipped.sum(axis=0, dtype=np.int32)
                job.set(skipped=skipped)
            walk = forest.new_walk()
            Tile(walk, stacked, seated.size + _LANES).fill(0, seated.size)
            job.set(walk=walk, scales=weight / n_trees)
            kernel("permuting.shuffle")(job)
        cells = self._cells[: job.get("n_cells")]
        found = Shuffled(scores, *np.divmod(cells, self._n_groups), changes[: len(cells)].copy())
        changes[: len(cells)] = self._cell_numbers[cells] = 0
        return found

    def _linear_terms(self, linear: Linear, stacked: Features, rows: np.ndarray) -> np.ndarray:
        """(rows, seats, width, the linear term's features)."""
        held_out = self._model.lineage.linear_folds if self._bags and self._model.lineage else None
        folds = held_out.folds[rows] if held_out else np.zeros(len(rows), int)
        folds = np.repeat(folds, shape_of(stacked)[0] // len(rows))
        terms = np.empty((len(folds), self._model.outputs.width, len(linear.features)))
        for fold in np.unique(folds):
            seats, fit = np.flatnonzero(folds == fold), held_out.without(fold, linear) if held_out else linear
            for chunk, found in fit.terms(take_rows(stacked, seats)):
                terms[seats[chunk]] = found
        return terms.reshape(len(rows), len(folds) // len(rows), *terms.shape[1:])

    def _add_linear(self, differences: np.ndarray, linear: Linear, changes: np.ndarray) -> None:
        """A linear term changes every row's score, so all the cells are listed, in their own order."""
        for place, group in enumerate(self._groups[linear.features]):
            if group < self._n_groups:
                changes[group :: self._n_groups] += differences[..., place]
        self._cells[: len(changes)] = np.arange(len(changes))
        self._cell_numbers[: len(changes)] = np.arange(len(changes)) + 1
        self._job.set(n_cells=len(changes))


def _in_bag(bags: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(trees, rows): 1 where the tree saw the row."""
    return bags.take(rows >> 3, axis=1) >> (rows & 7).astype(np.uint8) & 1
