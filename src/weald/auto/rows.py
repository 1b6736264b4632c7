"""Training rows, prepared once for every forest of a search."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from weald.auto.losses import row_losses
from weald.forest.forest import Forest
from weald.forest.growth import Progress, grow_trees
from weald.forest.ranks import RankedTable, rank_table
from weald.forest.settings import Sampling, Settings, Targets
from weald.tables.features import Features, shape_of, take_rows

FOLDS = 6


@dataclass(frozen=True, eq=False)
class Rows:
    """The weights, if any, average 1."""

    features: Features
    level_counts: np.ndarray
    targets: Targets
    groups: np.ndarray | None  # Numbered from 0, without holes.
    seed: int
    threads: int
    progress: Progress | None = None

    def __len__(self) -> int:
        return shape_of(self.features)[0]

    def take(self, chosen: np.ndarray) -> "Rows":
        values, weights = self.targets.values[:, chosen], self.targets.weights
        return replace(
            self,
            features=take_rows(self.features, chosen),
            targets=Targets(values, self.targets.n_classes, None if weights is None else weights[chosen]),
            groups=None if self.groups is None else np.unique(self.groups[chosen], return_inverse=True)[1],
        )

    def reshuffled(self) -> "Rows":
        """The same rows, with other folds and seeds."""
        other = replace(self, seed=int(self.seeds("second opinion", 1)[0]))
        vars(other).update(table=self.table, truth=self.truth)
        return other

    @property
    def are_classes(self) -> bool:
        return bool(self.targets.n_classes)

    @cached_property
    def table(self) -> RankedTable:
        return rank_table(self.features, self.level_counts, self.threads)

    @cached_property
    def truth(self) -> np.ndarray:
        """What a perfect forest would predict: (rows, width)."""
        values, width = self.targets.values.T, self.targets.width
        return (values == np.arange(width) if width > 1 else values).astype(np.float64)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.targets.weights is None else self.targets.weights

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean over the rows."""
        return self.weights @ values / self.weights.sum()

    def loss(self, scores: np.ndarray) -> float:
        """The mean squared error, or the log loss."""
        return float(self.mean(row_losses(self.truth, scores, self.are_classes)))

    @cached_property
    def n_units(self) -> int:
        """How many rows, or groups, there are to draw from."""
        return len(self) if self.groups is None else int(self.groups.max()) + 1

    @cached_property
    def bootstrap(self) -> Sampling:
        return Sampling(len(self), self.n_units, groups=self.groups)

    @cached_property
    def folds(self) -> np.ndarray:
        """Each row's fold. Groups stay whole, and every fold has a row of some weight."""
        units = np.arange(len(self)) if self.groups is None else self.groups
        counted = np.bincount(units, self.weights) > 0
        order = np.random.default_rng(self.seeds("folds", 1)).permutation(self.n_units)
        order = order[np.argsort(~counted[order], kind="stable")]
        fold_of = np.empty(self.n_units, np.int32)
        fold_of[order] = np.arange(self.n_units) % min(FOLDS, int(counted.sum()))
        return fold_of[units]

    @cached_property
    def n_folds(self) -> int:
        return int(self.folds.max()) + 1

    @cached_property
    def held(self) -> list[np.ndarray]:
        """Each fold's rows."""
        return [np.flatnonzero(self.folds == fold) for fold in range(self.n_folds)]

    def seeds(self, purpose: str, count: int) -> np.ndarray:
        """The first seeds of an endless list, which is a different one for each purpose."""
        return np.random.PCG64([self.seed, *purpose.encode()]).random_raw(count)

    def grow(self, targets: Targets, settings: Settings, seeds: np.ndarray) -> Forest:
        trees = grow_trees(self.table, targets, settings, self.bootstrap, seeds, self.threads, self.progress)
        return Forest(trees, self.level_counts, settings.criterion)

    def out_of_bag(self, forest: Forest) -> np.ndarray:
        return forest.predict_out_of_bag(self.features, self.bootstrap, self.threads)
