"""Fills in the grower's struct: what all threads share, and each thread's scratch memory.

Scratch arrays are sized for the worst tree. The system commits only the pages that are touched.
"""

import math
from typing import Any

import numpy as np

from weald.forest.memory import side_by_side
from weald.forest.ranks import SPARE_BYTES, RankedTable
from weald.forest.settings import Sampling, Settings, Targets
from weald.jit.structs import address_of
from weald.kernels import kernel, prepare
from weald.kernels.layouts.grower_state import (
    BATCH,
    FALLING,
    MOST_BINS,
    MOST_MARKED,
    PADDING,
    RISING,
    CategoryCodes,
    Grower,
    MedianLists,
    NodeRecord,
    RankBlock,
    RankSample,
    RowRun,
    SortScratch,
)
from weald.kernels.layouts.nodes import TreeNode

_STRIP_FRACTION = 1.5 * 2.0**52
_CANDIDATE_CELLS = 2**19
_CACHE_BYTES = 2**20


# The kernels that sum up a node and score its candidates, by criterion and whether planes are classes.
_CRITERION_KERNELS = {
    ("squared_error", False): ("node_sums.values", "criteria.squared_error"),
    ("poisson", False): ("node_sums.counts", "criteria.poisson"),
    ("absolute_error", False): ("medians.summarise", "criteria.absolute_error"),
    ("deviations", False): ("node_sums.deviations", "criteria.deviations"),
    ("gini", True): ("node_sums.classes", "criteria.gini"),
    ("gini", False): ("node_sums.values", "criteria.squared_error"),
    ("entropy", True): ("node_sums.class_entropy", "criteria.entropy"),
    ("entropy", False): ("node_sums.one_hot_entropy", "criteria.one_hot_entropy"),
}


def has_class_planes(targets: Targets, criterion: str) -> bool:
    """Gini's impurity of two classes is twice the variance of 0 and 1, which is quicker to reckon."""
    return len(targets.n_classes) == 1 and (targets.n_classes, criterion) != ((2,), "gini")


def grower_kernels(settings: Settings, targets: Targets, sparse: bool, has_levels: bool) -> dict[str, str]:
    """The kernel for each of the grower's steps, and the grower. The slowest to compile come first."""
    search = "splitter.drawn" if settings.draws_cuts else "splitter.best"
    search += "_medians" * (settings.criterion == "absolute_error") + "_sparse" * sparse
    steps = {"search": search, "grow": "grower.grow_trees"}
    steps["summarise"], steps["pick"] = _CRITERION_KERNELS[
        settings.criterion, has_class_planes(targets, settings.criterion)
    ]
    return steps | ({"order_levels": "level_order.order_levels"} if has_levels else {})


def _ints(length: int) -> np.ndarray:
    return np.empty(length + PADDING, np.int32)


def _floats(length: int) -> np.ndarray:
    """Zeros, because lanes compute on whatever lies past the end, and denormal leftovers would be slow."""
    return np.zeros(length + PADDING)


