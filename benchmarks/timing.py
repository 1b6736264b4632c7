"""Measuring time and memory, and doing so in a process of its own. Linux only."""

import ctypes
import gc
import math
import multiprocessing
import os
import re
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

# A fork from a server that has only imported the libraries starts clean, and saves seconds of imports.
_PROCESSES = multiprocessing.get_context("forkserver")


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_time(call: Callable[[], Any], repeats: int = 5, budget: float = 1.0) -> float:
    """The shortest of up to `repeats` calls. No further call starts once `budget` seconds are spent."""
    times = [timed(call)[0]]
    while len(times) < repeats and sum(times) < budget:
        times.append(timed(call)[0])
    return min(times)


def peak_memory(pid: int) -> int:
    """The most bytes that a process has had resident since its peak was last reset."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def reset_peak_memory(pid: int) -> int:
    """Restart a process's peak from what is resident now, and return that."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Freed pages that malloc kept would hide the next allocations.
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return peak_memory(pid)


def limit_cores(count: int) -> None:
    """Keep this process on `count` cores, for the sake of libraries that take no thread count."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def preload(modules: Iterable[str]) -> None:
    """Name the modules to import once for all isolated processes. Call it before starting the first."""
    _PROCESSES.set_forkserver_preload(list(modules))


def _send_steps(sender: Connection, steps: Callable[..., Iterator], arguments: tuple) -> None:
    os.setpgid(0, 0)  # So that stopping this process also stops any that it starts.
    for step in steps(*arguments):
        sender.send(step)


@contextmanager
def isolated(steps: Callable[..., Iterator], *arguments: Any) -> Iterator[Callable[..., Any]]:
    """Run a generator in a new process, which is stopped on leaving the block.

    Gives a function that waits for the next item. It raises TimeoutError after the seconds passed to it,
    and EOFError if the process has died.
    """
    receiver, sender = _PROCESSES.Pipe(duplex=False)
    process = _PROCESSES.Process(target=_send_steps, args=(sender, steps, arguments))
    process.start()
    sender.close()

    def next_step(seconds: float = math.inf) -> Any:
        if not receiver.poll(None if seconds == math.inf else seconds):
            raise TimeoutError
        return receiver.recv()

    try:
        yield next_step
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()
        receiver.close()
