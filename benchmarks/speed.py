"""Time weald beside its peers, at the same trees, features per split, leaf size, depth and threads.

Results are appended as they come, so a run can be done in pieces. The table and the chart cover all the
results in the output folder, taking the latest where a trial was repeated.
"""

import argparse
import math
import os
import re
import sys
from itertools import groupby
from pathlib import Path

from benchmarks.contestants import CONTESTANTS, PEERS, REFERENCE
from benchmarks.results import Trials, append_result, fastest_peer, read_results
from benchmarks.tables import Split, load_split
from benchmarks.timing import preload
from benchmarks.trial import run_trial
from benchmarks.workloads import FILE_SIZE_WORKLOADS, HELD_OUT, SETTINGS, TUNING, WORKLOADS, Workload

# A peer that was far behind on the smaller workload is not started on the larger.
QUALIFIERS = {"generated_10m/defaults": "generated_1m/defaults"}
QUALIFYING_RATIO = 2


def fit_limit(library: str, trials: Trials) -> float:
    """Seconds before a peer is abandoned: the fastest exact peer's, plus as much again up to 5; at least 4.

    A peer this far behind has neither the fastest fit nor the fastest exact one. Its predict goes untimed.
    """
    others = {name: trial for name, trial in trials.items() if name != library}
    leader = fastest_peer(others, "fit", exact=True)
    if library == REFERENCE or library not in PEERS or leader is None:
        return math.inf
    return max(4.0, leader["fit"] + min(leader["fit"], 5.0))


def reason_to_sit_out(library: str, parameters: dict, qualifier: Trials) -> str | None:
    if parameters["min_samples_leaf"] > 1 and not CONTESTANTS[library].takes_leaf_size:
        return "takes no leaf size"
    leader = fastest_peer(qualifier, "fit", exact=True)
    if library == REFERENCE or library not in PEERS or library not in qualifier or leader is None:
        return None
    if qualifier[library].get("fit", math.inf) > QUALIFYING_RATIO * leader["fit"]:
        return f"far behind on {leader['workload']}"
    return None


def describe(workload: Workload, split: Split) -> dict:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "workload": workload.name,
        "group": workload.group,
        "rows": split.X_train.shape[0],
        "columns": split.X_train.shape[1],
        "processor": processor[0] if processor else os.uname().machine,
    }


def run_workload(workload: Workload, split: Split, versions: dict[str, str], threads: int, log: Path) -> None:
    parameters = workload.parameters(split, threads)
    results = read_results(log, threads)
    trials, qualifier = results[workload.name], results.get(QUALIFIERS.get(workload.name), {})
    for library, version in versions.items():
        if reason := reason_to_sit_out(library, parameters, qualifier):
            figures = {"status": reason}
        else:
            limit, with_file_size = fit_limit(library, trials), workload.name in FILE_SIZE_WORKLOADS
            figures = run_trial(CONTESTANTS[library], split, parameters, limit, with_file_size)
        identity = {"library": library, "version": version}
        trials[library] = describe(workload, split) | identity | parameters | figures
        append_result(log, trials[library])
        outcome = f"{figures['fit']:.3f} s" if "fit" in figures else figures["status"]
        print(f"{workload.name:26}{library:14}{outcome}", file=sys.stderr)


def run(options: argparse.Namespace, log: Path) -> None:
    versions = {name: CONTESTANTS[name].version() for name in CONTESTANTS if name in options.libraries}
    for name in [name for name, version in versions.items() if version is None]:
        print(f"{name} is not installed, and is left out.", file=sys.stderr)
        del versions[name]
    preload(["benchmarks.trial", *(CONTESTANTS[name].module for name in versions)])
    chosen = [w for w in WORKLOADS.values() if w.table in options.tables and w.setting in options.settings]
    for table, workloads in groupby(chosen, key=lambda workload: workload.table):
        split = load_split(options.data, table)
        for workload in workloads:
            run_workload(workload, split, versions, options.threads, log)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--data", type=Path, metavar="FOLDER", help="the Parquet tables and their index.json")
    action.add_argument("--summarise", action="store_true", help="time nothing; report the results so far")
    parser.add_argument("--output", type=Path, default=Path("build/speed"), help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all")
    filters = {"--tables": [*TUNING, *HELD_OUT], "--settings": SETTINGS, "--libraries": [*CONTESTANTS]}
    for flag, names in filters.items():
        parser.add_argument(flag, nargs="+", choices=names, default=names, metavar="NAME", help="%(choices)s")
    options = parser.parse_args()
    if options.data and not (options.data / "index.json").is_file():
        parser.error(f"{options.data} has no index.json; give the folder that holds the tables")
    return options


def main() -> None:
    # Imported here to keep matplotlib out of the contestants' processes.
    from benchmarks.chart import draw_chart
    from benchmarks.report import markdown_report

    options = parse_options()
    log = options.output / "results.jsonl"
    options.output.mkdir(parents=True, exist_ok=True)
    log.touch()
    if not options.summarise:
        run(options, log)
    results = {name: trials for name, trials in read_results(log, options.threads).items() if trials}
    if not results:
        sys.exit(f"{log} holds no results for {options.threads} threads.")
    report = markdown_report(results)
    (options.output / "speed.md").write_text(report)
    draw_chart(results, options.output / "speed.png")
    print(report)


if __name__ == "__main__":
    main()
