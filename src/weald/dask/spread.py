"""Data that fits on a worker: each gets all of it, and grows some of the trees of the ordinary fit."""

import threading
import warnings
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any

from dask.task_spec import List, Task, TaskRef
from distributed import Future, as_completed

from weald.dask.capacity import Workers
from weald.dask.partitions import Chunk, Partitions
from weald.dask.rows import Judge, Rows, join, labels_of
from weald.dask.survey import Survey
from weald.dask.tasks import Tasks, collect, new_name, stop_signal, worker_threads
from weald.estimators.base import FitOptions
from weald.estimators.job import Job
from weald.estimators.plain import PlainForest
from weald.forest.growth import grow_trees
from weald.forest.ranks import RankedTable, rank_table
from weald.forest.tree import Tree

_FEWEST_BATCH_ROWS = 50_000  # Rows times trees. A smaller task is over before Dask has sent the next.


class SharedJob:
    """Each worker ranks its copy of the table once, for all its tasks. Ranks cannot travel."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._table: RankedTable | None = None
        self._ranking = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedJob, (self.job,)

    def grow(self, trees: slice) -> list[Tree]:
        job = self.job
        with stop_signal() as stop:
            with self._ranking:  # The worker's other threads wait here, so their cores are free.
                if self._table is None:
                    self._table = rank_table(job.features, job.schema.level_counts, worker_threads())
            return grow_trees(
                self._table, job.targets, job.settings, job.sampling, job.seeds[trees], 1, stop=stop
            )


def fit_in_memory(tasks: Tasks, workers: Workers, estimator: PlainForest, job: Job) -> None:
    shared = tasks.send(SharedJob(job), "table")
    batches, sizes = _submit_batches(tasks, workers, shared, len(job.seeds), job.sampling.n_rows)
    with tasks.progress("Growing trees", len(job.seeds)) as advance:
        trees = [tree for batch in collect(batches, advance, sizes) for tree in batch]
    estimator._finish(job, trees)


def fit_partitions(
    tasks: Tasks,
    workers: Workers,
    estimator: PlainForest,
    options: FitOptions,
    partitions: Partitions,
    survey: Survey,
    judge: Judge | None,
) -> Any:
    """The steps that need the rows run on a worker too. Gives what `judge` found."""
    sent_survey, sent_estimator = tasks.send(survey, "survey"), tasks.send(estimator, "estimator")
    graph, keys = partitions.map(_encode, sent_survey)
    key = new_name("table")
    graph[key] = Task(key, _prepare, sent_estimator, options, sent_survey, List(*map(TaskRef, keys)))
    (prepared,) = tasks.compute(graph, [key])
    shared, notes = (tasks.submit(tuple.__getitem__, prepared, index) for index in range(2))
    _repeat(notes.result())

    n_trees = estimator.n_estimators - len(estimator._kept_trees())
    batches, sizes = _submit_batches(tasks, workers, shared, n_trees, survey.n_rows)
    size_of = {batch.key: size for batch, size in zip(batches, sizes, strict=True)}
    finished = tasks.submit(_finish, sent_estimator, shared, batches, judge)
    with tasks.progress("Growing trees", n_trees) as advance:
        for batch in as_completed(batches if advance else []):
            advance(size_of[batch.key])
    attributes, verdict, notes = finished.result()
    _repeat(notes)
    estimator.__dict__.clear()
    estimator.__dict__.update(attributes)
    return verdict


def _submit_batches(
    tasks: Tasks, workers: Workers, shared: Future, n_trees: int, n_rows: int
) -> tuple[list[Future], list[int]]:
    """Batches shrink towards the end, so that there are few of them and yet all threads finish together."""
    threads = [worker for worker, count in workers.threads.items() for _ in range(count)]
    futures: list[Future] = []
    sizes: list[int] = []
    first = 0
    while left := n_trees - first:
        size = min(left, max(left // (4 * len(threads)), _FEWEST_BATCH_ROWS // n_rows, 1))
        # Dask may leave a worker idle rather than move the table, so each thread's first batch is placed.
        place = (
            {"workers": [threads[len(sizes)]], "allow_other_workers": True}
            if len(sizes) < len(threads)
            else {}
        )
        futures.append(
            tasks.submit(SharedJob.grow, shared, slice(first, first + size), priority=-first, **place)
        )
        sizes.append(size)
        first += size
    return futures, sizes


def _encode(partition: int, chunks: Iterator[Chunk], survey: Survey) -> list[Rows]:
    return [rows for _, rows in survey.reread(partition, chunks)]


def _prepare(
    estimator: PlainForest, options: FitOptions, survey: Survey, parts: list[list[Rows]]
) -> tuple[SharedJob, list[Warning]]:
    features, targets, weights = join([rows for part in parts for rows in part])
    y = labels_of(targets, survey.outputs) if survey.outputs.classes else targets
    y = y if y.shape[1] > 1 else y[:, 0]
    job, notes = _with_warnings(lambda: estimator._prepare(options, survey.schema, features, y, weights))
    return SharedJob(replace(job, outputs=survey.outputs)), notes


def _finish(
    estimator: PlainForest, shared: SharedJob, batches: list[list[Tree]], judge: Judge | None
) -> tuple[dict[str, Any], Any, list[Warning]]:
    fitted, job = copy(estimator), shared.job
    fitted.n_jobs = worker_threads()
    _, notes = _with_warnings(lambda: fitted._finish(job, [tree for batch in batches for tree in batch]))
    rows = Rows(job.features, job.observed.values.T, job.observed.weights)
    return fitted.__dict__, judge and judge(fitted.model_, fitted.held_out_, rows), notes


def _with_warnings(step: Callable[[], Any]) -> tuple[Any, list[Any]]:
    """The user reads the client's warnings, and not a worker's log."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return step(), [note.message for note in caught]


def _repeat(notes: list[Warning]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=5)
