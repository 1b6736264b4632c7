"""Data that no worker can hold: each tree is grown on its own sample of all the partitions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, product
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import Task, TaskRef
from distributed import Future

from weald.dask.capacity import Capacity
from weald.dask.first_pass import ID_SHARES, Examples, TableSurvey, id_lots
from weald.dask.partitions import Chunk, Partitions
from weald.dask.scheduling import ClusterWork, collect, new_name, stop_signal
from weald.evaluation.dataset import Dataset, concatenate, renumbered
from weald.evaluation.scoring import HeldOut
from weald.evaluation.structure import find_structure
from weald.forest.settings import Sampling, Settings, tree_seeds
from weald.forest.tree import Tree
from weald.limits import MAX_ROWS
from weald.model.terms import BaggedTerm
from weald.tasks.classification import distinct_rows
from weald.training.bagging_recipe import BaggingRecipe, GrowthJob, forest_of
from weald.training.recipe import Fit
from weald.training.review import review

_HELD_OUT_SHARE = 0.05
_MOST_HELD_OUT_ROWS = 50_000
_MOST_HELD_OUT_BYTES = 2**25


class Piece(NamedTuple):
    """One partition's rows for several trees."""

    rows: Dataset
    owners: np.ndarray  # Each row's tree, as a position among them.


class HeldRows(NamedTuple):
    rows: Dataset
    places: np.ndarray  # In the whole table.
    keys: np.ndarray  # Rows that share an id share one.


@dataclass(frozen=True, eq=False)
class RowDraw:
    """Every chunk gives every tree its share, so it makes no difference how the data is sorted."""

    survey: TableSurvey
    seed: int
    rows_per_tree: int
    held_out: np.ndarray  # How many of each chunk's rows no tree may have.
    id_share: float  # Of the ids, whose rows those are. 0 if they are drawn one by one.
    bounds: np.ndarray  # The rows, or else the weight, in the chunks before each one. Then the total.
    by_weight: bool  # With replacement, as scikit-learn's bootstrap with weights. Otherwise without.
    factors: np.ndarray | None  # What the weight of a row with each of `distinct` is multiplied by.
    distinct: np.ndarray  # Rows of truth, sorted.

    def held_rows(self, chunk: int, rows: Dataset, ids: Any) -> tuple[HeldRows, np.ndarray]:
        """Those rows, and the positions of the others."""
        first = self.survey.lengths[:chunk].sum()
        if self.id_share:
            lots = id_lots(ids)
            held = np.flatnonzero(lots < self.id_share)
        else:
            random = np.random.default_rng([self.seed, chunk])
            held = np.sort(random.choice(rows.n_rows, self.held_out[chunk], replace=False))
        keys = lots[held] if self.id_share else first + held
        return HeldRows(rows.take(held), first + held, keys), np.delete(np.arange(rows.n_rows), held)

    def for_trees(self, chunk: int, rows: Dataset, free: np.ndarray, seeds: np.ndarray) -> Piece:
        rows = rows._replace(weights=self._weights(rows))
        cumulative = rows.weights[free].cumsum() if self.by_weight and rows.weights is not None else None
        picks, repeats = [], []
        for seed in seeds.tolist():
            (count,) = shares(self.rows_per_tree, self.bounds[chunk : chunk + 2], self.bounds[-1], seed)
            random = np.random.default_rng([seed, chunk])
            if cumulative is None:
                drawn = random.choice(len(free), min(count, len(free)), replace=False, shuffle=False)
            else:
                marks = random.random(count if cumulative.any() else 0) * cumulative.max(initial=0)
                drawn = cumulative.searchsorted(marks, "right")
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
) -> list[Piece | list[HeldRows] | None]:
    """A piece for each batch of seeds, or None if the partition is empty. Then the held-out rows."""
    pieces: list[list[Piece]] = [[] for _ in batches]
    held = []
    for number, rows, ids in draw.survey.reread(partition, chunks):
        own_held, free = draw.held_rows(number, rows, ids)
        for own, seeds in zip(pieces, batches, strict=True):
            own.append(draw.for_trees(number, rows, free, seeds))
        if with_held_out:
            held.append(own_held)
    return [*map(_joined, pieces), held]


def _joined(pieces: list[Piece]) -> Piece | None:
    if len(pieces) < 2:
        return next(iter(pieces), None)
    rows, owners = zip(*pieces, strict=True)
    return Piece(concatenate(rows), np.concatenate(owners))


def bag_of(recipe: BaggingRecipe, n_rows: int) -> tuple[int, int]:
    """How many draws a tree makes in a local fit, and about how many distinct rows they give."""
    sampling = recipe.sampling_for(min(n_rows, MAX_ROWS), None, None)
    if sampling.draws and sampling.replace:
        return sampling.draws, math.ceil(-n_rows * math.expm1(-sampling.draws / n_rows))
    draws = sampling.draws or n_rows
    return draws, draws


