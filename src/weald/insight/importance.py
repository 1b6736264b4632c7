"""Permutation importance: how much worse a model does when a column's values come from other rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from weald.evaluation.dataset import Dataset
from weald.evaluation.scoring import Method, how_to_score
from weald.forest.threads import share_out, thread_count
from weald.insight.importance_plot import plot_importance
from weald.insight.phrasing import column_indices, require_count
from weald.insight.shapley import tested_features
from weald.insight.shuffling import Shuffled, Shuffler
from weald.kernels.layouts.walks import MOST_DONORS
from weald.model.model import Model
from weald.model.terms import BoostedTerm
from weald.tables.features import compressed
from weald.tables.schema import Schema
from weald.tasks.links import Exp
from weald.tasks.task import Task, root_mean_square
from weald.wording import aligned, printable

_CHUNK_ROWS, _CHUNK_CELLS = (32, 1024), 2**19
_FEW_GROUPS = 1000
_PRINTED = 20


@dataclass(frozen=True, eq=False)
class Importance:
    """An entry for each column, or group of columns, in the model's order."""

    names: tuple[str, ...]
    values: np.ndarray  # Higher is more important. Zero, within its error, is of no use.
    errors: np.ndarray  # Standard errors, over the rows and the shuffles.
    measure: str  # Such as "drop in R²".
    method: Method
    n_rows: int  # That were scored.

    def top(self, count: int | None = None) -> list[tuple[str, float, float]]:
        """Names, values and errors, the most important first."""
        order = np.argsort(-self.values, kind="stable")[:count]
        return [(self.names[index], float(self.values[index]), float(self.errors[index])) for index in order]

    def plot(self, ax: Any = None, top: int = 15) -> Any:
        return plot_importance(self, ax, top)

    def __repr__(self) -> str:
        where = {
            "out of bag": f"out of bag on {self.n_rows:,} training rows",
            "given rows": f"on {self.n_rows:,} given rows",
            "training rows": f"on {self.n_rows:,} rows that the trees saw, which flatters every column",
        }[self.method]
        top = self.top(_PRINTED)
        rows = [(printable(name), f"{value:.4f}", f"± {error:.4f}") for name, value, error in top]
        more = [f"  and {len(self.names) - _PRINTED:,} more"] if len(self.names) > _PRINTED else []
        return "\n".join([f"Permutation importance: {self.measure}, {where}", *aligned(rows, "<><"), *more])


