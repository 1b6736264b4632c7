"""Picks a forest's settings and size from small forests.

A small forest's error is inflated by its own variance, and the more so the more random its trees. So each
setting grows two small forests. Their errors are independent but for the bias that they share, so the
mean product of their residuals estimates the error of an endless forest. Their difference measures the
variance, which tells after how many trees more will stop helping.
"""

import math
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from weald.forest.settings import Settings
from weald.forest.tree import Tree
from weald.tasks.task import Task
from weald.training.auto.search_data import SearchData, Trial
from weald.training.auto.sizing import bytes_in_memory, planned_bytes

_HALF, _HALF_ON_MANY_ROWS = 8, 4  # Trees in each of the two forests.
_LEAF_SIZES = (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000)
_LARGEST_FREE_LEAF = 300  # Only a limit on size asks for more.
_LEFT_TO_GAIN = 0.008  # The share of the squared error that endless further trees may still remove.
FEWEST_TREES, _MOST_TREES = 48, 160
_FEWEST_THAT_FIT = 24
_MOST_UNPACKED = 20  # Times the limit on the file. Leaves of many classes are mostly zeros, which pack well.
_ERROR = attrgetter("error_within_size")
_MOST_BYTES = 2**28  # In memory, of a forest with more than the fewest trees.


class Screened(NamedTuple):
    settings: Settings
    error: float  # Mean squared, of an endless forest.
    variance: float  # Of one tree.
    tree_bytes: float  # In memory.
    n_that_fit: float  # In the model's file.

    @property
    def n_trees(self) -> int:
        helpful = self.variance / (_LEFT_TO_GAIN * self.error) if self.error > 0 else _MOST_TREES
        wanted = max(FEWEST_TREES, min(helpful, _MOST_TREES, _MOST_BYTES / self.tree_bytes))
        return math.ceil(min(wanted, max(self.n_that_fit, _FEWEST_THAT_FIT)))

    @property
    def error_within_size(self) -> float:
        """With the variance that stays where few trees fit."""
        return self.error + self.variance * max(1 / self.n_that_fit - 1 / _MOST_TREES, 0.0)


def screen(trial: Trial) -> list[Screened]:
    """Every setting tried, best first: features per split and kinds of cut, then ever larger leaves."""
    firsts, rows = _first_settings(len(trial.grown.level_counts), trial.grown.task), trial.grown
    sizes = [size for size in _LEAF_SIZES if size == 1 or 10 * size <= len(rows)]
    while len(sizes) > 1 and _is_too_large(rows, replace(firsts[0], min_leaf=sizes[0])):
        del sizes[0]
    tried: list[Screened] = []
    for settings in firsts:
        if not tried or trial.has_time():
            tried.append(_measure(trial, replace(settings, min_leaf=sizes[0])))
    best = min(tried, key=_ERROR)
    for min_leaf in sizes[1:]:
        if (min_leaf > _LARGEST_FREE_LEAF and best.n_that_fit >= _MOST_TREES) or not trial.has_time():
            break
        tried.append(_measure(trial, replace(best.settings, min_leaf=min_leaf)))
        if _ERROR(tried[-1]) >= _ERROR(best):
            break
        best = tried[-1]
    return sorted(tried, key=_ERROR)


def _count_that_fit(rows: SearchData, trees: list[Tree]) -> float:
    return rows.most_bytes * len(trees) / max(planned_bytes(trees), bytes_in_memory(trees) / _MOST_UNPACKED)


def _is_too_large(rows: SearchData, settings: Settings) -> bool:
    """One tree tells. It is grown only if a leaf for every row could be too much."""
    if _FEWEST_THAT_FIT * (8 + rows.task.width / 4) * len(rows) < rows.most_bytes:
        return False
    trees = rows.grow(rows.targets, settings, rows.seeds("size", 1)).trees
    return _count_that_fit(rows, trees) < _FEWEST_THAT_FIT


def _first_settings(n_features: int, task: Task) -> list[Settings]:
    few, many = task.features_per_split(n_features)
    best_cuts = Settings(task.criterion, quick=True)
    random_cuts = replace(best_cuts, random_cuts=True, max_bins=None)
    choices = ((best_cuts, few), (best_cuts, many), (random_cuts, many))
    return list(dict.fromkeys(replace(kind, max_features=math.ceil(count)) for kind, count in choices))


def _measure(trial: Trial, settings: Settings) -> Screened:
    grown, judged = trial.grown, trial.judged
    half = _HALF_ON_MANY_ROWS if grown.are_many else _HALF
    forest = grown.grow(grown.targets, settings, grown.seeds("screen", 2 * half))
    halves = (forest.with_trees(forest.trees[start::2]) for start in (0, 1))
    first, second = (judged.truth - trial.held_out(half) for half in halves)
    products, squares = np.einsum("ij,ij->i", first, second), ((first - second) ** 2).sum(axis=1)
    weights = np.where(np.isnan(products), 0.0, judged.weights)
    sizes = bytes_in_memory(forest.trees) / len(forest.trees), _count_that_fit(grown, forest.trees)
    if not weights.any():
        return Screened(settings, np.inf, 0.0, *sizes)
    error, spread = (float(weights @ np.nan_to_num(values) / weights.sum()) for values in (products, squares))
    votes = max(half / 3, 1.5) if trial.later is None else half
    return Screened(settings, error, spread / 2 * votes, *sizes)
