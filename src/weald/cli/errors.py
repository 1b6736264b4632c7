"""A fit's error, measured on rows that its trees did not see."""

from typing import Any

import numpy as np

from weald.auto.ordering import latest_rows
from weald.cli.forests import Growth, grow
from weald.cli.targets import truth_of
from weald.cli.training import Training
from weald.insight.metrics import Assessment, assess, baseline_of
from weald.model.held_out import HeldOut
from weald.model.model import Model

LATEST = "latest rows"


def own_held_out(estimator: Any, training: Training) -> HeldOut:
    """What the estimator knows of rows that its trees did not see."""
    if hasattr(estimator, "held_out_"):
        return estimator.held_out_
    model = estimator.model_
    features = model.schema.encode(training.features)
    scores = model.forests[0].predict_out_of_bag(features, estimator._sampling_used, estimator.n_jobs)
    return HeldOut(
        "out of bag" if training.groups is None else "out of group", np.arange(len(scores)), scores
    )


def error_of(model: Model, held_out: HeldOut, training: Training) -> Assessment:
    held = np.zeros(len(training.target), bool)
    held[held_out.rows] = True
    return _assess(held_out.kind, model, held_out.scores, training, held)


def refitted_error(method: str, training: Training, growth: Growth, held: np.ndarray) -> Assessment:
    """The error on the `held` rows of a forest grown on the others."""
    model = grow(training.only(~held), growth, is_final=False).model_
    scores = model.score(model.schema.encode(training.features.filter(held)), growth.threads)
    return _assess(method, model, scores, training, held)


def _assess(
    method: str, model: Model, scores: np.ndarray, training: Training, held: np.ndarray
) -> Assessment:
    """The baseline too learns only from the rows that are not `held`, if there are any."""
    truth, weights, linked = truth_of(training.target, model), training.weights, model.link(scores)
    seen = held if held.all() else ~held
    baseline = baseline_of(
        truth[seen], sum(model.outputs.n_classes), None if weights is None else weights[seen]
    )
    predicted = model.outputs.probabilities(linked)[0] if model.outputs.classes else linked[:, 0]
    return assess(method, truth[held], predicted, baseline, None if weights is None else weights[held])


def holdout_rows(training: Training, share: float, seed: int) -> np.ndarray:
    """The latest rows, whole groups, or else a share of each class. There is always a row to learn from."""
    n_rows, random = len(training.target), np.random.default_rng(seed)
    if training.times is not None:
        held = training.times > np.quantile(training.times, 1 - share, method="lower")
    elif training.groups is not None:
        groups = random.permutation(training.groups.max() + 1)
        held = np.isin(training.groups, _first(groups, share))
    else:
        strata = [order := random.permutation(n_rows)]
        if training.task == "classification":
            indices = training.target.rank("dense").to_numpy()
            by_class = order[np.argsort(indices[order], kind="stable")]
            strata = np.split(by_class, np.bincount(indices).cumsum()[1:-1])
        held = np.zeros(n_rows, bool)
        held[np.concatenate([_first(rows, share) for rows in strata])] = True
    if not held.any():
        raise ValueError(
            f"--holdout {share:g} of {n_rows:,} rows leaves none to measure. Give a larger share."
        )
    return held


def _first(units: np.ndarray, share: float) -> np.ndarray:
    return units[: min(round(share * len(units)), len(units) - 1)]


def measure_errors(
    estimator: Any, training: Training, growth: Growth, holdout: float | None
) -> list[Assessment]:
    """The most trustworthy first."""
    errors = []
    if holdout is not None:
        errors.append(
            refitted_error("holdout", training, growth, holdout_rows(training, holdout, growth.seed))
        )
    held_out = own_held_out(estimator, training)
    if training.times is not None and held_out.kind != LATEST:
        return [*errors, refitted_error(LATEST, training, growth, latest_rows(training.times))]
    return [*errors, error_of(estimator.model_, held_out, training)]
