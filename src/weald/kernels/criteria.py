"""Kernels that score a batch of candidates and keep the best.

A criterion is a function from the planes' sums on the left to a gain: the node's weight times its
impurity, less the same for its children. Limits and constraints are applied here once for all of them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from weald.jit import lanes
from weald.jit.cross_lane import lane, largest, smallest
from weald.jit.lanes import LANES, Lanes, counting_from, load, log_lanes, splat, where, x_log_x
from weald.jit.lowering import exported, inlined
from weald.jit.structs import Floats, Kernel
from weald.kernels.layouts.growing import FALLING, RISING, ROW_MARK, Grower

LOSS_PLANE, LEFT_MEDIAN_PLANE, RIGHT_MEDIAN_PLANE = 1, 3, 5  # Tallies and counts are in even planes.
_ROUNDING = 1e-14  # A difference of sums that is this small a share of them may really be zero.
_NO_CANDIDATE = 2**31 - 1


@inlined
def unmarked(tally: Any, rounder: float) -> Any:
    return (tally + rounder) - rounder


@inlined
def left_sums(g: Grower, plane: int) -> Floats:
    """One plane's sum on the left of each candidate."""
    return g.candidates.left[plane * g.candidates.stride :]


@inlined
def _sums(g: Grower, at: int, plane: int, by_class: bool) -> tuple[Lanes, float]:
    """A plane's sums on the left of each candidate, and in the whole node."""
    left, whole = load(left_sums(g, plane), at), g.node.totals[plane]
    if by_class:
        return unmarked(left, g.data.rounder), unmarked(whole, g.data.rounder)
    return left, whole


@inlined
def _squares(g: Grower, at: int, weight: Lanes, count: Lanes, by_class: bool) -> Lanes:
    """With sums L of S and weights w of W, the squared error falls by (L W - S w)^2 / (w (W - w) W)."""
    first = 0 if by_class else 1  # Otherwise plane 0 is the tally.
    left, whole = _sums(g, at, first, by_class)
    excess = left * g.node.weight - whole * weight
    squares = excess * excess
    for plane in range(first + 1, g.node.n_planes):
        left, whole = _sums(g, at, plane, by_class)
        excess = left * g.node.weight - whole * weight
        squares += excess * excess
    return squares / (weight * (g.node.weight - weight) * (g.node.weight * g.data.n_outputs))


@inlined
def _entropy(g: Grower, at: int, weight: Lanes, count: Lanes, by_class: bool) -> Lanes:
    nats = (x_log_x(weight) + x_log_x(g.node.weight - weight)) * g.data.n_outputs
    for plane in range(0 if by_class else 1, g.node.n_planes):
        left, whole = _sums(g, at, plane, by_class)
        nats -= x_log_x(left) + x_log_x(whole - left)
    return g.node.weight * g.node.impurity - nats * (1.0 / (lanes.LOG_TWO * g.data.n_outputs))


@inlined
def _poisson(g: Grower, at: int, weight: Lanes, count: Lanes, by_class: bool) -> Lanes:
    gain = splat(0.0)
    for plane in range(1, g.node.n_planes):
        left, whole = _sums(g, at, plane, by_class)
        right, mean = whole - left, whole / g.node.weight
        term = left * log_lanes(left / (weight * mean))
        term += right * log_lanes(right / ((g.node.weight - weight) * mean))
        # A mean of zero has no finite deviance on new rows.
        gain += where((left > whole * _ROUNDING) & (right > whole * _ROUNDING), term, -np.inf)
    return gain / g.data.n_outputs


@inlined
def _deviation(squares: Lanes, linear: Lanes, weight: Lanes, count: Lanes) -> Lanes:
    variance = (squares - linear * linear / weight) / weight * count / (count - 1.0)
    return where((count > 1.0) & (variance > 0.0), lanes.square_root(variance), 0.0)


@inlined
def _deviations(g: Grower, at: int, weight: Lanes, count: Lanes, by_class: bool) -> Lanes:
    """Minus the sum of the children's sample standard deviations. It ranks cuts, but is no decrease."""
    (linear, all_linear), (squares, all_squares) = _sums(g, at, 1, by_class), _sums(g, at, 2, by_class)
    right_weight, right_count = g.node.weight - weight, g.whole.size - count
    right = _deviation(all_squares - squares, all_linear - linear, right_weight, right_count)
    return 0.0 - _deviation(squares, linear, weight, count) - right


