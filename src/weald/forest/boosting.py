"""Gradient boosting on the one grower."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from weald import arithmetic
from weald.forest.growth import copy_trees
from weald.forest.ranks import RankedTable
from weald.forest.settings import Sampling, Settings, Targets
from weald.forest.tree import Tree, level_offsets
from weald.forest.workspace import GrowthPlan
from weald.kernels import kernel
from weald.kernels.layouts import growing

_DRAWN_SHARE = 0.4
_FEWEST_DRAWS = 200
_LEAST_LEAF_ROWS = 5  # Of those drawn.
_BINS = 64
_LONGEST_STEP = 4.0  # In log odds, before the rate.


class Style(NamedTuple):
    """How a round grows its tree."""

    name: str
    depth: int
    rate: float
    damping: float  # Added to each leaf's Hessian, as so many rows of the greatest Hessian would be.
    feature_share: float
    random_cuts: bool = False


@dataclass(frozen=True, eq=False)
class BoostingChain:
    """Rounds of trees, each fitted to the gradient that the earlier ones left.

    A row of weight 0 is never learned from, but is scored like any other, so it serves as held out.
    """

    table: RankedTable
    targets: Targets  # With weights. Classes are boosted under log loss, and numbers under squared error.
    estimates: np.ndarray  # Of every row, as the kernel keeps them: numbers, odds or probabilities.
    trees: tuple[Tree, ...] = ()

    @classmethod
    def starting_at(cls, scores: np.ndarray, table: RankedTable, targets: Targets) -> BoostingChain:
        width = targets.width
        estimates = np.zeros((table.n_rows, 1 if width == 1 else width + -width % growing.CLASS_LANES))
        if targets.n_classes:
            scores = arithmetic.exp(scores if width == 1 else scores - scores.max())
            scores = scores if width == 1 else scores / scores.sum()
        estimates[:, :width] = scores
        return cls(table, targets, estimates)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The start plus every round, for some rows of the table: (rows, width)."""
        estimates = self.estimates[rows, : self.targets.width]
        if not self.targets.n_classes:
            return estimates
        scores = arithmetic.log(estimates)
        return scores if scores.shape[1] == 1 else scores - scores.mean(axis=1, keepdims=True)

    def extended(self, style: Style, count: int, seed: np.ndarray, stop: np.ndarray) -> BoostingChain:
        """With `count` more rounds. Setting `stop` abandons them."""
        table, width, stride = self.table, self.targets.width, len(self.estimates[0])
        random, are_classes = np.random.default_rng(seed), bool(self.targets.n_classes)
        plan, weights = _plan(table, style), self.targets.weights
        assert weights is not None
        grower, results, n_rows = plan.new_grower(), plan.new_results(count), len(weights)
        grower.set(stop=stop)
        grower.output.set(**results)
        results["values"] = np.empty((count * plan.most_leaves, width))
        log_loss = growing.LOGISTIC_LOSS if width == 1 else growing.SOFTMAX_LOSS
        job = growing.BoostingJob(
            grower=grower,
            grow=kernel("grower.grow_trees"),
            seeds=random.bit_generator.random_raw(count),
            loss=log_loss if are_classes else growing.SQUARED_LOSS,
            width=width,
            stride=stride,
            rate=style.rate,
            damping=style.damping / (4 if are_classes else 1),  # The log loss's Hessian is at most 1/4.
            longest_step=_LONGEST_STEP if are_classes else np.inf,
            draws=max(_DRAWN_SHARE * np.count_nonzero(weights), _FEWEST_DRAWS),
            columns=table.columns,
            level_offsets=level_offsets(table.level_counts).astype(np.int32),
            values=results["values"],
            truth=np.ascontiguousarray(self.targets.values[0], np.float64),
            weights=weights,
            estimates=self.estimates.copy(),
            mixtures=random.normal(size=(count, stride)),
            column_ranks=np.zeros(n_rows if table.sparse else 0, np.int32),
        )
        by_row = ("gradients", "hessians", "drawn_rows", "chances", "rows", "right_rows", "ranks")
        job.reserve({"ranges": 2 * plan.most_nodes, "latest": 1, **dict.fromkeys(by_row, n_rows)})
        job.reserve(dict.fromkeys(("leaf_gradients", "leaf_hessians", "leaf_factors"), stride), zeroed=True)
        kernel("boosting_rounds.add_rounds")(job)
        if stop[0]:
            return self
        trees = copy_trees(results, np.zeros(count, np.uint64))  # No seed can redraw a round's rows.
        return replace(self, estimates=job.get("estimates"), trees=(*self.trees, *trees))


def _plan(table: RankedTable, style: Style) -> GrowthPlan:
    n_features = len(table.level_counts)
    settings = Settings(
        max_features=math.ceil(style.feature_share * min(n_features, 7 * math.sqrt(n_features))),
        max_depth=style.depth,
        min_leaf=_LEAST_LEAF_ROWS,
        random_cuts=style.random_cuts,
        max_bins=None if style.random_cuts else _BINS,
    )
    # Each round overwrites these. The weights are a bound on what their mean will be.
    weights = np.full(table.n_rows, 3.0 * growing.MEAN_DRAWN_WEIGHT + 1)
    targets = Targets(np.ones((1, table.n_rows)), weights=weights)
    return GrowthPlan(table, targets, settings, Sampling(table.n_rows))
