"""A fit's error, measured on rows that its trees did not see."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from weald.auto.ordering import latest_rows, read_times
from weald.cli.console import notify
from weald.cli.forests import Growth, grow
from weald.cli.targets import class_indices, truth_of
from weald.cli.training import Training
from weald.forest.settings import Targets
from weald.insight.metrics import Assessment, assess, baseline_of
from weald.model.conformal import calibrate
from weald.model.held_out import HeldOut
from weald.model.model import Model
from weald.model.outputs import Exp
from weald.tables.features import Features

_LATEST = "latest rows"


@dataclass(frozen=True)
class Judge:
    """Judges the `model` that was fitted to all of `training`, whose encoded rows are `features`."""

    model: Model
    training: Training
    features: Features
    growth: Growth

    def own_error(self, held_out: HeldOut) -> Assessment:
        predicted = _predictions(self.model, held_out.scores)
        return self._assess(held_out.kind, held_out.rows, predicted, is_split=held_out.kind == _LATEST)

    def holdout_error(self, held: np.ndarray) -> Assessment:
        return self._assess("holdout", np.flatnonzero(held), self._predicted_by_others(held), is_split=True)

    def unasked_later_error(self, column: str) -> list[Assessment]:
        """Nothing, if the earlier rows cannot be fitted by themselves."""
        try:
            held = latest_rows(read_times(self.training.features[column], len(self.training.target)))
            predicted = self._predicted_by_others(held)
        except ValueError as problem:
            notify(f"The error on the latest rows of {column!r} could not be measured. {problem}")
            return []
        return [self._assess(_LATEST, np.flatnonzero(held), predicted, is_split=True)]

    def on_latest_rows(self, times: np.ndarray) -> tuple[Model, Assessment]:
        """For a plain forest: the model with its intervals calibrated on the latest rows, and their error."""
        model, held = self.model, latest_rows(times)
        rows, predicted = np.flatnonzero(held), self._predicted_by_others(held)
        truth = truth_of(self.training.target, model)
        scores = predicted.reshape(len(rows), -1)[:, -model.outputs.width :]
        if isinstance(model.link, Exp):
            scores, truth = np.log(scores + model.link.offset), np.log(truth + model.link.offset)
        calibrated = calibrate(
            model,
            HeldOut("latest rows", rows, scores),
            self.features,
            Targets(truth[None], model.outputs.n_classes, self.training.weights),
            groups=self.training.groups,
            times=times,
            n_jobs=self.growth.threads,
        )
        return calibrated, self._assess(_LATEST, rows, predicted, is_split=True)

    def _predicted_by_others(self, held: np.ndarray) -> np.ndarray:
        """For the `held` rows, by a forest grown on the rest, which may lack some of the classes."""
        other = grow(self.training.only(~held), self.growth, is_final=False).model_
        features = other.schema.encode(self.training.features.filter(held))
        predicted = _predictions(other, other.score(features, self.growth.threads))
        if not other.outputs.classes:
            return predicted
        classes = self.model.outputs.classes[0]
        widened = np.zeros((len(predicted), len(classes)))
        widened[:, class_indices(pl.Series(other.outputs.classes[0].tolist()), classes)] = predicted
        return widened

    def _assess(self, method: str, rows: np.ndarray, predicted: np.ndarray, is_split: bool) -> Assessment:
        """If the table `is_split`, the baseline too learns only from the other rows."""
        truth, weights = truth_of(self.training.target, self.model), self.training.weights
        seen = np.ones(len(truth)) if weights is None else weights.copy()
        if is_split:
            seen[rows] = 0.0
        baseline = baseline_of(truth, sum(self.model.outputs.n_classes), seen)
        return assess(method, truth[rows], predicted, baseline, None if weights is None else weights[rows])


def _predictions(model: Model, scores: np.ndarray) -> np.ndarray:
    linked = model.link(scores)
    return model.outputs.probabilities(linked)[0] if model.outputs.classes else linked[:, 0]


def holdout_rows(training: Training, share: float, seed: int) -> np.ndarray:
    """The latest rows, whole groups, or else a share of each class. There is always a row to learn from."""
    n_rows, random = len(training.target), np.random.default_rng(seed)
    if training.times is not None:
        held = training.times > np.quantile(training.times, 1 - share, method="lower")
    elif training.groups is not None:
        held = np.isin(training.groups, _first(random.permutation(training.groups.max() + 1), share))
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
