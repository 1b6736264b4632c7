"""Path-dependent Shapley values of a tree, by quadrature.

Let each player be known with chance t. On the way to a leaf, a player whose steps keep the share z of the
training weight contributes the factor F = z (1 - t) + o t, where o is 1 if the row takes all those steps
and 0 otherwise. The tree's expected value is the sum over leaves of value * product of factors, and a
player's Shapley value is the integral over t of the same sum with each term multiplied by (o - z) / F.
That is a polynomial, so Gauss-Legendre quadrature is exact, and no step subtracts large numbers.

A player's later steps replace its z and o. So each step is credited with the sum over the leaves below it
times the *change* in (o - z) / F, and one pass over the nodes serves all the players. This is the family
of Linear TreeSHAP. Rows lie in the vector lanes.
"""

from weald.jit.lanes import LANES, load, splat, store, where
from weald.jit.lowering import compiled, inlined
from weald.kernels.layouts.tree_jobs import Attribution, TreeExtent


@compiled
def measure(job: TreeExtent) -> None:
    nodes, path, uses, depth, n_players = job.nodes, job.path, job.uses, 0, 0
    path[0] = job.depth = job.most_players = 0
    while True:
        while nodes[path[depth]].test:
            player = job.players[(nodes[path[depth]].test >> 1) - 1]
            n_players += uses[player] == 0
            uses[player] += 1
            path[depth + 1] = nodes[path[depth]].left
            depth += 1
        job.depth, job.most_players = max(job.depth, depth), max(job.most_players, n_players)
        while depth and path[depth] != nodes[path[depth - 1]].left:
            depth -= 1
            player = job.players[(nodes[path[depth]].test >> 1) - 1]
            uses[player] -= 1
            n_players -= uses[player] == 0
        if not depth:
            return
        path[depth] += 1


@inlined
def _enter(job: Attribution, depth: int, side: int, first: int, size: int) -> None:
    """Step to one child of the node above this depth, and work out the rows' products there."""
    step, parent = job.steps[depth], job.nodes[job.steps[depth - 1].node]
    feature, n_points, padded, block = (parent.test >> 1) - 1, job.n_points, len(job.points), job.block
    step.node, step.player = parent.left + side, job.players[feature]
    step.earlier, job.latest[step.player] = job.latest[step.player], depth
    both = job.weights[parent.left] + job.weights[parent.left + 1]
    share = job.weights[step.node] / both if both else 0.5
    step.share = job.steps[step.earlier].share * share

    factors, inverses = job.factors, job.inverses
    for at in range(0, padded, LANES):
        known, before = load(job.points, at), load(inverses, step.earlier * padded + at)
        unknown = step.share * (1.0 - known)
        store(inverses, depth * padded + at, 1.0 / (unknown + known))
        store(factors, at, (unknown + known) * before)
        store(factors, padded + at, unknown * before)

    cells, threshold = job.cells[job.places[feature] * job.n_rows + first :], parent.number
    followed, follows = job.follows[step.earlier * block :], job.follows[depth * block :]
    above, products = job.products[(depth - 1) * block * n_points :], job.products[depth * block * n_points :]
    if_left, if_right = 1.0 - side, 1.0 * side
    if_gap = if_left if parent.test & 1 else if_right
    for row in range(0, size, LANES):
        value, so_far = load(cells, row), load(followed, row)
        still = so_far * where(value <= threshold, if_left, where(value == value, if_right, if_gap))
        store(follows, row, still)
        for point in range(n_points):
            at = row * n_points + point * LANES
            factor = where(still > 0.0, factors[point], where(so_far > 0.0, factors[padded + point], share))
            store(products, at, load(above, at) * factor)


@inlined
def _credit(
    job: Attribution, depth: int, output: int, value: float, is_leaf: bool, first: int, size: int
) -> None:
    """Pay the step's player for one output, and add the node's sums to its parent's."""
    step, n_points, padded, block = job.steps[depth], job.n_points, len(job.points), job.block
    own, factors = depth * job.width + output, job.factors
    terms = job.products[depth * block * n_points :] if is_leaf else job.sums[own * block * n_points :]
    above, adds = job.sums[(own - job.width) * block * n_points :], job.filled[own - job.width]
    followed, follows = job.follows[step.earlier * block :], job.follows[depth * block :]
    results = job.results[(step.player * job.width + output) * job.n_rows + first :]
    for row in range(0, size, LANES):
        still, credit = load(follows, row) > 0.0, splat(0.0)
        for point in range(n_points):
            at = row * n_points + point * LANES
            term = load(terms, at) * value if is_leaf else load(terms, at)
            credit += term * where(still, factors[point], factors[padded + point])
            store(above, at, load(above, at) + term if adds else term)
        store(results, row, load(results, row) + credit * load(followed, row))
    job.filled[own - job.width] = 1


@inlined
def _leave(job: Attribution, depth: int, first: int, size: int) -> None:
    step, padded, width = job.steps[depth], len(job.points), job.width
    node, share_before = job.nodes[step.node], job.steps[step.earlier].share
    for at in range(0, padded, LANES):
        mass, before = (
            load(job.masses, at),
            (1.0 - share_before) * load(job.inverses, step.earlier * padded + at),
        )
        store(job.factors, at, mass * ((1.0 - step.share) * load(job.inverses, depth * padded + at) - before))
        store(job.factors, padded + at, mass * (1.0 / (load(job.points, at) - 1.0) - before))
    # Most subtrees hold few of the classes, and the others cost nothing.
    for output in range(width):
        if not node.test:
            value = node.number if width == 1 else job.values[int(node.number) * width + output]
            if value:
                _credit(job, depth, output, value * job.scale, True, first, size)
        elif job.filled[depth * width + output]:
            _credit(job, depth, output, 1.0, False, first, size)
            job.filled[depth * width + output] = 0
    job.latest[step.player] = step.earlier


@compiled
def attribute(job: Attribution) -> None:
    nodes, steps = job.nodes, job.steps
    steps[0].node, steps[0].share = 0, 1.0
    for at in range(0, job.block * job.n_points, LANES):
        store(job.products, at, 1.0)
    for at in range(0, job.block, LANES):
        store(job.follows, at, 1.0)
    for at in range(0, len(job.points), LANES):
        store(job.inverses, at, 1.0)
    first = 0
    while first < job.n_rows:
        size, depth, side = min(job.block, job.n_rows - first), 1, 0
        for output in range(job.width):
            job.filled[output] = 0
        while depth:
            _enter(job, depth, side, first, size)
            if nodes[steps[depth].node].test:
                depth, side = depth + 1, 0
                continue
            side = 0
            while depth and not side:
                _leave(job, depth, first, size)
                side = int(steps[depth].node == nodes[steps[depth - 1].node].left)
                depth -= 1 - side
        first += size
