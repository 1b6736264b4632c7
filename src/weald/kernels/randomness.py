"""A small generator whose whole state is one word, so that a tree depends on its seed alone."""

from typing import Any

import numpy as np

from weald.jit.lowering import inlined
from weald.jit.structs import Ints

_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_MIXER = np.uint64(0xD6E8FEB86659FD93)
_HALF, _SPARE_BITS = np.uint64(32), np.uint64(11)


@inlined
def advanced(state: Any) -> Any:
    return state * _MULTIPLIER + _INCREMENT


@inlined
def scrambled(state: Any) -> Any:
    """The start of an unrelated stream."""
    state = (state ^ (state >> _HALF)) * _MIXER + _INCREMENT
    state = (state ^ (state >> _HALF)) * _MIXER
    return state ^ (state >> _HALF)


@inlined
def below(state: Any, limit: int) -> Any:
    """A whole number from 0 up to a limit under 2**31, from the state's high bits, which are the best."""
    scale = np.uint64(limit)
    carried = (((state << _HALF) >> _HALF) * scale) >> _HALF
    return np.int64(((state >> _HALF) * scale + carried) >> _HALF)


@inlined
def fraction(state: Any) -> Any:
    return np.int64(state >> _SPARE_BITS) * 2.0**-53


@inlined
def shuffle_in(state: Any, items: Ints, place: int, count: int) -> int:
    """One step of a shuffle: swap a random one of the items from `place` up to `count` into that place."""
    other = place + below(state, count - place)
    chosen = items[other]
    items[other], items[place] = items[place], chosen
    return chosen
