"""Fills in the grower's struct: what all threads share, and each thread's scratch memory.

Scratch arrays are sized for the worst tree. The system commits only the pages that are touched.
"""

import math
from typing import Any

import numpy as np

from weald.forest.ranks import SPARE_BYTES, RankedTable
from weald.forest.settings import Sampling, Settings, Targets
from weald.forest.tree import level_offsets
from weald.jit.structs import PADDING, address_of
from weald.kernels import kernel
from weald.kernels.layouts import growing
from weald.kernels.layouts.growing import (
    BATCH,
    GROUP,
    GROUP_CUTS,
    MOST_BINS,
    CandidateCuts,
    Grower,
    QuickState,
    TreeState,
)
from weald.kernels.layouts.nodes import TreeNode

_STRIP_FRACTION = 1.5 * 2.0**52
_CANDIDATE_CELLS = 2**19
_CACHE_BYTES = 2**20
_MOST_QUICK_CLASSES, _SPARE_LEVELS = 1000, 4
_MOST_QUICKLY_UNREAD = 5
_NEARLY_PURE = 0.01
_PAGE_DOUBLES, _LINE_DOUBLES = 512, 8
# Beside the targets or the classes, a pair of planes each for the tally, the squares and the row count.
_EXTRA_PLANES = 3 * 2
_LANES = np.arange(GROUP_CUTS, dtype=np.int32)
_LANE_PATTERNS = {
    "steps": _LANES // GROUP,
    "marks": np.array([2, 8, 24, 52, 76, 104, 120, 126], np.int32).repeat(GROUP),
    "halves": _LANES % GROUP // 2,
    "precedence": ~_LANES % GROUP * (GROUP_CUTS // GROUP) + _LANES // GROUP,
    "offsets": _LANES - GROUP_CUTS // 2,
}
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


def _has_class_planes(targets: Targets, criterion: str) -> bool:
    """Gini's impurity of two classes is twice the variance of 0 and 1, which is quicker to reckon."""
    return len(targets.n_classes) == 1 and (targets.n_classes, criterion) != ((2,), "gini")


def _suits_quick_search(table: RankedTable, targets: Targets, settings: Settings, sampling: Sampling) -> bool:
    is_plain = settings.criterion in ("gini", "squared_error") and len(targets.values) == 1
    is_plain = is_plain and targets.width <= _MOST_QUICK_CLASSES and not (table.sparse or settings.grid_cuts)
    limits = settings.max_leaves, settings.min_decrease, settings.min_weight_share, settings.ccp_alpha
    if not is_plain or any(limits) or any(settings.directions or ()):
        return False
    # Something must make up for a lesser split: deeper splits, and trees on other bags.
    is_deep = (settings.max_depth or math.inf) >= math.log2(table.n_rows) + _SPARE_LEVELS
    if settings.random_cuts:
        return is_deep and not table.columns["has_missing"].any()
    return is_deep and settings.quick and sampling.draws > 0


def _step_names(settings: Settings, targets: Targets, sparse: bool, quick: bool) -> dict[str, str]:
    """The kernels that the grower calls."""
    cuts = "drawn" if settings.draws_cuts else "best"
    by_class = _has_class_planes(targets, settings.criterion)
    search = f"splitter.{cuts}{'_medians' * (settings.criterion == 'absolute_error')}{'_sparse' * sparse}"
    summarise, pick = _CRITERION_KERNELS[settings.criterion, by_class]
    kind = "classes" if by_class else "values"
    return {
        "summarise": f"{summarise}_without_planes" if quick else summarise,
        "search": f"quick_search.{cuts}_{kind}" if quick else search,
        "pick": pick,
        "order_levels": "level_order.order_levels",
        "summarise_fully": summarise,
        "search_fully": search,
    }


class GrowthPlan:
    """One fit's inputs in the form that kernels read. `new_grower` adds a thread's own memory."""

    def __init__(self, table: RankedTable, targets: Targets, settings: Settings, sampling: Sampling) -> None:
        self.table, self.settings, self.sampling, self.width = table, settings, sampling, targets.width
        self.by_class = _has_class_planes(targets, settings.criterion)
        self.by_medians = settings.criterion == "absolute_error"
        self.keep_splits = self.by_medians or bool(settings.max_leaves) or any(settings.directions or ())
        self.size = min(table.n_rows, sampling.most_rows)
        self.n_classes = max(targets.n_classes, default=0)
        self.categorical = np.flatnonzero(table.level_counts)
        self.most_leaves = min(
            max(self.size // settings.min_leaf, 1),
            settings.max_leaves or self.size,
            2 ** min(settings.max_depth or 31, 31),
        )
        self.most_nodes = 2 * self.most_leaves
        self.n_planes = (self.n_classes if self.by_class else self.width) + _EXTRA_PLANES
        self.quick = _suits_quick_search(table, targets, settings, sampling)
        self.columns, self.capacity = self._columns(), self._capacity()
        self.data = self._targets(targets) | self._weights(targets)
        self.limits = self._limits()
        steps = _step_names(settings, targets, table.sparse, self.quick)
        self.kernels = {step: kernel(name) for step, name in steps.items()}

    def _columns(self) -> np.ndarray:
        columns = self.table.columns.copy()
        n_values = columns["values"]["length"] - columns["has_missing"] - (self.table.level_counts > 0)
        columns["exact"] = self.table.sparse or n_values <= (self.settings.max_bins or 0)
        if self.settings.directions:
            columns["direction"] = np.take([0, growing.RISING, growing.FALLING], self.settings.directions)
        return columns

    def _capacity(self) -> int:
        """The most cuts that one column may propose at once. With more, its rows are sorted instead."""
        if self.by_medians:
            return self.size
        max_bins = self.settings.max_bins or MOST_BINS
        most_bins = min(4 * max_bins + BATCH, MOST_BINS)  # An unbinned column's ranks may be scattered.
        return min(self.size + BATCH, most_bins, max(_CANDIDATE_CELLS // self.n_planes, BATCH))

    def _targets(self, targets: Targets) -> dict[str, Any]:
        values, unit, impurity_unit, criterion = targets.values, 1.0, 1.0, self.settings.criterion
        fields: dict[str, Any] = {}
        if self.settings.balance_bags:
            fields["balance_labels"] = np.ascontiguousarray(values, np.int32)
        if self.by_class or (self.quick and targets.n_classes and not self.settings.random_cuts):
            fields["row_order"] = np.argsort(values[0].astype(np.uint16), kind="stable").astype(np.int32)
        if len(targets.n_classes) == 1:
            impurity_unit = 1.0 if self.by_class else 2.0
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
            "has_missing": self.columns["has_missing"].any(),
            "unit": unit,
            "impurity_unit": impurity_unit,
            "by_class": self.by_class,
            "centred": not targets.n_classes and criterion != "poisson",
        }

    def _weights(self, targets: Targets) -> dict[str, Any]:
        weights = np.ascontiguousarray([] if targets.weights is None else targets.weights, np.float64)
        whole = not self.settings.balance_bags and np.array_equal(weights, np.floor(weights))
        marked = whole and self.sampling.most_rows * weights.max(initial=1.0) < growing.MOST_MARKED
        return {"row_weights": weights, "marked": marked, "rounder": _STRIP_FRACTION if marked else 0.0}

    def _limits(self) -> dict[str, Any]:
        settings, n_rows = self.settings, self.table.n_rows
        tree_features = min(settings.tree_features or len(self.columns), len(self.columns))
        return {
            "max_depth": min(settings.max_depth or n_rows, n_rows),
            "min_split": min(max(settings.min_split, 2 * settings.min_leaf), n_rows + 1),
            "min_leaf": min(settings.min_leaf, n_rows),
            "min_weight_share": settings.min_weight_share,
            "min_decrease": settings.min_decrease and settings.min_decrease / self.data["impurity_unit"],
            "max_leaves": self.most_leaves if settings.max_leaves else 0,
            "max_features": min(settings.max_features or tree_features, tree_features),
            "tree_features": tree_features,
            "max_bins": min(settings.max_bins or 0, self.capacity),
            "least_copied_impurity": _NEARLY_PURE if self.quick and self.n_classes else 0.0,
            "grid_cuts": settings.grid_cuts,
            "midpoints": not settings.draws_cuts,
            "attempts": settings.attempts,
            "monotonic": any(settings.directions or ()),
            "keep_splits": self.keep_splits,
        }

    def new_grower(self) -> Grower:
        grower, size, n_runs = Grower(**self.kernels), self.size, self.n_planes // 2
        grower.settings.set(**self.limits)
        grower.data.set(**self.data, blocks=self._blocks(grower), categories=self._categories())
        self._reserve_tree(grower.tree)
        grower.node.set(positions=np.full(self.table.n_rows if self.table.sparse else 0, -1, np.int32))
        grower.node.reserve(
            {"picked": size, "picked_ranks": size, "classes": self.n_planes}, mostly_unused=True
        )
        # Lanes compute on whatever lies past the end of a list, and denormal leftovers would be slow.
        grower.node.reserve({"totals": self.n_planes, "means": self.width}, zeroed=True)

        # A row is in its class's run and the count's, or else in every run. Each run may add a stand-in.
        most_entries = size * (2 if self.by_class else n_runs) + n_runs
        grower.whole.reserve(
            {"ranks": size, "pairs": 2 * most_entries, "runs": n_runs}, mostly_unused=self.quick
        )
        grower.part.reserve(
            {"ranks": most_entries, "pairs": 2 * most_entries, "runs": n_runs}, mostly_unused=True
        )
        most_levels = int(self.table.level_counts.max()) + 1
        grower.levels.reserve(dict.fromkeys(grower.levels.fields, most_levels))
        most_keys = max(most_entries, most_levels)
        grower.sorter.reserve(
            dict.fromkeys(("local", "distinct", "before", "starts", "order"), most_keys), mostly_unused=True
        )
        grower.sorter.reserve({"bitmap": most_keys}, zeroed=True, mostly_unused=True)
        self._reserve_candidates(grower.candidates, most_entries, most_levels)
        if self.quick:
            self._reserve_quick(grower.quick)
        if self.by_medians:
            linked = self.width * (size + 2)  # Each output's rows lie between two sentinels.
            grower.medians.reserve(dict.fromkeys(("places", "targets", "weights"), linked), zeroed=True)
            grower.medians.reserve({"next": size + 2, "previous": size + 2})
            grower.medians.target_ranks.reserve({"ranks": size})
        return grower

    def _reserve_tree(self, tree: TreeState) -> None:
        length = self.size + PADDING  # Of each of the two row lists, and of each tally or target beside it.
        tree.set(bag=self.sampling.new_bag(), order=np.empty(len(self.columns), np.int32), list_length=length)
        tree.reserve({"row_lists": 2 * length, "payloads": 2 * length * (1 + self.data["n_targets"])})
        # A right child waits at each depth of the current path, and a split then adds two nodes.
        most_stacked = min(self.most_leaves, self.limits["max_depth"]) + 2
        tree.reserve(
            {"stack": most_stacked, "heap": self.limits["max_leaves"], "splits": self.most_leaves},
            mostly_unused=True,
        )
        tree.reserve({"class_draws": self.n_classes, "pure_rows": self.n_classes})

    def _reserve_quick(self, quick: QuickState) -> None:
        kind = "classes" if self.by_class else "values"
        for scorer in "eight_cuts", "one_cut", "one_column":
            quick.set(**{f"score_{scorer}": kernel(f"column_groups.{scorer}_{kind}")})
        quick.set(**_LANE_PATTERNS)
        size = min(self.size, growing.MOST_SAMPLED)
        lengths = dict.fromkeys(("drawn_rows", "weights", "targets", "terms", "classes"), size)
        lengths |= {"class_ends": self.n_classes, "right_ends": self.n_classes * GROUP_CUTS}
        lengths |= {"group": GROUP, "tile": GROUP * size, "cuts": GROUP_CUTS, "thresholds": GROUP}
        quick.reserve(lengths | {"pulls": 2 * self.n_classes, "bins": growing.PULL_BINS}, zeroed=True)

    def _reserve_candidates(self, candidates: CandidateCuts, most_entries: int, most_levels: int) -> None:
        # A column's cuts may join a batch that waits. Whole pages and then an odd number of cache lines
        # keep the planes from competing for the same cache sets.
        stride = ((self.capacity + BATCH) // _PAGE_DOUBLES + 1) * _PAGE_DOUBLES + 9 * _LINE_DOUBLES
        # A bin or a level holds a pair of sums, and a histogram of up to BATCH bins has four copies.
        cells = 2 * max(self.capacity, most_levels, 4 * (BATCH + PADDING))
        candidates.set(capacity=self.capacity, stride=stride)
        candidates.reserve(
            {"cuts": stride, "tags": stride, "row_cells": most_entries}, mostly_unused=self.quick
        )
        sums = {"left": self.n_planes * stride, "best_left": self.n_planes, "running_sums": self.n_planes}
        candidates.reserve(sums | {"thresholds": stride, "cells": cells}, zeroed=True)

    def new_results(self, n_trees: int) -> dict[str, np.ndarray]:
        """Room for a batch of trees, as the spans of the grower's output."""
        n_nodes = self.most_nodes * n_trees
        n_records = n_nodes if self.keep_splits else self.most_leaves * n_trees
        n_level_ranks = self.table.level_counts.sum() + len(self.categorical)
        return {
            "sizes": np.empty((n_trees, 3), np.int64),
            "nodes": np.empty(n_nodes, TreeNode.dtype),
            "values": np.empty((n_records if self.width > 1 else 0, self.width)),
            "level_ranks": np.empty((n_trees, n_level_ranks), np.int32),
            "counts": np.empty(n_nodes, np.int32),
            "weights": np.empty(n_nodes),
            "impurities": np.empty(n_nodes),
            "numbers": np.empty(n_nodes if self.keep_splits else 0),
        }

    def _categories(self) -> np.ndarray:
        categories = np.zeros(len(self.categorical), growing.CategoryCodes.dtype)
        categories["feature"], categories["codes"] = self.categorical, self.columns["ranks"][self.categorical]
        categories["n_levels"] = self.table.level_counts[self.categorical] + 1
        categories["offset"] = level_offsets(self.table.level_counts)[self.categorical]
        return categories

    def block_capacities(self) -> list[int]:
        """Subtrees are copied as they become a small share of their block, until one fits the cache.

        A copy reads every column, so the fewer columns a node tries, the rarer copies must be.
        The quick search reads less, so it gains less.
        """
        if self.table.sparse or self.settings.max_leaves:
            return []
        row_bytes = int((1 << self.columns["size_shift"]).sum())
        unread_share, spare = len(self.columns) / self.limits["max_features"], 2 if self.quick else 1
        if self.quick and unread_share > _MOST_QUICKLY_UNREAD:
            return []
        step, capacities = math.ceil(6 * spare * math.sqrt(unread_share)), [self.table.n_rows]
        while (
            capacities[-1] * row_bytes > spare * _CACHE_BYTES and capacities[-1] // step > 32 * unread_share
        ):
            capacities.append(capacities[-1] // step)
        return capacities[1:]

    def _blocks(self, grower: Grower) -> np.ndarray:
        """The table with this thread's own categorical columns, then the copies, then an empty block."""
        capacities = [self.table.n_rows, *self.block_capacities()]
        blocks = np.zeros(len(capacities) + 1, growing.RankBlock.dtype)
        for level, capacity in enumerate(capacities):
            columns, own = self.columns, slice(None) if level else self.categorical
            if level or len(self.categorical):
                columns = columns.copy()
                lengths = (capacity << columns["size_shift"][own].astype(np.int64)) + SPARE_BYTES + 1
                ranks = np.empty(lengths.sum(), np.uint8)
                columns["ranks"]["address"][own] = address_of(ranks) + lengths.cumsum() - lengths
                columns["ranks"]["length"][own] = lengths
                grower.keep_alive(columns, ranks)
            blocks[level] = (capacity, (address_of(columns), len(columns)))
        return blocks
