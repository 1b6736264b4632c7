"""Killed workers, cancelled fits, and what a cluster is left with."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import psutil
import pytest
from sklearn.base import clone

import weald
import weald.dask


def growing(dask_worker):
    return [task.key for task in dask_worker.state.executing if "grow" in str(task.key)]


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
        from weald.dask import sampled, spread

        def grow_once(*arguments, grow=spread.grow_trees, **options):
            sampled.grow_trees = spread.grow_trees = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
            return grow(*arguments, **options)

        sampled.grow_trees = spread.grow_trees = grow_once

    victim = min(client.nthreads())
    client.run(die_at_the_second_batch, workers=[victim])
    weald.dask.fit(estimator, *given, client, most_rows)
    assert victim not in client.nthreads()
    assert np.array_equal(estimator.predict_trees(X[:2000]), calm.predict_trees(X[:2000]))
    client.wait_for_workers(2)  # Its nanny starts another.
    assert_left_clean(client, wait_until)


@pytest.mark.parametrize("most_rows", [None, 150_000])
def test_ctrl_c_stops_trees_halfway_and_leaves_nothing(client, wait_until, most_rows, request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    X = da.random.default_rng(0).random((200_000, 2), chunks=50_000)
    # With so many cuts, one tree would take far longer than this test waits.
    estimator = weald.SubspaceForestRegressor(4, n_cuts=10**6, max_samples=1.0)

    def interrupt():
        wait_until(lambda: all(client.run(growing).values()))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(interrupt)
        weald.dask.fit(estimator, X, X[:, 0], client, most_rows)
    assert_left_clean(client, wait_until)
    assert not hasattr(estimator, "model_")


def test_a_task_uses_one_thread_and_a_worker_ranks_once(client):
    def record():
        from weald.dask import spread

        spread.calls, spread.originals = [], (spread.rank_table, spread.grow_trees)
        spread.rank_table = lambda *given: (
            spread.calls.append(("rank", given[2])) or spread.originals[0](*given)
        )
        spread.grow_trees = lambda *given, **stop: (
            spread.calls.append(("grow", given[5])) or spread.originals[1](*given, **stop)
        )

    def restore():
        from weald.dask import spread

        spread.rank_table, spread.grow_trees = spread.originals
        return spread.calls

    X = np.random.default_rng(0).random((50_000, 1))
    client.run(record)
    weald.dask.fit(weald.RandomForestRegressor(8, max_depth=2, n_jobs=8), X, X[:, 0])
    calls = client.run(restore).values()
    assert all(own.count(("rank", 1)) == 1 for own in calls if own)
    assert sum(own.count(("grow", 1)) for own in calls) == 8


def test_a_local_cluster_listens_on_loopback_alone(client):
    processes = [psutil.Process(pid) for pid in [os.getpid(), *client.run(os.getpid).values()]]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert len(processes) == 3
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
