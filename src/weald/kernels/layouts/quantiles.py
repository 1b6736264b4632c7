"""The jobs of a quantile forest. Training rows are numbered in the order of their targets."""

from weald.kernels.structs import Floats, Ints, Longs, Struct

WORD_SHIFT = 5  # Bitmaps use 32 bits of each word, so that no arithmetic on a word overflows.


class Grouping(Struct):
    """Lists one tree's training rows leaf by leaf."""

    leaves: Ints  # Each row's node.
    weights: Floats
    starts: Ints  # Result, from zeros: node i's rows are `members[starts[i] : starts[i + 1]]`.
    members: Ints  # Result: ascending within each leaf.
    totals: Floats  # Result, from zeros: each node's weight.


class Pooling(Struct):
    """Finds quantiles of the training targets that share leaves with each of a tile's rows."""

    leaves: Ints  # Rows by trees.
    roots: Longs  # Where each tree begins in `starts` and `totals`.
    starts: Ints
    totals: Floats
    members: Ints  # Trees by training rows.
    targets: Floats
    weights: Floats
    shares: Floats  # The quantiles to find, ascending.
    found: Floats  # Result: rows by quantiles.
    firsts: Longs  # Room for one row's leaf in each tree: its part of `members`, and its weight.
    counts: Longs
    leaf_weights: Floats
    votes: Floats  # One for each training row. These three are all zeros before and after.
    voted: Longs  # A bit for each of `votes` that is not zero,
    voted_words: Longs  # and a bit for each of those words that is not.
