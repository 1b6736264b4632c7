"""Rounds of boosting around the one grower.

A round draws rows, favouring those with most to learn, and the grower grows a tree on them. Then all
rows pass through the tree, and each leaf takes one damped Newton step on the rows that reach it.
"""

from weald.jit.cross_lane import count_true, load_each, store_packed, total
from weald.jit.lanes import LANES, counting_from, exp_of, load, splat, store
from weald.jit.lowering import compiled, exported, inlined, run
from weald.jit.structs import Floats, Ints
from weald.kernels.gathering import rank_at
from weald.kernels.layouts import growing
from weald.kernels.layouts.growing import BoostingJob, GrowerOutput, RankColumn
from weald.kernels.layouts.nodes import TreeNode
from weald.kernels.randomness import advanced, fraction, scrambled
from weald.kernels.routing import feature_of, goes_left, is_leaf

_TINY = 1e-200


@inlined
def _dot(first: Floats, second: Floats, length: int) -> float:
    products = splat(0.0)
    for at in range(0, length, LANES):
        products += load(first, at) * load(second, at)
    return total(products)


@compiled
def _find_gradients(job: BoostingJob) -> None:
    truth, estimates, gradients, hessians = job.truth, job.estimates, job.gradients, job.hessians
    if job.loss == growing.SQUARED_LOSS:
        for row in range(len(truth)):
            gradients[row], hessians[row] = estimates[row] - truth[row], 1.0
    elif job.loss == growing.LOGISTIC_LOSS:
        for row in range(len(truth)):
            first = 1.0 / (1.0 + estimates[row])
            gradients[row], hessians[row] = (1.0 - truth[row]) - first, first * first * estimates[row]
    else:
        for row in range(len(truth)):
            shares = estimates[row * job.stride :]
            gradients[row] = min(shares[int(truth[row])] - 1.0, 0.0)
            hessians[row] = max(1.0 - _dot(shares, shares, job.stride), 0.0)


@inlined
def _negative_gradient(job: BoostingJob, index: int, row: int) -> float:
    """Classes' gradients are mixed at random into one, which finds splits about as well and far sooner."""
    if job.width == 1:
        return -job.gradients[row]
    mixture, stride = job.mixtures[index * job.stride :], job.stride
    return mixture[int(job.truth[row])] - _dot(mixture, job.estimates[row * stride :], stride)


@compiled
def _draw_rows(job: BoostingJob, index: int) -> None:
    """Give the grower weights and weighted targets that estimate the Hessians and negative gradients.

    A row's chance grows with both. The weights are whole numbers, which the grower adds up faster.
    """
    weights, gradients, hessians = job.weights, job.gradients, job.hessians
    drawn, targets = job.grower.data.row_weights, job.grower.data.targets
    all_gradients = all_hessians = _TINY
    for row in range(len(weights)):
        all_gradients += weights[row] * abs(gradients[row])
        all_hessians += weights[row] * hessians[row]
    per_gradient, per_hessian = job.draws / (2 * all_gradients), job.draws / (2 * all_hessians)
    state, n_drawn = scrambled(~job.seeds[index]), 0
    for row in range(len(weights)):
        state = advanced(state)
        chance = min(weights[row] * (per_gradient * abs(gradients[row]) + per_hessian * hessians[row]), 1.0)
        job.drawn_rows[n_drawn], job.chances[n_drawn], drawn[row] = row, chance, 0.0
        n_drawn += fraction(state) < chance
    for place in range(n_drawn):
        row = job.drawn_rows[place]
        stands_for = 2 * growing.MEAN_DRAWN_WEIGHT * per_hessian * weights[row] / job.chances[place]
        drawn[row] = max(int(stands_for * hessians[row] + 0.5), 1)
        targets[row] = _negative_gradient(job, index, row) * stands_for / drawn[row]
    if not n_drawn:  # The grower needs a row, and makes a single leaf of it.
        drawn[0] = 1.0


@inlined
def _fetch_ranks(job: BoostingJob, column: RankColumn, rows: Ints) -> None:
    ranks, dense, source, size_shift = job.ranks, job.column_ranks, column.ranks, column.size_shift
    store(ranks, len(rows), 0)
    if not len(dense):
        for place in range(len(rows)):
            ranks[place] = rank_at(source, size_shift, rows[place])
        return
    for entry in range(len(column.rows)):
        dense[column.rows[entry]] = rank_at(source, size_shift, entry) - column.zero_rank
    for place in range(len(rows)):
        ranks[place] = dense[rows[place]] + column.zero_rank
    for entry in range(len(column.rows)):
        dense[column.rows[entry]] = 0


