"""Rounds of boosting around the one grower.

A round draws rows, favouring those with most to learn, and the grower shapes a tree on them. Then all
rows pass through the tree, and each leaf takes one damped Newton step on the rows that reach it.
"""

import math

from weald.jit.lane_moves import load_each, store_packed
from weald.jit.lanes import LANES, count_true, counting_from, load, splat, store, total
from weald.jit.lowering import compiled, inlined, run
from weald.jit.structs import Floats, Ints, Span
from weald.kernels.gathering import rank_at
from weald.kernels.layouts.grower_state import MEAN_DRAWN_WEIGHT, BoostingJob, RankColumn
from weald.kernels.layouts.nodes import TreeNode
from weald.kernels.randomness import advanced, fraction, scrambled
from weald.kernels.routing import goes_left

_TINY = 1e-200


@inlined
def _dot(first: Floats, second: Floats, length: int) -> float:
    products = splat(0.0)
    for at in range(0, length, LANES):
        products += load(first, at) * load(second, at)
    return total(products)


@compiled
def _find_slopes(chain: BoostingJob) -> None:
    truth, estimates, slopes, curvatures = chain.truth, chain.estimates, chain.slopes, chain.curvatures
    if not chain.are_classes:
        for row in range(len(truth)):
            slopes[row], curvatures[row] = truth[row] - estimates[row], 1.0
    elif chain.width == 1:
        for row in range(len(truth)):
            first = 1.0 / (1.0 + estimates[row])
            slopes[row], curvatures[row] = first + (truth[row] - 1.0), first * first * estimates[row]
    else:
        for row in range(len(truth)):
            shares = estimates[row * chain.stride :]
            slopes[row] = max(1.0 - shares[int(truth[row])], 0.0)
            curvatures[row] = max(1.0 - _dot(shares, shares, chain.stride), 0.0)


@inlined
def _signed_slope(chain: BoostingJob, index: int, row: int) -> float:
    """One random mixture of the classes' slopes shapes a tree about as well as all would, and far sooner."""
    if chain.width == 1:
        return chain.slopes[row]
    mixture, stride = chain.mixtures[index * chain.stride :], chain.stride
    return mixture[int(chain.truth[row])] - _dot(mixture, chain.estimates[row * stride :], stride)


@compiled
def _draw_rows(chain: BoostingJob, index: int) -> None:
    """Give the grower weights and targets whose sums estimate those of the curvatures and the slopes.

    A row's chance grows with both. The weights are whole numbers, which the grower adds up faster.
    """
    weights, slopes, curvatures = chain.weights, chain.slopes, chain.curvatures
    drawn, targets = chain.grower.row_weights, chain.grower.targets
    all_slopes = all_curvatures = _TINY
    for row in range(len(weights)):
        all_slopes += weights[row] * abs(slopes[row])
        all_curvatures += weights[row] * curvatures[row]
    per_slope, per_curvature = chain.draws / (2 * all_slopes), chain.draws / (2 * all_curvatures)
    state, n_drawn = scrambled(~chain.seeds[index]), 0
    for row in range(len(weights)):
        state = advanced(state)
        chance = min(weights[row] * (per_slope * abs(slopes[row]) + per_curvature * curvatures[row]), 1.0)
        chain.rows[n_drawn], drawn[row], targets[row] = row, 0.0, chance
        n_drawn += fraction(state) < chance
    for place in range(n_drawn):
        row = chain.rows[place]
        stands_for = 2 * MEAN_DRAWN_WEIGHT * per_curvature * weights[row] / targets[row]
        drawn[row] = max(int(stands_for * curvatures[row] + 0.5), 1)
        targets[row] = _signed_slope(chain, index, row) * stands_for / drawn[row]
    if not n_drawn:  # The grower needs a row, and makes a single leaf of it.
        drawn[0] = 1.0


@inlined
def _fetch_ranks(chain: BoostingJob, column: RankColumn, rows: Ints) -> None:
    ranks, spelled_out, source, size_shift = chain.ranks, chain.column_ranks, column.ranks, column.size_shift
    store(ranks, len(rows), 0)
    if not len(spelled_out):
        for place in range(len(rows)):
            ranks[place] = rank_at(source, size_shift, rows[place])
        return
    for entry in range(len(column.rows)):
        spelled_out[column.rows[entry]] = rank_at(source, size_shift, entry) - column.zero_rank
    for place in range(len(rows)):
        ranks[place] = spelled_out[rows[place]] + column.zero_rank
    for entry in range(len(column.rows)):
        spelled_out[column.rows[entry]] = 0


