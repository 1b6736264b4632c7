"""A plain forest's fit, between reading its inputs and growing its trees."""

from dataclasses import dataclass

import numpy as np

from weald.forest.growth import grow_trees
from weald.forest.ranks import rank_table
from weald.forest.settings import Sampling, Settings, Targets
from weald.forest.threads import thread_count
from weald.forest.tree import Tree
from weald.forest.workspace import grower_kernels
from weald.kernels import foresee
from weald.model.outputs import Link, Outputs
from weald.progress import progress_bar
from weald.tables.features import Features
from weald.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class Job:
    """It pickles and holds no estimator, so that other processes can grow the trees."""

    schema: Schema
    features: Features
    outputs: Outputs
    link: Link
    observed: Targets  # In the user's units, with the user's sample weights.
    targets: Targets  # As the trees see them, with the weights that go into the sums.
    settings: Settings
    sampling: Sampling
    seeds: np.ndarray  # Of the trees that a warm start does not already have.

    def grow(self, n_jobs: int | None, show_progress: bool) -> list[Tree]:
        if not len(self.seeds):
            return []
        threads = thread_count(n_jobs)
        sparse, has_levels = (
            not isinstance(self.features, list | np.ndarray),
            bool(self.schema.level_counts.any()),
        )
        foresee(*grower_kernels(self.settings, self.targets, sparse, has_levels).values(), "routing.route")
        table = rank_table(self.features, self.schema.level_counts, threads)
        with progress_bar("Growing trees", len(self.seeds), shown=show_progress) as advance:
            return grow_trees(table, self.targets, self.settings, self.sampling, self.seeds, threads, advance)
