"""How many threads are used, and how work is shared among them."""

import os

import pytest
from joblib import Parallel, cpu_count, delayed, parallel_config

from weald.forest.threads import share_out, thread_count


@pytest.fixture(autouse=True)
def no_outer_limit(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def test_n_jobs_counts_as_in_joblib():
    cores = cpu_count()
    assert [thread_count(n) for n in (None, -1, -2, -999, 1, 7)] == [cores, cores, max(cores - 1, 1), 1, 1, 7]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="Needs CPU affinity.")
def test_cpu_affinity_is_honoured():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert thread_count(None) == thread_count(-1) == 1
    finally:
        os.sched_setaffinity(0, allowed)
    assert thread_count(None) == cpu_count()


def test_joblibs_setting_is_the_default():
    with parallel_config(n_jobs=5):
        assert (thread_count(None), thread_count(3)) == (5, 3)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblibs_workers_keep_to_their_share_of_the_cores(backend):
    counts = Parallel(2, backend=backend)(delayed(thread_count)(None) for _ in range(2))
    assert max(counts) <= max(cpu_count() // 2, 1)


@pytest.mark.parametrize("threads", [1, 3, 200])
def test_every_item_is_handed_out_once(threads):
    shares = share_out(list, range(100), threads)
    assert sorted(item for share in shares for item in share) == list(range(100))


def test_an_error_on_a_thread_stops_the_work_and_reaches_the_caller():
    stopped = []
    with pytest.raises(ZeroDivisionError):
        share_out(lambda items: [1 / item for item in items], range(9), 2, stop=lambda: stopped.append(True))
    assert stopped
