"""Whether the reported error is true on tables with copies, groups, a time or a rare class.

    python -m benchmarks.honesty --data DIR [--only copies time clean importance]

Every fit is an AutoForest at its defaults, which is told nothing about the table.
"""

import argparse
import contextlib
import io
import json
import tempfile
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import weald
from benchmarks import dated_tables
from benchmarks.report import markdown_table
from benchmarks.samples import draw_sample
from benchmarks.tables import load_table, read_index
from weald.cli import main as command

_COPIED = (
    *("give_me_credit", "adult", "bank_marketing", "magic", "electricity"),
    *("california", "king_county", "abalone", "cpu_act", "protein", "diamonds"),
)
_KINDS = "twice", "30% twice", "three near copies", "snapshots"
_ORIGINALS, _SPLITS = 5000, 3
_CUTS, _NEXT_PERIOD, _MOST_UPDATES = (0.55, 0.7, 0.85), 0.15, 60
_IMBALANCED = (
    *("give_me_credit", "bank_marketing", "adult", "amazon_access", "shuttle"),
    *("kddcup99", "diabetes_readmission", "covertype_93k"),
)
_IMBALANCED_ROWS, _SEEDS = 30_000, 5


def fit(X: Any, y: Any, are_classes: bool = False) -> Any:
    return (weald.AutoForestClassifier if are_classes else weald.AutoForestRegressor)(random_state=0).fit(
        X, y
    )


