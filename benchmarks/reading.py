"""What reading a file costs: `python benchmarks/reading.py [time|memory]`.

time: `weald.read_table` beside a plain `polars.read_csv`, on clean files of a million rows.
memory: the peak of a process that streams a file through `read_batches` and `write_table`.
"""

import gzip
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from weald.tables.files import read_table

ROWS = 1_000_000
STREAM = """
import re, sys
from weald.tables.files import read_batches, write_table
kinds = {"id": "text", "real0": "number", "whole0": "number", "town0": "category"}
write_table(read_batches(sys.argv[1], kinds), sys.argv[2])
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""


def make_table(n_reals, n_wholes, n_towns, with_gaps_and_dates=False):
    random = np.random.default_rng(0)
    towns = pl.Series(["Zürich", "Lyon", "São Paulo", "Leeds", "Washington, DC", "Oslo"])
    table = pl.DataFrame(
        {"id": np.arange(ROWS)}
        | {f"real{i}": random.normal(size=ROWS).round(5) for i in range(n_reals)}
        | {f"whole{i}": random.integers(0, 5000, ROWS) for i in range(n_wholes)}
        | {f"town{i}": towns.gather(random.integers(0, len(towns), ROWS)) for i in range(n_towns)}
    )
    if not with_gaps_and_dates:
        return table
    return table.with_columns(
        pl.when(pl.col("whole0") > 500).then(pl.col("real0", "real1")), day=pl.col("whole0").cast(pl.Date)
    )


def seconds(read, path):
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def measure_time(folder):
    path = folder / "table.csv"
    for name, table in {
        "numbers": make_table(10, 4, 0),
        "numbers and text": make_table(6, 4, 4),
        "those, with gaps and a date": make_table(6, 4, 4, with_gaps_and_dates=True),
    }.items():
        table.write_csv(path)
        plain, ours = np.min(
            [[seconds(pl.read_csv, path), seconds(read_table, path)] for _ in range(3)], axis=0
        )
        print(f"{name}: polars {plain:.2f} s, weald {ours:.2f} s, ratio {ours / plain:.2f}")


def measure_memory(folder):
    table = make_table(2, 1, 1)
    header, body = table.write_csv().split("\n", 1)
    packed = gzip.compress(body.encode("cp1252"), 1)
    for copies in (1, 10):
        with open(folder / "in.csv", "w", encoding="utf-8") as file:
            file.writelines([header + "\n", *[body] * copies])
        (folder / "cp1252.csv.gz").write_bytes(gzip.compress(f"{header}\n".encode()) + packed * copies)
        pl.concat([table] * copies).write_parquet(folder / "in.parquet")
        for source, output in (("in.csv", "out.csv"), ("-", "out.csv"), ("in.parquet", "out.parquet")):
            with open(folder / "cp1252.csv.gz", "rb") as stdin:
                command = [sys.executable, "-c", STREAM, source, output]
                peak = int(subprocess.check_output(command, stdin=stdin, cwd=folder))
            name = "gzipped Windows-1252 on standard input" if source == "-" else source
            print(f"{copies * ROWS:>10,} rows, {name} to {output}: {peak} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for measure in sys.argv[1:] or ["time", "memory"]:
            {"time": measure_time, "memory": measure_memory}[measure](Path(scratch))
