"""Data that no worker can hold: each tree is grown on its own sample of all the partitions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import getitem
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef
from distributed import Future

from weald.dask.capacity import Capacity
from weald.dask.drawing import Draw, Piece, draw_pieces, shares
from weald.dask.partitions import Partitions
from weald.dask.rows import Judge, Rows, distinct_rows, join
from weald.dask.survey import Examples, Survey
from weald.dask.tasks import Tasks, collect, new_name, stop_signal
from weald.estimators.base import FitOptions
from weald.estimators.out_of_bag import OUT_OF_BAG, score_of
from weald.estimators.parameters import check_columns
from weald.estimators.plain import PlainForest
from weald.estimators.targets import check_counts, take_logs, with_class_weights
from weald.forest.forest import Forest
from weald.forest.growth import grow_trees
from weald.forest.ranks import rank_table
from weald.forest.settings import Sampling, Settings, Targets, tree_seeds
from weald.forest.tree import Tree
from weald.limits import MAX_ROWS
from weald.model.conformal import calibrate
from weald.model.held_out import HeldOut
from weald.model.model import Model
from weald.model.outputs import Exp, Identity
from weald.tables.schema import Schema

_HELD_OUT_SHARE = 0.05
_MOST_HELD_OUT_ROWS = 50_000
_MOST_HELD_OUT_BYTES = 2**25


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that a tree needs besides its rows and its seed."""

    level_counts: np.ndarray
    n_classes: tuple[int, ...]
    link: Exp | Identity
    settings: Settings

    def targets_of(self, rows: Rows) -> Targets:
        values = np.ascontiguousarray(rows.targets.T)
        values = np.log(values + self.link.offset) if isinstance(self.link, Exp) else values
        return Targets(values, self.n_classes, rows.weights)

    def grow(self, seed: int, owner: int, pieces: list[Piece | None]) -> Tree:
        with stop_signal() as stop:
            rows = join([piece.rows.take(piece.owners == owner) for piece in pieces if piece])
            if not len(rows.targets) or (rows.weights is not None and not rows.weights.any()):
                raise ValueError("A tree drew no row with any weight. Raise max_rows_per_tree.")
            table, targets = rank_table(rows.features, self.level_counts, 1), self.targets_of(rows)
            del rows
            seeds = np.array([seed], np.uint64)
            return grow_trees(table, targets, self.settings, Sampling(table.n_rows), seeds, 1, stop=stop)[0]


def settings_for(estimator: PlainForest, schema: Schema, targets: Targets, n_rows: int) -> Settings:
    """Of the targets, settings read only the shape."""
    values = np.broadcast_to(targets.values[:, :1], (len(targets.values), n_rows))
    return estimator._settings(schema, Targets(values, targets.n_classes))


def bag_of(estimator: PlainForest, n_rows: int) -> tuple[int, int]:
    """How many draws a tree makes in a local fit, and about how many distinct rows they give."""
    sampling, _ = estimator._sampling(min(n_rows, MAX_ROWS), None, FitOptions())
    if sampling.draws and sampling.replace:
        return sampling.draws, math.ceil(-n_rows * math.expm1(-sampling.draws / n_rows))
    return (sampling.draws or n_rows,) * 2


def plan_draw(
    estimator: PlainForest,
    options: FitOptions,
    survey: Survey,
    examples: Examples,
    most_rows: int,
    weighted: bool,
) -> Draw:
    n_rows, lengths = survey.n_rows, survey.lengths
    wanted = min(
        math.ceil(_HELD_OUT_SHARE * n_rows),
        _MOST_HELD_OUT_ROWS,
        math.ceil(_MOST_HELD_OUT_BYTES / survey.row_bytes),
    )
    held_out = shares(wanted, np.cumsum([0, *lengths]), n_rows, 0)
    totals, factors = examples.targets.weights, None
    class_weight = getattr(estimator, "class_weight", None)
    if (
        class_weight is not None
        and not settings_for(estimator, survey.schema, examples.targets, n_rows).balance_bags
    ):
        weighed = with_class_weights(class_weight, survey.outputs, examples.targets, totals)
        distinct, which = distinct_rows(examples.targets.values.T)
        before, after = np.bincount(which, totals), np.bincount(which, weighed)
        ratios = after / np.where(before > 0, before, 1.0)
        totals, factors = weighed, dict(zip(map(tuple, distinct.tolist()), ratios.tolist(), strict=True))
    may_repeat = getattr(estimator, "bootstrap", False) and not options.weigh_sums
    by_weight = bool(may_repeat and (weighted or factors))
    draws, distinct_draws = bag_of(estimator, n_rows)
    masses = np.bincount(examples.chunks, totals) if by_weight else lengths - held_out
    count = min(most_rows, draws if by_weight else distinct_draws, n_rows - wanted)
    return Draw(survey, estimator.random_state, count, held_out, np.cumsum([0, *masses]), by_weight, factors)