def with_copies(X: pd.DataFrame, y: np.ndarray, kind: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Near copies differ by 2% in the two numbers with most values. 1 to 6 snapshots differ in all."""
    random, rows = np.random.default_rng(0), np.arange(len(y))
    repeats = {"twice": 2, "30% twice": 1 + (rows < 0.3 * len(y)), "three near copies": 3}
    rows = random.permutation(np.repeat(rows, repeats.get(kind, random.integers(1, 7, len(y)))))
    counts = X.select_dtypes("number").nunique().sort_values(ascending=False, kind="stable")
    X = X.iloc[rows].reset_index(drop=True)
    for name in counts.index[:2] if kind == "three near copies" else []:
        X[name] = X[name] * random.normal(1, 0.02, len(X))
    for name in counts.index[counts > 20] if kind == "snapshots" else []:
        quartiles = X[name].quantile([0.25, 0.75])
        X[name] = X[name] + 0.03 * np.ptp(quartiles) * random.normal(size=len(X))
    return X, y[rows]


def copies(options: argparse.Namespace) -> Iterator[str]:
    """Losses are RMSE or log loss. Coverage is of intervals, or of sets."""
    rows: dict[str, list[list[str]]] = {kind: [] for kind in ("clean", *_KINDS)}
    for name in options.tables or _COPIED:
        splits = [_on_copies(options.data, name, split) for split in range(_SPLITS)]
        for kind, own in rows.items():
            found, *figures = zip(*(split[kind] for split in splits), strict=True)
            fresh, reported, coverage = np.mean(figures, axis=1)
            own.append(
                [name, " or ".join(sorted(set(found))), f"{fresh:.3f}", f"{reported:.3f}", f"{coverage:.1%}"]
            )
    for kind, own in rows.items():
        yield markdown_table(
            [kind.capitalize(), "Found", "Fresh / clean", "Reported / fresh", "Coverage"], own
        )


def _on_copies(folder: Path, name: str, split: int) -> dict[str, tuple[str, float, float, float]]:
    sample, found = draw_sample(folder, name, split, _ORIGINALS), {}
    X, are_classes = sample.table.features, sample.table.is_classification
    train, test = ((X.iloc[rows], sample.y[rows]) for rows in (sample.train, sample.test))
    metric = "log_loss" if are_classes else "rmse"
    for kind in "clean", *_KINDS:
        model = fit(*(train if kind == "clean" else with_copies(*train, kind)), are_classes)
        fresh, record = model.evaluate(*test), model.model_.record
        if kind == "clean":
            clean = fresh[metric]
        ratios = fresh[metric] / clean, record.errors[0].model[metric] / fresh[metric]
        found[kind] = record.together or "nothing", *ratios, fresh["coverage"]
    return found


def next_periods(table: dated_tables.DatedTable) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for cut in _CUTS:
        end, last = np.quantile(table.times, [cut, cut + _NEXT_PERIOD], method="lower")
        yield np.flatnonzero(table.times <= end), np.flatnonzero((table.times > end) & (table.times <= last))


def with_updates(model: Any, table: dated_tables.DatedTable, later: np.ndarray) -> np.ndarray:
    """Each row's error and whether it was covered, when every period's true values arrive after it."""
    model, periods, found = copy(model), np.unique(table.times[later]), []
    for batch in np.array_split(periods, min(len(periods), _MOST_UPDATES)):
        rows = later[np.isin(table.times[later], batch)]
        X, y = table.X.iloc[rows], table.y.iloc[rows].to_numpy()
        lower, upper = model.predict_interval(X).T
        found.append(np.column_stack([model.predict(X) - y, (lower <= y) & (y <= upper), upper - lower]))
        model.update(X, y)
    return np.vstack(found)


def time(options: argparse.Namespace) -> Iterator[str]:
    """Three cuts of each table. Those marked * were added after the method was settled."""
    rows, all_under, all_covered = [], [], []
    for name in options.tables or dated_tables.TABLES:
        table, under, covered, tracked, gains, n_trends = (
            dated_tables.TABLES[name](options.data),
            [],
            [],
            [],
            [],
            0,
        )
        for earlier, later in next_periods(table):
            model = fit(table.X.iloc[earlier], table.y.iloc[earlier])
            fresh, record = model.evaluate(table.X.iloc[later], table.y.iloc[later]), model.model_.record
            under.append(fresh["rmse"] <= record.errors[-1].ranges["rmse"][1])
            covered.append(fresh["coverage"])
            tracked.append(with_updates(model, table, later))
            gains.append(np.sqrt(np.mean(tracked[-1][:, 0] ** 2)) / fresh["rmse"])
            n_trends += record.trend is not None
        cells = f"{sum(under)} of 3", f"{np.mean(covered):.1%}", f"{np.vstack(tracked)[:, 1].mean():.1%}"
        title = f"{name} *" if name in dated_tables.UNSEEN else name
        rows.append([title, str(record.time_order), f"{n_trends} of 3", *cells, f"{np.mean(gains):.2f}"])
        all_under, all_covered = all_under + under, all_covered + covered
    rows.append(["All", "", "", f"{np.mean(all_under):.0%}", f"{np.mean(all_covered):.1%}", "", ""])
    header = [
        "Table",
        "Time found",
        "Trend",
        "Under the range's top",
        "Coverage",
        "With update",
        "RMSE with / without",
    ]
    yield markdown_table(header, rows)


def clean(options: argparse.Namespace) -> Iterator[str]:
    """Whatever is flagged on the accuracy benchmark's tables as they are."""
    rows = []
    for name in options.tables or read_index(options.data):
        sample = draw_sample(options.data, name, 0, 10_000)
        X, y = sample.table.features.iloc[sample.train], sample.y[sample.train]
        record = fit(X, y, sample.table.is_classification).model_.record
        columns = ", ".join([*record.row_ids, *record.leaks, *record.late_columns])
        if record.together or record.time_order or columns:
            repeated = X.assign(target=y).duplicated(keep=False).mean()
            rows.append([name, record.together or "", f"{repeated:.0%}", record.time_order or "", columns])
    yield markdown_table(["Table", "Found", "Rows that have an exact copy", "Time", "Ids and leaks"], rows)


def importance(options: argparse.Namespace) -> Iterator[str]:
    """The top three of `weald fit`, beside those of ten shuffles of all its training rows."""
    rows = []
    for name in options.tables or _IMBALANCED:
        X, y, _ = load_table(options.data, name)
        frame, n_same = X.assign(target=y).sample(_IMBALANCED_ROWS, random_state=0), 0
        with tempfile.TemporaryDirectory() as folder:
            frame.to_parquet(data := f"{folder}/table.parquet", index=False)
            for seed in range(_SEEDS):
                with contextlib.redirect_stdout(io.StringIO()) as printed:
                    command(
                        [
                            "fit",
                            data,
                            "--target",
                            "target",
                            "-o",
                            f"{folder}/m",
                            "--seed",
                            str(seed),
                            "--json",
                        ]
                    )
                full = weald.load(f"{folder}/m").permutation_importance(
                    frame, frame["target"], n_repeats=10, random_state=99
                )
                top = list(json.loads(printed.getvalue())["importances"])[:3]
                n_same += set(top) == {column for column, _, _ in full.top(3)}
        rows.append([name, f"{n_same} of {_SEEDS}"])
    yield markdown_table(["Table", "Seeds with the same top three"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (copies, time, clean, importance)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--tables", nargs="+")
    options = parser.parse_args()
    for name in options.only:
        for table in parts[name](options):
            print(table, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
