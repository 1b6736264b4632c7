"""Times SHAP values and permutation importance beside shap and scikit-learn, on one thread each."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import shap
from sklearn import ensemble, inspection

import weald
from benchmarks.tables import Split, load_split
from benchmarks.timing import best_time, limit_cores, timed

TABLES = "concrete", "california", "protein", "adult", "spambase", "letter", "covertype_93k"
FIT_TABLES = "concrete", "california", "letter", "mercedes", "all_leukemia", "fertility"
TRAINING_ROWS, TEST_ROWS = 10_000, 2_000
SHAP_TREES, SHAP_ROWS = 10, 100
IMPORTANCE_TREES = 50
AS_WEALD_FIT = {"n_repeats": 1, "max_rows": 2000}


def fit_forest(library: object, split: Split, n_trees: int, n_rows: int | None = TRAINING_ROWS):
    kind = getattr(library, "RandomForestClassifier" if split.is_classification else "RandomForestRegressor")
    return kind(n_trees, random_state=0, n_jobs=1).fit(split.X_train[:n_rows], split.y_train[:n_rows])


def time_shap(split: Split) -> list[str]:
    """Both explain the same scikit-learn forest. Only weald's time includes preparing it."""
    forest, rows = fit_forest(ensemble, split, SHAP_TREES), split.X_test[:SHAP_ROWS]
    explainer = shap.TreeExplainer(forest)
    theirs, reference = timed(lambda: explainer.shap_values(rows, check_additivity=False))
    runs = [
        timed(partial(weald.from_sklearn(forest).set_params(n_jobs=1).shap_values, rows)) for _ in range(3)
    ]
    ours, values = min(runs, key=lambda run: run[0])
    gap = np.abs(values - reference).max() / np.abs(reference).max()
    return [*compared(ours, theirs), f"{gap:.0e}"]


def time_importance(split: Split) -> list[str]:
    """Each library shuffles five times for a forest of its own."""
    rows = split.X_test[:TEST_ROWS], split.y_test[:TEST_ROWS]
    own, other = (fit_forest(library, split, IMPORTANCE_TREES) for library in (weald, ensemble))
    theirs = best_time(lambda: inspection.permutation_importance(other, *rows, n_repeats=5, random_state=0))
    return compared(best_time(lambda: own.permutation_importance(*rows, n_repeats=5)), theirs)


def time_beside_fit(split: Split) -> list[str]:
    """Out of bag on the whole table, as `weald fit` ranks the columns, beside fitting 100 trees."""
    forests = []
    fit = best_time(lambda: forests.append(fit_forest(weald, split, 100, None)))
    ranking = best_time(
        lambda: forests[0].permutation_importance(split.X_train, split.y_train, **AS_WEALD_FIT)
    )
    shape = "{:,} by {:,}".format(*split.X_train.shape)
    return [shape, milliseconds(fit), milliseconds(ranking), f"{ranking / fit:.0%}"]


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"


def compared(ours: float, theirs: float) -> list[str]:
    return [milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.0f}"]


PARTS = {
    "shap": (time_shap, TABLES, ["weald", "TreeExplainer", "Ratio", "Largest relative difference"]),
    "importance": (time_importance, TABLES, ["weald", "sklearn.inspection", "Ratio"]),
    "fit": (time_beside_fit, FIT_TABLES, ["Rows by columns", "Fit", "Importance", "Share"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of tables: see tables.py")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    given = parser.parse_args()
    limit_cores(1)
    for measure, names, headings in map(PARTS.get, given.only):
        print("\n| Table |", " | ".join(headings), "|\n|---|" + "---:|" * len(headings))
        for name in names:
            print(f"| {name} |", " | ".join(measure(load_split(given.data, name))), "|", flush=True)


if __name__ == "__main__":
    main()
