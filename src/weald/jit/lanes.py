"""Short vectors. They are generic LLVM IR, so they lower to AVX-512, AVX2 or NEON with the same bits.

Arithmetic and comparisons work lane by lane, and a scalar operand is repeated in every lane.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import lower_builtin, models, register_model, type_callable

from weald.jit.lowering import I32, I64, call_llvm, float_of, inlined, instruction, primitive, typed_pointer

LANES = 8
WIDE = 16  # 32-bit integers are half the size of doubles, so twice as many fit.
Lanes = Any
LOG_TWO = 0.6931471805599453
_LOG_TWO_FRONT, _LOG_TWO_REST = 0.693359375, -2.1219444005469057e-4  # Whole multiples of the first are exact.
_STRIP_FRACTION = 1.5 * 2.0**52

_ELEMENTS = {
    types.float64: (ir.DoubleType(), "f64"),
    types.float32: (ir.FloatType(), "f32"),
    types.int32: (I32, "i32"),
    types.boolean: (ir.IntType(1), "i1"),
}


class LanesType(types.Type):
    def __init__(self, element: types.Type, count: int = LANES) -> None:
        self.element, self.count = element, count
        self.vector = ir.VectorType(_ELEMENTS[element][0], count)
        self.suffix = f"v{count}{_ELEMENTS[element][1]}"
        super().__init__(self.suffix)


register_model(LanesType)(lambda manager, type_: models.PrimitiveModel(manager, type_, type_.vector))
FLOATS, INTS, PAIR = LanesType(types.float64), LanesType(types.int32), LanesType(types.float64, 2)


def shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def _broadcast(context: Any, builder: Any, value: Any, given: types.Type, lanes: LanesType) -> Any:
    if isinstance(given, LanesType):
        return value
    scalar = context.cast(builder, value, given, lanes.element)
    one = builder.insert_element(ir.Constant(lanes.vector, None), scalar, I32(0))
    return shuffle(builder, one, one, [0] * lanes.count)


def _lanes_for(*operands: types.Type) -> LanesType:
    for operand in operands:
        if isinstance(operand, LanesType):
            return operand
    return FLOATS if isinstance(operands[0], types.Float) else INTS


def _broadcast_all(context: Any, builder: Any, given: Any, values: Any) -> list[Any]:
    lanes = _lanes_for(*given)
    return [_broadcast(context, builder, *operand, lanes) for operand in zip(values, given, strict=True)]


def _define_operator(function: Any, instruction: str, compares: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, LanesType) or isinstance(right, LanesType):
            lanes = _lanes_for(left, right)
            return LanesType(types.boolean, lanes.count) if compares else lanes

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _broadcast_all(context, builder, signature.args, arguments)
        floating = _lanes_for(*signature.args).element in types.real_domain
        if compares:
            return (builder.fcmp_ordered if floating else builder.icmp_signed)(instruction, *operands)
        return getattr(builder, f"f{instruction}" if floating else instruction)(*operands)

    type_callable(function)(lambda _: typer)
    for operands in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(function, *operands)(emit)


_ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}
_BITWISE = {"and": "and_", "or": "or_", "xor": "xor", "rshift": "ashr", "lshift": "shl"}
for _name, _instruction in (_ARITHMETIC | _BITWISE).items():
    _define_operator(getattr(operator, f"__{_name}__"), _instruction)
    _define_operator(getattr(operator, f"__i{_name}__"), _instruction)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), _symbol, compares=True)
type_callable(operator.invert)(lambda _: lambda mask: mask if isinstance(mask, LanesType) else None)
lower_builtin(operator.invert, LanesType)(lambda context, builder, signature, masks: builder.not_(masks[0]))


def vector_pointer(builder: Any, signature: Any, arguments: Any, lanes: LanesType) -> Any:
    return typed_pointer(builder, signature.args[0], arguments[0], arguments[1], lanes.vector, lanes.count)


def lanes_of(span: Any, count: int = LANES) -> LanesType:
    return LanesType(from_dtype(np.dtype(span.item)), count)


def loader(count: int) -> Any:
    """A function that reads so many items of a span, from an index on."""

    @primitive(lambda span, index: lanes_of(span, count)(span, types.int64))
    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(vector_pointer(builder, signature, arguments, signature.return_type), align=1)

    return load


load, load_wide, load_pair = loader(LANES), loader(WIDE), loader(2)


@primitive(lambda span, index, values: types.none(span, types.int64, values))
def store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    span, _, given = signature.args
    lanes = given if isinstance(given, LanesType) else lanes_of(span)
    vector = _broadcast(context, builder, arguments[2], given, lanes)
    builder.store(vector, vector_pointer(builder, signature, arguments, lanes), align=1)


@primitive(lambda scalar: _lanes_for(scalar))
def splat(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _broadcast_all(context, builder, signature.args, arguments)[0]


@primitive(lambda lanes, scalar: lanes)
def filled_like(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _broadcast_all(context, builder, signature.args, arguments)[1]


def _conversion(element: types.Type, instruction: str) -> Any:
    @primitive(lambda lanes: LanesType(element, lanes.count))
    def convert(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(arguments[0], signature.return_type.vector)

    return convert


doubles = _conversion(types.float64, "fpext")
singles, bits_of_singles = _conversion(types.float32, "sitofp"), _conversion(types.int32, "bitcast")


@primitive(lambda lanes: INTS(FLOATS))
def rounded(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The nearest whole numbers. Unlike a conversion's, its bits are defined where they do not fit."""
    shifted = builder.fadd(arguments[0], FLOATS.vector([_STRIP_FRACTION] * LANES))
    return builder.trunc(builder.bitcast(shifted, ir.VectorType(I64, LANES)), INTS.vector)


