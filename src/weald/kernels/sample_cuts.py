"""Moves a cut that was found on a sample to where all the node's rows would put it.

A cut that misses a sharp edge leaves a sliver of rows on the wrong side, which later splits scatter. So the
rows near the cut each pull towards the side whose mean is nearer their target, and the strongest pull wins.
"""

from weald.jit.lowering import bit_length, compiled, inlined
from weald.kernels.criteria import unmarked
from weald.kernels.gathering import count_left, pick_between
from weald.kernels.layouts.growing import PULL_BINS, Grower
from weald.kernels.row_lists import node_targets

_NEARBY_ROWS = 6  # Of the sample, on each side.


@inlined
def _reach(g: Grower, direction: int) -> int:
    whole, cut = g.whole, g.quick.cut
    n_left, distance = count_left(whole, cut), (whole.high - whole.low >> 7) + 1
    while whole.low <= cut + direction * distance < whole.high:
        if abs(count_left(whole, cut + direction * distance) - n_left) >= _NEARBY_ROWS:
            return cut + direction * distance
        distance *= 2
    return -1 if direction < 0 else whole.high + (1 << 30)


@compiled
def survey_sample(g: Grower) -> None:
    """Note how far the cut may move, and the pulls. The whole sample has the drawn rows' ranks."""
    quick, ranks, pulls, by_class = g.quick, g.whole.ranks, g.quick.pulls, g.data.by_class
    quick.lowest_cut, quick.highest_cut = _reach(g, -1) + 1, _reach(g, 1) - 1
    n_planes, on_right = g.node.n_planes if by_class else 1, 0.0
    for plane in range(n_planes):
        at = 2 * g.node.classes[plane] if by_class else 0
        pulls[at] = pulls[at + 1] = 0.0
    for j in range(quick.size):
        weight, target, right = quick.weights[j], quick.targets[j], int(ranks[j] > quick.cut)
        if by_class:
            pulls[2 * int(target) + right] += weight
        else:
            pulls[right] += weight * (target - g.node.means[0])
        on_right += weight * right
    quick.even_pull = 0.0
    for plane in range(n_planes):
        at = 2 * g.node.classes[plane] if by_class else 0
        left, right_mean = pulls[at] / (quick.drawn_weight - on_right), pulls[at + 1] / on_right
        pulls[at] = left - right_mean
        quick.even_pull += (left - right_mean) * (left + right_mean) / 2


@inlined
def _pull_left(g: Grower, j: int) -> float:
    """Half of the squared error that a row of the node saves by going left."""
    quick, target = g.quick, node_targets(g, 0)[j]
    pull = quick.pulls[2 * int(target)] if g.data.by_class else quick.pulls[0] * (target - g.node.means[0])
    return unmarked(g.node.payload[j], g.data.rounder) * (pull - quick.even_pull)


@compiled
def settle_cut(g: Grower) -> None:
    """The whole sample has the node's ranks. Each round searches the bins beside the last one's best edge."""
    quick, whole, bins, picked, ranks = g.quick, g.whole, g.quick.bins, g.node.picked, g.node.picked_ranks
    low, high = max(quick.lowest_cut, whole.low), min(quick.highest_cut, whole.high - 1)
    if low >= high:
        return
    count = pick_between(g, low + 1, high)
    while True:
        shift, kept = bit_length((high - low - 1) // PULL_BINS), 0
        for place in range(count):
            j, rank = picked[place], ranks[place]
            picked[kept], ranks[kept] = j, rank
            kept += low < rank <= high
        for place in range(kept):
            bins[ranks[place] - low - 1 >> shift] += _pull_left(g, picked[place])
        pull = strongest = 0.0
        cut, count = low, kept
        for index in range((high - low - 1 >> shift) + 1):
            pull, bins[index] = pull + bins[index], 0.0
            cut = min(low + (index + 1 << shift), high) if pull > strongest else cut
            strongest = max(strongest, pull)
        if not shift:
            break
        low, high = max(cut - (1 << shift), low), min(cut + (1 << shift), high)
    n_left = count_left(whole, cut) if g.settings.min_leaf > 1 else 1
    if min(n_left, whole.size - n_left) >= g.settings.min_leaf:
        quick.cut = cut
