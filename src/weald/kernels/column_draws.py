"""Draws the columns that a node tries, by shuffling them to the front of the tree's `order`.

known to be constant | drawn | the others
"""

from weald.jit.lowering import inlined
from weald.kernels.layouts.growing import Grower
from weald.kernels.randomness import advanced, below, shuffle_in


@inlined
def _count_fresh_draws(g: Grower) -> int:
    """How many of `max_features` draws miss the known constants, which use up draws as in scikit-learn."""
    n_known, n_columns, state = g.current.n_constant, g.settings.tree_features, g.tree.random
    if n_known == 0 or g.settings.max_features >= n_columns:
        return g.settings.max_features
    for drawn in range(g.settings.max_features):
        state = advanced(state)
        n_known -= below(state, n_columns - drawn) < n_known
    g.tree.random = state
    return g.settings.max_features - (g.current.n_constant - n_known)


@inlined
def draw_columns(g: Grower) -> None:
    current, order, n_columns = g.current, g.tree.order, g.settings.tree_features
    end = current.n_constant
    # Every column that can split two rows does it equally well. Without a bootstrap, though,
    # a row of weight 2 must use up the draws that two copies of it would.
    if current.size > 2 or g.settings.monotonic or not (g.tree.bag.draws or g.node.weight == 2):
        end = min(end + _count_fresh_draws(g), n_columns)
    state = g.tree.random
    for place in range(current.n_constant, end):
        state = advanced(state)
        shuffle_in(state, order, place, n_columns)
    g.tree.random, g.node.n_drawn = state, end


@inlined
def draws_another(g: Grower) -> bool:
    """Draw one more if all so far were constant, and there is one."""
    place = g.node.n_drawn
    if g.current.n_constant < place or place == g.settings.tree_features:
        return False
    g.tree.random, g.node.n_drawn = advanced(g.tree.random), place + 1
    shuffle_in(g.tree.random, g.tree.order, place, g.settings.tree_features)
    return True


@inlined
def note_if_constant(g: Grower, place: int, constant: bool) -> None:
    """No node below will try a constant column. A branch here would be hard to predict."""
    order, other = g.tree.order, g.current.n_constant if constant else place
    order[place], order[other] = order[other], order[place]
    g.current.n_constant += constant
