"""Stores the chosen lanes side by side."""

from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types

from weald.kernels.lanes import INTS, LANES, LanesType, bits_set, shuffle, vector_pointer
from weald.kernels.lowering import I32, I64, call_llvm, primitive
from weald.kernels.native import target_machine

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
    """The places after the chosen lanes, up to a whole vector, may be overwritten with anything."""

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
