"""Gradient boosting on the one grower."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from weald.forest.ranks import RankedTable
from weald.forest.settings import Sampling, Settings, Targets
from weald.forest.tree import Tree, narrowed
from weald.forest.workspace import GrowthPlan
from weald.kernels import kernel
from weald.kernels.layouts.grower_state import CLASS_LANES, MEAN_DRAWN_WEIGHT, PADDING, BoostingJob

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
    damping: float  # In rows of the greatest curvature, added to each leaf at a step of zero.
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
    def starting_at(cls, scores: np.ndarray, table: RankedTable, targets: Targets) -> "BoostingChain":
        width = targets.width
        estimates = np.zeros((table.n_rows, 1 if width == 1 else -(-width // CLASS_LANES) * CLASS_LANES))
        if targets.n_classes:
            scores = np.exp(scores if width == 1 else scores - scores.max())
            scores = scores if width == 1 else scores / scores.sum()
        estimates[:, :width] = scores
        return cls(table, targets, estimates)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The start plus every round, for some rows of the table: (rows, width)."""
        estimates = self.estimates[rows, : self.targets.width]
        if not self.targets.n_classes:
            return estimates
        scores = np.log(estimates)
        return scores if scores.shape[1] == 1 else scores - scores.mean(axis=1, keepdims=True)

    def extended(self, style: Style, count: int, seed: np.ndarray, stop: np.ndarray) -> "BoostingChain":
        """With `count` more rounds. Setting `stop` abandons them."""
        table, width, stride = self.table, self.targets.width, self.estimates.shape[1]
        random, are_classes = np.random.default_rng(seed), bool(self.targets.n_classes)
        plan, weights = _plan(table, style), self.targets.weights
        assert weights is not None
        grower, results, most_leaves = plan.new_grower(), plan.new_results(count), count * plan.most_leaves
        grower.set(stop=stop, **results)
        leaves: dict[str, np.ndarray] = {
            "steps": np.empty((most_leaves, width)),
            "counts": np.empty(most_leaves, np.int32),
            "covers": np.empty(most_leaves),
        }
        job = BoostingJob(
            grower=grower,
            grow=kernel("grower.grow_trees"),
            seeds=random.bit_generator.random_raw(count),
            are_classes=are_classes,
            width=width,
            stride=stride,
            rate=style.rate,
            damping=style.damping / (4 if are_classes else 1),
            longest_step=_LONGEST_STEP if are_classes else np.inf,
            draws=max(_DRAWN_SHARE * np.count_nonzero(weights), _FEWEST_DRAWS),
            columns=table.columns,
            first_levels=_first_levels(table.level_counts),
            truth=np.ascontiguousarray(self.targets.values[0], np.float64),
            weights=weights,
            estimates=self.estimates.copy(),
            slopes=np.empty(table.n_rows),
            curvatures=np.empty(table.n_rows),
            mixtures=random.normal(size=(count, stride)),
            **{name: np.empty(table.n_rows + PADDING, np.int32) for name in ("rows", "spare_rows", "ranks")},
            ranges=np.empty(4 * plan.most_leaves, np.int32),
            column_ranks=np.zeros(table.n_rows * table.sparse, np.int32),
            sums=np.zeros(3 * stride),
            **leaves,
        )
        kernel("boosting_rounds.add_rounds")(job)
        if stop[0]:
            return self
        return replace(
            self, estimates=job.get("estimates"), trees=(*self.trees, *_trees_of(results, **leaves))
        )


def _first_levels(level_counts: np.ndarray) -> np.ndarray:
    lengths = level_counts + (level_counts > 0)
    return np.where(lengths, lengths.cumsum() - lengths, -1).astype(np.int32)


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
    targets = Targets(np.ones((1, table.n_rows)), weights=np.full(table.n_rows, 3.0 * MEAN_DRAWN_WEIGHT + 1))
    return GrowthPlan(table, targets, settings, Sampling(table.n_rows), 1)


def _trees_of(
    results: dict[str, np.ndarray], steps: np.ndarray, counts: np.ndarray, covers: np.ndarray
) -> list[Tree]:
    """The shapes that the grower left, with the rounds' own leaves."""
    sizes = results["sizes"][:, 0]
    n_leaves = (sizes + 1) // 2
    node_ends, leaf_ends = sizes.cumsum(), n_leaves.cumsum()
    nodes, steps = results["nodes"][: node_ends[-1]].copy(), steps[: leaf_ends[-1]]
    places = np.arange(len(steps)) - np.repeat(leaf_ends - n_leaves, n_leaves)
    nodes["number"][nodes["test"] == 0] = steps[:, 0] if steps.shape[1] == 1 else places
    values = steps[: len(steps) * (steps.shape[1] > 1)].copy()
    counts, covers = narrowed(counts[: len(steps)]), narrowed(covers[: len(steps)])
    impurities, numbers = np.zeros(len(steps), np.uint8), np.empty(0)
    trees = []
    ends = zip(pairwise([0, *node_ends.tolist()]), pairwise([0, *leaf_ends.tolist()]), strict=True)
    for ranks, (node_range, leaf_range) in zip(results["level_ranks"], ends, strict=True):
        own = slice(*leaf_range)
        statistics = counts[own], covers[own], impurities[own]
        trees.append(Tree(nodes[slice(*node_range)], values[own], ranks, *statistics, numbers, 0))
    return trees