def permutation_importance(
    model: Model,
    data: Dataset,
    *,
    groups: Any = None,
    scoring: str = "r2",
    n_repeats: int = 5,
    max_rows: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Importance:
    require_count("n_repeats", n_repeats, 1)
    require_count("max_rows", 2 if max_rows is None else max_rows, 2)
    names, group_of = _read_groups(model.schema, groups)
    method, bags, usable = how_to_score(model, data, n_jobs)
    if len(usable) < 2:
        raise ValueError("Shuffling a column takes at least 2 rows, with weights above 0.")
    n_rows = min(len(usable), max_rows or data.n_rows)
    rows = np.random.default_rng(seed).choice(usable, n_rows, replace=False)
    scorer = _LossRises(model.task, data.truth[rows], data.relative_weights[rows], scoring)

    live, group_of = _drop_unread(model, group_of, len(names))

    # Rows are shuffled within chunks, which are random samples, and the same on any number of threads.
    row_cells = max(model.schema.n_features, len(live) * model.task.width * min(n_repeats, MOST_DONORS))
    most_rows = int(np.clip(_CHUNK_CELLS // row_cells, *_CHUNK_ROWS))
    pools = _pools(model, rows) if bags else [np.arange(len(rows))]
    chunks = [chunk for pool in pools for chunk in np.array_split(pool, math.ceil(len(pool) / most_rows))]
    features, sums = compressed(data.features, "csr"), {}
    n_repeats = min(n_repeats, min(map(len, chunks)) - 1)

    def work(indices: Iterator[int]) -> None:
        shape = max(map(len, chunks)), len(live), min(n_repeats, MOST_DONORS)
        shuffler = Shuffler(model, features, bags, group_of, shape)
        for index in indices:
            sums[index] = _add_up(shuffler, scorer, rows, chunks[index], n_repeats)

    share_out(work, range(len(chunks)), thread_count(n_jobs))
    totals, square_term = np.zeros((3, len(names))), 0.0
    for _, chunk in sorted(sums.items()):
        totals[:, live[chunk.groups]] += chunk.moments
        square_term += chunk.square_term
    means, constants, linear_terms = totals
    errors = np.sqrt(np.maximum(constants - 2 * linear_terms * means + square_term * means**2, 0.0))
    return Importance(names, means, errors, scorer.measure, method, len(rows))


class _LossRises:
    """Judges some rows by a mean loss, so that it has a standard error. A log target is judged as its log.

    R² divides by the target's variance, which is estimated from the same rows. `pulls` has each row's share
    of that variance, less its weight. For the other measures it is zero.
    """

    def __init__(self, task: Task, truth: np.ndarray, weights: np.ndarray, scoring: str) -> None:
        if scoring not in task.scorings:
            known = ", ".join(map(repr, task.scorings))
            raise ValueError(f"scoring must be one of {known}, not {scoring!r}.")
        self._task, self._truth, self._scoring, self.weights = task, truth, scoring, weights / weights.sum()
        self.measure = task.scorings[scoring] + (" of the log target" if isinstance(task.link, Exp) else "")
        deviations = task.deviations(truth, self.weights)
        self._scales = np.array([root_mean_square(own, self.weights) or 1.0 for own in deviations.T])
        shares = np.square(deviations / self._scales).mean(axis=1)
        self.pulls = self.weights * (shares - 1) if scoring == "r2" else np.zeros(len(truth))

    def rises(self, found: Shuffled, rows: np.ndarray) -> np.ndarray:
        """How much each change raises its row's loss: (entries, donors). `rows` are those shuffled."""
        truth = self._truth[rows]
        after = self._losses(truth[found.rows], found.scores[found.rows] + found.changes)
        return after - self._losses(truth, found.scores)[found.rows]

    def _losses(self, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if self._scoring == "r2":
            return np.square(self._task.distances(truth, scores) / self._scales).mean(axis=-1)
        return self._task.row_losses(self._scoring, truth, scores).mean(axis=-1)


class _Sums(NamedTuple):
    """A chunk's part of each group's mean m, and of its variance: constant - 2 linear m + square m²."""

    groups: np.ndarray  # Those whose shuffling changed anything.
    moments: np.ndarray  # The mean, the constant and the linear term, by `groups`.
    square_term: float


def _add_up(
    shuffler: Shuffler, scorer: _LossRises, rows: np.ndarray, chunk: np.ndarray, n_repeats: int
) -> _Sums:
    """The mean is over pairs of a row and a donor, and pairs that share a row are correlated.

    So its variance is the sum over rows of (the deviations of all the row's pairs)², less the sum of the
    pairs' own squared deviations, which that counts twice.
    """
    size, shares = len(chunk), scorer.weights[chunk] / n_repeats
    loads, passes = scorer.pulls[chunk], []
    for done in range(0, n_repeats, MOST_DONORS):
        order, n_donors = np.random.default_rng(done).permutation(size), min(MOST_DONORS, n_repeats - done)
        # For each row of the ring: its place in the chunk, then its donors'.
        members = order[(np.arange(size)[:, None] + np.arange(n_donors + 1)) % size]
        found = shuffler.shuffled(rows[chunk[order]], n_donors)
        rises = scorer.rises(found, chunk[order]) * shares[order[found.rows], None]
        passes.append((found.groups, members[found.rows], rises))
        loads += n_donors * shares + np.bincount(members[:, 1:].ravel(), shares[order].repeat(n_donors), size)
    touched = np.flatnonzero(np.bincount(np.concatenate([groups for groups, _, _ in passes])))
    by_row, moments = np.zeros((len(touched), size)), np.zeros((3, len(touched)))
    for groups, members, rises in passes:
        places, own = np.searchsorted(touched, groups), rises.sum(axis=1)
        credits = np.column_stack([own, rises]).ravel()
        np.add.at(by_row.ravel(), (places[:, None] * size + members).ravel(), credits)
        terms = own, -np.einsum("ij,ij->i", rises, rises), -own * shares[members[:, 0]]
        moments += [np.bincount(places, term, len(touched)) for term in terms]
    moments[1:] += np.einsum("ij,ij->i", by_row, by_row), np.einsum("ij,j->i", by_row, loads)
    return _Sums(touched, moments, np.sum(loads**2) - n_repeats * np.sum(shares**2))


def _read_groups(schema: Schema, groups: Any) -> tuple[tuple[str, ...], np.ndarray]:
    """The groups' names, and each feature's group. A feature in none gets the number of groups."""
    if groups is None:
        return tuple(schema.names), schema.sources
    if isinstance(groups, str) or not len(groups):
        raise ValueError("groups must map names to lists of columns, or list columns and lists of columns.")
    given = groups.values() if isinstance(groups, Mapping) else groups
    members = [column_indices(schema, each) for each in given]
    group_of = np.full(schema.n_columns, len(members))
    for group, columns in enumerate(members):
        if shared := [column for column in columns if group_of[column] < group]:
            name = schema.names[shared[0]]
            raise ValueError(f"Column {name!r} is in two groups. Measure them in two calls.")
        group_of[columns] = group
    joined = (" + ".join(schema.names[column] for column in columns) for columns in members)
    return tuple(map(str, groups) if isinstance(groups, Mapping) else joined), group_of[schema.sources]


def _pools(model: Model, rows: np.ndarray) -> list[np.ndarray]:
    """The places in `rows` that may be each other's donors.

    In a boosted term, only rows of the same fold have a tree that saw neither.
    """
    for term in model.terms:
        if isinstance(term, BoostedTerm):
            folds = term.folds[rows]
            pools = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
            if min(map(len, pools)) > MOST_DONORS:
                return pools
    return [np.arange(len(rows))]


def _drop_unread(model: Model, group_of: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """The groups that need working memory, and each feature's group among those.

    Only a very wide table is worth the pass over all the nodes.
    """
    if n_groups <= _FEW_GROUPS:
        return np.arange(n_groups), group_of
    read = np.any([tested_features(term.forest) for term in model.terms], axis=0)
    if model.linear:
        read[model.linear.features] = True
    live = np.setdiff1d(np.append(group_of[read], 0), n_groups)
    return live, np.where(read, np.searchsorted(live, group_of), len(live))
