"""Scores each training row with the trees that did not see it."""

from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from weald.estimators.warning import warn
from weald.forest.forest import Forest
from weald.forest.settings import Sampling, Targets
from weald.model.held_out import HeldOut
from weald.model.model import Model
from weald.model.outputs import Outputs
from weald.tables.features import Features

# The attributes that `oob_score` adds. They describe one set of trees, and go when those change.
OUT_OF_BAG = ("oob_score_", "oob_prediction_", "oob_decision_function_", "held_out_")


def score_unseen(
    forest: Forest, n_untraced: int, features: Features, sampling: Sampling, n_jobs: int | None
) -> HeldOut:
    """The first `n_untraced` trees are left out: their bags are unknown, so they may have seen any row."""
    if n_untraced:
        problem = f"The first {n_untraced} trees were grown on other rows, or elsewhere, so"
        if n_untraced == len(forest.trees):
            raise ValueError(
                f"{problem} no row is known to be out of bag. Add trees, or set oob_score=False."
            )
        warn(f"{problem} the out-of-bag figures describe the new trees alone.")
        forest = forest.with_trees(forest.trees[n_untraced:])
    scores = forest.predict_out_of_bag(features, sampling, n_jobs)
    rows = np.flatnonzero(~np.isnan(scores[:, 0]))
    return HeldOut("out of bag" if sampling.groups is None else "out of group", rows, scores[rows])


def attributes_of(
    model: Model, held_out: HeldOut, observed: Targets, sampling: Sampling, metric: Any
) -> dict[str, Any]:
    """A row that every tree saw is NaN, and is left out of the score. `metric` is a function, or True."""
    outputs, rows = model.outputs, held_out.rows
    if sampling.chances is not None:
        _require_every_class(outputs, observed, rows)
    if len(rows) < sampling.n_rows:
        warn(
            f"Some inputs do not have OOB scores: every tree saw {sampling.n_rows - len(rows)} rows. "
            "They are left out of oob_score_. Grow more trees to score all.",
        )
    linked = np.full((sampling.n_rows, outputs.width), np.nan)
    linked[rows] = model.link(held_out.scores)
    score = score_of(metric, outputs, linked[rows], observed.values.T[rows]) if len(rows) else np.nan
    name = "oob_decision_function_" if outputs.classes else "oob_prediction_"
    return {name: _predictions(outputs, linked), "oob_score_": score, "held_out_": held_out}


def score_of(metric: Any, outputs: Outputs, linked: np.ndarray, truth: np.ndarray) -> float:
    """R² or accuracy, unless `metric` is a function. `truth` has rows of numbers or of class indices."""
    guesses = _predictions(outputs, linked)
    guesses = guesses.argmax(axis=1) if outputs.classes else guesses
    metric = metric if callable(metric) else accuracy_score if outputs.classes else r2_score
    return metric(truth.reshape(guesses.shape), guesses)


def _predictions(outputs: Outputs, linked: np.ndarray) -> np.ndarray:
    if not outputs.classes:
        return outputs.decide(linked)
    shares = outputs.probabilities(linked)
    return shares[0] if len(shares) == 1 else np.stack(shares, axis=-1)


def _require_every_class(outputs: Outputs, observed: Targets, rows: np.ndarray) -> None:
    for classes, indices in zip(outputs.classes, observed.values, strict=False):
        unscored = classes[np.bincount(indices[rows], minlength=len(classes)) == 0].tolist()
        if unscored:
            raise ValueError(
                f"No row of class {unscored[0]!r} is ever out of bag, because rows are drawn in proportion "
                "to their weights, so an out-of-bag score would mislead. Use "
                "class_weight='balanced_subsample', a smaller max_samples, or cross-validation."
            )
