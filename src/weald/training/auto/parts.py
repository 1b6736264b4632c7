"""The parts that a blend is made of, and the recipe of the commonest: a bagged forest."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from weald.forest.forest import Forest
from weald.forest.settings import Settings, Targets
from weald.model.linear import LinearTerm
from weald.model.terms import BaggedTerm, ForestTerm, Role
from weald.training.auto.screening import FEWEST_TREES
from weald.training.auto.search_data import Trial


class PartRecipe(Protocol):
    def fit(self, trial: Trial, base: Part | None) -> Part: ...

    def words(self) -> str: ...


@dataclass(frozen=True, eq=False)
class Part:
    """It predicts `offset` plus `term`, on top of the `base` whose residuals it was fitted to."""

    recipe: PartRecipe  # Repeats the part on other rows, with nothing left to choose.
    term: ForestTerm | LinearTerm
    offset: np.ndarray
    own: np.ndarray  # Held-out scores of the scored rows that it was grown on, the base's included.
    judged: np.ndarray  # The same for the trial's judged rows.
    base: Part | None = None


@dataclass(frozen=True)
class Bagging:
    """A forest on bootstrap samples: of the target, or of a base's held-out residuals."""

    settings: Settings
    n_trees: int

    def fit(self, trial: Trial, base: Part | None) -> Part:
        rows, settings, targets = trial.grown, self.settings, trial.grown.targets
        role: Role = "main"
        if base:
            settings = replace(settings, criterion="squared_error")
            targets = Targets((rows.truth - base.own).T, weights=targets.weights)
            role = "linear residual" if isinstance(base.term, LinearTerm) else "residual"
        forest = self._grow(trial, targets, settings, rows.seeds(role, self.n_trees))
        own = rows.out_of_bag(forest)
        own = np.where(np.isnan(own), 0.0 if base else rows.scored.mean(rows.scored.truth), own)
        judged = own if trial.later is None else trial.held_out(forest)
        if base:
            own, judged = own + base.own, judged + base.judged
        term = BaggedTerm(forest, 1.0, role, rows.bootstrap)
        return Part(replace(self, n_trees=len(forest.trees)), term, np.zeros(forest.width), own, judged, base)

    def _grow(self, trial: Trial, targets: Targets, settings: Settings, seeds: np.ndarray) -> Forest:
        step = len(seeds) if trial.deadline == np.inf else max(FEWEST_TREES // 2, trial.grown.threads)
        forest = trial.grown.grow(targets, settings, seeds[:step])
        trees = list(forest.trees)
        while len(trees) < len(seeds) and trial.has_time():
            trees += trial.grown.grow(targets, settings, seeds[len(trees) :][:step]).trees
        return Forest(trees, forest.level_counts, settings.criterion, len(targets.values))

    def words(self) -> str:
        return f"{self.n_trees} trees with {settings_in_words(self.settings)}"


def settings_in_words(settings: Settings) -> str:
    cuts = "random" if settings.random_cuts else "best"
    features = "1 feature" if settings.max_features == 1 else f"{settings.max_features} features"
    leaves = "full depth" if settings.min_leaf == 1 else f"at least {settings.min_leaf} rows a leaf"
    return f"{cuts} cuts, {features} a split and {leaves}"