@compiled
def _partition(job: BoostingJob, node: TreeNode, start: int, end: int) -> int:
    """Move the node's rows that go left to the front, in their order, and return where the others start."""
    feature = feature_of(node.test)
    column, rows, rights = job.columns[feature], job.rows, job.right_rows
    _fetch_ranks(job, column, rows[start:end])
    if job.level_offsets[feature] >= 0:
        table, ranks = job.latest[0].level_ranks[job.level_offsets[feature] :], job.ranks
        for place in range(end - start):
            ranks[place] = table[ranks[place]]
    number, test, middle, n_right = splat(node.number), splat(node.test), start, 0
    following = load(rows, end)  # Whole vectors are written, so these are overrun.
    for place in range(0, end - start, LANES):
        inside, some = counting_from(place) < end - start, load(rows, start + place)
        left = inside & goes_left(number, test, load_each(column.values, job.ranks[place:]))
        store_packed(rows, middle, some, left)
        store_packed(rights, n_right, some, inside ^ left)
        middle, n_right = middle + count_true(left), n_right + count_true(inside ^ left)
    for place in range(0, n_right, LANES):
        store(rows, middle + place, load(rights, place))
    store(rows, end, following)
    return middle


@inlined
def _step(job: BoostingJob, gradient: float, hessian: float) -> float:
    step = (0.0 - gradient) / (max(hessian, 0.0) + job.damping)
    return job.rate * min(max(step, -job.longest_step), job.longest_step)


@compiled
def _step_one_score(job: BoostingJob, rows: Ints) -> float:
    weights, gradients, hessians, estimates = job.weights, job.gradients, job.hessians, job.estimates
    gradient = hessian = 0.0
    for place in range(len(rows)):
        row = rows[place]
        gradient, hessian = gradient + weights[row] * gradients[row], hessian + weights[row] * hessians[row]
    step = _step(job, gradient, hessian)
    factor, addend = (exp_of(step), _TINY) if job.loss == growing.LOGISTIC_LOSS else (1.0, step)
    for place in range(len(rows)):
        estimates[rows[place]] = estimates[rows[place]] * factor + addend
    return step


@compiled
def _step_classes(job: BoostingJob, rows: Ints, steps: Floats) -> None:
    gradients, hessians, factors, stride = job.leaf_gradients, job.leaf_hessians, job.leaf_factors, job.stride
    for at in range(0, stride, LANES):
        gradient = hessian = splat(0.0)
        for place in range(len(rows)):
            share = load(job.estimates, rows[place] * stride + at)
            weighted = share * job.weights[rows[place]]
            gradient, hessian = gradient + weighted, hessian + weighted * (1.0 - share)
        store(gradients, at, gradient)
        store(hessians, at, hessian)
    for place in range(len(rows)):
        gradients[int(job.truth[rows[place]])] -= job.weights[rows[place]]
    for label in range(job.width):
        steps[label] = _step(job, gradients[label], hessians[label])
        factors[label] = exp_of(steps[label])
    for place in range(len(rows)):
        shares = job.estimates[rows[place] * stride :]
        scale = 1.0 / _dot(shares, factors, stride)
        for at in range(0, stride, LANES):
            store(shares, at, load(shares, at) * load(factors, at) * scale + _TINY)


@inlined
def _finish_leaf(job: BoostingJob, tree: GrowerOutput, node: TreeNode, leaf: int, rows: Ints) -> None:
    """Replace what the grower recorded for the drawn rows with the leaf's step on all of its rows."""
    if job.width == 1:
        node.number = _step_one_score(job, rows)
    else:
        _step_classes(job, rows, job.values)
        node.number, job.values = leaf, job.values[job.width :]
        tree.sizes[2] += 1
    weights, count, weight = job.weights, 0, 0.0
    for place in range(len(rows)):
        count, weight = count + (weights[rows[place]] > 0), weight + weights[rows[place]]
    tree.counts[leaf], tree.weights[leaf], tree.impurities[leaf] = count, weight, 0.0


@compiled
def _pass_rows(job: BoostingJob, tree: GrowerOutput) -> None:
    """Children come after their parent, so one sweep divides the rows among the leaves."""
    ranges, n_leaves = job.ranges, 0
    for row in range(len(job.truth)):
        job.rows[row] = row
    ranges[0], ranges[1] = 0, len(job.truth)
    for index in range(tree.sizes[0]):
        node, start, end = tree.nodes[index], ranges[2 * index], ranges[2 * index + 1]
        if is_leaf(node.test):
            _finish_leaf(job, tree, node, n_leaves, job.rows[start:end])
            n_leaves += 1
        else:
            middle, children = _partition(job, node, start, end), ranges[2 * node.left :]
            children[0], children[1], children[2], children[3] = start, middle, middle, end


@exported
def add_rounds(job: BoostingJob) -> None:
    grower = job.grower
    for index in range(len(job.seeds)):
        _find_gradients(job)
        _draw_rows(job, index)
        grower.seeds, job.latest[0] = job.seeds[index : index + 1], grower.output
        run(job.grow, grower)
        if grower.stop[0]:
            return
        _pass_rows(job, job.latest[0])
