"""One small fitted model of every kind, with the rows that it was fitted on."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from fits import fit_logs
from scipy import sparse
from sklearn import ensemble

import weald
from weald.tables.features import column_of


class Case(NamedTuple):
    estimator: Any
    X: Any
    y: Any

    @property
    def model(self):
        return self.estimator.model_


def shops(n_rows, seed=0):
    """Numbers and levels with missing values, dates and a flag, and a positive target that uses them."""
    random = np.random.default_rng(seed)
    area, town, days = (
        random.normal(size=n_rows),
        random.integers(0, 5, n_rows),
        random.integers(0, 500, n_rows),
    )
    X = pd.DataFrame(
        {
            "area": np.where(random.random(n_rows) < 0.1, np.nan, area),
            "town": np.array(["Ayr", "Bath", "Cork", "Derby", None], object)[town],
            "sold": pd.Timestamp("2023-01-02") + pd.to_timedelta(days, "D"),
            "new": random.random(n_rows) < 0.4,
            "noise": random.normal(size=n_rows),
        }
    )
    signal = 3 * area + 2 * (town % 2) + 2 * (days % 7 > 4) + days / 300 + X.new * area
    return X, (20 + signal + random.normal(0, 0.5, n_rows)).rename("price")


@cache
def fitted(kind):
    X, y = shops(240)
    numbers = X[["area", "new", "noise"]].to_numpy(float)
    sizes = np.array(["large", "medium", "small"])[np.digitize(y, [20, 24])]
    few = {"n_estimators": 12, "max_depth": 5, "random_state": 0}
    regressor, classifier = weald.RandomForestRegressor(**few), weald.RandomForestClassifier(**few)
    estimator, X, y = {
        "plain": (regressor, X, y),
        "log target": (regressor, X, y),
        "weighted": (regressor, X, y),
        "medians": (weald.ExtraTreesRegressor(criterion="absolute_error", bootstrap=True, **few), X, y),
        "subspace": (weald.SubspaceForestRegressor(n_estimators=6, random_state=0), X, y),
        "quantile": (weald.QuantileForestRegressor(**few), X, y),
        "two targets": (regressor, X, pd.DataFrame({"price": y, "rent": X.noise})),
        "two classes": (classifier, X, y > 22),
        "three classes": (classifier, X, sizes),
        "two sets of classes": (classifier, X, np.column_stack([sizes, np.where(X.new, "new", "old")])),
        "sparse": (regressor, sparse.csc_array(np.where(numbers < 0, 0, numbers)), y),
        "converted": (ensemble.RandomForestRegressor(**few), numbers, y),
        "auto": (weald.AutoForestRegressor(random_state=0), X, y),
        "auto, two classes": (weald.AutoForestClassifier(random_state=0), X, y > 22),
        "auto, three classes": (weald.AutoForestClassifier(random_state=0), X, sizes),
    }[kind]
    if kind == "converted":
        return Case(weald.from_sklearn(estimator.fit(X, y)), X, y)
    weights = np.linspace(0, 2, len(y)) if kind == "weighted" else None
    return Case(fit_logs(estimator, X, y, weights, kind == "log target"), X, y)


KINDS = (
    *("plain", "log target", "weighted", "medians", "subspace", "quantile", "two targets", "two classes"),
    *("three classes", "two sets of classes", "sparse", "converted"),
    *("auto", "auto, two classes", "auto, three classes"),
)


def matrix_of(model, X):
    features = model.schema.encode(X)
    return np.column_stack([column_of(features, index) for index in range(model.schema.n_features)]).astype(
        float
    )
