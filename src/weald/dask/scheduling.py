"""Reaching a cluster, or starting one, and running tasks on it so that none outlives its caller."""

import logging
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import dask
import numpy as np
from dask.task_spec import DataNode
from distributed import Client, Future, KilledWorker, LocalCluster, Reschedule, as_completed, get_worker
from distributed.deploy.utils import nprocesses_nthreads

from weald.forest.growth import Progress
from weald.forest.threads import thread_count
from weald.progress import progress_bar

_WATCH_SECONDS = 0.05
# These wake every process 150 times a second, to feed a dashboard that is not there.
_UNWATCHED = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}
_PATIENT = {"distributed.deploy.lost-worker-timeout": "1h"}  # Restarts are slow.


def new_name(label: str) -> str:
    return f"weald-{label}-{uuid.uuid4().hex}"


def send(client: Client, value: Any, label: str) -> Future:
    """Unlike scattered data, a value in a graph stays with the scheduler, and so survives any worker."""
    key = new_name(label)
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
        return client.get({key: DataNode(key, value)}, [key], sync=False)[0]


class ClusterWork:
    """One caller's work. Leaving the block, by an error or Ctrl-C too, cancels whatever remains of it."""

    def __init__(self, client: Client, show_progress: bool) -> None:
        self.client, self._show_progress = client, show_progress
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()  # Dropping a future frees its result.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.client.status == "running":
            self.client.cancel(list(self._futures))

    def _owned(self, future: Future) -> Future:
        self._futures.add(future)
        return future

    def send(self, value: Any, label: str) -> Future:
        return self._owned(send(self.client, value, label))

    def submit(
        self, function: Callable[..., Any], *arguments: Any, near: str | None = None, priority: int = 0
    ) -> Future:
        """The task runs on the worker `near`, unless that one is gone."""
        place = {} if near is None else {"workers": [near], "allow_other_workers": True}
        return self._owned(self.client.submit(function, *arguments, pure=False, priority=priority, **place))

    def compute(self, graph: Mapping[Any, Any], keys: list[Any]) -> list[Future]:
        return list(map(self._owned, self.client.get(graph, keys, sync=False)))

    def progress(self, label: str, total: int | None) -> Any:
        return progress_bar(label, total, self._show_progress)

    def gather(self, futures: list[Future], label: str) -> list[Any]:
        with self.progress(label, len(futures)) as advance:
            return collect(futures, advance)


def collect(futures: list[Future], advance: Progress | None, steps: Sequence[int] | None = None) -> list[Any]:
    """The results in order. The list is emptied, so that the workers free each one once it is here."""
    places = {future.key: place for place, future in enumerate(futures)}
    results, finishing = [None] * len(futures), as_completed(futures)
    futures.clear()
    for future in finishing:
        results[places[future.key]] = future.result()
        if advance:
            advance(steps[places[future.key]] if steps else 1)
    return results


def worker_threads() -> int:
    return get_worker().state.nthreads


@contextmanager
def stop_signal() -> Iterator[np.ndarray]:
    """A flag that is set once the running task is cancelled. Dask itself lets such a task run to its end.

    The task then raises InterruptedError, and is run again if the scheduler has changed its mind.
    """
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    stop, done = np.zeros(1, np.uint8), threading.Event()

    def watch() -> None:
        while not done.wait(_WATCH_SECONDS):
            if task.state == "cancelled":
                stop[0] = 1

    threading.Thread(target=watch, name="weald-watch", daemon=True).start()
    try:
        yield stop
    except InterruptedError:
        raise Reschedule from None
    finally:
        done.set()


def until_cancelled(items: Iterator[Any]) -> Iterator[Any]:
    """For a task that works through a long file."""
    with stop_signal() as stop:
        for item in items:
            if stop[0]:
                raise InterruptedError
            yield item


def local_cluster(n_workers: int, threads_each: int, **options: Any) -> LocalCluster:
    """Worker processes that listen on loopback alone, with no dashboard."""
    with dask.config.set(_UNWATCHED):
        return LocalCluster(
            n_workers=n_workers,
            threads_per_worker=threads_each,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Its health check would claim port 8787.
            env={"POLARS_MAX_THREADS": str(threads_each)},
            silence_logs=logging.CRITICAL,
            **options,
        )


@contextmanager
def connected(scheduler: str, threads: int | None, show_progress: bool) -> Iterator[ClusterWork]:
    try:
        with ExitStack() as stack:
            cluster: Any = scheduler
            if scheduler == "local":
                stack.enter_context(dask.config.set(_PATIENT))
                # Workers run whatever they are sent, so keys shut out the machine's other users.
                shape = nprocesses_nthreads(thread_count(threads))
                cluster = stack.enter_context(local_cluster(*shape, security=True))
            yield stack.enter_context(ClusterWork(stack.enter_context(Client(cluster)), show_progress))
    except KilledWorker:
        raise ValueError(
            "Workers died again and again, most likely for lack of memory. Give them more, or use smaller "
            "files, a lower --max-rows-per-tree or fewer --trees."
        ) from None
