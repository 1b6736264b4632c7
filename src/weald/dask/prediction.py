"""Lazy predictions: the model goes once to each worker, and is mapped over the partitions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np
from distributed import Client
from sklearn.utils.validation import check_is_fitted

from weald.dask.fitting import client_or_current
from weald.dask.scheduling import send
from weald.estimators.base import Classifier, Estimator
from weald.model.model import Model
from weald.tables.features import Features
from weald.tables.names import match_names

# From a model, some rows and their scores, to an array with a row for each.
Answer = Callable[[Model, Features, np.ndarray], np.ndarray]


def predict(model: Any, X: Any, client: Client | None = None) -> Any:
    """What `model.predict` gives, lazily. `model` is any fitted weald estimator.

    A Dask Array gives an Array. A Dask DataFrame gives a Series with its index and partitions, or a
    DataFrame if there are several outputs.
    """
    fitted = _model_of(model)
    return _mapped(fitted, X, client, [(_decisions, list(fitted.task.names))])[0]


def predict_proba(model: Any, X: Any, client: Client | None = None) -> Any:
    """What `model.predict_proba` gives, lazily: an Array, or a DataFrame whose columns are the classes."""
    fitted = _model_of(model)
    if not isinstance(model, Classifier):
        raise TypeError(f"predict_proba needs a classifier, and {type(model).__name__} predicts numbers.")
    classes = model.classes_ if model.n_outputs_ > 1 else [model.classes_]
    answers = [(partial(_shares, output), labels.tolist()) for output, labels in enumerate(classes)]
    shares = _mapped(fitted, X, client, answers)
    return shares if len(shares) > 1 else shares[0]


def predict_interval(model: Any, X: Any, coverage: float = 0.9, client: Client | None = None) -> Any:
    """What `model.predict_interval` gives, lazily: an Array, or a DataFrame of y_lower and y_upper."""
    fitted = _model_of(model)
    return _mapped(fitted, X, client, [(partial(_bounds, coverage), fitted.task.bound_names)])[0]


def _decisions(model: Model, _: Features, scores: np.ndarray) -> np.ndarray:
    return model.task.predict(scores)


def _shares(output: int, model: Model, _: Features, scores: np.ndarray) -> np.ndarray:
    return model.task.estimates(scores)[output]


def _bounds(coverage: float, model: Model, features: Features, scores: np.ndarray) -> np.ndarray:
    return model.intervals(features, scores, coverage, 1)


def _model_of(estimator: Any) -> Model:
    if not isinstance(estimator, Estimator):
        raise TypeError(f"The model must be a fitted weald estimator, not a {type(estimator).__name__}.")
    check_is_fitted(estimator)
    return estimator.model_


def _mapped(model: Model, X: Any, client: Client | None, answers: list[tuple[Any, list[Any]]]) -> list[Any]:
    """A collection for each answer and its column names. What can be refused is refused before any work."""
    if not dask.is_dask_collection(X) or getattr(X, "ndim", None) != 2:
        raise TypeError(
            "X must be a Dask DataFrame or a Dask Array of two dimensions. For rows in memory, call the "
            "model's own method, or use dask.dataframe.from_pandas or dask.array.from_array."
        )
    schema, is_frame = model.schema, hasattr(X, "columns")
    if is_frame and schema.named and all(isinstance(name, str) for name in X.columns):
        # The others are never read.
        X = X[[X.columns[i] for i in match_names(schema.names, list(X.columns))]]
    elif X.shape[1] != schema.n_columns:
        raise ValueError(
            f"X has {X.shape[1]} features, but weald is expecting {schema.n_columns} features as input."
        )
    blank = np.zeros((1, schema.n_features))
    samples = [answer(model, blank, model.score(blank, 1)) for answer, _ in answers]
    shared = dask.delayed(send(client_or_current(client), model, "model"))
    collections = []
    for (answer, names), sample in zip(answers, samples, strict=True):
        empty = sample[:0]
        if is_frame:
            function = partial(_for_frame, answer, empty, names)
            meta = function(X._meta, model)
            collections.append(X.map_partitions(function, shared, meta=meta, enforce_metadata=False))
        else:
            rows, function = X.rechunk({1: -1}), partial(_for_array, answer, empty)
            axes: Any = {1: {"drop_axis": 1}, 2: {}, 3: {"new_axis": 2}}[empty.ndim]
            chunks = (rows.chunks[0], *empty.shape[1:])
            collections.append(rows.map_blocks(function, shared, meta=empty, chunks=chunks, **axes))
    return collections


def _for_array(answer: Answer, empty: np.ndarray, X: Any, model: Model) -> np.ndarray:
    if not X.shape[0]:
        return empty
    features = model.schema.encode(X)
    return answer(model, features, model.score(features, 1))  # Dask gives each task one thread.


def _for_frame(answer: Answer, empty: np.ndarray, names: list[Any], X: Any, model: Model) -> Any:
    import pandas as pd

    values = _for_array(answer, empty, X, model)
    dtype = "str" if values.dtype.kind in "OU" else values.dtype
    if values.ndim == 1:
        return pd.Series(values, X.index, dtype, names[0])
    return pd.DataFrame(values.reshape(len(values), len(names)), X.index, names, dtype)
