"""Picks a forest's settings and size from small forests.

A small forest's error is inflated by its own variance, and the more so the more random its trees. So each
setting grows two small forests. Their errors are independent but for the bias that they share, so the
mean product of their residuals estimates the error of an endless forest. Their difference measures the
variance, which tells after how many trees more will stop helping.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.forest.settings import Settings
from weald.forest.tree import Tree
from weald.tasks.task import Task
from weald.training.auto.search_data import Trial

_HALF = 8  # Trees in each of the two forests.
_LEAF_SIZES = (3, 10, 30, 100, 300)
_LEFT_TO_GAIN = 0.008  # The share of the squared error that endless further trees may still remove.
FEWEST_TREES, _MOST_TREES = 48, 160
_MOST_BYTES = 2**28  # Of a forest with more than the fewest trees.


class Screened(NamedTuple):
    settings: Settings
    error: float  # Mean squared, of an endless forest.
    variance: float  # Of one tree.
    tree_bytes: float

    @property
    def n_trees(self) -> int:
        helpful = self.variance / (_LEFT_TO_GAIN * self.error) if self.error > 0 else _MOST_TREES
        return max(FEWEST_TREES, math.ceil(min(helpful, _MOST_TREES, _MOST_BYTES / self.tree_bytes)))


def bytes_of(trees: Iterable[Tree]) -> int:
    return sum(tree.nodes.nbytes + tree.values.nbytes + tree.level_ranks.nbytes for tree in trees)


def screen(trial: Trial) -> list[Screened]:
    """Every setting tried, best first: features per split and kinds of cut, then ever larger leaves."""
    tried: list[Screened] = []
    for settings in _first_settings(len(trial.grown.level_counts), trial.grown.task):
        if not tried or trial.has_time():
            tried.append(_measure(trial, settings))
    best = min(tried, key=lambda screened: screened.error)
    for min_leaf in _LEAF_SIZES:
        if 10 * min_leaf > len(trial.grown) or not trial.has_time():
            break
        tried.append(_measure(trial, replace(best.settings, min_leaf=min_leaf)))
        if tried[-1].error >= best.error:
            break
        best = tried[-1]
    return sorted(tried, key=lambda screened: screened.error)


def _first_settings(n_features: int, task: Task) -> list[Settings]:
    few, many = task.features_per_split(n_features)
    best_cuts = Settings(task.criterion, quick=True)
    random_cuts = replace(best_cuts, random_cuts=True, max_bins=None)
    choices = ((best_cuts, few), (best_cuts, many), (random_cuts, many))
    return list(dict.fromkeys(replace(kind, max_features=math.ceil(count)) for kind, count in choices))


def _measure(trial: Trial, settings: Settings) -> Screened:
    grown, judged = trial.grown, trial.judged
    forest = grown.grow(grown.targets, settings, grown.seeds("screen", 2 * _HALF))
    halves = (forest.with_trees(forest.trees[start::2]) for start in (0, 1))
    first, second = (judged.truth - trial.held_out(half) for half in halves)
    products, squares = np.einsum("ij,ij->i", first, second), ((first - second) ** 2).sum(axis=1)
    weights = np.where(np.isnan(products), 0.0, judged.weights)
    tree_bytes = bytes_of(forest.trees) / len(forest.trees)
    if not weights.any():
        return Screened(settings, np.inf, 0.0, tree_bytes)
    error, spread = (float(weights @ np.nan_to_num(values) / weights.sum()) for values in (products, squares))
    votes = _HALF / 3 if trial.later is None else _HALF
    return Screened(settings, error, spread / 2 * votes, tree_bytes)
