"""Path-dependent Shapley values of a tree, by quadrature.

Let each player be known with chance t. On the way to a leaf, a player whose edges keep the share z of the
training weight contributes the factor F = z (1 - t) + o t, where o is 1 if the row takes all those edges
and 0 otherwise. The tree's expected value is the sum over leaves of value * product of factors, and a
player's Shapley value is the integral over t of the same sum with each term multiplied by (o - z) / F.
That is a polynomial, so Gauss-Legendre quadrature is exact, and nothing subtracts large numbers.

A player's later edges replace its z and o. So each edge is credited with the sum over the leaves below it
times the *change* in (o - z) / F, and one pass over the nodes serves all the players. This is the family
of Linear TreeSHAP. Rows lie in the vector lanes.
"""

from weald.jit.lanes import LANES, load, splat, store, where
from weald.jit.lowering import exported, inlined
from weald.kernels.layouts.tree_jobs import Attribution, TreeExtent
from weald.kernels.routing import feature_of, goes_left, is_leaf, is_split


@exported
def measure(job: TreeExtent) -> None:
    nodes, path, uses, depth, n_players = job.nodes, job.path, job.uses, 0, 0
    path[0] = job.depth = job.most_players = 0
    while True:
        while is_split(nodes[path[depth]].test):
            player = job.players[feature_of(nodes[path[depth]].test)]
            n_players += uses[player] == 0
            uses[player] += 1
            path[depth + 1] = nodes[path[depth]].left
            depth += 1
        job.depth, job.most_players = max(job.depth, depth), max(job.most_players, n_players)
        while depth and path[depth] != nodes[path[depth - 1]].left:
            depth -= 1
            player = job.players[feature_of(nodes[path[depth]].test)]
            uses[player] -= 1
            n_players -= uses[player] == 0
        if not depth:
            return
        path[depth] += 1


@inlined
def _enter(job: Attribution, depth: int, side: int, first: int, size: int) -> None:
    """Go to one child of the node above this depth, and work out the rows' products there."""
    edge, parent = job.edges[depth], job.nodes[job.edges[depth - 1].node]
    feature, n_points, padded, block = feature_of(parent.test), job.n_points, len(job.points), job.block
    edge.node, edge.player = parent.left + side, job.players[feature]
    edge.earlier, job.latest[edge.player] = job.latest[edge.player], depth
    both = job.weights[parent.left] + job.weights[parent.left + 1]
    share = job.weights[edge.node] / both if both else 0.5
    edge.share = job.edges[edge.earlier].share * share

    factors, inverses = job.factors, job.inverses
    for at in range(0, padded, LANES):
        known, before = load(job.points, at), load(inverses, edge.earlier * padded + at)
        unknown = edge.share * (1.0 - known)
        store(inverses, depth * padded + at, 1.0 / (unknown + known))
        store(factors, at, (unknown + known) * before)
        store(factors, padded + at, unknown * before)

    cells, threshold = job.cells[job.places[feature] * job.n_rows + first :], parent.number
    followed, follows = job.follows[edge.earlier * block :], job.follows[depth * block :]
    above, products = job.products[(depth - 1) * block * n_points :], job.products[depth * block * n_points :]
    test, if_left, if_right = splat(parent.test), 1.0 - side, 1.0 * side
    for row in range(0, size, LANES):
        value, so_far = load(cells, row), load(followed, row)
        still = so_far * where(goes_left(threshold, test, value), if_left, if_right)
        store(follows, row, still)
        for point in range(n_points):
            at = row * n_points + point * LANES
            factor = where(still > 0.0, factors[point], where(so_far > 0.0, factors[padded + point], share))
            store(products, at, load(above, at) * factor)


@inlined
def _credit(
    job: Attribution, depth: int, output: int, value: float, at_leaf: bool, first: int, size: int
) -> None:
    """Pay the edge's player for one output, and add the node's sums to its parent's."""
    edge, n_points, padded, block = job.edges[depth], job.n_points, len(job.points), job.block
    own, credits = depth * job.width + output, job.credits
    terms = job.products[depth * block * n_points :] if at_leaf else job.sums[own * block * n_points :]
    above, adds = job.sums[(own - job.width) * block * n_points :], job.filled[own - job.width]
    followed, follows = job.follows[edge.earlier * block :], job.follows[depth * block :]
    results = job.results[(edge.player * job.width + output) * job.n_rows + first :]
    for row in range(0, size, LANES):
        still, credit = load(follows, row) > 0.0, splat(0.0)
        for point in range(n_points):
            at = row * n_points + point * LANES
            term = load(terms, at) * value if at_leaf else load(terms, at)
            credit += term * where(still, credits[point], credits[padded + point])
            store(above, at, load(above, at) + term if adds else term)
        store(results, row, load(results, row) + credit * load(followed, row))
    job.filled[own - job.width] = 1


@inlined
def _leave(job: Attribution, depth: int, first: int, size: int) -> None:
    edge, padded, width = job.edges[depth], len(job.points), job.width
    node, share_before = job.nodes[edge.node], job.edges[edge.earlier].share
    for at in range(0, padded, LANES):
        mass = load(job.masses, at)
        before = (1.0 - share_before) * load(job.inverses, edge.earlier * padded + at)
        store(job.credits, at, mass * ((1.0 - edge.share) * load(job.inverses, depth * padded + at) - before))
        store(job.credits, padded + at, mass * (1.0 / (load(job.points, at) - 1.0) - before))
    # Most subtrees hold few of the classes, and the others cost nothing.
    for output in range(width):
        if is_leaf(node.test):
            value = node.number if width == 1 else job.values[int(node.number) * width + output]
            if value:
                _credit(job, depth, output, value * job.scale, True, first, size)
        elif job.filled[depth * width + output]:
            _credit(job, depth, output, 1.0, False, first, size)
            job.filled[depth * width + output] = 0
    job.latest[edge.player] = edge.earlier


@exported
def attribute(job: Attribution) -> None:
    nodes, edges = job.nodes, job.edges
    edges[0].node, edges[0].share = 0, 1.0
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
            if is_split(nodes[edges[depth].node].test):
                depth, side = depth + 1, 0
                continue
            side = 0
            while depth and not side:
                _leave(job, depth, first, size)
                side = int(edges[depth].node == nodes[edges[depth - 1].node].left)
                depth -= 1 - side
        first += size
