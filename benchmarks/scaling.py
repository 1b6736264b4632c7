"""How a fit grows with threads and rows, how much of it is serial, and its memory beside scikit-learn's."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import weald
from benchmarks.contestants import ScikitLearn, Weald
from benchmarks.report import markdown_table
from benchmarks.tables import Split, generate, load_split
from benchmarks.timing import best_time, timed
from benchmarks.trial import run_trial
from benchmarks.workloads import Workload

# Enough trees that memory is mostly the model's, as it is at the default 100.
LARGE = {"flights": 20, "us_births": 20, "give_me_credit": 40, "kddcup99": 40, "generated_1m": 20}


def serial_share(fit: Callable[[], Any]) -> float:
    """The calling thread's share of the processor time, when it leaves the trees to another.

    That includes its ranking of the columns, although more threads would share that out.
    """
    own, whole = time.thread_time(), time.process_time()
    fit()
    return (time.thread_time() - own) / (time.process_time() - whole)


def measure(split: Split, parameters: dict[str, int]) -> Iterator[str]:
    kind = weald.RandomForestClassifier if split.is_classification else weald.RandomForestRegressor

    def fit(**changes: int) -> Any:
        return kind(**parameters | changes).fit(split.X_train, split.y_train)

    fit(n_estimators=2)
    pairs = [(timed(partial(fit, n_jobs=1))[0], timed(fit)[0]) for _ in range(2)]
    one, two = map(min, zip(*pairs, strict=True))
    yield from (f"{one:.2f}", f"{one / two:.2f}", f"{serial_share(partial(fit, n_estimators=100)):.1%}")
    ours, theirs = (
        run_trial(library, split, parameters, float("inf"))["memory"] for library in (Weald, ScikitLearn)
    )
    yield from (f"{ours / 1e6:,.0f}", f"{theirs / 1e6:,.0f}", f"{ours / theirs:.2f}")


def growth_with_rows() -> Iterator[list[str]]:
    earlier = None
    for n_rows in 10_000, 100_000, 1_000_000, 10_000_000:
        seconds = best_time(partial(weald.RandomForestClassifier(10).fit, *generate(n_rows, 0)), 5, 2)
        yield [f"{n_rows:,}", f"{seconds:.3g}", f"{seconds / earlier:.1f}" if earlier else ""]
        earlier = seconds


def quantiles_with_rows() -> Iterator[list[str]]:
    """Microseconds a row. Tied rows have three columns of four values, so leaves grow with the table."""
    random = np.random.default_rng(0)
    for n_rows in 10_000, 100_000, 1_000_000:
        times = []
        for X in random.random((n_rows, 3)), random.integers(0, 4, (n_rows, 3)):
            y = X.sum(axis=1) + random.normal(size=n_rows)
            model = weald.QuantileForestRegressor(50, random_state=0).fit(X, y)
            model.predict_quantiles(X[:1])  # Lists each leaf's rows.
            times.append(best_time(partial(model.predict_quantiles, X[:10_000]), 3) * 100)
        yield [f"{n_rows:,}", *(f"{each:.1f}" for each in times)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the Parquet tables and their index.json")
    parser.add_argument("--tables", nargs="*", choices=LARGE, default=LARGE)
    options, rows = parser.parse_args(), []
    for name in options.tables:
        split = load_split(options.data, name)
        parameters = Workload(name, "defaults", LARGE[name], "").parameters(split)
        rows.append([f"{name} ({LARGE[name]})", *measure(split, parameters)])
    headings = ["One thread (s)", "Gain from two", "Serial share", "Memory (MB)", "scikit-learn's", "Ratio"]
    print(markdown_table(["Table (trees)", *headings], rows), end="\n\n")
    print(
        markdown_table(["Rows (10 trees)", "Fit (s)", "Over a tenth of the rows"], growth_with_rows()),
        end="\n\n",
    )
    print(markdown_table(["Training rows", "Distinct (µs a row)", "Tied (µs a row)"], quantiles_with_rows()))


if __name__ == "__main__":
    main()
