"""Meinshausen's (2006) weights: each tree shares one vote among the training rows in a new row's leaf."""

from weald.jit.lowering import bit_count, compiled, exported, inlined
from weald.jit.structs import Floats, Ints
from weald.kernels.layouts.walks import WORD_SHIFT, LeafGrouping, QuantilePooling
from weald.kernels.sorting import last_at_most

_VOTERS_PER_BISECTION = 24  # Of one leaf: counting so many takes as long.
_BIT = (1 << WORD_SHIFT) - 1
_SHORTFALL = 1.0 - 1e-12  # A sum of votes that misses a share by rounding alone has reached it.


@exported
def group_rows(job: LeafGrouping) -> None:
    """A counting sort, filled from the back, which turns each leaf's end into its start."""
    leaves, starts, n_rows = job.leaves, job.starts, len(job.leaves)
    for row in range(n_rows):
        starts[leaves[row]] += 1
        job.totals[leaves[row]] += job.weights[row]
    for node in range(1, len(starts)):
        starts[node] += starts[node - 1]
    for row in range(n_rows - 1, -1, -1):
        starts[leaves[row]] -= 1
        job.members[starts[leaves[row]]] = row
    for node in range(len(starts) - 1 if len(job.running) else 0):
        weight = 0.0
        for place in range(starts[node], starts[node + 1]):
            weight = job.running[place] = weight + job.weights[job.members[place]]


@inlined
def _list_voters(job: QuantilePooling, leaves: Ints) -> int:
    """Returns their number. No branch depends on what is read, so the cache misses of all trees overlap."""
    n_voters = 0
    for tree in range(len(job.roots)):
        node, members = job.roots[tree] + leaves[tree], job.members[tree * len(job.targets) :]
        first, count = job.starts[node], job.starts[node + 1] - job.starts[node]
        # A leaf of equal targets can be enormous, and one of its rows can stand for all.
        is_pure = job.targets[members[first]] == job.targets[members[first + count - 1]]
        job.firsts[tree], job.counts[tree] = tree * len(job.targets) + first, count - is_pure * (count - 1)
        job.leaf_weights[tree], n_voters = job.totals[node], n_voters + job.counts[tree]
    return n_voters


@inlined
def _cast_votes(job: QuantilePooling) -> None:
    votes, voted, voted_words, weights = job.votes, job.voted, job.voted_words, job.weights
    for tree in range(len(job.roots)):
        members, count = job.members[job.firsts[tree] :], job.counts[tree]
        total = weights[members[0]] if count == 1 else job.leaf_weights[tree]
        for place in range(count):
            row = members[place]
            word = row >> WORD_SHIFT
            votes[row] += weights[row] / total
            voted[word] |= 1 << (row & _BIT)
            voted_words[word >> WORD_SHIFT] |= 1 << (word & _BIT)


@inlined
def _lowest_bit(bits: int) -> int:
    return bit_count((bits - 1) & ~bits)


@inlined
def _count_votes(job: QuantilePooling, found: Floats) -> None:
    """The bitmaps lead through the rows that have votes in the order of their targets, without a sort."""
    votes, voted, voted_words, shares = job.votes, job.voted, job.voted_words, job.shares
    n_votes, counted, done, row = len(job.roots) * _SHORTFALL, 0.0, 0, 0
    for group in range(len(voted_words)):
        words, voted_words[group] = voted_words[group], 0
        while words:
            word = (group << WORD_SHIFT) + _lowest_bit(words)
            bits, voted[word], words = voted[word], 0, words & (words - 1)
            while bits:
                row, bits = (word << WORD_SHIFT) + _lowest_bit(bits), bits & (bits - 1)
                counted, votes[row] = counted + votes[row], 0.0
                while done < len(shares) and counted >= shares[done] * n_votes:
                    found[done] = job.targets[row]
                    done += 1
    for rest in range(done, len(shares)):
        found[rest] = job.targets[row]


@inlined
def _vote_of_first(job: QuantilePooling, tree: int, count: int) -> float:
    """The share of a tree's vote that so many of its leaf's first rows have."""
    if not (count and len(job.running)):
        return count / job.counts[tree]
    running = job.running[job.firsts[tree] :]
    return running[count - 1] / running[job.counts[tree] - 1]


@inlined
def _place_in_leaf(job: QuantilePooling, tree: int, share: float) -> int:
    """Of the first row at which one leaf's own rows reach a share."""
    first, count = job.firsts[tree], job.counts[tree]
    if not len(job.running):
        whole = int(share * count)
        return max(whole - (whole == share * count), 0)
    weight = share * job.running[first + count - 1]
    place = last_at_most(job.running, first, count, weight)
    return place - first + (job.running[place] < weight)


@compiled
def _bisect(job: QuantilePooling, share: float) -> int:
    """The first row at which the votes reach a share. Each leaf's part that is in doubt narrows too."""
    fewest, most, middles, n_trees = job.fewest, job.most, job.middles, len(job.roots)
    low, high = len(job.targets), 0
    for tree in range(n_trees):  # It lies among the leaves' own quantiles.
        own = job.members[job.firsts[tree] + _place_in_leaf(job, tree, share * _SHORTFALL)]
        fewest[tree], most[tree], low, high = 0, job.counts[tree], min(low, own), max(high, own)
    while low < high:
        row, counted = (low + high) >> 1, 0.0
        for tree in range(n_trees):
            # One past the last member up to this row. What lies before the part in doubt is not read.
            first = job.firsts[tree] - 1
            middles[tree] = (
                last_at_most(job.members, first + fewest[tree], most[tree] - fewest[tree] + 1, row) - first
            )
            counted += _vote_of_first(job, tree, middles[tree])
        if counted > 0 and counted >= share * (n_trees * _SHORTFALL):
            high, most, middles = row, middles, most
        else:
            low, fewest, middles = row + 1, middles, fewest
    return low


@exported
def pool(job: QuantilePooling) -> None:
    """Large leaves, which rows with equal features make, are bisected and not read whole."""
    n_trees, n_shares = len(job.roots), len(job.shares)
    for row in range(len(job.leaves) // n_trees):
        found, n_voters = job.found[row * n_shares :], _list_voters(job, job.leaves[row * n_trees :])
        if n_voters + len(job.voted_words) // 8 > _VOTERS_PER_BISECTION * n_trees * n_shares:
            for index in range(n_shares):
                found[index] = job.targets[_bisect(job, job.shares[index])]
        else:
            _cast_votes(job)
            _count_votes(job, found)
