"""Data that no worker can hold: each tree is grown on its own sample of all the partitions."""

import math
from collections.abc import Iterator
from dataclasses import replace
from operator import getitem

import numpy as np
from dask.task_spec import Task, TaskRef
from distributed import Future

from weald.dask.capacity import Capacity
from weald.dask.first_pass import Examples, TableSurvey
from weald.dask.partitions import Partitions
from weald.dask.row_draws import Piece, RowDraw, draw_pieces, shares
from weald.dask.scheduling import ClusterWork, collect, new_name, stop_signal
from weald.evaluation.dataset import concatenate
from weald.evaluation.scoring import HeldOut
from weald.forest.settings import Sampling, Settings, tree_seeds
from weald.forest.tree import Tree
from weald.limits import MAX_ROWS
from weald.model.terms import BaggedTerm
from weald.tasks.classification import distinct_rows
from weald.training.bagging_recipe import BaggingRecipe, GrowthJob, forest_of
from weald.training.recipe import Fit

_HELD_OUT_SHARE = 0.05
_MOST_HELD_OUT_ROWS = 50_000
_MOST_HELD_OUT_BYTES = 2**25


def bag_of(recipe: BaggingRecipe, n_rows: int) -> tuple[int, int]:
    """How many draws a tree makes in a local fit, and about how many distinct rows they give."""
    sampling = recipe.sampling_for(min(n_rows, MAX_ROWS), None, None)
    if sampling.draws and sampling.replace:
        return sampling.draws, math.ceil(-n_rows * math.expm1(-sampling.draws / n_rows))
    return (sampling.draws or n_rows,) * 2


def plan_draw(
    recipe: BaggingRecipe, survey: TableSurvey, examples: Examples, most_rows: int, weighted: bool
) -> RowDraw:
    n_rows, lengths = survey.n_rows, survey.lengths
    wanted = min(
        math.ceil(_HELD_OUT_SHARE * n_rows),
        _MOST_HELD_OUT_ROWS,
        math.ceil(_MOST_HELD_OUT_BYTES / survey.row_bytes),
    )
    held_out = shares(wanted, np.cumsum([0, *lengths]), n_rows, 0)
    totals, factors, distinct = examples.totals, None, examples.truth
    if recipe.class_weight is not None and not recipe.settings_for(survey.blank, n_rows).balance_bags:
        distinct, which = distinct_rows(examples.truth)
        before = np.bincount(which, totals)
        totals = survey.blank.task.weigh(recipe.class_weight, examples.truth, totals)  # type: ignore[assignment]
        factors = np.bincount(which, totals) / np.where(before > 0, before, 1.0)
    by_weight = recipe.draws_by_weight and (weighted or factors is not None)
    draws, distinct_draws = bag_of(recipe, n_rows)
    masses = np.bincount(examples.chunks, totals) if by_weight else lengths - held_out
    count = min(most_rows, draws if by_weight else distinct_draws, n_rows - wanted)
    return RowDraw(
        survey, recipe.seed, count, held_out, np.cumsum([0, *masses]), by_weight, factors, distinct
    )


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
            growing, held_parts = _start_pass(work, partitions, sent_draw, settings, batches, not trees)
            if not trees:
                held = concatenate([rows for rows in collect(held_parts, None) if rows])
            trees += collect(growing, advance)

    note = {
        "rows": survey.n_rows,
        "rows_per_tree": draw.rows_per_tree,
        "passes": len(passes),
        "held_out_rows": held.n_rows,
    }
    model = replace(
        survey.blank, terms=(BaggedTerm(forest_of(survey.blank, settings, trees)),), notes={"dask": note}
    )
    scored = HeldOut("holdout", np.arange(held.n_rows), model.score(held.features, recipe.n_jobs))
    starts = np.cumsum([0, *survey.lengths])
    places = [starts[chunk] + draw.held_rows(chunk) for chunk in np.flatnonzero(draw.held_out).tolist()]
    return recipe.calibrated(model, held, scored)._replace(
        held_out=scored._replace(rows=np.concatenate(places))
    )


def _grow(draw: RowDraw, settings: Settings, seed: int, owner: int, pieces: list[Piece | None]) -> Tree:
    with stop_signal() as stop:
        rows, blank = (
            concatenate([piece.rows.take(piece.owners == owner) for piece in pieces if piece]),
            draw.survey.blank,
        )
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


def _start_pass(
    work: ClusterWork,
    partitions: Partitions,
    draw: Future,
    settings: Settings,
    batches: dict[str, np.ndarray],
    with_held_out: bool,
) -> tuple[list[Future], list[Future]]:
    """The futures of the trees, and of each partition's held-out rows."""
    graph, drawn = partitions.map(draw_pieces, draw, list(batches.values()), with_held_out)
    name, places = new_name("piece"), range(len(batches) + with_held_out)
    parts = [
        Task((name, place, i), getitem, TaskRef(key), place)
        for place in places
        for i, key in enumerate(drawn)
    ]
    pieces = work.compute(graph | {part.key: part for part in parts}, [part.key for part in parts])
    trees = []
    for worker, seeds in batches.items():
        own, pieces = pieces[: len(drawn)], pieces[len(drawn) :]
        for owner, seed in enumerate(seeds.tolist()):
            # Left to itself, Dask may send every batch to one worker.
            trees.append(
                work.submit(
                    _grow, draw, settings, seed, owner, own, workers=[worker], allow_other_workers=True
                )
            )
    return trees, pieces
