"""A cluster on this machine."""

import logging
from typing import Any

import dask
from distributed import LocalCluster

# These wake every process 150 times a second, to feed a dashboard that is not there.
_UNWATCHED = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}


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
