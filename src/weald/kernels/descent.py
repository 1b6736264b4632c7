"""The routing rule, and the moves that take many rows down a tree a level at a time.

No branch depends on a row, so the processor works on many rows, and their cache misses, at once.
"""

from typing import Any

from llvmlite import ir
from numba import types

from weald.jit.cross_lane import count_true, load_indices, store_packed
from weald.jit.lanes import (
    FLOATS,
    INTS,
    LANES,
    PAIR,
    Lanes,
    counting_from,
    halved,
    load,
    shuffle,
    store,
    where,
)
from weald.jit.lowering import I32, I64, inlined, item_pointer, primitive
from weald.jit.structs import Floats, Ints, Span
from weald.kernels.layouts import nodes as encoding
from weald.kernels.layouts.nodes import TreeNode
from weald.kernels.layouts.routing_jobs import Descent

split_test, feature_of = inlined(encoding.split_test), inlined(encoding.feature_of)
is_leaf, is_split = inlined(encoding.is_leaf), inlined(encoding.is_split)
_missing_goes_left = inlined(encoding.missing_goes_left)


@inlined
def goes_left(number: Any, test: Any, value: Any) -> Any:
    """The routing rule, for one row or for lanes of them."""
    return (value <= number) | (_missing_goes_left(test) & ~(value > number))


@primitive
def _load_nodes(_: Any, nodes: Any, doubled: Any) -> Any:
    """The numbers, lefts and tests of nodes, from twice their indices: addresses scale by at most 8."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts, start = [], builder.extract_value(arguments[0], 0)
        for index in load_indices(builder, doubled, arguments[1]):
            item_pointer(builder, nodes, arguments[0], builder.lshr(index, I64(1)))  # For its bounds check.
            place = builder.gep(start, [builder.mul(index, I64(8))])
            parts.append(builder.load(builder.bitcast(place, PAIR.vector.as_pointer()), align=1))
        while len(parts) > 2:
            both = range(2 * parts[0].type.count)
            parts = [shuffle(builder, parts[at], parts[at + 1], both) for at in range(0, len(parts), 2)]
        words = [builder.bitcast(part, ir.VectorType(I32, 2 * LANES)) for part in parts]
        numbers = shuffle(builder, parts[0], parts[1], range(0, 2 * LANES, 2))
        lefts, tests = (shuffle(builder, words[0], words[1], range(field, 4 * LANES, 4)) for field in (2, 3))
        return context.make_tuple(builder, signature.return_type, [numbers, lefts, tests])

    return types.Tuple([FLOATS, INTS, INTS])(nodes, doubled), emit


@inlined
def fetch_nodes(nodes: Span[TreeNode], at: Ints, numbers: Floats, tests: Ints, place: int) -> Lanes:
    """Read the nodes of one vector of rows, move `at` to their left children, and return their features."""
    number, left, test = _load_nodes(nodes, at[place:])
    store(numbers, place, number)
    store(at, place, left + left)
    store(tests, place, test)
    return feature_of(test)


@inlined
def step_down(values: Lanes, at: Ints, numbers: Floats, tests: Ints, place: int) -> None:
    """After `fetch_nodes`, move on the rows that go right."""
    test, left = load(tests, place), load(at, place)
    store(at, place, where(is_leaf(test) | goes_left(load(numbers, place), test, values), left, left + 2))


@inlined
def set_aside_arrivals(descent: Descent, n_moving: int, n_arrived: int, with_groups: bool) -> int:
    """Move the rows that are at a leaf to the lists of arrivals, and return how many others there are."""
    at, rows, numbers, tests, groups = (
        descent.at,
        descent.rows,
        descent.numbers,
        descent.tests,
        descent.groups,
    )
    arrived_rows, arrived_numbers = descent.arrived_rows, descent.arrived_numbers
    arrived_nodes, arrived_groups, kept = descent.arrived_nodes, descent.arrived_groups, 0
    for place in range(0, n_moving, LANES):
        inside, row, node = counting_from(place) < n_moving, load(rows, place), load(at, place)
        moving = inside & is_split(load(tests, place))
        arrived = inside ^ moving
        if with_groups:
            store_packed(arrived_groups, n_arrived, load(groups, place), arrived)
            store_packed(groups, kept, load(groups, place), moving)
        else:
            store_packed(arrived_nodes, n_arrived, halved(node), arrived)
        store_packed(arrived_rows, n_arrived, row, arrived)
        store_packed(arrived_numbers, n_arrived, load(numbers, place), arrived)
        store_packed(rows, kept, row, moving)
        store_packed(at, kept, node, moving)
        n_arrived, kept = n_arrived + count_true(arrived), kept + count_true(moving)
    return kept
