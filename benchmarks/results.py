"""The speed benchmark's raw results, one JSON object a line, and the comparisons drawn from them."""

import json
from pathlib import Path

from benchmarks.contestants import PEERS
from benchmarks.workloads import WORKLOADS

Trials = dict[str, dict]  # One workload's results, by library.


def append_result(path: Path, result: dict) -> None:
    with path.open("a") as file:
        print(json.dumps(result), file=file)


def read_results(path: Path, threads: int) -> dict[str, Trials]:
    """Each library's latest result on each workload, at this thread count and today's tree counts."""
    results: dict[str, Trials] = {name: {} for name in WORKLOADS}
    for result in map(json.loads, path.read_text().splitlines()):
        workload = WORKLOADS.get(result["workload"])
        if workload and (result["n_estimators"], result["n_jobs"]) == (workload.trees, threads):
            results[workload.name][result["library"]] = result
    return results


def fastest_peer(trials: Trials, measure: str, exact: bool = False) -> dict | None:
    """The result of the peer with the least `measure`, among the exact peers if so asked."""
    rivals = [
        trial
        for library, trial in trials.items()
        if library in PEERS and measure in trial and (PEERS[library].is_exact or not exact)
    ]
    return min(rivals, key=lambda trial: trial[measure], default=None)


def speedup(trials: Trials, measure: str, exact: bool = False) -> float | None:
    """How many times as fast as the fastest peer weald is."""
    ours = trials.get("weald-exact" if exact else "weald", {})
    rival = fastest_peer(trials, measure, exact)
    return rival[measure] / ours[measure] if rival and measure in ours else None
