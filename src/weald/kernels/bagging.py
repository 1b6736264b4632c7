"""Which rows a tree is grown on."""

from weald.kernels.layouts.growing import Bag
from weald.kernels.lowering import compiled
from weald.kernels.randomness import advanced, below, fraction, scrambled
from weald.kernels.sorting import last_at_most


@compiled
def draw_bag(bag: Bag) -> None:
    n_units, cumulative, state = bag.n_units, bag.cumulative, scrambled(bag.seed)
    counts = bag.unit_counts if len(bag.groups) else bag.counts
    start = 0 if bag.draws else 1
    for unit in range(n_units):
        counts[unit] = start
    if not bag.replace:
        wanted = bag.draws
        for unit in range(n_units if wanted else 0):
            state = advanced(state)
            counts[unit] = below(state, n_units - unit) < wanted
            wanted -= counts[unit]
    elif len(cumulative):
        for _ in range(bag.draws):
            state = advanced(state)
            counts[last_at_most(cumulative, 0, n_units, fraction(state) * cumulative[n_units])] += 1
    else:
        for _ in range(bag.draws):
            state = advanced(state)
            counts[below(state, n_units)] += 1
    for row in range(len(bag.groups)):
        bag.counts[row] = counts[bag.groups[row]]
