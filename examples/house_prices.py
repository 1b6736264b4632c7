"""A subspace forest on Kaggle's House Prices, beside the mean, a standard forest and AutoForest.

    python examples/house_prices.py FOLDER [--output submission.csv] [--seeds 10]

FOLDER holds the competition's train.csv and test.csv (Dean De Cock's Ames Housing data). After the
OpenSourc.ES post "Random Forest Regression from scratch used on Kaggle competition" (2019).
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.metrics import mean_absolute_error, root_mean_squared_log_error

import weald

FEATURES = [
    "LotFrontage",
    "LotArea",
    "OverallQual",
    "OverallCond",
    "YearBuilt",
    "TotalBsmtSF",
    "1stFlrSF",
    "2ndFlrSF",
    "BedroomAbvGr",
    "KitchenAbvGr",
    "TotRmsAbvGrd",
    "GarageCars",
]
THE_POSTS_RMSLE = {
    "subspace forest": "0.128 training, 0.189 held out, 0.18956 on Kaggle",
    "standard forest": "0.16 on Kaggle",
}


def read(path, needed):
    try:
        table = weald.read_table(path)
    except (OSError, ValueError) as error:
        sys.exit(f"{error}\nThe folder must hold train.csv and test.csv of Kaggle's House Prices.")
    if missing := [name for name in needed if name not in table.columns]:
        sys.exit(f"{path} lacks {', '.join(missing)}. Is it the file of Kaggle's House Prices?")
    return table


def twelve_columns(table):
    return table.select(pl.col(FEATURES).cast(pl.Float64).fill_null(0))


def auto_forest(seed):
    """RMSLE is the error in the logarithm, so that is what this one learns."""
    forest = weald.AutoForestRegressor(random_state=seed)
    return TransformedTargetRegressor(forest, func=np.log1p, inverse_func=np.expm1)


def errors(make_model, X, y, n_seeds):
    """MAE and RMSLE on the first 80% of the rows, which are learned from, and on the rest."""
    cut, runs = int(0.8 * len(y)), []
    for seed in range(n_seeds):
        guesses = make_model(seed).fit(X[:cut], y[:cut]).predict(X)
        parts, metrics = (slice(cut), slice(cut, None)), (mean_absolute_error, root_mean_squared_log_error)
        runs.append([metric(y[rows], guesses[rows]) for rows in parts for metric in metrics])
    return np.mean(runs, axis=0)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, default=Path("submission.csv"))
    parser.add_argument("--seeds", type=int, default=10, help="average the errors over so many seeds")
    given = parser.parse_args(arguments)
    inputs = given.folder / "train.csv", given.folder / "test.csv"
    if given.seeds < 1 or given.output.resolve() in map(Path.resolve, inputs):
        parser.error("--seeds must be at least 1, and --output must not be one of the inputs")
    train, test = read(inputs[0], ["Id", *FEATURES, "SalePrice"]), read(inputs[1], ["Id", *FEATURES])
    few, raw, y = twelve_columns(train), train.drop("Id", "SalePrice"), train["SalePrice"].to_numpy()

    models = {
        "mean": (lambda seed: DummyRegressor(), few),
        "subspace forest": (lambda seed: weald.SubspaceForestRegressor(random_state=seed), few),
        "standard forest": (lambda seed: weald.RandomForestRegressor(max_features=8, random_state=seed), few),
        "AutoForest, all columns": (auto_forest, raw),
    }
    print(f"{'':23}{'training rows':>19}{'held-out rows':>19}")
    print(f"{'':23}{'      MAE     RMSLE' * 2}   The post's RMSLE")
    for name, (make_model, X) in models.items():
        figures = "{:9.2f}{:10.5f}{:10.2f}{:9.5f}".format(*errors(make_model, X, y, given.seeds))
        print(f"{name:23}{figures}   {THE_POSTS_RMSLE.get(name, '')}".rstrip())

    best = auto_forest(0).fit(raw, y)
    importances = best.regressor_.feature_importances_
    print("\nTop features:", ", ".join(raw.columns[index] for index in np.argsort(-importances)[:8]))
    test.select("Id", SalePrice=pl.Series(best.predict(test).round(2))).write_csv(given.output)
    print(f"Wrote {len(test):,} predictions of AutoForest, refitted on all rows, to {given.output}.")


if __name__ == "__main__":
    main()
