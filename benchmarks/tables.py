"""Loading, coding and splitting the benchmark tables.

A data folder holds `NAME.parquet` files and an `index.json` that lists each one's name, target and task.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

GENERATED_ROWS = {"generated_1m": 1_000_000, "generated_10m": 10_000_000}
GENERATED_TEST_ROWS = 200_000


class Table(NamedTuple):
    """A table as its file has it: text, dates and missing values included."""

    features: pd.DataFrame
    target: pd.Series
    is_classification: bool


class Split(NamedTuple):
    """Finite, C-ordered float32 features. Classes are coded 0, 1, ...; other targets are float64."""

    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    is_classification: bool


def read_index(folder: Path | str) -> dict[str, dict]:
    return {entry["name"]: entry for entry in json.loads(Path(folder, "index.json").read_text())}


def load_table(folder: Path | str, name: str) -> Table:
    entry = read_index(folder)[name]
    frame = pd.read_parquet(Path(folder, f"{name}.parquet"))
    target = frame.pop(entry["target"])
    # Text in these tables is labels, even where it is numerals.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("str").columns, "category"))
    return Table(frame, target, entry["task"] == "classification")


def code_column(column: pd.Series) -> np.ndarray:
    """Text as alphabetical codes, dates as days since the first, and missing as the median or a code."""
    if pd.api.types.is_datetime64_any_dtype(column):
        column = (column - column.min()) / pd.Timedelta(days=1)
    if not pd.api.types.is_numeric_dtype(column):
        return pd.factorize(column, sort=True)[0].astype(np.float32)
    values = column.to_numpy(np.float32, na_value=np.nan)
    missing = np.isnan(values)
    return np.where(missing, np.nanmedian(values), values) if missing.any() else values


def code_features(features: pd.DataFrame) -> np.ndarray:
    return np.column_stack([code_column(column) for _, column in features.items()])


def code_target(table: Table) -> np.ndarray:
    if table.is_classification:
        return pd.factorize(table.target, sort=True)[0]
    return table.target.to_numpy(np.float64)


def split_rows(table: Table, test_share: float = 0.2, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled training and test row numbers, stratified by class."""
    strata = code_target(table) if table.is_classification else None
    rows = np.arange(len(table.target))
    train, test = train_test_split(rows, test_size=test_share, random_state=seed, stratify=strata)
    return train, test


def generate(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two noisy classes on six uniform columns: Friedman's first function (1991), cut near its median."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 6), dtype=np.float32)
    signal = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    return X, (signal + rng.standard_normal(n_rows) > 14.4).astype(np.int64)


def load_split(folder: Path | str, name: str, seed: int = 0) -> Split:
    """The ready arrays of a table in `folder`, or of a generated one."""
    if name in GENERATED_ROWS:
        return Split(*generate(GENERATED_ROWS[name], seed), *generate(GENERATED_TEST_ROWS, seed + 1), True)
    table = load_table(folder, name)
    X, y = code_features(table.features), code_target(table)
    train, test = split_rows(table, seed=seed)
    return Split(X[train], y[train], X[test], y[test], table.is_classification)
