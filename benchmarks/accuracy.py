"""AutoForest's accuracy beside other libraries' defaults, its fit time, and the honesty of its error.

    python -m benchmarks.accuracy --data DIR --output peers.jsonl

DIR holds the tables, and House Prices is read from `house_prices` beside it. The peers' errors are kept
in the output file, so that a second run fits only weald, and scikit-learn for the timing.
"""

import argparse
import json
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import RepeatedKFold

from benchmarks.defaults import LIBRARIES, Job, fit_weald
from benchmarks.report import markdown_table
from benchmarks.samples import DEVELOPMENT, SMALL_ROWS, Sample, draw_sample, read_house_prices
from benchmarks.tables import read_index
from weald.forest.threads import thread_count

SPLITS = 3
MOSTLY_DUPLICATES = "kddcup99"


class Errors(NamedTuple):
    reported: float
    fresh: float


def reported_predictions(fitted: Any) -> np.ndarray:
    return fitted.model_.task.estimates(fitted.held_out_.scores)[0]


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.index = read_index(options.data)
        self.tables = options.tables or [name for name in self.index if name != MOSTLY_DUPLICATES]
        lines = options.output.read_text().splitlines() if options.output and options.output.exists() else []
        self.kept = {tuple(key): error for *key, error in map(json.loads, lines)}
        self.weald_errors = cache(self._weald_errors)

    def _sample(self, table: str, split: int) -> Sample:
        return draw_sample(self.options.data, table, split, self.options.rows)

    def _job(self, sample: Sample, library: str) -> tuple[Job, Any]:
        """What to fit, and the rows to test on."""
        X = LIBRARIES[library].convert(sample.table.features)
        train = X.iloc[sample.train], sample.y[sample.train]
        return Job(*train, sample.table.is_classification, self.options.threads), X.iloc[sample.test]

    def _weald_errors(self, table: str, split: int) -> Errors:
        sample = self._sample(table, split)
        job, test = self._job(sample, "weald")
        fitted = fit_weald(job)
        fresh = fitted.predict_proba(test) if job.are_classes else fitted.predict(test)
        return Errors(
            sample.error(reported_predictions(fitted), sample.train), sample.error(fresh, sample.test)
        )

    def _error(self, table: str, split: int, library: str) -> float:
        if library == "weald":
            return self.weald_errors(table, split).fresh
        sample = self._sample(table, split)
        key = (table, split, len(sample.train), library)
        if key not in self.kept:
            job, test = self._job(sample, library)
            self.kept[key] = sample.error(LIBRARIES[library].fit(job)(test), sample.test)
            if self.options.output:
                with self.options.output.open("a") as file:
                    print(json.dumps([*key, self.kept[key]]), file=file)
        return self.kept[key]

    def errors(self) -> Iterator[str]:
        """Test error, averaged over the splits of a small table."""
        libraries = self.options.libraries
        for task, measure in (("regression", "RMSE"), ("classification", "Log loss")):
            found: dict[str, dict[str, float]] = {}
            for table in (name for name in self.tables if self.index[name]["task"] == task):
                splits = range(SPLITS if self.index[table]["rows"] < SMALL_ROWS else 1)
                found[table] = {
                    library: fmean(self._error(table, split, library) for split in splits)
                    for library in libraries
                    if self.index[table]["features"] <= LIBRARIES[library].most_columns
                }
            rows = [[_marked(table), *_best_in_bold(found[table], libraries)] for table in found]
            unseen = [table for table in found if table not in DEVELOPMENT]
            for label, tables in (("all tables", found), ("tables marked *", unseen)):
                ratios = (_mean_ratio([found[table] for table in tables], name) for name in libraries)
                rows.append([f"weald's over theirs, {label}", *ratios])
            yield markdown_table([measure, *libraries], rows)

    def honesty(self) -> Iterator[str]:
        """The reported error over the error on fresh rows."""
        logs = {
            table: np.log([np.divide(*self.weald_errors(table, split)) for split in range(SPLITS)])
            for table in self.tables
            if self.index[table]["rows"] >= SMALL_ROWS
        }
        worst = sorted(logs, key=lambda table: -np.abs(logs[table]).mean())[:3]
        groups = {f"{len(logs)} tables": np.ravel([*logs.values()])}
        if others := [log for table, log in logs.items() if table != worst[0]]:
            groups[f"The same without {worst[0]}"] = np.ravel(others)
        groups |= {name: logs[name] for name in worst}
        yield markdown_table(
            ["Log of reported over fresh error", "Mean absolute", "Mean", "Median absolute"],
            (
                [name, f"{np.abs(log).mean():.1%}", f"{log.mean():+.1%}", f"{np.median(np.abs(log)):.1%}"]
                for name, log in groups.items()
            ),
        )

    def noise(self) -> Iterator[str]:
        """A target that owes nothing to the columns. Over 1 means no optimism."""
        rows = []
        for are_classes in (False, True):
            for n_rows in (200, 2000):
                ratios = np.mean([self._noise(are_classes, n_rows, seed) for seed in range(10)], axis=0)
                name = f"{'Two classes' if are_classes else 'Numbers'}, {n_rows:,} rows"
                rows.append([name, *(f"{ratio:.3f}" for ratio in ratios)])
        yield markdown_table(["Pure noise, error over a constant's", "Reported", "Fresh rows"], rows)

    def _noise(self, are_classes: bool, n_rows: int, seed: int) -> Errors:
        from sklearn.metrics import log_loss, root_mean_squared_error

        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(n_rows + 5000, 10)), rng.normal(size=n_rows + 5000)
        y, error = (y > 0, log_loss) if are_classes else (y, root_mean_squared_error)
        fitted = fit_weald(Job(X[:n_rows], y[:n_rows], are_classes, self.options.threads), seed)
        fresh = fitted.predict_proba(X[n_rows:]) if are_classes else fitted.predict(X[n_rows:])
        pairs = (y[:n_rows], reported_predictions(fitted)), (y[n_rows:], fresh)
        constant = y[:n_rows].mean()
        return Errors(*(error(y, guess) / error(y, np.full(len(y), constant)) for y, guess in pairs))

    def houses(self) -> Iterator[str]:
        X, y = read_house_prices(self.options.data.parent / "house_prices")
        errors = []
        for train, test in RepeatedKFold(n_splits=5, n_repeats=3, random_state=0).split(X):
            fitted = fit_weald(Job(X.iloc[train], y[train], False, self.options.threads))
            errors.append((fitted.predict(X.iloc[test]) - y[test]) ** 2)
        yield f"House Prices, RMSLE in 3 times 5-fold cross-validation: {np.hstack(errors).mean() ** 0.5:.4f}"

    def times(self) -> Iterator[str]:
        seconds = {table: self._fit_seconds(table) for table in self.tables}
        ratios = {table: ours / theirs for table, (ours, theirs) in seconds.items()}
        rows = [
            [table, *(f"{figure:.2f}" for figure in (*seconds[table], ratios[table]))] for table in ratios
        ]
        rows.append(["geometric mean", "", "", f"{geometric_mean(ratios.values()):.2f}"])
        yield markdown_table(["Fit (s)", "weald", "scikit-learn", "Ratio"], rows)

    def _fit_seconds(self, table: str) -> list[float]:
        sample, seconds = self._sample(table, 0), []
        for library in ("weald", "scikit-learn"):
            job = self._job(sample, library)[0]
            if table == self.tables[0]:
                LIBRARIES[library].fit(job)  # Imports, and loading the kernels.
            start = time.perf_counter()
            LIBRARIES[library].fit(job)
            seconds.append(time.perf_counter() - start)
        return seconds


def _marked(table: str) -> str:
    return table if table in DEVELOPMENT else f"{table} *"


def _best_in_bold(errors: dict[str, float], libraries: list[str]) -> list[str]:
    cells = {name: f"{error:,.0f}" if error >= 1000 else f"{error:#.4g}" for name, error in errors.items()}
    best = min(errors, key=errors.__getitem__)
    return [f"**{cells[name]}**" if name == best else cells.get(name, "") for name in libraries]


def _mean_ratio(tables: list[dict[str, float]], library: str) -> str:
    ratios = [errors["weald"] / errors[library] for errors in tables if {"weald", library} <= errors.keys()]
    return f"{geometric_mean(ratios):.3f}" if ratios and library != "weald" else ""


def main() -> None:
    parts = ["errors", "honesty", "noise", "houses", "times"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", type=Path, help="keeps the peers' errors between runs")
    parser.add_argument("--rows", type=int, default=10_000, help="the most rows to train on")
    parser.add_argument("--threads", type=int, default=thread_count(None))
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=[*LIBRARIES])
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    benchmark = Benchmark(parser.parse_args())
    for part in benchmark.options.parts:
        for text in getattr(benchmark, part)():
            print(text, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
