"""Fitting on a local cluster: `python -m benchmarks.cluster [threads] [workers] [memory] [growth]`.

threads, workers: one long fit, on two local threads and on two worker processes of one thread.
memory: fitting and predicting Parquet files of over four times the workers' combined memory limit.
growth: time, memory and traffic of a sampled fit, as its rows, trees and workers are doubled.

The rows are generated. Files go to the temporary folder, which needs 5 GB, and are removed afterwards.
"""

import argparse
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import weald
import weald.dask
from benchmarks.timing import peak_memory, reset_peak_memory, timed
from weald.dask.scheduling import local_cluster

FEATURES = [f"x{index}" for index in range(20)]
FILE_ROWS = 100_000
WORKER_BYTES = 600_000_000
MEMORY_FILES = 290
PATIENT = {
    "distributed.scheduler.worker-ttl": None,
    "distributed.deploy.lost-worker-timeout": "1h",
    "distributed.comm.timeouts.tcp": "600s",
    "distributed.comm.timeouts.connect": "600s",
}


def generate(n_rows: int, seed: int) -> pd.DataFrame:
    """Friedman's first function (1991) of five of the columns, with noise of variance 1."""
    random = np.random.default_rng(seed)
    x = random.random((len(FEATURES), n_rows))
    signal = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return pd.DataFrame(x.T, columns=FEATURES).assign(y=signal + random.standard_normal(n_rows))


def write_files(folder: Path, count: int) -> list[Path]:
    paths = [folder / f"part.{index}.parquet" for index in range(count)]
    for seed, path in enumerate(paths):
        if not path.exists():
            generate(FILE_ROWS, seed).to_parquet(path, use_dictionary=False, compression=None)
    return paths


@contextmanager
def workers(count: int, memory_limit: int | str = "auto") -> Iterator[Client]:
    """With the libraries imported and the kernels loaded, as on a cluster that has been used before."""
    with (
        dask.config.set(PATIENT),
        local_cluster(count, 1, memory_limit=memory_limit) as cluster,
        Client(cluster) as client,
    ):
        client.run(warm_up)
        yield client


def warm_up() -> None:
    table = generate(1000, 0)
    weald.RandomForestRegressor(2).fit(table[FEATURES], table.y).predict(table)


def long_fit(parts: list[str], n_trees: int) -> None:
    table, seconds = generate(1_000_000, 0), {}
    model = weald.RandomForestRegressor(n_trees, min_samples_leaf=5, random_state=0, n_jobs=2)
    warm_up()
    if "threads" in parts:
        seconds["2 local threads"] = timed(lambda: model.fit(table[FEATURES], table.y))[0]
    if "workers" in parts:
        with workers(2) as client:
            seconds["2 workers of 1 thread"] = timed(
                lambda: weald.dask.fit(model, table[FEATURES], table.y, client)
            )[0]
    print(f"| {n_trees} trees on 1 million rows | Fit |\n|---|---|")
    for name, taken in seconds.items():
        print(f"| {name} | {taken:.1f} s |")
    if len(seconds) == 2:
        print(f"| Ratio | {taken / seconds['2 local threads']:.2f} |")


def beyond_memory(folder: Path) -> None:
    paths = write_files(folder, MEMORY_FILES)
    size, rows = sum(path.stat().st_size for path in paths), dd.read_parquet(folder)
    with workers(2, WORKER_BYTES) as client:
        before = client.run(os.getpid)
        model = weald.RandomForestRegressor(random_state=0)
        fit_seconds = timed(lambda: weald.dask.fit(model, rows[FEATURES], rows.y))[0]
        squares = (weald.dask.predict(model, rows) - rows.y) ** 2
        predict_seconds, mean_square = timed(squares.mean().compute)
        after = client.run(os.getpid)
        peak = max(map(peak_memory, after.values()))
    note = model.model_.notes["dask"]
    print(f"| {note['rows']:,} rows on 2 workers of {WORKER_BYTES / 1e6:.0f} MB | |\n|---|---|")
    print(f"| Parquet files | {size / 1e9:.2f} GB, {size / 2 / WORKER_BYTES:.1f} times the combined limit |")
    print(f"| Rows a tree, by default | {note['rows_per_tree']:,} |")
    print(f"| Fit | {fit_seconds:.0f} s, with {note['passes']} passes after the first |")
    print(f"| Predicting every row | {predict_seconds:.0f} s |")
    print(f"| RMSE (the noise alone gives 1) | {mean_square**0.5:.3f} |")
    print(f"| Peak memory of a worker | {peak / 1e6:.0f} MB |")
    print(f"| Workers killed | {len(set(before.values()) - set(after.values()))} |")


def bytes_sent(dask_worker) -> int:
    return dask_worker.transfer_outgoing_bytes_total


def growth(folder: Path) -> None:
    print("| Rows | Rows a tree | Trees | Workers | Fit | Worker's peak above idle | Sent by workers |")
    print("|---|---|---|---|---|---|---|")
    cases = {
        1: [(20, 50_000, 20)],
        2: [(20, 50_000, 20), (40, 50_000, 20), (20, 100_000, 20), (20, 50_000, 40)],
    }
    for count, own in cases.items():
        with workers(count, "4GB") as client:
            pids = client.run(os.getpid).values()
            for n_files, rows_per_tree, n_trees in [(2, 1000, 2), *own]:
                rows = dd.read_parquet(list(map(str, write_files(folder, n_files))))
                model = weald.RandomForestRegressor(n_trees, min_samples_leaf=5, random_state=0)
                idle, sent = max(map(reset_peak_memory, pids)), sum(client.run(bytes_sent).values())
                seconds = timed(
                    partial(weald.dask.fit, model, rows[FEATURES], rows.y, client, rows_per_tree)
                )[0]
                peak, sent = max(map(peak_memory, pids)) - idle, sum(client.run(bytes_sent).values()) - sent
                if n_files > 2:  # The first fit only loads the Parquet reader.
                    shape = f"{n_files * FILE_ROWS:,} | {rows_per_tree:,} | {n_trees} | {count}"
                    print(f"| {shape} | {seconds:.1f} s | {peak / 1e6:.0f} MB | {sent / 1e6:.0f} MB |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="Default: all.")
    parser.add_argument("--trees", type=int, default=100, help="For the long fit.")
    parser.add_argument("--folder", help="Keep the generated files here, for the next run.")
    arguments, known = parser.parse_args(), ["threads", "workers", "memory", "growth"]
    parts = arguments.parts or known
    if unknown := set(parts).difference(known):
        parser.error(f"{unknown.pop()} is not one of {', '.join(known)}.")
    logging.getLogger("weald").setLevel(logging.ERROR)
    if {"threads", "workers"} & set(parts):
        long_fit(parts, arguments.trees)
    for name, measure in {"growth": growth, "memory": beyond_memory}.items():
        if name in parts:
            print()
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(arguments.folder or folder))


if __name__ == "__main__":
    main()
