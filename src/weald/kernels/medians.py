"""Absolute error, which needs medians where other criteria need only sums.

The node's rows are linked in order of their target. Taking them out one at a time moves the median only
a step or so, which gives the loss on one side of every cut in one pass.
"""

import numpy as np

from weald.jit.lowering import compiled, exported, inlined
from weald.kernels.candidates import draw_cut, make_room
from weald.kernels.criteria import LEFT_MEDIAN_PLANE, LOSS_PLANE, RIGHT_MEDIAN_PLANE, left_sums, unmarked
from weald.kernels.gathering import find_range
from weald.kernels.layouts.growing import Grower, RankColumn, RankSample
from weald.kernels.node_sums import values
from weald.kernels.row_lists import node_targets
from weald.kernels.sorting import sort_stably

_NEARLY_HALF, _JUST_OVER_HALF = 0.5 - 1e-13, 0.5 + 1e-13  # Fractional weights add up with rounding.


@exported
def summarise(g: Grower) -> None:
    """The payload holds each target's ranks after the targets. Places count from 1, between two sentinels."""
    values(g)
    size, sample, medians, loss = g.whole.size, g.medians.target_ranks, g.medians, 0.0
    sample.size = size
    for output in range(g.data.width):
        observed = node_targets(g, output)
        for j in range(size):
            sample.ranks[j] = int(node_targets(g, g.data.width + output)[j])
        find_range(sample)
        sort_stably(g.sorter, sample.ranks, size, sample.low, sample.high)
        first = output * (size + 2)
        targets, weights = medians.targets[first:], medians.weights[first:]
        middle, before = 1, 0.0
        for place in range(1, size + 1):
            j = g.sorter.order[place - 1]
            medians.places[first + j] = place
            targets[place], weights[place] = observed[j], unmarked(g.node.payload[j], g.data.rounder)
        while middle < size and before + weights[middle] < g.node.weight * _NEARLY_HALF:
            middle, before = middle + 1, before + weights[middle]
        tied = middle < size and before + weights[middle] <= g.node.weight * _JUST_OVER_HALF
        median = g.node.means[output] = (targets[middle] + targets[middle + tied]) / 2
        for place in range(1, size + 1):
            targets[place] -= median
            loss += weights[place] * abs(targets[place])
    g.node.impurity = loss / (g.node.weight * g.data.n_outputs)


@compiled
def _shrink(g: Grower, output: int, at: int, from_left: bool) -> None:
    """Remove rows from one end of the column's order, noting the loss and median of those that remain."""
    size, medians, order = g.whole.size, g.medians, g.sorter.order
    first = output * (size + 2)
    targets, weights, places = medians.targets[first:], medians.weights[first:], medians.places[first:]
    following, preceding = medians.next, medians.previous
    losses = left_sums(g, LOSS_PLANE)[at:]
    found = left_sums(g, RIGHT_MEDIAN_PLANE if from_left else LEFT_MEDIAN_PLANE)[at:]
    weight, weighted = g.node.weight, 0.0
    for place in range(1, size + 1):
        following[place], preceding[place] = place + 1, place - 1
        weighted += weights[place] * targets[place]
    middle, weight_before, weighted_before = 1, 0.0, 0.0
    for removed in range(size - 1):
        cut = removed if from_left else size - 2 - removed
        place = places[order[cut if from_left else cut + 1]]
        lost = weights[place] * (place < middle)
        weight_before, weighted_before = weight_before - lost, weighted_before - lost * targets[place]
        weight, weighted = weight - weights[place], weighted - weights[place] * targets[place]
        following[preceding[place]], preceding[following[place]] = following[place], preceding[place]
        middle = following[place] if place == middle else middle
        while middle > size or (weight_before >= weight * _NEARLY_HALF and preceding[middle] > 0):
            middle = preceding[middle]
            weight_before -= weights[middle]
            weighted_before -= weights[middle] * targets[middle]
        while weight_before + weights[middle] < weight * _NEARLY_HALF and following[middle] <= size:
            weight_before += weights[middle]
            weighted_before += weights[middle] * targets[middle]
            middle = following[middle]
        losses[cut] += weighted - 2 * weighted_before + targets[middle] * (2 * weight_before - weight)
        if g.settings.monotonic:
            tied = weight_before + weights[middle] <= weight * _JUST_OVER_HALF and following[middle] <= size
            upper = following[middle] if tied else middle
            found[cut] = g.node.means[0] + (targets[middle] + targets[upper]) / 2


@compiled
def _add_sorted(g: Grower, sample: RankSample, tag: int, only_cut: int) -> int:
    """Add a candidate between each two rows in the column's order. Those that are no cut lose infinitely."""
    size, ranks, order = sample.size, sample.ranks, g.sorter.order
    sort_stably(g.sorter, ranks, size, sample.low, sample.high)
    at, tally = make_room(g, size), 0.0
    for cut in range(size - 1):
        rank, next_rank = ranks[order[cut]], ranks[order[cut + 1]]
        allowed = rank < next_rank if only_cut < 0 else rank <= only_cut < next_rank
        tally += g.node.payload[order[cut]]
        left_sums(g, g.node.count_plane)[at + cut] = cut + 1
        left_sums(g, 0)[at + cut] = tally  # With marks, the count plane is plane 0 and this replaces it.
        left_sums(g, LOSS_PLANE)[at + cut] = 0.0 if allowed else np.inf
        g.candidates.cuts[at + cut], g.candidates.tags[at + cut] = rank, tag
    for output in range(g.data.width):
        _shrink(g, output, at, True)
        _shrink(g, output, at, False)
    g.candidates.count = at + size - 1
    return at


@inlined
def propose_best_medians(g: Grower, column: RankColumn, sample: RankSample, tag: int) -> None:
    _add_sorted(g, sample, tag, -1)


@inlined
def propose_drawn_medians(g: Grower, column: RankColumn, sample: RankSample, tag: int) -> None:
    cut, threshold = draw_cut(g, column, sample, tag, 0)
    for at in range(_add_sorted(g, sample, tag, cut), g.candidates.count):
        g.candidates.thresholds[at] = threshold
