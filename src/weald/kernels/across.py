"""Operations across lanes: reductions, running totals and rearrangements."""

from typing import Any

from numba import types

from weald.kernels.lanes import FLOATS, LANES, WIDE, LanesType, bits_set, choose, shuffle
from weald.kernels.lowering import I32, I64, call_llvm, primitive


@primitive
def twice_each(_: Any, lanes: Any) -> Any:
    """(a0 a1 ..) to (a0 a0 a1 a1 ..), to line ranks up with their pairs."""
    picks = [at // 2 for at in range(WIDE)]
    return LanesType(lanes.element, WIDE)(lanes), lambda c, b, s, x: shuffle(b, x[0], x[0], picks)


@primitive
def fold_pairs(_: Any, lanes: Any) -> Any:
    """The sum of the even lanes, and of the odd ones."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pair = _fold(builder, arguments[0], 2, builder.fadd)
        sums = [builder.extract_element(pair, I32(at)) for at in (0, 1)]
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(types.float64, 2)(lanes), emit


@primitive
def lane(_: Any, lanes: Any, index: Any) -> Any:
    return lanes.element(lanes, types.int64), lambda c, builder, s, x: builder.extract_element(*x)


@primitive
def count_true(_: Any, mask: Any) -> Any:
    return types.int64(mask), lambda c, b, s, x: call_llvm(b, "llvm.ctpop.i64", I64, bits_set(b, x[0]))


def _fold(builder: Any, values: Any, count: int, combine: Any) -> Any:
    """Combine the halves until `count` lanes are left: one fixed order on every processor."""
    while values.type.count > count:
        half = values.type.count // 2
        values = combine(*(shuffle(builder, values, values, range(at, at + half)) for at in (0, half)))
    return values


def _reduction(lanes: LanesType, combine: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        folded = _fold(builder, arguments[0], 1, lambda low, high: combine(builder, low, high))
        return context.cast(builder, builder.extract_element(folded, I32(0)), lanes.element, result)

    result = types.int64 if lanes.element == types.int32 else types.float64
    return result(lanes), emit


def _extreme(lanes: LanesType, order: str) -> Any:
    return _reduction(lanes, lambda builder, low, high: choose(builder, order, low, high))


@primitive
def total(_: Any, lanes: Any) -> Any:
    return _reduction(lanes, lambda builder, low, high: builder.fadd(low, high))


@primitive
def largest(_: Any, lanes: Any) -> Any:
    return _extreme(lanes, ">")


@primitive
def smallest(_: Any, lanes: Any) -> Any:
    return _extreme(lanes, "<")


@primitive
def total_before(_: Any, lanes: Any) -> Any:
    """In each lane, the sum of the lanes before it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = shuffle(builder, FLOATS.vector(None), arguments[0], range(LANES - 1, 2 * LANES - 1))
        for step in (1, 2, 4):
            earlier = shuffle(builder, FLOATS.vector(None), values, range(LANES - step, 2 * LANES - step))
            values = builder.fadd(values, earlier)
        return values

    return FLOATS(FLOATS), emit


def _two_shuffles(lanes: LanesType, picks: list[int]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = [
            shuffle(builder, arguments[0], arguments[1], half) for half in (picks[:LANES], picks[LANES:])
        ]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(lanes, 2)(lanes, lanes), emit


@primitive
def interleave(_: Any, firsts: Any, seconds: Any) -> Any:
    """(a0 a1 ..), (b0 b1 ..) to (a0 b0 a1 b1 ..) in two vectors."""
    return _two_shuffles(firsts, [at + side for at in range(LANES) for side in (0, LANES)])


@primitive
def separate(_: Any, front: Any, back: Any) -> Any:
    """The reverse of `interleave`."""
    return _two_shuffles(front, [at + side for side in (0, 1) for at in range(0, 2 * LANES, 2)])
