"""A cluster on this machine, and a client for one command."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster
from distributed.deploy.utils import nprocesses_nthreads

from weald.dask.scheduling import ClusterWork
from weald.forest.threads import thread_count

# These wake every process 150 times a second, to feed a dashboard that is not there.
_UNWATCHED = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}
_PATIENT = {"distributed.deploy.lost-worker-timeout": "1h"}  # Restarts are slow.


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
