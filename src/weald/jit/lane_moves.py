"""Moves lanes from scattered places into a vector, and chosen lanes to the front of one."""

from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types

from weald.jit.lanes import FLOATS, INTS, LANES, LanesType, bits_set, shuffle, vector_pointer
from weald.jit.lowering import I32, I64, call_llvm, item_pointer, primitive
from weald.jit.native import target_machine


def load_indices(builder: Any, span_type: Any, span: Any) -> list[Any]:
    places = (item_pointer(builder, span_type, span, I64(at)) for at in range(LANES))
    return [builder.zext(builder.load(builder.bitcast(place, I32.as_pointer())), I64) for place in places]


@primitive
def load_each(_: Any, cells: Any, indices: Any) -> Any:
    """The floats at the first indices, as doubles. One load each beats many processors' own gathers."""
    number = ir.DoubleType() if cells.itemsize == 8 else ir.FloatType()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ir.VectorType(number, LANES)(ir.Undefined)
        for at, index in enumerate(load_indices(builder, indices, arguments[1])):
            place = builder.bitcast(item_pointer(builder, cells, arguments[0], index), number.as_pointer())
            lanes = builder.insert_element(lanes, builder.load(place, align=1), I32(at))
        return builder.fpext(lanes, FLOATS.vector)

    return FLOATS(cells, indices), emit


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


_WORDS = INTS.vector
_PROBE = "define <16 x i32> @f(<16 x i32> %a, <16 x i32> %b) {%c = add <16 x i32> %a, %b  ret <16 x i32> %c}"


@cache
def _is_plain_avx2() -> bool:
    """Asks the code generator, as a processor's name implies features that are listed nowhere else."""
    assembly = target_machine().emit_assembly(llvm.parse_assembly(_PROBE))
    return "vpaddd\t%ymm" in assembly and "zmm" not in assembly


def _word_orders(builder: Any, n_lanes: int) -> Any:
    """For every mask, which 32-bit words bring its lanes to the front."""
    name, per_lane = f"word_orders_{n_lanes}", LANES // n_lanes
    if name not in builder.module.globals:
        orders = []
        for mask in range(1 << n_lanes):
            words = sorted(range(LANES), key=lambda word: not mask >> (word // per_lane) & 1)
            orders.append(_WORDS(words))
        table = ir.GlobalVariable(builder.module, ir.ArrayType(_WORDS, len(orders)), name)
        table.initializer, table.global_constant = table.value_type(orders), True
        table.linkage = "linkonce_odr"
    return builder.module.globals[name]


def _store_by_table(builder: Any, pointer: Any, lanes: LanesType, values: Any, chosen: Any) -> None:
    """AVX2 has no instruction for this, and LLVM's stand-in is several times slower than a table."""
    n_lanes, mask = LANES if lanes == INTS else LANES // 2, bits_set(builder, chosen)
    for first in range(0, LANES, n_lanes):
        words = builder.bitcast(shuffle(builder, values, values, range(first, first + n_lanes)), _WORDS)
        own = builder.and_(builder.lshr(mask, I64(first)), I64((1 << n_lanes) - 1))
        order = builder.load(builder.gep(_word_orders(builder, n_lanes), [I32(0), own]))
        front = call_llvm(builder, "llvm.x86.avx2.permd", _WORDS, words, order)
        builder.store(front, builder.bitcast(pointer, _WORDS.as_pointer()), align=1)
        pointer = builder.bitcast(pointer, lanes.vector.element.as_pointer())
        pointer = builder.gep(pointer, [call_llvm(builder, "llvm.ctpop.i64", I64, own)])


@primitive
def store_packed(_: Any, span: Any, index: Any, lanes: Any, mask: Any) -> Any:
    """Store the chosen lanes side by side. The rest of a whole vector may be overwritten with anything."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, (values, chosen) = vector_pointer(builder, signature, arguments, lanes), arguments[2:]
        if _is_plain_avx2():
            _store_by_table(builder, pointer, lanes, values, chosen)
        else:
            name = f"llvm.experimental.vector.compress.{lanes.suffix}"
            front = call_llvm(builder, name, lanes.vector, values, chosen, lanes.vector(ir.Undefined))
            builder.store(front, pointer, align=1)
        return context.get_dummy_value()

    return types.none(span, types.int64, lanes, mask), emit
