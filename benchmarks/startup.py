"""Time the command line as whole processes: python benchmarks/startup.py HOUSE_PRICES_FOLDER. Linux only."""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PARTS = ("first-fit", "small", "large")
WEALD = (sys.executable, "-m", "weald")
TRAINING_ROWS = 50_000


def run(*command: object, **environment: str) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    messages = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(messages.decode())
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def report(label: str, repeats: int, *command: object, **environment: str) -> None:
    seconds, memory = min(run(*command, **environment) for _ in range(repeats))
    print(f"| {label} | {seconds:.2f} s | {memory:,.0f} MB |", flush=True)


def write_rows(path: Path, n_rows: int, seed: int) -> None:
    """Twelve columns of numbers, two of labels, and a target."""
    import numpy as np
    import polars as pl

    random = np.random.default_rng(seed)
    with path.open("wb") as file:
        for first in range(0, n_rows, 500_000):
            n = min(500_000, n_rows - first)
            x, codes = random.normal(size=(12, n)).round(4), random.integers(0, 30, (2, n))
            y = x[0] * x[1] + np.sin(3 * x[2]) + x[3] + codes[0] % 3 + random.normal(size=n)
            columns = {f"x{i}": values for i, values in enumerate(x)}
            columns |= {
                f"c{i}": "level" + pl.Series(values).cast(pl.String) for i, values in enumerate(codes)
            }
            pl.DataFrame(columns | {"y": y.round(4)}).write_csv(file, include_header=not first)


def write_apart(*arguments: object) -> None:
    """In another process, because a child's peak memory starts from its parent's."""
    process = multiprocessing.Process(target=write_rows, args=arguments)
    process.start()
    process.join()


def time_large(folder: Path, n_rows: int, trees: int, repeats: int) -> None:
    train, rows, model, output = (folder / name for name in ("train.csv", "rows.csv", "model", "out.csv"))
    write_apart(train, TRAINING_ROWS, 0)
    write_apart(rows, n_rows, 1)
    label = f"{n_rows:,} rows, {trees} trees"
    run(*WEALD, "fit", train, "--target", "y", "--trees", trees, "-o", model)
    report(f"`weald predict`, {label}", repeats, *WEALD, "predict", model, rows, "-o", output)
    if not shutil.which("fastforest-predict"):
        print("fastforest is not installed: see benchmarks/requirements.txt.", file=sys.stderr)
        return
    run(
        "fastforest-fit",
        train,
        "--target",
        "y",
        "--task",
        "regression",
        "--n-trees",
        trees,
        "--output",
        model,
    )
    report(f"`fastforest-predict`, {label}", repeats, "fastforest-predict", model, rows, "--output", output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("house_prices", type=Path, help="a folder with Kaggle's train.csv and test.csv")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3, help="the quickest is reported")
    given = parser.parse_args()
    print("| Process | Time | Peak memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), Path(name) / "house.weald"
        columns = "--target", "SalePrice", "--id", "Id", "--log-target"
        fit = *WEALD, "fit", given.house_prices / "train.csv", *columns, "-o", model
        if "first-fit" in given.only:
            report("First `weald fit`, House Prices", 1, *fit, WEALD_CACHE_DIR=str(folder / "kernels"))
        if "small" in given.only:
            predict = *WEALD, "predict", model, given.house_prices / "test.csv", "-o", folder / "out.csv"
            report("`weald fit`, House Prices", given.repeats, *fit)
            report("`weald predict`, House Prices", given.repeats, *predict)
            report(
                "`import sklearn.ensemble`", given.repeats, sys.executable, "-c", "import sklearn.ensemble"
            )
        if "large" in given.only:
            time_large(folder, given.rows, given.trees, given.repeats)


if __name__ == "__main__":
    main()
