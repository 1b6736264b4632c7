"""AutoForest on whole tables: its time and error beside a tuned LightGBM's, and the size of its file.

python -m benchmarks.full_size --data DIR
"""

import argparse
import tempfile
import warnings
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

import weald
from benchmarks.tables import code_column, code_target, load_table, read_index, split_rows
from benchmarks.timing import timed

THREADS = 2
COLUMNS = ["Table", "Rows", "Fit (s)", "Over LightGBM's", "Error over LightGBM's", "File (MB)"]
COLUMNS += ["Without a limit (MB)", "Error over that one's"]


def fit_lightgbm(X: pd.DataFrame, y: np.ndarray, are_classes: bool) -> Any:
    """A tenth of the rows, which come shuffled, stop it."""
    kind, held = lightgbm.LGBMClassifier if are_classes else lightgbm.LGBMRegressor, len(y) // 10
    model = kind(n_estimators=5000, num_leaves=127, learning_rate=0.05, n_jobs=THREADS, verbose=-1)
    stopping = [lightgbm.early_stopping(50, verbose=False)]
    return model.fit(X[held:], y[held:], eval_set=[(X[:held], y[:held])], callbacks=stopping)


def for_lightgbm(features: pd.DataFrame) -> pd.DataFrame:
    """It takes neither dates nor every name."""
    columns = (code_column(own) if own.dtype.kind == "M" else own for _, own in features.items())
    return pd.DataFrame({f"x{index}": column for index, column in enumerate(columns)})


def megabytes_of(model: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.weald"))
        return path.stat().st_size / 1e6


def measure(folder: Path, name: str, without_limit: bool) -> list[str]:
    table = load_table(folder, name)
    (train, test), y, are_classes = split_rows(table), code_target(table), table.is_classification

    def error_of(model: Any, X: pd.DataFrame) -> float:
        if are_classes:
            return log_loss(y[test], model.predict_proba(X.iloc[test]), labels=model.classes_)
        return root_mean_squared_error(y[test], model.predict(X.iloc[test]))

    X, coded = table.features, for_lightgbm(table.features)
    kind = weald.AutoForestClassifier if are_classes else weald.AutoForestRegressor
    seconds, model = timed(lambda: kind(random_state=0, n_jobs=THREADS).fit(X.iloc[train], y[train]))
    their_seconds, theirs = timed(lambda: fit_lightgbm(coded.iloc[train], y[train], are_classes))
    error = error_of(model, X)
    figures = [f"{seconds:.1f}", f"{seconds / their_seconds:.1f}", f"{error / error_of(theirs, coded):.3f}"]
    unlimited = ["", ""]
    if without_limit and "To fit" in model.summary():
        large = kind(random_state=0, n_jobs=THREADS, max_size_mb=None).fit(X.iloc[train], y[train])
        unlimited = [f"{megabytes_of(large):.0f}", f"{error / error_of(large, X):.4f}"]
    return [name, f"{len(train):,}", *figures, f"{megabytes_of(model):.1f}", *unlimited]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.full_size", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument("--quick", action="store_true", help="fit no model without a limit on size")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for row in COLUMNS, ["---"] * len(COLUMNS):
        print("|", " | ".join(row), "|")
    for name in options.tables or read_index(options.data):
        print("|", " | ".join(measure(options.data, name, not options.quick)), "|", flush=True)


if __name__ == "__main__":
    main()
