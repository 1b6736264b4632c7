"""Killed workers, cancelled fits, and what a cluster is left with."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import psutil
import pytest
from sklearn.base import clone

import weald
import weald.dask


@pytest.fixture
def outcomes(client):
    """Gives each worker's calls of the ranker and the grower so far: the threads, and how the call ended."""

    def record():
        from weald.training import bagging_recipe as fitting

        def recording(function, threads_at):
            def call(*given, **options):
                fitting.calls.append(entry := [function.__name__, given[threads_at], "running"])
                try:
                    result, entry[2] = function(*given, **options), "done"
                except InterruptedError:
                    entry[2] = "stopped"
                    raise
                return result

            return call

        fitting.calls, fitting.originals = [], (fitting.rank_table, fitting.grow_trees)
        fitting.rank_table = recording(fitting.rank_table, 2)
        fitting.grow_trees = recording(fitting.grow_trees, 5)

    def restore():
        from weald.training import bagging_recipe as fitting

        fitting.rank_table, fitting.grow_trees = fitting.originals

    client.run(record)
    yield lambda: list(client.run(lambda: sys.modules["weald.training.bagging_recipe"].calls).values())
    client.run(restore)


def assert_left_clean(client, wait_until):
    def activity(dask_worker):
        helpers = [thread for thread in threading.enumerate() if thread.name == "weald-watch"]
        return len(dask_worker.state.tasks) + len(dask_worker.active_threads) + len(helpers)

    wait_until(lambda: not any(client.run(activity).values()) and not client.cluster.scheduler.tasks)


@pytest.mark.parametrize(("is_lazy", "most_rows"), [(False, None), (True, None), (True, 15_000)])
def test_a_killed_worker_changes_nothing(client, wait_until, is_lazy, most_rows):
    X = np.random.default_rng(0).random((30_000, 4))
    y, estimator = X[:, 0] * X[:, 1], weald.RandomForestRegressor(24, random_state=0)
    given = (da.from_array(X, chunks=8000), da.from_array(y, chunks=8000)) if is_lazy else (X, y)
    calm = (
        weald.dask.fit(clone(estimator), *given, client, most_rows)
        if most_rows
        else clone(estimator).fit(X, y)
    )

    def die_at_the_second_batch():
        from weald.training import bagging_recipe as fitting

        def grow_once(*arguments, grow=fitting.grow_trees, **options):
            fitting.grow_trees = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
            return grow(*arguments, **options)

        fitting.grow_trees = grow_once

    victim = min(client.nthreads())
    client.run(die_at_the_second_batch, workers=[victim])
    weald.dask.fit(estimator, *given, client, most_rows)
    assert victim not in client.nthreads()
    assert np.array_equal(estimator.predict_trees(X[:2000]), calm.predict_trees(X[:2000]))
    client.wait_for_workers(2)  # Its nanny starts another.
    assert_left_clean(client, wait_until)


@pytest.mark.parametrize("most_rows", [None, 15_000])
def test_ctrl_c_stops_trees_halfway_and_leaves_nothing(client, wait_until, outcomes, most_rows, request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    X = da.random.default_rng(0).random((20_000, 2), chunks=5000)
    estimator = weald.SubspaceForestRegressor(8, n_cuts=10**5, max_samples=1.0)  # Seconds a tree.

    def interrupt():
        try:
            wait_until(lambda: all(["grow_trees", 1, "running"] in own for own in outcomes()))
        finally:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        interrupted = pool.submit(interrupt)
        weald.dask.fit(estimator, X, X[:, 0], client, most_rows)
    interrupted.result()
    assert_left_clean(client, wait_until)
    assert all(own[-1] == ["grow_trees", 1, "stopped"] for own in outcomes())
    assert not hasattr(estimator, "model_")


def test_a_task_uses_one_thread_and_a_worker_ranks_once(client, outcomes):
    X = np.random.default_rng(0).random((50_000, 1))
    weald.dask.fit(weald.RandomForestRegressor(8, max_depth=2, n_jobs=8), X, X[:, 0])
    assert [own.count(["rank_table", 1, "done"]) for own in outcomes()] == [1, 1]
    assert sum(own.count(["grow_trees", 1, "done"]) for own in outcomes()) == 8


def test_a_local_cluster_listens_on_loopback_alone(client):
    processes = [psutil.Process(pid) for pid in [os.getpid(), *client.run(os.getpid).values()]]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert len(processes) == 3
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
