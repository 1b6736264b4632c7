"""Fills lanes from scattered places, one load each: many processors' own gathers are slower."""

from typing import Any

from llvmlite import ir
from numba import types

from weald.kernels.lanes import FLOATS, INTS, LANES, PAIR, shuffle
from weald.kernels.lowering import I32, I64, item_pointer, primitive


def _indices(builder: Any, span_type: Any, span: Any) -> list[Any]:
    places = (item_pointer(builder, span_type, span, I64(at)) for at in range(LANES))
    return [builder.zext(builder.load(builder.bitcast(place, I32.as_pointer())), I64) for place in places]


@primitive
def load_each(_: Any, cells: Any, indices: Any) -> Any:
    """The single or double floats at the first indices, as doubles."""
    number = ir.DoubleType() if cells.itemsize == 8 else ir.FloatType()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ir.VectorType(number, LANES)(ir.Undefined)
        for at, index in enumerate(_indices(builder, indices, arguments[1])):
            place = builder.bitcast(item_pointer(builder, cells, arguments[0], index), number.as_pointer())
            lanes = builder.insert_element(lanes, builder.load(place, align=1), I32(at))
        return builder.fpext(lanes, FLOATS.vector)

    return FLOATS(cells, indices), emit


@primitive
def load_nodes(_: Any, nodes: Any, doubled: Any) -> Any:
    """The numbers, lefts and tests of nodes, from twice their indices: addresses scale by at most 8."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts, start = [], builder.extract_value(arguments[0], 0)
        for index in _indices(builder, doubled, arguments[1]):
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


@primitive
def prefetch(_: Any, span: Any, offset: Any) -> Any:
    """Start loading the cache line so many bytes into a span. Past its end, this does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = builder.gep(builder.extract_value(arguments[0], 0), [arguments[1]])
        kind = ir.FunctionType(ir.VoidType(), [place.type, I32, I32, I32])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(hint, [place, I32(0), I32(3), I32(1)])
        return context.get_dummy_value()

    return types.none(span, types.int64), emit
