"""The training rows in each leaf, which make a forest a quantile forest."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.forest.forest import Forest
from weald.forest.settings import Targets
from weald.forest.threads import share_out, thread_count
from weald.kernels import kernel
from weald.kernels.layouts.walks import WORD_SHIFT, LeafGrouping, QuantilePooling, Walk
from weald.tables.features import Features, shape_of, take_rows

_POOLING_COST = 24  # Of a row, a tree and a few shares, relative to routing it.


@dataclass(frozen=True, eq=False)
class LeafRows:
    """Every leaf has at least one row."""

    targets: np.ndarray  # Ascending, before the link.
    weights: np.ndarray  # Above 0, and at most 1.
    leaves: tuple[np.ndarray, ...]  # For each tree, each row's index into its `nodes`.

    def __reduce__(self) -> tuple[Any, ...]:
        return LeafRows, (self.targets, self.weights, self.leaves)

    def quantiles(
        self, forest: Forest, features: Features, shares: np.ndarray, n_jobs: int | None
    ) -> np.ndarray:
        """For each row and share, the least target at which the forest's weights add up to that share."""
        order, grouped = np.argsort(shares), self._grouped(forest, n_jobs)
        found, n_words = np.empty((shape_of(features)[0], len(shares))), (len(self.targets) >> WORD_SHIFT) + 1

        def visitor(walk: Walk, tiles: Iterator[slice]) -> None:
            job = QuantilePooling(**grouped, targets=self.targets, weights=self.weights, shares=shares[order])
            job.reserve(
                dict.fromkeys(
                    ("firsts", "counts", "leaf_weights", "fewest", "most", "middles"), len(self.leaves)
                )
            )
            job.reserve({"votes": len(self.targets), "voted": n_words}, zeroed=True)
            job.set(voted_words=np.zeros((n_words >> WORD_SHIFT) + 1, np.int64))
            for rows, leaves in _leaves_of_tiles(walk, tiles):
                job.set(leaves=leaves, found=found[rows])
                kernel("quantiles.pool")(job)
                found[rows, order] = found[rows].copy()

        forest.visit_tiles(features, n_jobs, visitor, _POOLING_COST * (1 + len(shares) // 4), in_place=True)
        return found

    def _grouped(self, forest: Forest, n_jobs: int | None) -> dict[str, np.ndarray]:
        """The rows leaf by leaf. It is worked out on first use, and kept."""
        if "_by_leaf" not in self.__dict__:
            bounds = np.cumsum([0, *(len(tree.nodes) + 1 for tree in forest.trees)], dtype=np.int64)
            starts, totals = np.zeros(bounds[-1], np.int32), np.zeros(bounds[-1])
            members = np.empty((len(self.leaves), len(self.targets)), np.int32)
            running = np.empty((len(members), len(self.targets) if np.ptp(self.weights) else 0))

            def group(indices: Iterator[int]) -> None:
                job = LeafGrouping(weights=self.weights)
                for index in indices:
                    own, leaves = slice(*bounds[index : index + 2]), self.leaves[index].astype(np.int32)
                    job.set(leaves=leaves, starts=starts[own], totals=totals[own], members=members[index])
                    job.set(running=running[index])
                    kernel("quantiles.group_rows")(job)

            share_out(group, range(len(self.leaves)), thread_count(n_jobs))
            grouped = {"roots": bounds[:-1], "starts": starts, "totals": totals, "members": members}
            self.__dict__["_by_leaf"] = grouped | {"running": running}
        return self.__dict__["_by_leaf"]


def place_rows(forest: Forest, features: Features, targets: Targets, n_jobs: int | None) -> LeafRows:
    """Send every training row that has weight down every tree, whether or not the tree was grown on it."""
    values = targets.values[0]
    weights = np.ones(len(values)) if targets.weights is None else targets.weights
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(values[rows], kind="stable")]
    highest = max(len(tree.nodes) for tree in forest.trees) - 1
    placed = np.empty((len(forest.trees), len(rows)), np.min_scalar_type(highest))

    def visitor(walk: Walk, tiles: Iterator[slice]) -> None:
        for tile, leaves in _leaves_of_tiles(walk, tiles):
            placed[:, tile] = leaves.T

    forest.visit_tiles(take_rows(features, rows), n_jobs, visitor)
    shares = np.maximum(weights[rows] / weights.max(), np.finfo(np.float64).tiny)
    return LeafRows(values[rows].astype(np.float64), shares, tuple(placed))


def _leaves_of_tiles(walk: Walk, tiles: Iterator[slice]) -> Iterator[tuple[slice, np.ndarray]]:
    """As `Forest.leaves`, without holding every row's at once."""
    for rows in tiles:
        leaves = np.empty((rows.stop - rows.start, len(walk.get("trees"))), np.int32)
        walk.set(leaves=leaves)
        kernel("tile_routing.route")(walk)
        yield rows, leaves
