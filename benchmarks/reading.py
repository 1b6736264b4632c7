"""`weald.read_table` beside a plain `polars.read_csv`, on clean files: python -m benchmarks.reading."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from weald.tables.files import read_table

ROWS = 1_000_000


def make_table(n_reals, n_wholes, n_towns, with_missing_and_dates=False):
    random = np.random.default_rng(0)
    towns = pl.Series(["Zürich", "Lyon", "São Paulo", "Leeds", "Washington, DC", "Oslo"])
    table = pl.DataFrame(
        {"id": np.arange(ROWS)}
        | {f"real{i}": random.normal(size=ROWS).round(5) for i in range(n_reals)}
        | {f"whole{i}": random.integers(0, 5000, ROWS) for i in range(n_wholes)}
        | {f"town{i}": towns.gather(random.integers(0, len(towns), ROWS)) for i in range(n_towns)}
    )
    if not with_missing_and_dates:
        return table
    return table.with_columns(
        pl.when(pl.col("whole0") > 500).then(pl.col("real0", "real1")), day=pl.col("whole0").cast(pl.Date)
    )


def seconds(read, path):
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def make_wide_table():
    return pl.DataFrame(np.random.default_rng(0).normal(size=(130, 12_626)).round(6))


TABLES = {
    "1 million rows, 15 columns of numbers": lambda: make_table(10, 4, 0),
    "1 million rows, 11 of numbers and 4 of text": lambda: make_table(6, 4, 4),
    "Those, with missing values and a date column": lambda: make_table(6, 4, 4, with_missing_and_dates=True),
    "130 rows, 12,626 columns of numbers": make_wide_table,
}


def main():
    print("| CSV | `polars.read_csv` | `read_table` | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, make in TABLES.items():
            make().write_csv(path)
            pairs = [[seconds(pl.read_csv, path), seconds(read_table, path)] for _ in range(11)]
            plain, ours = np.min(pairs, axis=0)
            print(f"| {name} | {plain:.2f} s | {ours:.2f} s | {ours / plain:.2f} |")


if __name__ == "__main__":
    main()