@primitive(lambda first: INTS)
def counting_from(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    firsts = _broadcast(context, builder, arguments[0], signature.args[0], INTS)
    return builder.add(firsts, INTS.vector(list(range(LANES))))


@primitive(lambda mask, yes, no: _lanes_for(yes, no))
def where(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    yes, no = _broadcast_all(context, builder, signature.args[1:], arguments[1:])
    return builder.select(arguments[0], yes, no)


def extreme_of(builder: Any, order: str, first: Any, second: Any) -> Any:
    compare = builder.icmp_signed if first.type.element == I32 else builder.fcmp_ordered
    return builder.select(compare(order, first, second), first, second)


def _lanewise(order: str) -> Any:
    @primitive(lambda kept, other: _lanes_for(kept, other))
    def extreme(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kept, other = _broadcast_all(context, builder, signature.args, arguments)
        return extreme_of(builder, order, other, kept)

    return extreme


greater, lesser = _lanewise(">"), _lanewise("<")  # A NaN as the second operand is passed over.
halved = instruction(lambda x: INTS, lambda b, x: b.lshr(x, INTS.vector([1] * LANES)))  # As if unsigned.
square_root = instruction(lambda x: FLOATS, lambda b, x: call_llvm(b, f"llvm.sqrt.v{LANES}f64", x.type, x))


@primitive(lambda lanes: types.UniTuple(FLOATS, 2)(FLOATS))
def _split_exponent(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """(m, e) with x = m * 2**e and m between the square roots of 1/2 and 2, for normal x > 0."""
    words = ir.VectorType(I64, LANES)
    bits, places = builder.bitcast(arguments[0], words), words([52] * LANES)
    lowest = words([int(np.sqrt(0.5).view(np.int64))] * LANES)
    exponent = builder.ashr(builder.sub(bits, lowest), places)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, places)), FLOATS.vector)
    whole = builder.sitofp(builder.trunc(exponent, INTS.vector), FLOATS.vector)
    return context.make_tuple(builder, signature.return_type, [mantissa, whole])


@inlined
def log_lanes(x: Lanes) -> Lanes:
    """ln m = 2 atanh((m - 1) / (m + 1)), whose series reaches double precision in ten terms."""
    mantissa, exponent = _split_exponent(x)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    z2 = z * z
    z4 = z2 * z2
    odd_terms = (((z4 * (2 / 19) + 2 / 15) * z4 + 2 / 11) * z4 + 2 / 7) * z4 + 2 / 3
    even_terms = (((z4 * (2 / 17) + 2 / 13) * z4 + 2 / 9) * z4 + 2 / 5) * z4 + 2.0
    return exponent * LOG_TWO + z * (even_terms + odd_terms * z2)


@inlined
def exp_of(x: float) -> float:
    """exp(k ln 2 + r) = 2**k exp(r), for |x| < 700. Unlike the system's, it is the same everywhere."""
    k = (x * (1 / LOG_TWO) + _STRIP_FRACTION) - _STRIP_FRACTION
    r = (x - k * _LOG_TWO_FRONT) - k * _LOG_TWO_REST
    # Padé's approximant of degree 6 reaches double precision for |r| <= ln(2) / 2.
    r2 = r * r
    even, odd = ((r2 + 840.0) * r2 + 75_600.0) * r2 + 665_280.0, r * ((r2 * 42.0 + 10_080.0) * r2 + 332_640.0)
    return (1.0 + 2.0 * odd / (even - odd)) * float_of((int(k) + 1023) << 52)


@inlined
def x_log_x(x: Lanes) -> Lanes:
    return where(x > 0.0, x * log_lanes(x), 0.0)
