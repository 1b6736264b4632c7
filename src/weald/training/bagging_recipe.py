"""The fit of a plain forest, in three steps that Dask can run in different processes."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from weald.evaluation.dataset import Dataset
from weald.evaluation.scoring import HeldOut, out_of_bag_kind
from weald.forest.forest import Forest
from weald.forest.growth import Progress, grow_trees
from weald.forest.leaf_rows import place_rows
from weald.forest.ranks import RankedTable, rank_table
from weald.forest.settings import Sampling, Settings, Targets, tree_seeds
from weald.forest.threads import thread_count
from weald.forest.tree import Tree
from weald.model.model import Model
from weald.model.terms import BaggedTerm
from weald.progress import progress_bar
from weald.training.recipe import Fit, Recipe
from weald.warning import warn

_MOST_REFITTED_TREES = 64


@dataclass(frozen=True, eq=False)
class GrowthJob:
    """All that any process needs to grow some of a forest's trees."""

    blank: Model
    data: Dataset
    targets: Targets  # With the weights that go into the sums.
    settings: Settings
    sampling: Sampling
    seeds: np.ndarray  # Of the trees that a warm start does not already have.

    def rank(self, threads: int) -> RankedTable:
        return rank_table(self.data.features, self.blank.schema.level_counts, threads)

    def grow(
        self,
        table: RankedTable,
        threads: int,
        progress: Progress | None = None,
        stop: np.ndarray | None = None,
    ) -> list[Tree]:
        plan = self.targets, self.settings, self.sampling, self.seeds
        return grow_trees(table, *plan, threads, progress, stop)


@dataclass(frozen=True, kw_only=True)
class BaggingRecipe(Recipe):
    n_trees: int
    settings_for: Callable[[Model, int], Settings]  # From a blank model and the number of rows.
    sampling_for: Callable[[int, np.ndarray | None, np.ndarray | None], Sampling]  # Rows, chances, groups.
    draws_by_weight: bool  # As scikit-learn's bootstrap does. Otherwise weights go into the sums.
    scores_out_of_bag: bool
    keeps_leaf_rows: bool = False
    earlier: Model | None = None  # What a warm start extends.

    def for_summary(self, log_target: bool) -> Self:
        """Rows are drawn uniformly, so that heavy ones are sometimes out of bag too."""
        return replace(super().for_summary(log_target), draws_by_weight=False)

    def for_refits(self) -> Self:
        return replace(
            self,
            n_trees=min(self.n_trees, _MOST_REFITTED_TREES),
            scores_out_of_bag=False,
            keeps_leaf_rows=False,
            earlier=None,
        )

    @property
    def kept_trees(self) -> list[Tree]:
        return self.earlier.forest.trees if self.earlier else []

    def fit(self, blank: Model, data: Dataset) -> Fit:
        return self.run(self.prepare(blank, data))

    def run(self, job: GrowthJob) -> Fit:
        """Grow and finish in this process."""
        threads, trees, ranges = thread_count(self.n_jobs), [], None
        if len(job.seeds):
            with progress_bar("Growing trees", len(job.seeds), self.verbose) as advance:
                table = job.rank(threads)
                trees, ranges = job.grow(table, threads, advance), table.ranges
                del table
        return self.finish(job, trees, ranges)

    def prepare(self, blank: Model, data: Dataset) -> GrowthJob:
        settings, weights = self.settings_for(blank, data.n_rows), data.weights
        if not settings.balance_bags:
            weights = blank.task.weigh(self.class_weight, data.truth, weights)
        chances, weights = (
            (weights, None) if self.draws_by_weight and data.groups is None else (None, weights)
        )
        sampling = self.sampling_for(data.n_rows, chances, data.groups)
        if self.earlier:
            self._check_warm_start(self.earlier, blank, settings)
        seeds = tree_seeds(self.seed, self.n_trees)[len(self.kept_trees) :]
        return GrowthJob(blank, data, blank.task.targets(data.truth, weights), settings, sampling, seeds)

    def finish(self, job: GrowthJob, new_trees: list[Tree], ranges: np.ndarray | None = None) -> Fit:
        """The ranked table's `ranges` save a pass over the features."""
        data, sampling = job.data, job.sampling
        n_untraced = 0 if self.earlier and _was_grown_alike(self.earlier, job) else len(self.kept_trees)
        forest = forest_of(job.blank, job.settings, self.kept_trees + new_trees)
        term = BaggedTerm(forest, sampling=None if n_untraced else sampling)
        model = replace(job.blank, terms=(term,)).fingerprinted(data.features, data.truth, ranges)
        if self.keeps_leaf_rows:
            targets = replace(job.targets, weights=data.weights)
            model = replace(model, leaf_rows=place_rows(forest, data.features, targets, self.n_jobs))
        # Groups or times ask for an honest error, which bags give without another fit.
        is_asked = (data.groups is not None or data.times is not None) and sampling.draws and not n_untraced
        if not (self.scores_out_of_bag or is_asked):
            return Fit(model)
        scores = _traced_trees(forest, n_untraced).predict_out_of_bag(data.features, sampling, self.n_jobs)
        return self.calibrated(model, data, HeldOut.where_scored(out_of_bag_kind(data.groups), scores))

    def _check_warm_start(self, earlier: Model, blank: Model, settings: Settings) -> None:
        if self.n_trees < earlier.n_trees:
            raise ValueError(
                f"n_estimators={self.n_trees} must be larger or equal to "
                f"len(estimators_)={earlier.n_trees} when warm_start==True"
            )
        if earlier.task.difference_from(blank.task) or settings.criterion != earlier.forest.criterion:
            raise ValueError("warm_start needs the criterion, outputs and classes of the earlier fit.")
        if self.n_trees == earlier.n_trees:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        if isinstance(self.class_weight, str):
            warn(
                "With warm_start, the class_weight presets balance the latest rows alone. If those differ "
                "from the earlier ones, pass the weights of the whole data as a dict.",
            )


def forest_of(blank: Model, settings: Settings, trees: list[Tree]) -> Forest:
    return Forest(trees, blank.schema.level_counts, settings.criterion, len(blank.task.names))


def _was_grown_alike(earlier: Model, job: GrowthJob) -> bool:
    """Whether its trees were grown on these rows, in the bags that their seeds would draw now."""
    sampling = getattr(earlier.terms[0], "sampling", None)
    if not (sampling and earlier.was_fitted_on(job.data.features)):
        return False
    names = [field.name for field in fields(sampling)]
    return all(np.array_equal(getattr(sampling, name), getattr(job.sampling, name)) for name in names)


def _traced_trees(forest: Forest, n_untraced: int) -> Forest:
    """Without the first trees, whose bags are unknown, so that they may have seen any row."""
    if not n_untraced:
        return forest
    problem = f"The first {n_untraced} trees were grown on other rows, or elsewhere, so"
    if n_untraced == len(forest.trees):
        raise ValueError(f"{problem} no row is known to be out of bag. Add trees, or set oob_score=False.")
    warn(f"{problem} the out-of-bag figures describe the new trees alone.")
    return forest.with_trees(forest.trees[n_untraced:])
