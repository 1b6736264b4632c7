"""The rows that the quick search looks at: all of a small node's, or a sample of a large one's.

Each row becomes a term, which is two or three whole numbers in 32 bits, so that one addition sums them all:

    values    weight times the target's distance from the mean | weight | 1, if rows must be counted
    classes   weight | 1
"""

from math import sqrt

from weald.jit.cross_lane import total
from weald.jit.lanes import LANES, Lanes, counting_from, greater, load, rounded, splat, store, where
from weald.jit.lowering import bit_length, compiled, inlined
from weald.kernels.criteria import unmarked
from weald.kernels.layouts.growing import Grower
from weald.kernels.randomness import advanced, below
from weald.kernels.row_lists import node_targets
from weald.kernels.sorting import last_at_most

_TINY = 1e-290
MOST_COUNTED = 255  # More rows would leave too few bits for the sums.
_MOST_WHOLE = 1023  # Up to here, whole weights are kept as they are, and a row of weight 2 is two rows.


@inlined
def _draw_stratum(g: Grower, first: int, length: int, count: int) -> float:
    """Add a row from each of `count` equal stretches of a range, and return their terms' sum of squares."""
    quick, rows, tallies, targets = g.quick, g.node.rows, g.node.payload, node_targets(g, 0)
    at, state, stands_for, mean = quick.size, g.tree.random, length / count, g.node.means[0]
    drawn_rows, weights, drawn_targets = quick.drawn_rows[at:], quick.weights[at:], quick.targets[at:]
    stretch = (length << 8) // count  # In 256ths of a row.
    for index in range(count):
        state = advanced(state)
        drawn_rows[index] = first + (index * stretch + below(state, min(stretch, 2**31 - 1)) >> 8)
    all_weights, spread, squares = quick.drawn_weight, quick.spread, 0.0
    for index in range(count):  # In a loop of their own, the cache misses overlap.
        j = drawn_rows[index]
        weight, target = unmarked(tallies[j], g.data.rounder) * stands_for, targets[j]
        drawn_rows[index], weights[index], drawn_targets[index] = rows[j], weight, target
        term = weight if g.data.by_class else weight * (target - mean)
        all_weights, spread, squares = all_weights + weight, spread + abs(term), squares + term * term
    quick.size, quick.drawn_weight, quick.spread, g.tree.random = at + count, all_weights, spread, state
    return squares


@compiled
def draw_sample(g: Grower, wanted: int) -> float:
    """Draw about so many rows, and return the impurity that a cut of them would seem to remove by chance.

    Each class gives as many rows as another, so a rare one is seen whole.
    """
    quick, node, size, labels = g.quick, g.node, g.current.size, node_targets(g, 0)
    quick.size, quick.rows, quick.drawn_weight, quick.spread = 0, quick.drawn_rows, 0.0, 0.0
    if not len(g.data.row_order):
        # The node's own impurity counts the outliers that the sample has missed.
        return max(_draw_stratum(g, 0, size, wanted) / (node.weight * node.weight), node.impurity / wanted)
    first, plane, squares = 0, 0, 0.0
    while first < size:
        length = last_at_most(labels, first, size - first, labels[first]) + 1 - first
        own = _draw_stratum(g, first, length, min(length, wanted // node.n_planes + 1))
        if g.data.by_class:
            others = 1.0 - node.totals[plane] / node.weight
            own *= 2.0 * others * others
        first, plane, squares = first + length, plane + 1, squares + own
    return squares / (node.weight * node.weight)


@inlined
def _weights_at(g: Grower, j: int, sampled: bool) -> Lanes:
    return load(g.quick.weights, j) if sampled else unmarked(load(g.node.payload, j), g.data.rounder)


@inlined
def _are_whole(g: Grower, sampled: bool) -> bool:
    return not sampled and g.data.marked and g.node.weight <= _MOST_WHOLE


@inlined
def _weight_scale(g: Grower, sampled: bool, n_bits: int) -> float:
    """Rounding may add 1 for each row, so the sum leaves room for that."""
    weight = g.quick.drawn_weight if sampled else g.node.weight
    return 1.0 if _are_whole(g, sampled) else ((1 << n_bits) - 1 - g.quick.size) / weight


@inlined
def _rounded_up_from_zero(weights: Lanes) -> Lanes:
    return greater(rounded(weights), 1)


@inlined
def pack_values(g: Grower, sampled: bool) -> None:
    quick, size, mean = g.quick, g.quick.size, g.node.means[0]
    targets, terms = quick.targets if sampled else node_targets(g, 0), quick.terms
    count_bits = bit_length(size) if g.settings.min_leaf > 1 and size <= MOST_COUNTED else 0
    weight_bits, whole = (30 - count_bits) >> 1, _are_whole(g, sampled)
    low_bits, weight_scale = weight_bits + count_bits, _weight_scale(g, sampled, weight_bits)
    # No sum of some rows' distances from their mean is above this.
    spread = quick.spread if sampled else g.node.weight * sqrt(g.node.impurity) / 2
    scale = ((1 << (31 - low_bits)) - 1 - (g.node.weight if whole else size)) / (spread + _TINY)
    sums, rounder = splat(0), g.data.rounder if whole else 0.0
    for j in range(0, size, LANES):
        weights, distances = _weights_at(g, j, sampled), unmarked((load(targets, j) - mean) * scale, rounder)
        packed = (rounded(weights * distances) << low_bits) + min(count_bits, 1)
        packed += _rounded_up_from_zero(weights * weight_scale) << count_bits
        store(terms, j, packed)
        sums += where(counting_from(j) < size, packed, 0)
    quick.total, quick.low_bits, quick.count_bits = total(sums), low_bits, count_bits
    quick.weight = (quick.total & ((1 << low_bits) - 1)) >> count_bits
    quick.unit, quick.least_weight = weight_scale / scale, 1
    if g.settings.min_leaf > 1 and not count_bits:  # With a margin, as some rows are heavier than others.
        least_rows = g.settings.min_leaf + 2 * sqrt(g.settings.min_leaf)
        quick.least_weight += int(quick.weight * least_rows / g.current.size)


@inlined
def pack_classes(g: Grower, sampled: bool) -> None:
    quick, size = g.quick, g.quick.size
    labels, terms, classes = quick.targets if sampled else node_targets(g, 0), quick.terms, quick.classes
    count_bits = bit_length(size)
    scale = _weight_scale(g, sampled, 31 - count_bits)
    for j in range(0, size, LANES):
        store(terms, j, (_rounded_up_from_zero(_weights_at(g, j, sampled) * scale) << count_bits) + 1)
        store(classes, j, rounded(load(labels, j)))
    running, class_ends = 0, quick.class_ends
    for j in range(size):
        running += terms[j]
        class_ends[classes[j]] = running
    quick.count_bits, quick.weight, quick.unit = count_bits, running >> count_bits, 1.0