class GrowthPlan:
    """One fit's inputs in the form that kernels read. `new_grower` adds a thread's own memory."""

    def __init__(
        self, table: RankedTable, targets: Targets, settings: Settings, sampling: Sampling, threads: int
    ) -> None:
        self.table, self.settings, self.sampling, self.width = table, settings, sampling, targets.width
        self.by_class = has_class_planes(targets, settings.criterion)
        self.by_medians = settings.criterion == "absolute_error"
        self.keep_splits = self.by_medians or bool(settings.max_leaves) or any(settings.directions or ())
        self.size = min(table.n_rows, sampling.most_rows)
        self.n_classes = max(targets.n_classes, default=0)
        self.categorical = np.flatnonzero(table.level_counts)
        self.n_level_ranks = int(table.level_counts.sum()) + len(self.categorical)
        self.most_leaves = min(
            max(self.size // settings.min_leaf, 1),
            settings.max_leaves or self.size,
            2 ** min(settings.max_depth or 31, 31),
        )
        self.columns = self._columns()
        self.shared = self._kernels(targets, threads) | self._targets(targets) | self._weights(targets)
        self.shared |= self._limits()

    def _kernels(self, targets: Targets, threads: int) -> dict[str, Any]:
        steps = grower_kernels(self.settings, targets, self.table.sparse, bool(len(self.categorical)))
        prepare(list(steps.values()), threads)
        return {step: kernel(name) for step, name in steps.items() if step != "grow"}

    def _columns(self) -> np.ndarray:
        columns = self.table.columns.copy()
        n_values = columns["values"]["length"] - columns["has_missing"] - (self.table.level_counts > 0)
        columns["exact"] = self.table.sparse or n_values <= (self.settings.max_bins or 0)
        if self.settings.directions:
            columns["direction"] = np.array([0, RISING, FALLING])[list(self.settings.directions)]
        return columns

    def _targets(self, targets: Targets) -> dict[str, Any]:
        values, unit, impurity_unit, criterion = targets.values, 1.0, 1.0, self.settings.criterion
        fields: dict[str, Any] = {}
        if self.settings.balance_bags:
            fields["balance_labels"] = np.ascontiguousarray(values, np.int32)
        if self.by_class:
            fields["row_order"] = np.argsort(values[0].astype(np.uint16), kind="stable").astype(np.int32)
        elif len(targets.n_classes) == 1:
            impurity_unit = 2.0
        elif targets.n_classes:
            pairs = zip(values, targets.n_classes, strict=True)
            values = np.vstack([np.arange(count)[:, None] == labels for labels, count in pairs])
        else:
            # Dividing by a power of two loses nothing, and keeps squares within range.
            unit = math.ldexp(0.5, math.frexp(max(values.max(), -values.min()))[1])
            values = values / unit
            impurity_unit = unit if criterion in ("poisson", "absolute_error") else unit * unit
        if self.by_medians:
            values = np.vstack([values, np.argsort(np.argsort(values, axis=1), axis=1)])
        return fields | {
            "targets": np.ascontiguousarray(values, np.float64),
            "n_targets": len(values),
            "n_outputs": len(targets.values),
            "width": self.width,
            "unit": unit,
            "impurity_unit": impurity_unit,
            "by_class": self.by_class,
            "centred": not targets.n_classes and criterion != "poisson",
        }

    def _weights(self, targets: Targets) -> dict[str, Any]:
        weights = (
            np.empty(0) if targets.weights is None else np.ascontiguousarray(targets.weights, np.float64)
        )
        whole = not self.settings.balance_bags and np.array_equal(weights, np.floor(weights))
        marked = whole and self.sampling.most_rows * weights.max(initial=1.0) < MOST_MARKED
        return {"row_weights": weights, "marked": marked, "rounder": _STRIP_FRACTION * marked}

    def _limits(self) -> dict[str, Any]:
        settings, n_rows = self.settings, self.table.n_rows
        tree_features = min(settings.tree_features or len(self.columns), len(self.columns))
        n_planes = (self.n_classes if self.by_class else self.width) + 6
        most_bins = min(4 * settings.max_bins + BATCH, MOST_BINS) if settings.max_bins else MOST_BINS
        capacity = (
            self.size
            if self.by_medians
            else min(self.size + BATCH, most_bins, max(_CANDIDATE_CELLS // n_planes, BATCH))
        )
        self.n_planes, self.max_features = (
            n_planes,
            min(settings.max_features or tree_features, tree_features),
        )
        return {
            "max_depth": min(settings.max_depth or n_rows, n_rows),
            "min_split": min(max(settings.min_split, 2 * settings.min_leaf), n_rows + 1),
            "min_leaf": min(settings.min_leaf, n_rows),
            "min_weight_share": settings.min_weight_share,
            "min_decrease": settings.min_decrease and settings.min_decrease / self.shared["impurity_unit"],
            "max_leaves": self.most_leaves if settings.max_leaves else 0,
            "max_features": self.max_features,
            "tree_features": tree_features,
            "max_bins": min(settings.max_bins or 0, capacity),
            "grid_cuts": settings.grid_cuts,
            "midpoints": not settings.draws_cuts,
            "attempts": settings.attempts,
            "monotonic": any(settings.directions or ()),
            "keep_splits": self.keep_splits,
            "capacity": capacity,
            "stride": (capacity + BATCH) // 512 * 512
            + 584,  # Planes must not compete for the same cache sets.
            "list_length": self.size + PADDING,
        }

    def new_grower(self) -> Grower:
        size, shared = self.size, self.shared
        n_runs = self.n_planes // 2
        most_levels = int(self.table.level_counts.max()) + 1
        # A row is in one run of classes, or in every run of targets. Each run may add a stand-in.
        part_size = (size + 1) * (2 if self.by_class else n_runs) + n_runs
        longest = max(part_size, most_levels)
        memory: list[np.ndarray] = []
        lists = side_by_side(
            row_lists=(2 * shared["list_length"] + PADDING, np.int32),
            payloads=(2 * shared["list_length"] * (1 + shared["n_targets"]) + PADDING, np.float64),
            ranks=(max(size, most_levels) + PADDING, np.int32),
            places=(longest + PADDING, np.int32),
            pairs=(4 * part_size + 2 * PADDING, np.float64),
        )
        ranks = lists.pop("ranks")
        grower = Grower(
            **shared,
            bag=self.sampling.new_bag(),
            blocks=self._blocks(memory),
            categories=self._categories(),
            class_draws=np.zeros(self.n_classes),
            order=np.empty(len(self.columns), np.int32),
            **lists,
            stack=np.empty(min(self.most_leaves, shared["max_depth"]) + 2, NodeRecord.dtype),
            heap=np.empty(shared["max_leaves"], NodeRecord.dtype),
            pure_rows=np.empty(self.n_classes, np.int32),
            totals=_floats(self.n_planes),
            means=_floats(self.width),
            classes=_ints(self.n_planes),
            whole=RankSample(ranks=ranks, runs=np.empty(n_runs, RowRun.dtype)),
            part=RankSample(ranks=_ints(part_size), runs=np.empty(n_runs, RowRun.dtype)),
            picked=_ints(max(size, most_levels)),
            positions=np.full(self.table.n_rows * self.table.sparse, -1, np.int32),
            ranker=SortScratch(
                **{name: _ints(longest) for name in ("local", "distinct", "before", "order")},
                bitmap=np.zeros(longest + PADDING, np.int64),
            ),
            cells=_floats(2 * max(shared["capacity"], most_levels, n_runs) + 8 * (BATCH + PADDING)),
            level_sums=_floats(3 * most_levels),
            left=_floats(self.n_planes * shared["stride"]),
            cuts=_ints(shared["stride"]),
            aspects=_ints(shared["stride"]),
            thresholds=_floats(shared["stride"]),
            best_left=_floats(self.n_planes),
        )
        grower.keep_alive(memory)
        if self.by_medians:
            cells = self.width * (size + 2)
            grower.set(
                medians=MedianLists(
                    places=_ints(cells),
                    targets=_floats(cells),
                    weights=_floats(cells),
                    next=_ints(size),
                    previous=_ints(size),
                )
            )
        return grower

    def new_results(self, n_trees: int) -> dict[str, np.ndarray]:
        """Room for a batch of trees."""
        n_nodes = 2 * self.most_leaves * n_trees
        n_rows = (n_nodes if self.keep_splits else n_nodes // 2) * (self.width > 1)
        by_node = side_by_side(
            nodes=(n_nodes, TreeNode.dtype),
            counts=(n_nodes, np.int32),
            weights=(n_nodes, np.float64),
            impurities=(n_nodes, np.float64),
            numbers=(n_nodes * self.keep_splits, np.float64),
        )
        return by_node | {
            "sizes": np.empty((n_trees, 3), np.int64),
            "values": np.empty((n_rows, self.width)),
            "level_ranks": np.empty((n_trees, self.n_level_ranks), np.int32),
        }

    def _categories(self) -> np.ndarray:
        categories = np.zeros(len(self.categorical), CategoryCodes.dtype)
        categories["feature"], categories["codes"] = self.categorical, self.columns["ranks"][self.categorical]
        categories["n_levels"] = self.table.level_counts[self.categorical] + 1
        return categories

    def _block_capacities(self) -> list[int]:
        """Subtrees are copied as they become a small share of their block, until one fits the cache.

        A copy reads every column, so the fewer columns a node tries, the rarer copies must be.
        """
        if self.table.sparse or self.settings.max_leaves:
            return []
        row_bytes = int((1 << self.columns["size_shift"]).sum())
        unread_share = len(self.columns) / self.max_features
        step, capacities = math.ceil(6 * math.sqrt(unread_share)), [self.table.n_rows]
        while capacities[-1] * row_bytes > _CACHE_BYTES and capacities[-1] // step > 32 * unread_share:
            capacities.append(capacities[-1] // step)
        return capacities[1:]

    def _blocks(self, memory: list[np.ndarray]) -> np.ndarray:
        """The table with this thread's own categorical columns, then the copies, then an empty block."""
        capacities = [self.table.n_rows, *self._block_capacities()]
        blocks = np.zeros(len(capacities) + 1, RankBlock.dtype)
        for level, capacity in enumerate(capacities):
            columns, own = self.columns, slice(None) if level else self.categorical
            if level or len(self.categorical):
                columns = columns.copy()
                lengths = (capacity << columns["size_shift"][own].astype(np.int64)) + SPARE_BYTES + 1
                ranks = np.empty(lengths.sum(), np.uint8)
                columns["ranks"]["address"][own] = address_of(ranks) + lengths.cumsum() - lengths
                columns["ranks"]["length"][own] = lengths
                memory += [columns, ranks]
            blocks[level] = (capacity, (address_of(columns), len(columns)))
        return blocks
