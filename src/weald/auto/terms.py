"""The parts that a blend is made of, and the recipe of the commonest: a bagged forest."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from weald.auto.screening import FEWEST_TREES
from weald.auto.trial import Trial
from weald.forest.forest import Forest
from weald.forest.settings import Settings, Targets
from weald.model.held_out import Origin
from weald.model.lineage import LinearFolds
from weald.model.linear import Linear


class Recipe(Protocol):
    def fit(self, trial: Trial, base: "Term | None") -> "Term": ...

    def words(self) -> str: ...


@dataclass(frozen=True, eq=False)
class Term:
    """It predicts `offset` plus `part`, on top of the `base` whose residuals it was fitted to."""

    recipe: Recipe  # Repeats the term on other rows, with nothing left to choose.
    part: Forest | Linear
    offset: np.ndarray
    own: np.ndarray  # Held-out scores of the rows that it was grown on, the base's included.
    judged: np.ndarray  # The same for the trial's judged rows.
    origin: Origin | None = None  # Of a forest.
    base: "Term | None" = None
    by_fold: LinearFolds | None = None  # Of a linear term.


@dataclass(frozen=True)
class Bagging:
    """A forest on bootstrap samples: of the target, or of a base's held-out residuals."""

    settings: Settings
    n_trees: int

    def fit(self, trial: Trial, base: Term | None) -> Term:
        rows, settings, targets = trial.grown, self.settings, trial.grown.targets
        origin = Origin("main", rows.bootstrap)
        if base:
            settings = replace(settings, criterion="squared_error")
            targets = Targets((rows.truth - base.own).T, weights=targets.weights)
            origin = origin._replace(role="linear residual" if isinstance(base.part, Linear) else "residual")
        forest = self._grow(trial, targets, settings, rows.seeds(origin.role, self.n_trees))
        own = rows.out_of_bag(forest)
        own = np.where(np.isnan(own), 0.0 if base else rows.mean(rows.truth), own)
        judged = own if trial.later is None else trial.held_out(forest)
        if base:
            own, judged = own + base.own, judged + base.judged
        recipe = replace(self, n_trees=len(forest.trees))
        return Term(recipe, forest, np.zeros(forest.width), own, judged, origin, base)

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