def fit_samples(
    tasks: Tasks,
    capacity: Capacity,
    estimator: PlainForest,
    options: FitOptions,
    partitions: Partitions,
    draw: Draw,
    examples: Targets,
    judge: Judge | None,
) -> Any:
    """Gives what `judge` found."""
    survey = draw.survey
    check_columns(survey.schema)
    settings = settings_for(estimator, survey.schema, examples, draw.rows_per_tree)
    if settings.criterion == "poisson":
        check_counts(examples)
    link = take_logs(examples)[0] if options.log_target else Identity()
    recipe = Recipe(survey.schema.level_counts, examples.n_classes, link, settings)
    sent_draw, sent_recipe = tasks.send(draw, "draw"), tasks.send(recipe, "recipe")
    passes = list(
        _passes(capacity, tree_seeds(estimator.random_state, estimator.n_estimators), draw.rows_per_tree)
    )
    trees: list[Tree] = []
    with tasks.progress("Growing trees", estimator.n_estimators) as advance:
        for batches in passes:
            growing, held_parts = _start_pass(tasks, partitions, sent_draw, sent_recipe, batches, not trees)
            if not trees:
                held = join([rows for rows in collect(held_parts, None) if rows])
            trees += collect(growing, advance)

    forest = Forest(trees, recipe.level_counts, settings.criterion, len(survey.outputs.names))
    model, scores = (
        Model(survey.schema, survey.outputs, (forest,), link=link),
        forest.predict(held.features, estimator.n_jobs),
    )
    score = score_of(estimator.oob_score, survey.outputs, link(scores), held.targets)
    own = HeldOut("out of bag", np.arange(len(scores)), scores)
    model = calibrate(model, own, held.features, recipe.targets_of(held), n_jobs=estimator.n_jobs)
    note: dict[str, Any] = {"rows": survey.n_rows, "rows_per_tree": draw.rows_per_tree, "passes": len(passes)}
    note |= {"held_out_rows": len(scores), "held_out_score": float(score) if math.isfinite(score) else None}

    for name in OUT_OF_BAG:
        estimator.__dict__.pop(name, None)
    estimator.__dict__.update(model_=replace(model, notes={"dask": note}))
    if estimator.oob_score:
        starts = np.cumsum([0, *survey.lengths])
        places = np.concatenate(
            [starts[chunk] + draw.held_rows(chunk) for chunk in np.flatnonzero(draw.held_out).tolist()]
        )
        estimator.__dict__.update(oob_score_=score, held_out_=own._replace(rows=places))
    return judge and judge(model, own, held)


def _passes(capacity: Capacity, seeds: np.ndarray, rows_per_tree: int) -> Iterator[dict[str, np.ndarray]]:
    """For each pass over the data, the seeds of each worker's trees."""
    threads = capacity.workers.threads
    rounds = max(1, capacity.waiting_trees(rows_per_tree) // max(threads.values()))
    for own in np.array_split(seeds, math.ceil(len(seeds) / (rounds * sum(threads.values())))):
        ends = np.cumsum(list(threads.values())) * len(own) // sum(threads.values())
        batches = zip(threads, np.split(own, ends[:-1]), strict=True)
        yield {worker: batch for worker, batch in batches if len(batch)}


def _start_pass(
    tasks: Tasks,
    partitions: Partitions,
    draw: Future,
    recipe: Future,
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
    pieces = tasks.compute(graph | {part.key: part for part in parts}, [part.key for part in parts])
    trees = []
    for worker, seeds in batches.items():
        own, pieces = pieces[: len(drawn)], pieces[len(drawn) :]
        for owner, seed in enumerate(seeds.tolist()):
            # Left to itself, Dask may send every batch to one worker.
            trees.append(
                tasks.submit(
                    Recipe.grow, recipe, seed, owner, own, workers=[worker], allow_other_workers=True
                )
            )
    return trees, pieces
