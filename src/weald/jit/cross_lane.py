"""Operations across lanes: reductions, rearrangements, scattered loads and packed stores."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from weald.jit.lanes import (
    FLOATS,
    INTS,
    LANES,
    PAIR,
    WIDE,
    Lanes,
    LanesType,
    doubles,
    extreme_of,
    lanes_of,
    shuffle,
    vector_pointer,
)
from weald.jit.lowering import (
    I32,
    I64,
    call_llvm,
    inlined,
    instruction,
    item_pointer,
    primitive,
    typed_pointer,
)
from weald.jit.packing import packing_name

lane = instruction(lambda lanes, at: lanes.element, lambda b, lanes, at: b.extract_element(lanes, at))
count_true = instruction(lambda mask: types.int64, lambda b, mask: b.ctpop(_bits_set(b, mask)))
any_true = instruction(
    lambda mask: types.boolean, lambda b, mask: b.icmp_signed("!=", _bits_set(b, mask), I64(0))
)


@primitive(lambda a, b, c, d: LanesType(types.int32, 4)(*[types.int64] * 4))
def side_by_side(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A lane for each of four whole numbers."""
    lanes = signature.return_type.vector(ir.Undefined)
    for at, number in enumerate(arguments):
        lanes = builder.insert_element(lanes, builder.trunc(number, I32), I32(at))
    return lanes


