"""Meinshausen's (2006) weights: each tree shares one vote among the training rows in a new row's leaf."""

from weald.jit.lowering import bit_count, exported, inlined
from weald.jit.structs import Floats, Ints
from weald.kernels.layouts.walks import WORD_SHIFT, LeafGrouping, QuantilePooling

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


@inlined
def _list_voters(job: QuantilePooling, leaves: Ints) -> None:
    """No branch depends on what is read here, so that the cache misses of all the trees overlap."""
    for tree in range(len(job.roots)):
        node, members = job.roots[tree] + leaves[tree], job.members[tree * len(job.targets) :]
        first, count = job.starts[node], job.starts[node + 1] - job.starts[node]
        # A leaf of equal targets can be enormous, and one of its rows can stand for all.
        is_pure = job.targets[members[first]] == job.targets[members[first + count - 1]]
        job.firsts[tree], job.counts[tree] = tree * len(job.targets) + first, count - is_pure * (count - 1)
        job.leaf_weights[tree] = job.totals[node]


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


@exported
def pool(job: QuantilePooling) -> None:
    n_trees, n_shares = len(job.roots), len(job.shares)
    for row in range(len(job.leaves) // n_trees):
        _list_voters(job, job.leaves[row * n_trees :])
        _cast_votes(job)
        _count_votes(job, job.found[row * n_shares :])
