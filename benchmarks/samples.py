"""The accuracy benchmark's tables, splits and measure of error."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.tables import Table, code_target, load_table

# AutoForest's recipe was developed on these alone.
DEVELOPMENT = (
    *("concrete", "california", "mercedes", "flights", "hotel_rates", "cpu_act", "bike_sharing"),
    *("all_leukemia", "letter", "adult", "bank_marketing", "spambase", "shuttle", "diabetes_readmission"),
)
SMALL_ROWS = 5000
_TEST_SHARE = 0.3
_MOST_TEST_ROWS = 50_000
_LEAST_PROBABILITY = 1e-15


class Sample(NamedTuple):
    table: Table
    y: np.ndarray
    train: np.ndarray
    test: np.ndarray

    def error(self, predicted: np.ndarray, rows: np.ndarray) -> float:
        """RMSE, or log loss."""
        if not self.table.is_classification:
            return float(np.sqrt(np.mean((predicted - self.y[rows]) ** 2)))
        chances = np.asarray(predicted, np.float64)[np.arange(len(rows)), self.y[rows]]
        return float(-np.log(np.maximum(chances, _LEAST_PROBABILITY)).mean())


_table = lru_cache(maxsize=1)(load_table)


def draw_sample(folder: Path, name: str, split: int, most_rows: int) -> Sample:
    """70% of the rows to train on, or `most_rows` if fewer, and the others to test on. Stratified."""
    table = _table(folder, name)
    y = code_target(table)
    train, test = train_test_split(
        np.arange(len(y)),
        train_size=min(round((1 - _TEST_SHARE) * len(y)), most_rows),
        random_state=split,
        stratify=y if table.is_classification else None,
    )
    return Sample(table, y, train, test[:_MOST_TEST_ROWS])


def read_house_prices(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """The raw columns, and the logarithm of the price."""
    frame = pd.read_csv(folder / "train.csv")
    return frame.drop(columns=["Id", "SalePrice"]), np.log(frame["SalePrice"].to_numpy())
