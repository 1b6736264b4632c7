"""A fitted model's error on rows whose true values are known."""

from collections.abc import Iterable

import numpy as np

from weald.evaluation.dataset import Dataset, concatenate, concatenate_features
from weald.evaluation.scoring import HeldOut, assess
from weald.model.model import Model
from weald.model.record import Assessment


def evaluate(model: Model, batches: Iterable[Dataset], target: int, n_jobs: int | None) -> Assessment:
    """Features are kept only while the rows may yet turn out to be the training set."""
    scores, known, kept = [], [], []
    n_left = model.fingerprint.n_rows if model.fingerprint else -1
    for data in batches:
        scores.append(model.score(data.features, n_jobs))
        known.append(data._replace(features=np.empty((data.n_rows, 0))))
        n_left -= data.n_rows
        kept += [data.features] if n_left >= 0 else []
    data, is_training = concatenate(known), n_left == 0 and model.was_fitted_on(concatenate_features(kept))
    scored = HeldOut.where_scored("training rows" if is_training else "given rows", np.concatenate(scores))
    return assess(model.task, scored, data.truth, data.weights, target, model.record.baseline)
