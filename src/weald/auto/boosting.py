"""Rounds of shallow trees, each round fitted to what the earlier ones left unexplained.

Many rounds on out-of-bag residuals would leak: a row's target reaches its neighbours' residuals, and
through them its own prediction. So each fold has a chain of rounds that never sees it. The chains are
averaged, and each one's fold tells when to stop.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from weald.auto.losses import constant_score, newton_steps, row_losses
from weald.auto.rows import Rows
from weald.auto.terms import Term
from weald.auto.trial import Trial
from weald.forest.forest import Forest
from weald.forest.growth import grow_trees
from weald.forest.settings import Sampling, Settings, Targets, draw_bag
from weald.forest.threads import share_out
from weald.forest.tree import Tree
from weald.model.held_out import Origin

_ROUNDS_PER_CHECK = 5
_LEAST_GAIN = 0.002  # The share of the loss that the rounds between two checks must remove.


@dataclass(frozen=True)
class Boosting:
    n_rounds: int = 60
    stops_early: bool = True
    depth: int = 6
    rate: float = 0.25
    trees_per_round: int = 2
    damping: float = 3.0  # Weight added to each leaf at a step of zero.
    min_leaf: int = 5
    share: float = 0.35
    bag: float = 0.7

    def fit(self, trial: Trial, base: Term | None) -> Term:
        rows = trial.grown
        chains = [_Chain(self, trial, fold) for fold in range(rows.n_folds)]
        n_rounds, least, own, judged = 0, np.inf, np.empty(0), np.empty(0)
        while not n_rounds or (n_rounds < self.n_rounds and trial.has_time()):
            share_out(_advance, chains, rows.threads)
            scores = _held_out_scores(trial, chains)
            loss = float(trial.judged.mean(row_losses(trial.judged.truth, scores[1], rows.are_classes)))
            if loss < least or not self.stops_early:
                n_rounds, (own, judged) = n_rounds + _ROUNDS_PER_CHECK, scores
            if self.stops_early and not loss < least * (1 - _LEAST_GAIN):
                break
            least = loss
        seeds, sampling = _fold_bags(rows)
        trees = [
            _scaled(tree, self.rate * n_rounds)._replace(seed=seed)
            for chain, seed in zip(chains, seeds, strict=True)
            for tree in chain.trees[: n_rounds * self.trees_per_round]
        ]
        return Term(
            replace(self, n_rounds=n_rounds, stops_early=False),
            Forest(trees, rows.level_counts, "squared_error", rows.targets.width),
            np.mean([chain.start for chain in chains], axis=0),
            own,
            judged,
            Origin("boosted", sampling),
        )

    def words(self) -> str:
        return f"{self.n_rounds} rounds of boosted trees of depth {self.depth}"


class _Chain:
    """The rounds that one fold is held out from."""

    def __init__(self, recipe: Boosting, trial: Trial, fold: int) -> None:
        rows, n_features = trial.grown, len(trial.grown.level_counts)
        self.recipe, self.rows, self.later, self.table = recipe, rows, trial.later, rows.table
        self.held = np.flatnonzero(rows.folds == fold)
        self.weights = rows.weights * (rows.folds != fold)
        self.seeds = rows.seeds(f"chain {fold}", recipe.n_rounds * recipe.trees_per_round)
        self.sampling = Sampling(len(rows), math.ceil(recipe.bag * len(rows)), replace=False)
        self.settings = Settings(
            max_features=math.ceil(min(recipe.share * n_features, 3 * math.sqrt(n_features))),
            max_depth=recipe.depth,
            min_leaf=recipe.min_leaf,
        )
        self.threads = max(1, rows.threads // rows.n_folds)
        mean = self.weights @ rows.truth / self.weights.sum()
        self.start = constant_score(mean, len(rows), rows.are_classes)
        self.scores = np.tile(self.start, (len(rows), 1))
        self.later_scores = np.tile(self.start, (len(trial.later or ()), 1))
        self.trees: list[Tree] = []

    def add_round(self) -> None:
        recipe, rows = self.recipe, self.rows
        steps, curvatures = newton_steps(rows.truth, self.scores, rows.are_classes)
        targets = Targets(steps.T, weights=self.weights * curvatures)
        seeds = self.seeds[len(self.trees) :][: recipe.trees_per_round]
        trees = grow_trees(self.table, targets, self.settings, self.sampling, seeds, self.threads)
        damping = recipe.damping / (4 if rows.are_classes else 1)
        trees = [_scaled(tree, tree.weights / (tree.weights + damping)) for tree in trees]
        forest = Forest(trees, rows.level_counts, "squared_error")
        self.scores += recipe.rate * forest.predict(rows.features, self.threads)
        if self.later:
            self.later_scores += recipe.rate * forest.predict(self.later.features, self.threads)
        self.trees += trees


def _advance(chains: Iterator[_Chain]) -> None:
    for chain in chains:
        for _ in range(_ROUNDS_PER_CHECK):
            chain.add_round()


def _held_out_scores(trial: Trial, chains: list[_Chain]) -> tuple[np.ndarray, np.ndarray]:
    """Of the grown rows, and of the judged rows."""
    own = np.empty_like(chains[0].scores)
    for chain in chains:
        own[chain.held] = chain.scores[chain.held]
    return own, np.mean([chain.later_scores for chain in chains], axis=0) if trial.later else own


def _scaled(tree: Tree, factors: np.ndarray | float) -> Tree:
    """Multiplies the leaves' values in place, by one factor or by one for each leaf."""
    numbers, is_leaf = tree.nodes["number"], tree.nodes["test"] == 0
    if len(tree.values):
        tree.values[numbers[is_leaf].astype(np.intp)] *= np.reshape(factors, (-1, 1))
    else:
        numbers[is_leaf] *= factors
    return tree


def _fold_bags(rows: Rows) -> tuple[list[int], Sampling]:
    """A sampling of folds, and for each fold a seed that draws all the others.

    With that seed on every tree of a chain, the out-of-bag rows of a boosted forest are the honest ones.
    """
    bag, seeds, candidates = Sampling(rows.n_folds, rows.n_folds - 1, replace=False).new_bag(), {}, count()
    while len(seeds) < rows.n_folds:
        seed = next(candidates)
        seeds[int(draw_bag(bag, seed).argmin())] = seed
    sampling = Sampling(len(rows), rows.n_folds - 1, replace=False, groups=rows.folds)
    return [seeds[fold] for fold in range(rows.n_folds)], sampling