@inlined
def _absolute(g: Grower, at: int, weight: Lanes, count: Lanes, by_class: bool) -> Lanes:
    return g.node.weight * g.node.impurity - load(left_sums(g, LOSS_PLANE), at) / g.data.n_outputs


@inlined
def _means(g: Grower, at: int, weight: Lanes, by_class: bool) -> tuple[Lanes, Lanes]:
    left, whole = _sums(g, at, 1, by_class)
    return g.node.origin + left / weight, g.node.origin + (whole - left) / (g.node.weight - weight)


@inlined
def _medians(g: Grower, at: int, weight: Lanes, by_class: bool) -> tuple[Lanes, Lanes]:
    return load(left_sums(g, LEFT_MEDIAN_PLANE), at), load(left_sums(g, RIGHT_MEDIAN_PLANE), at)


@inlined
def _left_size(g: Grower, at: int, by_class: bool) -> tuple[Lanes, Lanes]:
    """The weight and the number of rows on the left of each candidate."""
    tally = load(left_sums(g, 0), at)
    if by_class:
        for plane in range(1, g.node.n_planes):
            tally += load(left_sums(g, plane), at)
    if g.data.marked:
        weight = unmarked(tally, g.data.rounder)
        return weight, (tally - weight) * (1 / ROW_MARK)
    return tally, load(left_sums(g, g.node.count_plane), at)


@inlined
def _is_monotonic(g: Grower, at: int, left: Lanes, right: Lanes) -> Lanes:
    direction = load(g.candidates.tags, at) & (RISING | FALLING)
    ordered = ((direction == RISING) & (left <= right)) | ((direction == FALLING) & (left >= right))
    floor, ceiling = g.current.floor, g.current.ceiling
    bounded = (left >= floor) & (left <= ceiling) & (right >= floor) & (right <= ceiling)
    return (direction == 0) | (ordered & bounded)


def _picker(gain_of: Callable[..., Lanes], by_class: bool = False, values_of: Any = _means) -> Kernel:
    @exported
    def pick(g: Grower) -> None:
        current, n_candidates = g.current, g.candidates.count
        least_rows, most_rows = float(g.settings.min_leaf), float(current.size - g.settings.min_leaf)
        least_weight = max(g.settings.min_weight_share * g.tree.root_weight, g.node.weight * _ROUNDING)
        top, top_at = splat(current.gain), splat(_NO_CANDIDATE)
        for at in range(0, n_candidates, LANES):
            weight, count = _left_size(g, at, by_class)
            gain = gain_of(g, at, weight, count, by_class)
            allowed = (counting_from(at) < n_candidates) & (count >= least_rows) & (count <= most_rows)
            allowed &= (weight >= least_weight) & (g.node.weight - weight >= least_weight)
            if g.settings.monotonic:
                left, right = values_of(g, at, weight, by_class)
                allowed &= _is_monotonic(g, at, left, right)
            gain = where(allowed, gain, -np.inf)
            top, top_at = lanes.greater(top, gain), where(gain > top, counting_from(at), top_at)
        g.candidates.count = 0
        best = smallest(where(top == largest(top), top_at, _NO_CANDIDATE))
        if best == _NO_CANDIDATE:
            return
        current.gain, current.tag = largest(top), g.candidates.tags[best]
        current.cut, current.threshold = g.candidates.cuts[best], g.candidates.thresholds[best]
        weight, count = _left_size(g, best, by_class)
        current.n_left = int(lane(count, 0))
        if g.candidates.binned:
            for plane in range(2 * g.node.n_runs):
                g.candidates.best_left[plane] = left_sums(g, plane)[best]
        if g.settings.monotonic:
            left, right = values_of(g, best, weight, by_class)
            current.middle_value = lane(left + right, 0) / 2

    return pick


squared_error = _picker(_squares)
gini = _picker(_squares, by_class=True)
entropy = _picker(_entropy, by_class=True)
one_hot_entropy = _picker(_entropy)
poisson = _picker(_poisson)
deviations = _picker(_deviations)
absolute_error = _picker(_absolute, values_of=_medians)
