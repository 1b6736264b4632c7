"""Finds rows that are copies, or near copies, of each other. Such rows must be held out together.

Exact copies show in how often rows repeat. Near copies show as neighbours that are far closer than the next
ones, and whose targets agree far better too. docs/honest-errors.md gives the reasoning.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from weald.evaluation.dataset import Dataset, renumbered
from weald.forest.threads import share_out
from weald.model.fingerprint import row_hashes
from weald.model.linear import cells_of
from weald.tables.features import compressed, shape_of, take_rows
from weald.tasks.task import Task

_FEWEST_ROWS = 40
_MOST_COLUMNS, _SURVEYED_ROWS = 24, 500
_MOST_TWINS, _NEIGHBOURS, _STRANGERS = 24, 64, 3
_LEAST_JUMP = 3.0  # In units of the usual step between neighbours.
_LEAST_SURPRISE = 3.0  # A twin must be e to this power rarer than one row in the whole table.
_LEAST_COPIED = 0.04  # A share of the rows. Fewer barely move an error.
_QUICK_PROBES, _PROBES = 80, 400
_LEAST_Z = 4.0  # Of a sign test between twins and strangers.


class Copies(NamedTuple):
    kind: Literal["copies", "near copies"]
    groups: np.ndarray


def find_copies(
    task: Task, level_counts: np.ndarray, data: Dataset, may_be_near: bool = True, threads: int = 1
) -> Copies | None:
    if data.n_rows < _FEWEST_ROWS:
        return None
    hashes = row_hashes(data.features, data.truth, np.float64)
    _, firsts, same, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    are_repeated = counts[counts > 1].sum() >= _LEAST_COPIED * data.n_rows
    twins = _find_twins(task, level_counts, data, threads) if may_be_near or are_repeated else None
    if twins and not are_repeated:
        return Copies("near copies", twins.linked())
    if twins:
        distinct = _find_twins(task, level_counts, data.take(firsts), threads) if may_be_near else None
        return Copies("near copies", distinct.linked()[same]) if distinct else Copies("copies", same)
    if not (size := surplus_repeats(counts)):
        return None
    # Rows that also repeat by chance are parted into sets of that size. Being equal, any parting will do.
    order, places = np.argsort(same, kind="stable"), np.empty(data.n_rows, np.int64)
    places[order] = np.arange(data.n_rows) - same[order].searchsorted(same[order])
    return Copies("copies", renumbered(same * data.n_rows + places // size))


def surplus_repeats(counts: np.ndarray) -> int:
    """A number of repeats that more rows have than chance allows, or 0.

    Let n(k) distinct rows occur k times. However independent rows are distributed, k! n(k) is log-convex.
    """
    n_sets = np.append(np.bincount(counts), 0)
    sizes = np.arange(2, len(n_sets) - 1)
    allowed = np.sqrt((n_sets[sizes - 1] + 1.0) * (n_sets[sizes + 1] + 2.0) * (sizes + 1) / sizes)
    surplus = n_sets[sizes] - 2 * allowed
    sizes = sizes[(surplus >= 10) & (sizes * n_sets[sizes] >= _LEAST_COPIED * counts.sum())]
    if not len(sizes):
        return 0
    # Copies of rows that also repeat by chance come in multiples of the true size.
    return int(sizes[-1] if (sizes % sizes[0]).any() else sizes[0])


class _Ranks(NamedTuple):
    """For each feature and row, the shares of the rows below its value and up to it: (features, rows)."""

    below: np.ndarray
    up_to: np.ndarray
    is_category: np.ndarray


class _Twins(NamedTuple):
    """Pairs of rows that are sure to be near copies."""

    ranks: _Ranks
    truth: np.ndarray
    pairs: np.ndarray  # (2, pairs)
    most: int  # Twins of a row, as a rule.

    def linked(self) -> np.ndarray:
        """Groups of all the rows that differ no more than these pairs do."""
        places = np.vstack(
            [(self.ranks.below + self.ranks.up_to) / 2, _shares_around(self.truth[:, 0]).mean(axis=0)]
        ).T
        pairs = self.pairs
        for _ in range(2):  # The second pass is without the pairs that are least like the rest.
            # A feature counts the more, the less the pairs differ in it.
            places /= np.abs(np.subtract(*places[pairs])).mean(axis=0) + 0.005 * places.std(axis=0) + 1e-9
            apart = np.abs(np.subtract(*places[pairs])).sum(axis=1)
            pairs = pairs[:, apart <= np.quantile(apart, 0.8)]
        distinct, which = np.unique(places, axis=0, return_inverse=True)
        return _clusters(distinct, 2 * np.quantile(apart, 0.95) + 1e-6, self.most)[which]


def _find_twins(task: Task, level_counts: np.ndarray, data: Dataset, threads: int) -> _Twins | None:
    """A quick look at a few rows settles most tables."""
    if data.n_rows < _FEWEST_ROWS:
        return None
    ranks, strata, truth = _ranks_of(data, level_counts), task.strata(data.truth), data.truth
    # Probes come from all classes alike, since only rare rows show how neighbours of a rare class disagree.
    chances = 1 / np.maximum(np.bincount(strata), 100)[strata]
    for n_probes, leeway, least_z in (_QUICK_PROBES, 1.6, 0.0), (_PROBES, 1.0, _LEAST_Z):
        probes = np.random.default_rng(0).choice(
            len(truth), min(n_probes, len(truth)), False, chances / chances.sum()
        )
        neighbours, surprises = _neighbours(ranks, probes, threads)
        n_twins = _twin_counts(surprises, len(truth))
        if (share := np.mean(n_twins > 0) * leeway**0.5) < 0.2:
            return None
        probes, neighbours, n_twins = probes[n_twins > 0], neighbours[n_twins > 0], n_twins[n_twins > 0]
        strangers = np.take_along_axis(neighbours, n_twins[:, None] + np.arange(_STRANGERS), 1)
        apart = task.differences(truth[probes], truth[neighbours[:, 0]])
        usual = np.array([task.differences(truth[probes], truth[rows]) for rows in strangers.T])
        # Where few rows have twins, chance makes many of those, and their targets must agree the better.
        agree = apart.mean() < leeway * (0.5 if share >= 0.4 else 0.25) * usual.mean()
        signs = np.sign(usual[0] - apart)
        if not agree or signs.sum() < least_z * np.abs(signs).sum() ** 0.5:
            return None
    owners, places = np.nonzero(np.arange(neighbours.shape[1]) < n_twins[:, None])
    pairs = np.array([probes[owners], neighbours[owners, places]])
    is_sure = task.differences(*truth[pairs]) <= usual.mean() / 2
    return _Twins(ranks, truth, pairs[:, is_sure], int(np.quantile(n_twins, 0.9)))


def _ranks_of(data: Dataset, level_counts: np.ndarray) -> _Ranks:
    """Of the features that tell rows apart best."""
    features = compressed(data.features, "csr")
    chosen: np.ndarray = np.arange(shape_of(features)[1])
    if len(chosen) > _MOST_COLUMNS:
        chosen = chosen[:: 1 + len(chosen) // 2000]
        sample = take_rows(features, np.linspace(0, data.n_rows - 1, _SURVEYED_ROWS).astype(np.intp))
        cells = np.nan_to_num(cells_of(sample, slice(None), chosen))
        chosen = chosen[
            np.argsort((cells == np.roll(cells, 97, axis=0)).sum(axis=0), kind="stable")[:_MOST_COLUMNS]
        ]
    below, up_to = np.empty((2, len(chosen), data.n_rows), np.float32)
    for place in range(len(chosen)):
        below[place], up_to[place] = _shares_around(
            cells_of(features, slice(None), chosen[place : place + 1])[:, 0]
        )
    return _Ranks(below, up_to, level_counts[chosen] > 0)


def _shares_around(values: np.ndarray) -> np.ndarray:
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.array([counts.cumsum() - counts, counts.cumsum()])[:, which] / len(values)


def _neighbours(ranks: _Ranks, probes: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each probe's closest rows, and how surprising that closeness is, in falling order.

    In one feature, the chance of being as close is the share of the rows from the one value to the other.
    The surprise is minus the logarithm of the product of those chances.
    """
    n_rows = ranks.below.shape[1]
    count, step = min(_NEIGHBOURS, n_rows - 1), max(1, 2**16 // n_rows)
    neighbours, surprises = (
        np.empty((len(probes), count), np.intp),
        np.empty((len(probes), count), np.float32),
    )

    def work(firsts: Iterator[int]) -> None:
        for block in (slice(first, first + step) for first in firsts):
            neighbours[block], surprises[block] = closest_to(probes[block])

    def closest_to(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs, product = np.zeros((len(own), n_rows), np.float32), np.ones((len(own), n_rows), np.float32)
        for index, (below, up_to, is_category) in enumerate(zip(*ranks, strict=True)):
            if is_category:
                product *= np.where(below == below[own, None], (up_to - below)[own, None], np.float32(1))
            else:
                product *= np.maximum(up_to, up_to[own, None]) - np.minimum(below, below[own, None])
            if index % 4 == 3 or index == len(ranks.below) - 1:  # More factors could underflow.
                logs += np.log(np.maximum(product, np.float32(1e-37), out=product), out=product)
                product.fill(1)
        logs[np.arange(len(own)), own] = np.inf
        closest = np.argpartition(logs, count - 1, axis=1)[:, :count]
        closest = np.take_along_axis(closest, np.take_along_axis(logs, closest, 1).argsort(axis=1), 1)
        return closest, -np.take_along_axis(logs, closest, 1)

    share_out(work, range(0, len(probes), step), threads)
    return neighbours, surprises


def _twin_counts(surprises: np.ndarray, n_rows: int) -> np.ndarray:
    """How many neighbours stand before a jump in surprise, or 0.

    Among unrelated rows, k times the step after the k-th neighbour is about exponential, with one mean.
    """
    steps = -np.diff(surprises, axis=1)
    scaled, most = steps * np.arange(1, steps.shape[1] + 1), min(_MOST_TWINS, steps.shape[1] // 2)
    usual = np.maximum((scaled[:, most:].mean(axis=1, keepdims=True) + scaled[:, most:].mean()) / 2, 1.0)
    jumps = np.minimum(scaled, 4 * steps)[:, :most] / usual  # A small step after many neighbours is no jump.
    jumps[surprises[:, :most] < np.log(n_rows) + _LEAST_SURPRISE] = 0
    return np.where(jumps.max(axis=1) >= _LEAST_JUMP, jumps.argmax(axis=1) + 1, 0)


def _clusters(places: np.ndarray, radius: float, most_twins: int) -> np.ndarray:
    """Joins each point to its nearest ones within the radius."""
    from scipy.sparse import csgraph, csr_array
    from scipy.spatial import KDTree

    distances, found = KDTree(places).query(places, min(most_twins, 12) + 1, p=1, distance_upper_bound=radius)
    starts, is_link = np.broadcast_to(np.arange(len(places))[:, None], found.shape), np.isfinite(distances)
    for _ in range(8):
        graph = csr_array((np.ones(is_link.sum()), (starts[is_link], found[is_link])), (len(places),) * 2)
        groups = csgraph.connected_components(graph, directed=False)[1]
        if not (is_crowded := np.bincount(groups)[groups] > 2 * (most_twins + 1)).any():
            break
        radius /= 2  # Chains of links must not join the dense part of a table into one group.
        is_link &= ~is_crowded[:, None] | (distances < radius)
    return groups
