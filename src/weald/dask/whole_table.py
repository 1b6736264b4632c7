"""Data that fits on a worker: each gets all of it, and grows some of the trees of the ordinary fit."""

import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from dask.task_spec import List, Task, TaskRef
from distributed import Future, as_completed

from weald.dask.capacity import Workers
from weald.dask.first_pass import TableSurvey
from weald.dask.partitions import Chunk, Partitions
from weald.dask.scheduling import ClusterWork, collect, new_name, stop_signal, worker_threads
from weald.evaluation.dataset import Dataset, concatenate
from weald.evaluation.holdout import with_structure
from weald.evaluation.structure import RowStructure, find_structure
from weald.forest.ranks import RankedTable
from weald.forest.tree import Tree
from weald.training.bagging_recipe import BaggingRecipe, GrowthJob
from weald.training.recipe import Fit
from weald.training.whole_fit import complete
from weald.warning import warn

_FEWEST_BATCH_ROWS = 50_000  # Rows times trees. A smaller task is over before Dask has sent the next.


class SharedJob:
    """Each worker ranks its copy of the table once. Ranks hold addresses, so they cannot be sent."""

    def __init__(self, job: GrowthJob, structure: RowStructure) -> None:
        self.job, self.structure = job, structure
        self._table: RankedTable | None = None
        self._ranking = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedJob, (self.job, self.structure)

    def grow(self, trees: slice) -> list[Tree]:
        with stop_signal() as stop:
            with self._ranking:  # The worker's other threads wait here, so their cores are free.
                self._table = self._table or self.job.rank(worker_threads())
            return replace(self.job, seeds=self.job.seeds[trees]).grow(self._table, 1, stop=stop)


def fit_in_memory(work: ClusterWork, workers: Workers, recipe: BaggingRecipe, job: GrowthJob) -> Fit:
    own = SharedJob(job, find_structure(job.blank, job.data, False))
    shared = work.send(own, "table")
    batches, sizes = _submit_batches(work, workers, shared, len(job.seeds), job.sampling.n_rows)
    with work.progress("Growing trees", len(job.seeds)) as advance:
        trees = [tree for batch in collect(batches, advance, sizes) for tree in batch]
    return _completed(recipe, own, trees)


def fit_partitions(
    work: ClusterWork, workers: Workers, recipe: BaggingRecipe, partitions: Partitions, survey: TableSurvey
) -> Fit:
    """The steps that need the rows run on a worker too."""
    sent_survey, sent_recipe = work.send(survey, "survey"), work.send(recipe, "recipe")
    graph, keys = partitions.map(_encode, sent_survey)
    key = new_name("table")
    graph[key] = Task(key, _prepare, sent_recipe, sent_survey, List(*map(TaskRef, keys)))
    (prepared,) = work.compute(graph, [key])
    shared, notes = (work.submit(tuple.__getitem__, prepared, index) for index in range(2))
    _repeat(notes.result())

    n_trees = recipe.n_trees - len(recipe.kept_trees)
    batches, sizes = _submit_batches(work, workers, shared, n_trees, survey.n_rows)
    size_of = {batch.key: size for batch, size in zip(batches, sizes, strict=True)}
    finished = work.submit(_finish, sent_recipe, shared, batches)
    with work.progress("Growing trees", n_trees) as advance:
        for batch in as_completed(batches if advance else []):
            advance(size_of[batch.key])
    fit, notes = finished.result()
    _repeat(notes)
    return fit


def _submit_batches(
    work: ClusterWork, workers: Workers, shared: Future, n_trees: int, n_rows: int
) -> tuple[list[Future], list[int]]:
    """Batches shrink towards the end, so that there are few of them and yet all threads finish together."""
    threads = [worker for worker, count in workers.threads.items() for _ in range(count)]
    futures: list[Future] = []
    sizes: list[int] = []
    first = 0
    while left := n_trees - first:
        size = min(left, max(left // (4 * len(threads)), _FEWEST_BATCH_ROWS // n_rows, 1))
        # Dask may leave a worker idle rather than move the table, so each thread's first batch is placed.
        near = threads[len(sizes)] if len(sizes) < len(threads) else None
        trees = slice(first, first + size)
        futures.append(work.submit(SharedJob.grow, shared, trees, near=near, priority=-first))
        sizes.append(size)
        first += size
    return futures, sizes


def _encode(partition: int, chunks: Iterator[Chunk], survey: TableSurvey) -> list[tuple[Dataset, Any]]:
    return [(rows, ids) for _, rows, ids in survey.reread(partition, chunks)]


def _prepare(
    recipe: BaggingRecipe, survey: TableSurvey, parts: list[list[tuple[Dataset, Any]]]
) -> tuple[SharedJob, list[Warning]]:
    chunks, chunk_ids = zip(*(chunk for part in parts for chunk in part), strict=True)
    data = concatenate(chunks)
    if chunk_ids[0] is not None:
        from weald.loading.ids import id_dates, id_groups, joined_ids  # Only files need polars.

        ids = joined_ids(chunk_ids)
        data = with_structure(data, id_groups(ids), id_dates(ids))
    structure = find_structure(survey.blank, data, recipe.finds_structure)
    data = data._replace(groups=structure.groups)
    return _with_warnings(lambda: SharedJob(recipe.prepare(survey.blank, data), structure))


def _finish(recipe: BaggingRecipe, shared: SharedJob, batches: list[list[Tree]]) -> tuple[Fit, list[Warning]]:
    trees = [tree for batch in batches for tree in batch]
    return _with_warnings(lambda: _completed(replace(recipe, n_jobs=worker_threads()), shared, trees))


def _completed(recipe: BaggingRecipe, shared: SharedJob, trees: list[Tree]) -> Fit:
    return complete(recipe, recipe.finish(shared.job, trees), shared.job.data, shared.structure)


def _with_warnings(step: Callable[[], Any]) -> tuple[Any, list[Any]]:
    """The user reads the client's warnings, and not a worker's log."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return step(), [note.message for note in caught]


def _repeat(notes: list[Warning]) -> None:
    for note in notes:
        warn(str(note), type(note))
