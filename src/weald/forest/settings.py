"""What a forest is asked to be: its settings, its targets, and how it draws rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from weald.kernels import kernel
from weald.kernels.layouts.growing import Bag

REGRESSION_CRITERIA = ("squared_error", "absolute_error", "poisson", "deviations")
CLASS_CRITERIA = ("gini", "entropy")


@dataclass(frozen=True)
class Settings:
    """Limits count distinct rows, and otherwise mean what scikit-learn's parameters do."""

    criterion: str = "squared_error"
    max_features: int | None = None
    max_depth: int | None = None
    min_split: int = 2
    min_leaf: int = 1
    min_weight_share: float = 0.0
    min_decrease: float = 0.0
    max_leaves: int | None = None
    ccp_alpha: float = 0.0
    max_bins: int | None = 256
    quick: bool = False  # Allow the quick search, where it suits the other settings.
    random_cuts: bool = False
    grid_cuts: int = 0  # Try only so many evenly spaced cuts.
    tree_features: int | None = None  # Each tree sees only so many features.
    attempts: int = 1  # How often a tree is drawn, while its root cannot split.
    directions: tuple[int, ...] | None = None  # Per feature: 1 rising, -1 falling, 0 free.
    balance_bags: bool = False  # Give the classes equal weight within each bag.

    @property
    def draws_cuts(self) -> bool:
        """Whether cuts lie at random or on a grid, and not midway between values."""
        return self.random_cuts or self.grid_cuts > 0


@dataclass(frozen=True)
class Targets:
    """One row of `values` per output: numbers, or class indices if `n_classes` is given."""

    values: np.ndarray
    n_classes: tuple[int, ...] = ()
    weights: np.ndarray | None = None  # Multiply the rows' counts in each bag.

    @property
    def width(self) -> int:
        return leaf_width(len(self.values), self.n_classes)


def leaf_width(n_outputs: int, n_classes: tuple[int, ...]) -> int:
    """Numbers per leaf: one per output or class, except that two classes need only the second's share."""
    return 1 if n_classes in ((1,), (2,)) else sum(n_classes) or n_outputs


@dataclass(frozen=True)
class Sampling:
    """How a seed becomes a bag of rows."""

    n_rows: int
    draws: int = 0  # Of rows, or of groups. 0 takes every row once.
    replace: bool = True
    chances: np.ndarray | None = None  # Relative, of each row or group. Only with replacement.
    groups: np.ndarray | None = None  # Each row's group, numbered from 0. Groups are drawn whole.

    @cached_property
    def _cumulative(self) -> np.ndarray:
        if self.chances is None:
            return np.empty(0)
        return np.append(0.0, np.cumsum(self.chances, dtype=np.float64))

    @cached_property
    def most_rows(self) -> int:
        """A bound on a bag's size, repeats included."""
        largest_unit = 1 if self.groups is None else int(np.bincount(self.groups).max())
        return self.draws * largest_unit or self.n_rows

    def new_bag(self) -> Bag:
        n_units = self.n_rows if self.groups is None else int(self.groups.max()) + 1
        bag = Bag(n_units=n_units, draws=self.draws, replace=self.replace, cumulative=self._cumulative)
        bag.set(counts=np.empty(self.n_rows, np.int32))
        if self.groups is not None:
            bag.set(groups=np.ascontiguousarray(self.groups, np.int32))
            bag.reserve({"unit_counts": n_units})
        return bag


def draw_bag(bag: Bag, seed: int) -> np.ndarray:
    """How often each row is in the bag of the tree with this seed. The next draw overwrites it."""
    bag.set(seed=seed)
    kernel("row_lists.draw_bag")(bag)
    return bag.get("counts")


def tree_seeds(seed: int, n_trees: int) -> np.ndarray:
    """The first seeds of one endless list, so that a forest can be extended, or grown in pieces."""
    return np.random.PCG64(seed).random_raw(n_trees)
