"""Time the command line as whole processes, on Linux: python -m benchmarks.startup --data HOUSE_PRICES."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

WEALD = (sys.executable, "-m", "weald")
FASTFOREST = Path(sys.executable).with_name("fastforest")  # See benchmarks/requirements.txt.
TRAINING_ROWS, ROWS = 50_000, 1_000_000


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


def apart(job: Callable[..., None], *arguments: object) -> None:
    """In another process, because a child's peak memory starts from its parent's."""
    process = multiprocessing.Process(target=job, args=arguments)
    process.start()
    process.join()


def write_rows(path: Path, n_rows: int, copies: int = 1) -> None:
    """Twelve columns of numbers, two of labels, and a target."""
    import numpy as np
    import polars as pl

    random = np.random.default_rng(n_rows)
    x, codes = random.normal(size=(12, n_rows)).round(4), random.integers(0, 30, (2, n_rows))
    y = x[0] * x[1] + np.sin(3 * x[2]) + x[3] + codes[0] % 3 + random.normal(size=n_rows)
    columns = {f"x{i}": values for i, values in enumerate(x)}
    columns |= {f"c{i}": "level" + pl.Series(values).cast(pl.String) for i, values in enumerate(codes)}
    table = pl.concat([pl.LazyFrame(columns | {"y": y.round(4)})] * copies)
    (table.sink_csv if path.suffix == ".csv" else table.sink_parquet)(path)


def house_fit(data: Path, folder: Path) -> tuple[object, ...]:
    columns = "--target", "SalePrice", "--id", "Id", "--log-target"
    return *WEALD, "fit", data / "train.csv", *columns, "-o", folder / "model"


def time_small(data: Path, folder: Path) -> None:
    predict = *WEALD, "predict", folder / "model", data / "test.csv", "-o", folder / "out.csv"
    report("`weald fit --forest random`, House Prices", 2, *house_fit(data, folder), "--forest", "random")
    report("`weald predict` with that model", 3, *predict)
    report("`weald fit`, House Prices", 2, *house_fit(data, folder))
    report("`weald predict` with that model", 3, *predict)
    report('`python -c "import sklearn.ensemble"`', 3, sys.executable, "-c", "import sklearn.ensemble")


def time_large(_: Path, folder: Path) -> None:
    train, rows, model, output = (folder / name for name in ("train.csv", "rows.csv", "model", "out.csv"))
    apart(write_rows, train, TRAINING_ROWS)
    apart(write_rows, rows, ROWS)
    label = f"{ROWS:,} rows of CSV, 100 trees"
    run(*WEALD, "fit", train, "--target", "y", "--trees", 100, "-o", model)
    report(f"`weald predict`, {label}", 2, *WEALD, "predict", model, rows, "-o", output)
    options = "--target", "y", "--task", "regression", "--n-trees", 100
    run(f"{FASTFOREST}-fit", train, *options, "--output", model)
    report(f"`fastforest-predict`, {label}", 2, f"{FASTFOREST}-predict", model, rows, "--output", output)


def measure_streaming(_: Path, folder: Path) -> None:
    train, model = folder / "train.csv", folder / "model"
    apart(write_rows, train, TRAINING_ROWS)
    run(*WEALD, "fit", train, "--target", "y", "--trees", 10, "-o", model)
    for kind in ("CSV", "Parquet"):
        rows, output = folder / f"rows.{kind.lower()}", folder / f"out.{kind.lower()}"
        for copies in (1, 10):
            apart(write_rows, rows, ROWS, copies)
            label = f"`weald predict`, {copies * ROWS:,} rows of {kind}, 10 trees"
            report(label, 1, *WEALD, "predict", model, rows, "-o", output)
        rows.unlink()


PARTS = {
    "small": time_small,
    "large": time_large,
    "streaming": measure_streaming,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="a folder with Kaggle's train.csv and test.csv"
    )
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    given = parser.parse_args()
    print("| Process | Time | Peak memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for part in given.only:
            PARTS[part](given.data, Path(folder))


if __name__ == "__main__":
    main()
