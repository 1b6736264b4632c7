"""A model's scores of some rows, and how they change when groups of columns come from other rows."""

from typing import NamedTuple

import numpy as np

from weald.forest.tiles import Tile
from weald.kernels import kernel
from weald.kernels.layouts.walks import MOST_DETOURS, PAIRS_PER_ROW, SHUFFLE_BLOCK, Shuffle
from weald.model.linear import LinearTerm
from weald.model.model import Model
from weald.tables.features import Features, take_rows


class Shuffled(NamedTuple):
    """There is an entry for each row and group whose score changes."""

    scores: np.ndarray  # (rows, donors, width), with nothing shuffled.
    rows: np.ndarray  # Each entry's place among the rows.
    groups: np.ndarray
    changes: np.ndarray  # (entries, donors, width)


class Shuffler:
    """One thread's working memory.

    `groups` has each feature's group, or `n_groups` if it stays in place. `bags` is empty, or has each
    forest's, and then a row is scored only by what was fitted without it.
    """

    def __init__(
        self, model: Model, features: Features, bags: list[np.ndarray], groups: np.ndarray, shape: tuple
    ) -> None:
        """`shape` has the most rows, the number of groups, and the most donors."""
        capacity, self._n_groups, most_donors = shape
        self._model, self._features, self._bags, self._groups = model, features, bags, groups
        self._cells, self._cell_numbers = np.zeros((2, capacity * self._n_groups), np.int32)
        self._changes = np.zeros(capacity * self._n_groups * most_donors * model.task.width)
        self._job = Shuffle(
            n_groups=self._n_groups,
            groups=np.append(self._n_groups, groups).astype(np.int32),
            are_features=np.array_equal(groups, np.arange(len(groups))),
            cell_numbers=self._cell_numbers,
            cells=self._cells,
            changes=self._changes,
            bits=1 << np.arange(PAIRS_PER_ROW, dtype=np.int32),
            leaves=np.empty(capacity),
            parted=np.zeros(min(capacity, SHUFFLE_BLOCK) * (self._n_groups + 1) * PAIRS_PER_ROW, np.int32),
        )
        self._job.detours.make_room(MOST_DETOURS)
        self._job.reserve({"rows": SHUFFLE_BLOCK, "nodes": SHUFFLE_BLOCK, "tested_groups": MOST_DETOURS})

    def shuffled(self, rows: np.ndarray, n_donors: int) -> Shuffled:
        """A row's donors are the next ones among `rows`, taken as a ring."""
        model, job, ring = self._model, self._job, np.resize(rows, len(rows) + PAIRS_PER_ROW)
        stacked = take_rows(self._features, ring)
        stacked = np.asfortranarray(stacked) if isinstance(stacked, np.ndarray) else stacked
        scores = np.zeros((len(rows), n_donors, model.task.width))
        scores += 0.0 if model.intercept is None else model.intercept
        changes = self._changes[: scores.size * self._n_groups].reshape(-1, *scores.shape[1:])
        job.set(n_rows=len(rows), n_donors=n_donors, scores=scores, n_cells=0)
        if model.linear:
            self._add_linear(model.linear, stacked, rows, scores, changes)
        for index, term in enumerate(model.terms):
            forest = term.forest
            n_trees = np.full((len(rows), n_donors), len(forest.trees))
            if self._bags:
                voters, n_trees = _voters(self._bags[index], ring, n_donors)
                job.set(voters=voters)
            walk = forest.new_walk()
            Tile(walk, stacked, len(ring)).fill(0, len(ring))
            job.set(walk=walk, scales=term.mean_weight / n_trees)
            kernel("permuting.shuffle")(job)
        cells = self._cells[: job.get("n_cells")]
        places, groups = np.divmod(cells, self._n_groups)
        found = Shuffled(scores, places, groups, changes[: len(cells)].copy())
        changes[: len(cells)] = self._cell_numbers[cells] = 0
        return found

    def _add_linear(
        self, linear: LinearTerm, stacked: Features, rows: np.ndarray, scores: np.ndarray, changes: np.ndarray
    ) -> None:
        """A linear term changes every row's score, so all the cells are listed, in their own order."""
        terms = np.empty((len(rows), scores.shape[1] + 1, scores.shape[2], len(linear.features)))
        for own, fit in linear.fits_without(rows) if self._bags else [(np.arange(len(rows)), linear)]:
            of_ring = np.concatenate([found for _, found in fit.parts(stacked)])
            terms[own] = of_ring[own[:, None] + np.arange(terms.shape[1])]
        scores += terms[:, :1].sum(axis=-1)
        for place, group in enumerate(self._groups[linear.features]):
            if group < self._n_groups:
                changes[group :: self._n_groups] += terms[:, 1:, :, place] - terms[:, :1, :, place]
        self._cells[: len(changes)] = np.arange(len(changes))
        self._cell_numbers[: len(changes)] = np.arange(len(changes)) + 1
        self._job.set(n_cells=len(changes))


def _voters(bags: np.ndarray, ring: np.ndarray, n_donors: int) -> tuple[np.ndarray, np.ndarray]:
    """`Shuffle.voters`, and how many trees score each row with each donor.

    They are the trees that saw neither row, or failing those the ones that did not see the row itself. A
    tree knows the rare levels of a donor that it saw, so even a column of ids would seem to matter.
    """
    unseen = ~bags.take(ring >> 3, axis=1) >> (ring & 7).astype(np.uint8) & 1
    n_rows = len(ring) - PAIRS_PER_ROW
    voters, counts = np.zeros((len(bags), n_rows), np.uint8), np.empty((n_rows, n_donors), np.int32)
    for donor in range(1, n_donors + 1):
        both = unseen[:, :n_rows] & unseen[:, donor : donor + n_rows]
        both |= unseen[:, :n_rows] & (np.bitwise_or.reduce(both) ^ 1)
        voters += both * np.uint8(1 << donor)
        counts[:, donor - 1] = both.sum(axis=0, dtype=np.int32)
    return voters, counts
