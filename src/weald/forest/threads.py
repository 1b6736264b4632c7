"""How many threads to use, and running work on them."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

_SIGNAL_SECONDS = 0.05  # On Windows, Ctrl-C is noticed only between waits.


@cache
def _core_quota() -> int:
    from joblib import cpu_count  # It knows containers' limits, but is slow to import.

    return cpu_count()


def _usable_cores() -> int:
    allowed = os.process_cpu_count() or 1
    # joblib and Dask tell each worker process its share in this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(allowed, _core_quota(), int(share) if share.isdecimal() and int(share) else allowed)


def thread_count(n_jobs: int | None) -> int:
    """A positive `n_jobs` as it is. -1 is every usable core, -2 all but one, and None what joblib allows."""
    if n_jobs is None and "joblib" in sys.modules:
        backend, n_jobs = sys.modules["joblib"].parallel.get_active_backend()
        if n_jobs is None and backend.nesting_level and "OMP_NUM_THREADS" not in os.environ:
            return 1  # One of joblib's own threads.
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, _usable_cores() + 1 + (n_jobs or -1))


def map_on_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """The function's results, in the order of the items."""
    results: dict[int, Result] = {}
    numbered = list(enumerate(items))
    share_out(lambda own: results.update((place, function(item)) for place, item in own), numbered, threads)
    return [results[place] for place in range(len(items))]


def share_out[Item, Result](
    work: Callable[[Iterator[Item]], Result],
    items: Sequence[Item],
    threads: int,
    stop: Callable[[], None] | None = None,
) -> list[Result]:
    """Call `work` once on each thread, with an iterator that hands every item to one of them.

    An error or Ctrl-C ends the iterator. Give `stop` if one item can take long: it is called then too,
    and the calling thread stays free to notice the signal.
    """
    remaining, threads = iter(list(items)), min(threads, len(items))
    if threads <= 1 and stop is None:
        return [work(remaining)]

    def abandon() -> None:
        for _ in remaining:
            pass
        if stop:
            stop()

    def guarded() -> Result:
        try:
            return work(remaining)
        except BaseException:
            abandon()
            raise

    # A pool for each call, because one that outlived it would hang in a forked child.
    with ThreadPoolExecutor(max(threads, 1)) as pool:
        try:
            futures = [pool.submit(guarded) for _ in range(threads - (stop is None))]
            own = [guarded()] if stop is None else []
            while wait(futures, _SIGNAL_SECONDS).not_done:
                pass
            return own + [future.result() for future in futures]
        except BaseException:
            abandon()
            raise
