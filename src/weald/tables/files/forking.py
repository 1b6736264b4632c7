"""A forked child lacks the threads that polars started in its parent, and would wait for them for ever."""

import os
import threading
import time
from functools import cache

import polars as pl


def refuse_stalled_polars() -> None:
    if hasattr(os, "fork") and not _polars_answers(os.getpid()):
        raise RuntimeError(
            "Files cannot be read in a process that was forked after its parent used polars. Start workers "
            'with multiprocessing.get_context("spawn"), or read the file first and pass them a pandas frame.'
        )


@cache
def _polars_answers(process: int) -> bool:
    """Only a trial can tell. A busy polars uses the processor, and a stalled one does not."""
    trial = threading.Thread(
        target=lambda: pl.read_csv(b"a\n1\n").sort("a"), name=f"weald-{process}", daemon=True
    )
    trial.start()
    deadline, n_idle = time.monotonic() + 30, 0
    while trial.is_alive() and n_idle < 20 and time.monotonic() < deadline:
        used = time.process_time()
        trial.join(0.05)
        n_idle = n_idle + 1 if time.process_time() - used < 0.002 else 0
    return not trial.is_alive()