@primitive(lambda lanes, like: LanesType(lanes.element, like.count))
def repeated(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """(a b ..) to (a b .. a b .. and so on), in as many lanes as another vector has."""
    few, many = signature.args
    return shuffle(builder, arguments[0], arguments[0], [at % few.count for at in range(many.count)])


@primitive(lambda lanes: LanesType(lanes.element, WIDE))
def twice_each(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """(a0 a1 ..) to (a0 a0 a1 a1 ..), to line keys up with pairs of numbers."""
    return shuffle(builder, arguments[0], arguments[0], [at // 2 for at in range(WIDE)])


@primitive(lambda lanes: types.UniTuple(types.float64, 2))
def fold_pairs(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The sum of the even lanes, and of the odd ones."""
    pair = _fold(builder, arguments[0], 2, builder.fadd)
    sums = [builder.extract_element(pair, I32(at)) for at in (0, 1)]
    return context.make_tuple(builder, signature.return_type, sums)


def _fold(builder: Any, values: Any, count: int, combine: Any) -> Any:
    """Combine the halves until `count` lanes are left: one fixed order on every processor."""
    while values.type.count > count:
        half = values.type.count // 2
        values = combine(*(shuffle(builder, values, values, range(at, at + half)) for at in (0, half)))
    return values


def _reduction(combine: Any) -> Any:
    @primitive(lambda lanes: types.int64 if lanes.element == types.int32 else types.float64)
    def reduce(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        folded = builder.extract_element(_fold(builder, arguments[0], 1, partial(combine, builder)), I32(0))
        return context.cast(builder, folded, signature.args[0].element, signature.return_type)

    return reduce


total = _reduction(
    lambda builder, low, high: (builder.add if low.type.element == I32 else builder.fadd)(low, high)
)
largest = _reduction(lambda builder, low, high: extreme_of(builder, ">", low, high))
smallest = _reduction(lambda builder, low, high: extreme_of(builder, "<", low, high))


@primitive(lambda lanes: FLOATS(FLOATS))
def total_before(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """In each lane, the sum of the lanes before it."""
    values = shuffle(builder, FLOATS.vector(None), arguments[0], range(LANES - 1, 2 * LANES - 1))
    for step in (1, 2, 4):
        earlier = shuffle(builder, FLOATS.vector(None), values, range(LANES - step, 2 * LANES - step))
        values = builder.fadd(values, earlier)
    return values


def _rearrangement(picks: list[int]) -> Any:
    @primitive(lambda first, second: types.UniTuple(first, 2))
    def rearrange(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = [shuffle(builder, arguments[0], arguments[1], picks[at : at + LANES]) for at in (0, LANES)]
        return context.make_tuple(builder, signature.return_type, halves)

    return rearrange


# (a0 a1 ..), (b0 b1 ..) to (a0 b0 a1 b1 ..) in two vectors, and the reverse.
interleave = _rearrangement([at + side for at in range(LANES) for side in (0, LANES)])
separate = _rearrangement([at + side for side in (0, 1) for at in range(0, 2 * LANES, 2)])


def _bits_set(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), I64)


def _load_indices(builder: Any, span_type: Any, span: Any) -> list[Any]:
    places = (typed_pointer(builder, span_type, span, I64(at), I32) for at in range(LANES))
    return [builder.zext(builder.load(place), I64) for place in places]


@primitive(lambda cells, indices: lanes_of(cells))
def load_each_as_is(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The floats at the first indices. One load each beats many processors' own gathers."""
    (cells, indices), lanes = signature.args, signature.return_type.vector(ir.Undefined)
    for at, index in enumerate(_load_indices(builder, indices, arguments[1])):
        place = typed_pointer(builder, cells, arguments[0], index, lanes.type.element)
        lanes = builder.insert_element(lanes, builder.load(place, align=1), I32(at))
    return lanes


@inlined
def load_each(cells: Any, indices: Any) -> Lanes:
    return doubles(load_each_as_is(cells, indices))


@primitive(lambda cells, number: lanes_of(cells))
def rounded_down_like(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A double in every lane, at the cells' precision. The same cells are at most it as before."""
    lanes, number = signature.return_type.vector, arguments[1]
    near = builder.fptrunc(number, lanes.element)
    if near.type != number.type:
        bits = builder.bitcast(near, I32)
        below = builder.add(bits, builder.select(builder.icmp_signed("<", bits, I32(0)), I32(1), I32(-1)))
        is_above = builder.fcmp_ordered(">", builder.fpext(near, number.type), number)
        near = builder.bitcast(builder.select(is_above, below, bits), near.type)
    one = builder.insert_element(lanes(None), near, I32(0))
    return shuffle(builder, one, one, [0] * LANES)


@primitive(lambda records, doubled: types.Tuple([FLOATS, INTS, INTS]))
def load_records(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Structs of a double and two int32s, from twice their indices: addresses scale by at most 8."""
    (records, doubled), parts, start = signature.args, [], builder.extract_value(arguments[0], 0)
    for index in _load_indices(builder, doubled, arguments[1]):
        item_pointer(builder, records, arguments[0], builder.lshr(index, I64(1)))  # For its bounds check.
        place = builder.gep(start, [builder.mul(index, I64(8))])
        parts.append(builder.load(builder.bitcast(place, PAIR.vector.as_pointer()), align=1))
    while len(parts) > 2:
        both = range(2 * parts[0].type.count)
        parts = [shuffle(builder, parts[at], parts[at + 1], both) for at in range(0, len(parts), 2)]
    words = [builder.bitcast(part, ir.VectorType(I32, 2 * LANES)) for part in parts]
    numbers = shuffle(builder, parts[0], parts[1], range(0, 2 * LANES, 2))
    firsts, seconds = (shuffle(builder, words[0], words[1], range(at, 4 * LANES, 4)) for at in (2, 3))
    return context.make_tuple(builder, signature.return_type, [numbers, firsts, seconds])


@primitive(lambda span, offset: types.none(span, types.int64))
def prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Start loading the cache line so many bytes into a span. Past its end, this does no harm."""
    place = builder.gep(builder.extract_value(arguments[0], 0), [arguments[1]])
    kind = ir.FunctionType(ir.VoidType(), [place.type, I32, I32, I32])
    hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(hint, [place, I32(0), I32(3), I32(1)])


@primitive(lambda span, index, lanes, mask: types.none(span, types.int64, lanes, mask))
def store_packed(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Store the chosen lanes side by side. The rest of a whole vector may be overwritten with anything."""
    lanes = signature.args[2]
    pointer = vector_pointer(builder, signature, arguments, lanes)
    call_llvm(builder, packing_name(lanes), ir.VoidType(), pointer, *arguments[2:])
