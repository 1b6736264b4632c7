"""Time weald on single rows, beside its peers, and on frames, beside the same data in a ready array."""

import argparse
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import fastforest
import numpy as np
import pandas as pd
import polars as pl
import sklearn.ensemble
import ydf
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import weald
from benchmarks.report import markdown_table
from benchmarks.tables import code_features, code_target, load_table
from benchmarks.timing import best_time

FRAME_ROWS = 100_000
FRAME_TREES = 100


def microseconds(call: Callable[[], Any]) -> float:
    number = max(1, int(0.02 / best_time(call, 3)))
    return 1e6 * min(timeit.repeat(call, number=number, repeat=5)) / number


def fit_all(frame: pd.DataFrame, y: np.ndarray) -> dict[str, Any]:
    """100 trees from each library, with whatever it needs to take the frame."""
    forest: Any = sklearn.ensemble.RandomForestRegressor(max_features=1 / 3)
    if len(frame.select_dtypes(exclude="number").columns):
        coder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        text = make_column_selector(dtype_exclude="number")
        forest = make_pipeline(make_column_transformer((coder, text), remainder="passthrough"), forest)
    learner = ydf.RandomForestLearner("y", task=ydf.Task.REGRESSION, num_trees=100, max_depth=-1)
    return {
        "weald": weald.RandomForestRegressor(max_features=1 / 3).fit(frame, y),
        "scikit-learn": forest.fit(frame, y),
        "ydf": learner.train(frame.assign(y=y), verbose=0),
        "fastforest": fastforest.FastForest(n_trees=100).fit(frame, y),
    }


def one_row_times(tables: Path, houses: Path) -> Iterator[tuple[str, float, list[float]]]:
    """Each input, weald's microseconds and the peers'. The row changes from call to call."""

    def cycling(method: Callable[[Any], Any], rows: list[Any]) -> float:
        return microseconds(lambda: [method(row) for row in rows]) / len(rows)

    table = load_table(tables, "california")
    X, y = code_features(table.features)[:5000], code_target(table)[:5000]
    frame = pd.DataFrame(X).add_prefix("x")
    models, chosen = fit_all(frame, y), range(0, 1000, 125)
    rows = [frame.iloc[[index]] for index in chosen]
    ours, *theirs = (cycling(model.predict, rows) for model in models.values())
    yield "Frame, 9 numbers", ours, theirs

    arrays = [X[index : index + 1] for index in chosen]
    ours, reference, fast = (
        cycling(model.fit(X, y).predict, arrays) for name, model in models.items() if name != "ydf"
    )
    columns = [dict(zip(frame, row.T, strict=True)) for row in arrays]  # ydf takes no matrix.
    yield "Array, 9 numbers", ours, [reference, cycling(models["ydf"].predict, columns), fast]

    frame = pd.read_csv(houses).drop(columns="Id")
    y = frame.pop("SalePrice").to_numpy(float)
    frame = frame.fillna(dict.fromkeys(frame.select_dtypes(exclude="number"), "NA")).fillna(0)
    models, rows = fit_all(frame, y), [frame.iloc[[index]] for index in chosen]
    ours, *theirs = (cycling(model.predict, rows) for model in models.values())
    yield "Frame, 79 mixed columns", ours, theirs
    records = [row.iloc[0].to_dict() for row in rows]
    yield "The same as a dict, to `predict_one`", cycling(models["weald"].predict_one, records), theirs


def one_row_table(tables: Path, houses: Path) -> str:
    rows = [
        [title, *(f"{time:,.1f}" for time in (ours, *theirs)), f"{min(theirs) / ours:.1f}"]
        for title, ours, theirs in one_row_times(tables, houses)
    ]
    return markdown_table(
        ["One row (µs)", "weald", "scikit-learn", "ydf", "fastforest", "Times as fast"], rows
    )


def frame_rows(tables: Path, name: str) -> Iterator[list[str]]:
    table = load_table(tables, name)
    chosen = np.resize(np.random.default_rng(0).permutation(len(table.target)), FRAME_ROWS)
    frame, y = table.features.iloc[chosen].reset_index(drop=True), code_target(table)[chosen]
    frame = frame.select_dtypes(exclude=["datetime", "datetimetz"])  # A date would become several features.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "str"))
    kind = weald.RandomForestClassifier if table.is_classification else weald.RandomForestRegressor
    inputs = {"array": code_features(frame), "pandas": frame, "polars": pl.from_pandas(frame)}
    models = {layout: kind(FRAME_TREES, random_state=0) for layout in inputs}
    kind(2).fit(frame, y).predict(frame)  # Loads the kernels.
    fits = {layout: best_time(partial(models[layout].fit, X, y), 3, 3) for layout, X in inputs.items()}
    predicts = {layout: best_time(partial(models[layout].predict, X), 3) for layout, X in inputs.items()}
    for layout in "pandas", "polars":
        cells = (f"{times[layout]:.3f} ({times[layout] / times['array']:.2f})" for times in (fits, predicts))
        yield [name, layout, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the Parquet tables and their index.json")
    parser.add_argument("--houses", type=Path, required=True, help="House Prices' train.csv")
    options = parser.parse_args()
    print(one_row_table(options.data, options.houses), end="\n\n")
    rows = (row for name in ("flights", "amazon_access", "adult") for row in frame_rows(options.data, name))
    print(markdown_table(["Table", "Frame", "Fit, s (over the array's)", "Predict, s (the same)"], rows))


if __name__ == "__main__":
    main()
