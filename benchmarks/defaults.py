"""Each library at its defaults on a table's raw columns, converted only where the library refuses them.

A fit returns the function that predicts: numbers, or a column of probabilities for each class code.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Predict = Callable[[pd.DataFrame], np.ndarray]


class Job(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    are_classes: bool
    threads: int


class Library(NamedTuple):
    fit: Callable[[Job], Predict]
    convert_text: Callable[[pd.Series], Any] | None = None
    reads_dates: bool = False
    most_columns: float = np.inf

    def convert(self, features: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({name: self._convert_column(column) for name, column in features.items()})

    def _convert_column(self, column: pd.Series) -> Any:
        if pd.api.types.is_datetime64_any_dtype(column):
            return column if self.reads_dates else (column - column.min()) / pd.Timedelta(days=1)
        if pd.api.types.is_numeric_dtype(column) or not self.convert_text:
            return column
        return self.convert_text(column)


def _predictor(model: Any, job: Job) -> Predict:
    return model.predict_proba if job.are_classes else model.predict


def fit_weald(job: Job, seed: int = 0) -> Any:
    from weald import AutoForestClassifier, AutoForestRegressor

    kind = AutoForestClassifier if job.are_classes else AutoForestRegressor
    return kind(n_jobs=job.threads, random_state=seed).fit(job.X, job.y)


def _scikit_learn(job: Job) -> Predict:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestClassifier if job.are_classes else RandomForestRegressor
    return _predictor(kind(n_jobs=job.threads, random_state=0).fit(job.X, job.y), job)


def _lightgbm(job: Job) -> Predict:
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if job.are_classes else LGBMRegressor
    return _predictor(kind(n_jobs=job.threads, random_state=0, verbose=-1).fit(job.X, job.y), job)


def _catboost(job: Job) -> Predict:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if job.are_classes else CatBoostRegressor
    model = kind(thread_count=job.threads, random_seed=0, silent=True, allow_writing_files=False)
    text = [name for name, column in job.X.items() if not pd.api.types.is_numeric_dtype(column)]
    return _predictor(model.fit(job.X, job.y, cat_features=text), job)


def _ydf(job: Job) -> Predict:
    import ydf

    task = ydf.Task.CLASSIFICATION if job.are_classes else ydf.Task.REGRESSION
    learner = ydf.RandomForestLearner(label="(label)", task=task, num_threads=job.threads)
    model = learner.train(job.X.assign(**{"(label)": job.y}), verbose=0)

    def predict(X: pd.DataFrame) -> np.ndarray:
        scores = model.predict(X, num_threads=job.threads).astype(np.float64)
        if not job.are_classes:
            return scores
        scores = np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores
        return scores[:, np.argsort([int(label) for label in model.label_classes()])]

    return predict


def _fastforest(job: Job) -> Predict:
    from fastforest import FastForest, FastForestClassifier

    kind = FastForestClassifier if job.are_classes else FastForest
    return _predictor(kind(seed=0, allow_new_missing=True).fit(job.X, job.y), job)


def _as_words(column: pd.Series) -> pd.Series:
    return column.astype(object).fillna("(missing)")


LIBRARIES = {
    "weald": Library(lambda job: _predictor(fit_weald(job), job), reads_dates=True),
    "scikit-learn": Library(_scikit_learn, lambda column: pd.factorize(column, sort=True)[0]),
    "LightGBM": Library(_lightgbm, lambda column: column.astype("category")),
    # Its thousand rounds take many minutes on the two widest tables.
    "CatBoost": Library(_catboost, _as_words, most_columns=500),
    "ydf": Library(_ydf, _as_words),
    "fastforest": Library(_fastforest, _as_words, reads_dates=True),
}
