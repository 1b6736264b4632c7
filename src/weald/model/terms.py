"""The forests of a model. Each knows how its trees combine, and which training rows each tree saw."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from weald.forest.forest import Forest
from weald.forest.settings import Sampling
from weald.tables.features import Features, take_rows

Role = Literal["main", "residual", "linear residual"]


@dataclass(frozen=True, eq=False)
class BaggedTerm:
    """`weight` times the average of trees that were grown apart, on the target or on a term's residuals."""

    forest: Forest
    weight: float = 1.0
    role: Role = "main"
    sampling: Sampling | None = None  # How a tree's seed draws its rows. None if that is unknown.

    @property
    def mean_weight(self) -> float:
        """What the mean of all the trees is multiplied by."""
        return self.weight

    @property
    def is_traced(self) -> bool:
        """Whether it is known which rows each tree saw."""
        return self.sampling is not None

    @property
    def groups(self) -> np.ndarray | None:
        """For each training row, the unit that it was held out with, unless that is the row alone."""
        return self.sampling.groups if self.sampling else None

    def bags(self, n_jobs: int | None) -> np.ndarray:
        """As `Forest.bags`."""
        assert self.sampling
        return self.forest.bags(self.sampling, n_jobs)

    def score_held_out(self, features: Features, n_jobs: int | None) -> np.ndarray:
        """Each training row's score from the trees that did not see it. NaN if all did."""
        assert self.sampling
        return self.weight * self.forest.predict_out_of_bag(features, self.sampling, n_jobs)

    def times(self, factor: float) -> Self:
        return replace(self, weight=factor * self.weight)

    def first(self, share: float) -> Self:
        """The term when only this share of it had been grown."""
        return replace(self, forest=self.forest.with_trees(_first(self.forest.trees, share)))


@dataclass(frozen=True, eq=False)
class BoostedTerm:
    """`weight` times the average, over the folds, of the sum of a chain of rounds that never saw the fold."""

    forest: Forest  # The first fold's chain, then the second's, and so on. All are equally long.
    weight: float
    folds: np.ndarray  # Of each training row.

    role, is_traced = "boosted", True

    @cached_property
    def n_rounds(self) -> int:
        return len(self.forest.trees) // (int(self.folds.max()) + 1)

    @property
    def mean_weight(self) -> float:
        return self.weight * self.n_rounds

    @property
    def groups(self) -> np.ndarray:
        return self.folds

    @property
    def chains(self) -> list[list]:
        trees = self.forest.trees
        return [trees[first : first + self.n_rounds] for first in range(0, len(trees), self.n_rounds)]

    def bags(self, n_jobs: int | None) -> np.ndarray:
        seen = self.folds != np.arange(len(self.chains))[:, None]
        return np.packbits(seen, axis=1, bitorder="little").repeat(self.n_rounds, axis=0)

    def score_held_out(self, features: Features, n_jobs: int | None) -> np.ndarray:
        scores = np.empty((len(self.folds), self.forest.width))
        for fold, chain in enumerate(self.chains):
            if len(rows := np.flatnonzero(self.folds == fold)):
                scores[rows] = self.forest.with_trees(chain).predict(take_rows(features, rows), n_jobs)
        return self.mean_weight * scores

    def times(self, factor: float) -> Self:
        return replace(self, weight=factor * self.weight)

    def first(self, share: float) -> Self:
        trees = [tree for chain in self.chains for tree in _first(chain, share)]
        return replace(self, forest=self.forest.with_trees(trees))


ForestTerm = BaggedTerm | BoostedTerm


def _first(trees: list, share: float) -> list:
    return trees[: math.ceil(round(share * len(trees), 6))]
