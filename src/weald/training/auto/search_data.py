"""Training rows, prepared once for every forest of a search."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from weald.evaluation.dataset import Dataset
from weald.evaluation.holdout import assign_folds
from weald.forest.forest import Forest
from weald.forest.growth import Progress, grow_trees
from weald.forest.ranks import RankedTable, rank_table
from weald.forest.settings import Sampling, Settings, Targets
from weald.tables.features import Features
from weald.tasks.task import Task

_MANY_ROWS = 20_000
_FOLDS, _FEWER_FOLDS = 6, 3
_MOST_SCORES = 2**25  # Rows times classes. A search keeps several copies of them.


@dataclass(frozen=True, eq=False)
class SearchData:
    data: Dataset  # Its weights include those of the classes, and average 1.
    task: Task
    level_counts: np.ndarray
    seed: int
    threads: int
    progress: Progress | None = None
    most_bytes: float = np.inf  # Of the trees in the model's file.
    is_refit: bool = False  # It only measures an error, so it may err a little more to be quicker.

    def __len__(self) -> int:
        return self.data.n_rows

    def take(self, chosen: np.ndarray) -> SearchData:
        return replace(self, data=self.data.take(chosen))

    def reshuffled(self) -> SearchData:
        """The same rows, with other folds and seeds."""
        other = replace(self, seed=int(self.seeds("second opinion", 1)[0]))
        vars(other).update(table=self.table, truth=self.truth)
        return other

    @property
    def are_many(self) -> bool:
        """Then small forests and a few folds are enough to judge by."""
        return len(self) >= _MANY_ROWS

    @cached_property
    def sample(self) -> np.ndarray | None:
        """The rows that get held-out scores, if those of all would take too much memory."""
        if len(self) * self.task.width <= _MOST_SCORES:
            return None
        shuffled = np.random.default_rng(self.seeds("scored", 1)).permutation(len(self))
        return np.sort(shuffled[: _MOST_SCORES // (2 * self.task.width)])

    @cached_property
    def _sampled(self) -> SearchData:
        return self.take(self.scored_rows)

    @property
    def scored(self) -> SearchData:
        return self if self.sample is None else self._sampled

    @property
    def scored_rows(self) -> np.ndarray:
        return np.arange(len(self)) if self.sample is None else self.sample

    @property
    def features(self) -> Features:
        return self.data.features

    @cached_property
    def targets(self) -> Targets:
        return self.task.targets(self.data.truth, self.data.weights)

    @cached_property
    def table(self) -> RankedTable:
        return rank_table(self.features, self.level_counts, self.threads)

    @cached_property
    def truth(self) -> np.ndarray:
        """What a perfect forest would predict: (rows, width)."""
        return self.task.perfect_scores(self.data.truth)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.targets.weights is None else self.targets.weights

    def mean(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The mean over the rows, with their own weights unless others are given."""
        return np.average(values, axis=0, weights=self.weights if weights is None else weights)

    def loss(self, scores: np.ndarray) -> float:
        return float(self.mean(self.task.loss.of_rows(self.truth, scores)))

    @cached_property
    def n_units(self) -> int:
        """How many rows, or groups, there are to draw from."""
        return len(self) if self.data.groups is None else int(self.data.groups.max()) + 1

    @cached_property
    def bootstrap(self) -> Sampling:
        return Sampling(len(self), self.n_units, groups=self.data.groups)

    @cached_property
    def folds(self) -> np.ndarray:
        return assign_folds(
            self.data, _FEWER_FOLDS if self.are_many or self.is_refit else _FOLDS, self.seeds("folds", 1)
        )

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
        return forest.predict_out_of_bag(self.scored.features, self.bootstrap, self.threads, self.sample)


@dataclass
class Trial:
    """Where a search grows its forests, where it judges them, and for how long."""

    grown: SearchData
    later: SearchData | None = None  # Without these, the grown rows are judged out of bag.
    deadline: float = np.inf  # On the monotonic clock.
    cut_short: bool = False

    @property
    def judged(self) -> SearchData:
        return self.grown.scored if self.later is None else self.later

    def held_out(self, forest: Forest) -> np.ndarray:
        """The forest's predictions for the judged rows. NaN where every tree saw the row."""
        if self.later is None:
            return self.grown.out_of_bag(forest)
        return forest.predict(self.later.features, self.later.threads)

    def has_time(self) -> bool:
        """Ask only when there is more to do, since a refusal is reported."""
        self.cut_short = time.monotonic() >= self.deadline
        return not self.cut_short
