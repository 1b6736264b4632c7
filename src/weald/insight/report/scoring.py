"""A model's scores of some rows, by all its trees or by a share of them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from weald.forest.forest import Forest
from weald.forest.settings import Sampling
from weald.model.model import Model
from weald.tables.features import Features, take_rows

Method = Literal["out of bag", "given rows", "training rows"]

_STAGES = 10


class Stage(NamedTuple):
    n_trees: int
    scores: np.ndarray  # Before the link. NaN for a row that all of some forest's trees saw.


class Scored(NamedTuple):
    """Rows with their true values and their scores."""

    positions: np.ndarray  # In the given table, ascending.
    features: Features
    truth: np.ndarray  # (rows, outputs): numbers in the target's own units, or class indices.
    weights: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(
        cls, features: Features, truth: np.ndarray, weights: np.ndarray | None, scores: np.ndarray
    ) -> "Scored":
        """Those rows that have a score and a weight."""
        weights = np.ones(len(truth)) if weights is None else weights / weights.max()
        every_row = cls(np.arange(len(truth)), features, truth, weights, scores)
        return every_row.take(np.flatnonzero(~np.isnan(scores[:, 0]) & (weights > 0)))

    def take(self, places: np.ndarray) -> "Scored":
        """`places` must be ascending."""
        if len(places) == len(self.truth):
            return self
        features = take_rows(self.features, places)
        return Scored(
            self.positions[places], features, self.truth[places], self.weights[places], self.scores[places]
        )


class Scorer:
    """Scores the training rows out of bag, where it can, and any other rows as `predict` does."""

    def __init__(self, model: Model, features: Features, n_jobs: int | None) -> None:
        self._model, self._features, self._n_jobs = model, features, n_jobs
        is_training = model.was_fitted_on(features)
        self._samplings = model.samplings if is_training else ()
        self.whole = self._stage(1.0, self._without_forests())
        if np.isnan(self.whole.scores).all():
            self._samplings = ()
            self.whole = self._stage(1.0, self._without_forests())
        self.method: Method = (
            "out of bag" if self._samplings else "training rows" if is_training else "given rows"
        )

    def stages(self) -> Iterator[Stage]:
        """The model as it grew, from a few trees to all."""
        largest, base = max(len(forest.trees) for forest in self._model.forests), self._without_forests()
        for count in np.unique(np.geomspace(1, largest, _STAGES).round())[:-1]:
            yield self._stage(count / largest, base)
        yield self.whole

    def _stage(self, share: float, scores: np.ndarray) -> Stage:
        model, n_trees = self._model, 0
        roles = model.notes.get("roles")
        samplings: tuple[Sampling | None, ...] = self._samplings or (None,) * len(model.forests)
        for index, (forest, weight) in enumerate(zip(model.forests, model.weights, strict=True)):
            if isinstance(roles, list) and roles[index : index + 1] == ["boosted"]:
                part = _first_rounds(forest, share)
                weight *= len(part.trees) / len(forest.trees)  # Rounds add up, but a forest averages.
            else:
                part = forest.with_trees(_first(forest.trees, share))
            if sampling := samplings[index]:
                scores = scores + weight * part.predict_out_of_bag(self._features, sampling, self._n_jobs)
            else:
                scores = scores + weight * part.predict(self._features, self._n_jobs)
            n_trees += len(part.trees)
        return Stage(n_trees, scores)

    def _without_forests(self) -> np.ndarray:
        model = self._model
        intercept = np.zeros(model.outputs.width) if model.intercept is None else model.intercept
        if model.linear is None:
            return intercept
        held_out = model.lineage.linear_folds if self._samplings and model.lineage else None
        if held_out is None:
            return intercept + model.linear.predict(self._features)
        scores = np.empty((len(held_out.folds), model.outputs.width))
        for fold in np.unique(held_out.folds):
            rows = np.flatnonzero(held_out.folds == fold)
            scores[rows] = held_out.without(fold, model.linear).predict(take_rows(self._features, rows))
        return intercept + scores


def _first(trees: list, share: float) -> list:
    return trees[: math.ceil(round(share * len(trees), 6))]


def _first_rounds(forest: Forest, share: float) -> Forest:
    """A boosted forest is several chains of rounds. The trees of a chain share a seed."""
    chains = defaultdict(list)
    for tree in forest.trees:
        chains[tree.seed].append(tree)
    return forest.with_trees([tree for chain in chains.values() for tree in _first(chain, share)])
