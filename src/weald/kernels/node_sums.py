"""Kernels that sum up a node: its planes, their totals, its value and its impurity."""

from weald.jit.cross_lane import count_true, interleave, total
from weald.jit.lanes import LANES, LOG_TWO, Lanes, counting_from, load, splat, store, where, x_log_x
from weald.jit.lowering import compiled, exported, inlined
from weald.jit.structs import Floats
from weald.kernels.criteria import unmarked
from weald.kernels.layouts.growing import Grower
from weald.kernels.row_lists import node_targets


@inlined
def _add_run(g: Grower, first: int, length: int, offset: int) -> None:
    run = g.whole.runs[g.node.n_runs]
    run.first, run.length, run.offset = first, length, offset
    g.node.n_runs += 1


@inlined
def _store_pairs(pairs: Floats, j: int, evens: Lanes, odds: Lanes) -> None:
    front, back = interleave(evens, odds)
    store(pairs, 2 * j, front)
    store(pairs, 2 * j + LANES, back)


@compiled
def _count_in_own_plane(g: Grower) -> None:
    size, last = g.whole.size, g.whole.runs[g.node.n_runs - 1]
    offset, g.node.count_plane = last.offset + 2 * last.length, 2 * g.node.n_runs
    g.node.totals[g.node.count_plane], g.node.totals[g.node.count_plane + 1] = size, 0.0
    for j in range(size):
        g.whole.pairs[offset + 2 * j], g.whole.pairs[offset + 2 * j + 1] = 1.0, 0.0
    _add_run(g, 0, size, offset)


@compiled
def _add_target_plane(g: Grower, target: int, plane: int, squared: bool) -> float:
    """Add a further plane, of one target or its square, and return the target's sum of squares."""
    size, tallies, targets = g.whole.size, g.node.payload, node_targets(g, target)
    offset = (plane >> 1) * 2 * size
    if plane & 1 == 0:
        _add_run(g, 0, size, offset)
        g.node.totals[plane + 1] = 0.0
    origin = targets[0] if g.data.centred else 0.0
    weighted = squares = 0.0
    for j in range(size):
        term = unmarked(tallies[j], g.data.rounder) * (targets[j] - origin)
        square = term * (targets[j] - origin)
        weighted, squares = weighted + term, squares + square
        g.whole.pairs[offset + 2 * j + 1] = 0.0
        g.whole.pairs[offset + 2 * j + (plane & 1)] = square if squared else term
        g.node.pure &= targets[j] == targets[0]
    g.node.totals[plane] = squares if squared else weighted
    g.node.means[target] = origin + weighted / g.node.weight
    return squares - weighted * weighted / g.node.weight


@inlined
def _sum_first_target(g: Grower, with_planes: bool = True) -> float:
    """Plane 0 is the tally and plane 1 the first target. Returns that target's sum of squares.

    Targets are measured from the first row's, which keeps their differences exact however far they
    lie from zero, and makes a pure node's mean exactly that value.
    """
    size, tallies, targets, pairs = g.whole.size, g.node.payload, node_targets(g, 0), g.whole.pairs
    first, rounder = targets[0], g.data.rounder
    origin = first if g.data.centred else 0.0
    tally = weighted = squares = splat(0.0)
    n_different = 0
    for j in range(0, size, LANES):
        inside = counting_from(j) < size
        row_tally, target = where(inside, load(tallies, j), 0.0), where(inside, load(targets, j), first)
        term = unmarked(row_tally, rounder) * (target - origin)
        if with_planes:
            _store_pairs(pairs, j, row_tally, term)
        tally, weighted, squares = tally + row_tally, weighted + term, squares + term * (target - origin)
        n_different += count_true(target != first)
    weight, target_sum = unmarked(total(tally), rounder), total(weighted)
    g.node.totals[0], g.node.totals[1] = total(tally), target_sum
    g.node.weight, g.node.origin, g.node.pure = weight, origin, n_different == 0
    g.node.means[0] = origin + target_sum / weight if n_different else first
    g.node.n_runs = 0
    _add_run(g, 0, size, 0)
    return total(squares) - target_sum * target_sum / weight