def plan_draw(
    recipe: BaggingRecipe, survey: TableSurvey, examples: Examples, limit: int, weighted: bool
) -> RowDraw:
    n_rows, lengths = survey.n_rows, survey.lengths
    affordable = math.ceil(_MOST_HELD_OUT_BYTES / survey.row_bytes)
    wanted = min(math.ceil(_HELD_OUT_SHARE * n_rows), _MOST_HELD_OUT_ROWS, affordable)
    held_out, id_share = shares(wanted, np.cumsum([0, *lengths]), n_rows, 0), 0.0
    by_share = examples.id_counts.sum(axis=0)
    if wanted / 3 <= by_share[best := np.abs(by_share - wanted).argmin()] <= 3 * wanted:
        held_out, id_share = examples.id_counts[:, best], ID_SHARES[best]
    totals, factors, distinct = examples.totals, None, examples.truth
    if recipe.class_weight is not None and not recipe.settings_for(survey.blank, n_rows).balance_bags:
        distinct, which = distinct_rows(examples.truth)
        before = np.bincount(which, totals)
        totals = survey.blank.task.weigh(recipe.class_weight, examples.truth, totals)  # type: ignore[assignment]
        factors = np.bincount(which, totals) / np.where(before > 0, before, 1.0)
    by_weight = recipe.draws_by_weight and (weighted or factors is not None)
    draws, distinct_draws = bag_of(recipe, n_rows)
    masses = np.bincount(examples.chunks, totals) if by_weight else lengths - held_out
    count = min(limit, draws if by_weight else distinct_draws, n_rows - int(held_out.sum()))
    bounds = np.cumsum([0, *masses])
    return RowDraw(survey, recipe.seed, count, held_out, id_share, bounds, by_weight, factors, distinct)


def fit_samples(
    work: ClusterWork, capacity: Capacity, recipe: BaggingRecipe, partitions: Partitions, draw: RowDraw
) -> Fit:
    """Its notes say how the rows were drawn."""
    survey, sent_draw = draw.survey, work.send(draw, "draw")
    settings = recipe.settings_for(survey.blank, draw.rows_per_tree)
    passes = list(_passes(capacity, tree_seeds(recipe.seed, recipe.n_trees), draw.rows_per_tree))
    trees: list[Tree] = []
    with work.progress("Growing trees", recipe.n_trees) as advance:
        for batches in passes:
            graph, drawn = partitions.map(draw_pieces, sent_draw, list(batches.values()), not trees)
            pieces = _regrouped(work, graph, drawn, len(batches) if trees else len(batches) + 1)
            growing = [
                # Left to itself, Dask may send every batch to one worker.
                work.submit(_grow, sent_draw, settings, seed, owner, pieces[at], near=worker)
                for at, (worker, seeds) in enumerate(batches.items())
                for owner, seed in enumerate(seeds.tolist())
            ]
            held_parts = pieces[-1] if not trees else []
            del pieces  # Workers can then free each batch once its trees are grown.
            if not trees:
                rows, places, keys = zip(*chain(*collect(held_parts, None)), strict=True)
            trees += collect(growing, advance)

    held, groups = concatenate(rows), renumbered(np.concatenate(keys))
    held = held._replace(groups=groups if groups.max() + 1 < held.n_rows else None)
    note = {"rows": survey.n_rows, "rows_per_tree": draw.rows_per_tree}
    note |= {"passes": len(passes), "held_out_rows": held.n_rows}
    term = BaggedTerm(forest_of(survey.blank, settings, trees))
    model = replace(survey.blank, terms=(term,), notes={"dask": note})
    scored = HeldOut("holdout", np.arange(held.n_rows), model.score(held.features, recipe.n_jobs))
    fit = recipe.calibrated(model, held, scored)
    model = review(fit.model, held, find_structure(model, held, False), scored, recipe).with_record(
        rows=survey.n_rows, n_groups=0
    )
    return Fit(model, scored._replace(rows=np.concatenate(places)), fit.truth)


def _grow(draw: RowDraw, settings: Settings, seed: int, owner: int, pieces: list[Piece | None]) -> Tree:
    with stop_signal() as stop:
        blank = draw.survey.blank
        rows = concatenate([piece.rows.take(piece.owners == owner) for piece in pieces if piece])
        if not rows.n_rows or not rows.relative_weights.any():
            raise ValueError("A tree drew no row with any weight. Raise max_rows_per_tree.")
        targets, seeds = blank.task.targets(rows.truth, rows.weights), np.array([seed], np.uint64)
        job = GrowthJob(blank, rows, targets, settings, Sampling(rows.n_rows), seeds)
        return job.grow(job.rank(1), 1, stop=stop)[0]


def _passes(capacity: Capacity, seeds: np.ndarray, rows_per_tree: int) -> Iterator[dict[str, np.ndarray]]:
    """For each pass over the data, the seeds of each worker's trees."""
    threads = capacity.workers.threads
    rounds = max(1, capacity.waiting_trees(rows_per_tree) // max(threads.values()))
    for own in np.array_split(seeds, math.ceil(len(seeds) / (rounds * sum(threads.values())))):
        ends = np.cumsum(list(threads.values())) * len(own) // sum(threads.values())
        batches = zip(threads, np.split(own, ends[:-1]), strict=True)
        yield {worker: batch for worker, batch in batches if len(batch)}


def _regrouped(work: ClusterWork, graph: dict, drawn: list, n_places: int) -> list[list[Future]]:
    """For each place in the results of `draw_pieces`, the futures of every partition's entry there."""
    name, places = new_name("piece"), product(range(n_places), range(len(drawn)))
    parts = {(name, at, i): Task((name, at, i), getitem, TaskRef(drawn[i]), at) for at, i in places}
    pieces = work.compute(graph | parts, list(parts))
    return [pieces[first : first + len(drawn)] for first in range(0, len(pieces), len(drawn))]