@compiled
def _divide(chain: BoostingJob, node: TreeNode, start: int, end: int) -> int:
    """Move the node's rows that go left to the front, in their order, and return where the others start."""
    feature = (node.test >> 1) - 1
    column, rows, spare = chain.columns[feature], chain.rows, chain.spare_rows
    _fetch_ranks(chain, column, rows[start:end])
    if chain.first_levels[feature] >= 0:
        table, ranks = chain.level_ranks[chain.first_levels[feature] :], chain.ranks
        for place in range(end - start):
            ranks[place] = table[ranks[place]]
    number, test, middle, n_right = splat(node.number), splat(node.test), start, 0
    following = load(rows, end)  # Whole vectors are written, so these are overrun.
    for place in range(0, end - start, LANES):
        inside, some = counting_from(place) < end - start, load(rows, start + place)
        left = inside & goes_left(number, test, load_each(column.values, chain.ranks[place:]))
        store_packed(rows, middle, some, left)
        store_packed(spare, n_right, some, inside ^ left)
        middle, n_right = middle + count_true(left), n_right + count_true(inside ^ left)
    for place in range(0, n_right, LANES):
        store(rows, middle + place, load(spare, place))
    store(rows, end, following)
    return middle


@inlined
def _step(chain: BoostingJob, slope: float, curvature: float) -> float:
    step = slope / (max(curvature, 0.0) + chain.damping)
    return chain.rate * min(max(step, -chain.longest_step), chain.longest_step)


@compiled
def _step_one_score(chain: BoostingJob, rows: Ints) -> None:
    weights, slopes, curvatures, estimates = chain.weights, chain.slopes, chain.curvatures, chain.estimates
    slope = curvature = 0.0
    for place in range(len(rows)):
        row = rows[place]
        slope, curvature = slope + weights[row] * slopes[row], curvature + weights[row] * curvatures[row]
    step = chain.steps[0] = _step(chain, slope, curvature)
    factor, addend = (math.exp(step), _TINY) if chain.are_classes else (1.0, step)
    for place in range(len(rows)):
        estimates[rows[place]] = estimates[rows[place]] * factor + addend


@compiled
def _step_classes(chain: BoostingJob, rows: Ints) -> None:
    stride = chain.stride
    slopes, curvatures, factors = chain.sums, chain.sums[stride:], chain.sums[2 * stride :]
    for at in range(0, stride, LANES):
        slope = curvature = splat(0.0)
        for place in range(len(rows)):
            share = load(chain.estimates, rows[place] * stride + at)
            weighted = share * chain.weights[rows[place]]
            slope, curvature = slope - weighted, curvature + weighted * (1.0 - share)
        store(slopes, at, slope)
        store(curvatures, at, curvature)
    for place in range(len(rows)):
        slopes[int(chain.truth[rows[place]])] += chain.weights[rows[place]]
    for label in range(chain.width):
        chain.steps[label] = _step(chain, slopes[label], curvatures[label])
        factors[label] = math.exp(chain.steps[label])
    for place in range(len(rows)):
        shares = chain.estimates[rows[place] * stride :]
        scale = 1.0 / _dot(shares, factors, stride)
        for at in range(0, stride, LANES):
            store(shares, at, load(shares, at) * load(factors, at) * scale + _TINY)


@inlined
def _finish_leaf(chain: BoostingJob, rows: Ints) -> None:
    if chain.width == 1:
        _step_one_score(chain, rows)
    else:
        _step_classes(chain, rows)
    weights, count, cover = chain.weights, 0, 0.0
    for place in range(len(rows)):
        count, cover = count + (weights[rows[place]] > 0), cover + weights[rows[place]]
    chain.counts[0], chain.covers[0] = count, cover
    chain.steps, chain.counts, chain.covers = chain.steps[chain.width :], chain.counts[1:], chain.covers[1:]


@compiled
def _pass_rows(chain: BoostingJob, nodes: Span[TreeNode]) -> None:
    """Children come after their parent, so one sweep divides the rows among the leaves."""
    ranges = chain.ranges
    for row in range(len(chain.truth)):
        chain.rows[row] = row
    ranges[0], ranges[1] = 0, len(chain.truth)
    for index in range(len(nodes)):
        node, start, end = nodes[index], ranges[2 * index], ranges[2 * index + 1]
        if node.test == 0:
            _finish_leaf(chain, chain.rows[start:end])
            continue
        middle, children = _divide(chain, node, start, end), ranges[2 * node.left :]
        children[0], children[1], children[2], children[3] = start, middle, middle, end


@compiled
def add_rounds(chain: BoostingJob) -> None:
    grower, sizes = chain.grower, chain.grower.sizes
    for index in range(len(chain.seeds)):
        _find_slopes(chain)
        _draw_rows(chain, index)
        nodes, chain.level_ranks = grower.nodes, grower.level_ranks
        grower.seeds, grower.sizes = chain.seeds[index : index + 1], sizes[3 * index :]
        run(chain.grow, grower)
        if grower.stop[0]:
            return
        _pass_rows(chain, nodes[: sizes[3 * index]])
