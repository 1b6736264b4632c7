"""A real cluster for tests: two worker processes of one thread, on loopback."""

import os
from contextlib import contextmanager
from unittest.mock import patch

import dask
from distributed import Client

from weald.dask.scheduling import local_cluster

_PATIENT = {  # A busy machine must not pass for a dead worker.
    "distributed.scheduler.worker-ttl": None,
    "distributed.deploy.lost-worker-timeout": "1h",
    "distributed.comm.timeouts.connect": "600s",
    "distributed.comm.timeouts.tcp": "600s",
}


@contextmanager
def two_workers():
    # Dask leaves its workers' OMP_NUM_THREADS=1 in this process, where later tests would find it.
    with (
        patch.dict(os.environ),
        dask.config.set(_PATIENT),
        local_cluster(2, 1, memory_limit="2GB") as cluster,
        Client(cluster) as client,
    ):
        yield client
