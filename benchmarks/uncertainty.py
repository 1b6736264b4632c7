"""Intervals, sets and quantiles: `python -m benchmarks.uncertainty --data DIR [--only PART] [TABLE ...]`.

Prints a Markdown table for each part. Training rows are capped by `--rows`, and test rows at 20,000.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
from quantile_forest import RandomForestQuantileRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import mean_pinball_loss

import weald
from benchmarks.report import markdown_table
from benchmarks.tables import code_features, code_target, load_table, read_index, split_rows
from benchmarks.timing import best_time, timed
from weald.model.file import save_model

COVERAGE, QUANTILES, N_SPLITS, TEST_ROWS = 0.9, [0.05, 0.5, 0.95], 3, 20_000
SAMPLES = {
    "sets": ["adult", "bank_marketing", "covertype_93k", "diabetes_readmission", "letter", "magic"],
    "cost": ["concrete", "california", "hotel_rates", "mercedes", "adult"],
    "quantiles": ["concrete", "california", "diamonds", "king_county", "protein"],
}


class Rows(NamedTuple):
    frame: Any
    coded: np.ndarray  # For the libraries that take only numbers.
    y: np.ndarray


def splits(folder: str, name: str, most_rows: int) -> Iterator[tuple[Rows, Rows]]:
    table = load_table(folder, name)
    coded, y = code_features(table.features), code_target(table)
    for seed in range(N_SPLITS):
        train, test = split_rows(table, seed=seed)
        train, test = train[:most_rows], test[:TEST_ROWS]
        yield tuple(Rows(table.features.iloc[rows], coded[rows], y[rows]) for rows in (train, test))


def holds(lower: np.ndarray, upper: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (lower <= y) & (y <= upper)


def split_conformal_width(train: Rows) -> float:
    """scikit-learn's forest on four fifths of the rows, calibrated on the rest."""
    grown, held_out = np.split(np.arange(len(train.y)), [len(train.y) * 4 // 5])
    forest = RandomForestRegressor(n_jobs=-1, random_state=0).fit(train.coded[grown], train.y[grown])
    errors = np.sort(np.abs(train.y[held_out] - forest.predict(train.coded[held_out])))
    return 2 * errors[int(np.ceil(COVERAGE * (len(errors) + 1))) - 1]


def interval_figures(model: Any, train: Rows, test: Rows) -> list[float]:
    """The mean width, the coverage, and the coverage in each fifth of the predicted value."""
    lower, upper = model.fit(train.frame, train.y).predict_interval(test.frame, COVERAGE).T
    covered = holds(lower, upper, test.y)[np.argsort(model.predict(test.frame), kind="stable")]
    return [(upper - lower).mean(), covered.mean(), *map(np.mean, np.array_split(covered, 5))]


def intervals(folder: str, names: list[str], most_rows: int) -> str:
    models = [
        weald.RandomForestRegressor(oob_score=True, random_state=0),
        weald.AutoForestRegressor(random_state=0),
    ]
    lines, ratios = [], []
    for name in names:
        pairs = list(splits(folder, name, most_rows))
        reference = np.mean([split_conformal_width(train) for train, _ in pairs])
        means = np.mean([[interval_figures(model, *pair) for model in models] for pair in pairs], axis=0)
        ratios.append(means[:, 0] / reference)
        cells = [(f"{mean[1]:.1%}", f"{mean[2:].min():.1%}", f"{mean[0] / reference:.2f}") for mean in means]
        lines.append([name, *cells[0], *cells[1]])
    plain, auto = (f"{geometric_mean(column):.2f}" for column in np.transpose(ratios))
    headings = ["Table", "Plain: coverage", "Worst fifth", "Width", "Auto: coverage", "Worst fifth", "Width"]
    return markdown_table(headings, [*lines, ["Geometric mean", "", "", plain, "", "", auto]])


def sets(folder: str, names: list[str], most_rows: int) -> str:
    models = [
        weald.RandomForestClassifier(oob_score=True, random_state=0),
        weald.AutoForestClassifier(random_state=0),
    ]
    lines = []
    for name in names:
        (train, test), cells = next(splits(folder, name, most_rows)), []
        for model in models:
            chosen = model.fit(train.frame, train.y).predict_set(test.frame, COVERAGE)
            covered = (chosen & (model.classes_ == test.y[:, None])).any(axis=1)
            cells += [f"{covered.mean():.1%}", f"{chosen.sum(axis=1).mean():.2f}"]
        lines.append([name, *cells])
    return markdown_table(
        ["Table", "Plain: coverage", "Classes a set", "Auto: coverage", "Classes a set"], lines
    )


def file_size(model: Any) -> int:
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, Path(folder, "model.weald"))
        return Path(folder, "model.weald").stat().st_size


def cost(folder: str, names: list[str], most_rows: int) -> str:
    """What `oob_score=True`, with its calibration, adds to a plain forest."""
    lines = []
    for name in names:
        train, test = next(splits(folder, name, most_rows))
        are_classes = read_index(folder)[name]["task"] == "classification"
        kind = weald.RandomForestClassifier if are_classes else weald.RandomForestRegressor
        bare, model = kind(random_state=0), kind(oob_score=True, random_state=0)
        model.fit(train.frame, train.y)  # Loads the kernels.
        fits = [best_time(partial(forest.fit, train.frame, train.y), budget=0.5) for forest in (bare, model)]
        calls = model.predict, model.predict_set if are_classes else model.predict_interval
        predictions = [best_time(partial(call, test.frame), budget=0.2) for call in calls]
        sizes = [file_size(replace(model.model_, uncertainty=None)), file_size(model.model_)]
        lines.append([name, *(f"{after / before:.2f}" for before, after in (fits, sizes, predictions))])
    return markdown_table(["Table", "Fit time", "File size", "Time beside `predict`"], lines)


def quantiles(folder: str, names: list[str], most_rows: int) -> str:
    lines = []
    for name in names:
        (train, test), cells = next(splits(folder, name, most_rows)), []
        ours = weald.QuantileForestRegressor(random_state=0)
        theirs = RandomForestQuantileRegressor(
            min_samples_leaf=ours.min_samples_leaf, n_jobs=-1, random_state=0
        )
        ours.fit(train.coded[:100], train.y[:100]).predict_quantiles(test.coded[:9])  # Loads the kernels.
        for model, predict in (ours, ours.predict_quantiles), (theirs, theirs.predict):
            fitting = timed(partial(model.fit, train.coded, train.y))[0]
            predicting, found = timed(partial(predict, test.coded, QUANTILES))
            loss = sum(
                mean_pinball_loss(test.y, own, alpha=q) for q, own in zip(QUANTILES, found.T, strict=True)
            )
            cells.append((fitting + predicting, holds(found[:, 0], found[:, -1], test.y).mean(), loss))
        (own_time, own_coverage, own_loss), (time, coverage, loss) = cells
        times = [f"{own_time:.3f}", f"{time:.2f}", f"{time / own_time:.1f}"]
        lines.append([name, *times, f"{own_coverage:.1%}", f"{coverage:.1%}", f"{own_loss / loss:.2f}"])
    headings = [
        "Table",
        "weald (s)",
        "quantile-forest (s)",
        "Times as fast",
        "Coverage",
        "Its coverage",
        "Loss",
    ]
    return markdown_table(headings, lines)


def main() -> None:
    parts = {part.__name__: part for part in (intervals, sets, cost, quantiles)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rows", type=int, default=10_000, help="the most training rows")
    parser.add_argument("tables", nargs="*", help="in place of the part's own; needs --only")
    arguments = parser.parse_args()
    if arguments.tables and not arguments.only:
        parser.error("tables need --only")
    index = read_index(arguments.data)
    large = [name for name, entry in index.items() if entry["task"] == "regression" and entry["rows"] >= 5000]
    for name in [arguments.only] if arguments.only else parts:
        names = arguments.tables or SAMPLES.get(name, large)
        print(parts[name](arguments.data, names, arguments.rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