@exported
def values(g: Grower) -> None:
    """For squared error, and for Gini on several outputs, whose targets are one-hot."""
    squares = _sum_first_target(g)
    for target in range(1, g.data.width):
        squares += _add_target_plane(g, target, target + 1, False)
    g.node.n_planes = g.data.width + 1
    g.node.impurity = max(squares, 0.0) / (g.node.weight * g.data.n_outputs)
    if not g.data.marked:
        _count_in_own_plane(g)


@exported
def values_without_planes(g: Grower) -> None:
    """One target, for the quick search."""
    g.node.impurity, g.node.n_planes = max(_sum_first_target(g, False), 0.0) / g.node.weight, 2


@exported
def deviations(g: Grower) -> None:
    """One target, and its square as plane 2."""
    g.node.impurity = max(_sum_first_target(g), 0.0) / g.node.weight
    _add_target_plane(g, 0, 2, True)
    g.node.n_planes = 2
    if not g.data.marked:
        _count_in_own_plane(g)


@exported
def counts(g: Grower) -> None:
    """Impurity is half the Poisson deviance."""
    values(g)
    size, deviance = g.whole.size, splat(0.0)
    for target in range(g.data.width):
        mean = g.node.means[target]
        if mean > 0:
            for j in range(0, size, LANES):
                observed = load(node_targets(g, target), j)
                term = unmarked(load(g.node.payload, j), g.data.rounder) * mean * x_log_x(observed / mean)
                deviance += where(counting_from(j) < size, term, 0.0)
    g.node.impurity = max(total(deviance), 0.0) / (g.node.weight * g.data.n_outputs)


@inlined
def _sum_classes(g: Grower, with_planes: bool) -> None:
    """A plane for each class present, holding its rows' tallies. Impurity is Gini's."""
    size, tallies, labels, pairs = g.whole.size, g.node.payload, node_targets(g, 0), g.whole.pairs
    plane = j = g.node.n_runs = 0
    weight = squares = 0.0
    while j < size:
        label, odd, tally = labels[j], plane & 1, splat(0.0)
        if not odd:
            _add_run(g, j, 0, 2 * j)
        while True:
            same = (load(labels, j) == label) & (counting_from(j) < size)
            row_tally = where(same, load(tallies, j), 0.0)
            if with_planes:
                _store_pairs(pairs, j, row_tally * (1 - odd), row_tally * odd)
            tally += row_tally
            if count_true(same) < LANES:
                break
            j += LANES
        j += count_true(same)
        run = g.whole.runs[plane >> 1]
        run.length = j - run.first
        g.node.classes[plane], g.node.totals[plane], g.node.totals[plane + 1] = int(label), total(tally), 0.0
        class_weight = unmarked(total(tally), g.data.rounder)
        weight, squares = weight + class_weight, squares + class_weight * class_weight
        plane += 1
    g.node.n_planes, g.node.weight, g.node.pure = plane, weight, plane == 1
    g.node.impurity = 1.0 - squares / (weight * weight)
    # The second class's share, if there are two.
    g.node.means[0] = g.node.classes[plane - 1] * class_weight / weight


@exported
def classes(g: Grower) -> None:
    _sum_classes(g, True)
    if not g.data.marked:
        _count_in_own_plane(g)


@exported
def classes_without_planes(g: Grower) -> None:
    _sum_classes(g, False)


@inlined
def _set_entropy(g: Grower, first_plane: int, rounder: float) -> None:
    nats = splat(0.0)
    for plane in range(first_plane, g.node.n_planes, LANES):
        share = unmarked(load(g.node.totals, plane), rounder) / g.node.weight
        nats -= where(counting_from(plane) < g.node.n_planes, x_log_x(share), 0.0)
    g.node.impurity = total(nats) / (LOG_TWO * g.data.n_outputs)


@exported
def class_entropy(g: Grower) -> None:
    classes(g)
    _set_entropy(g, 0, g.data.rounder)


@exported
def one_hot_entropy(g: Grower) -> None:
    values(g)
    _set_entropy(g, 1, 0.0)
