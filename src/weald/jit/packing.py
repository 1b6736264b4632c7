"""Storing chosen lanes side by side: the one step that each processor does in its own way.

Kernels call these functions by name, so that one translation of them serves every processor.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from weald.jit.lanes import FLOATS, INTS, LANES, LanesType, shuffle
from weald.jit.lowering import I32, I64, call_llvm

_BYTE = ir.IntType(8)
_MASK, _REGISTER = ir.VectorType(ir.IntType(1), LANES), ir.VectorType(_BYTE, 16)
_PART_BYTES = 32  # What one look in a table rearranges: eight whole numbers, or four doubles.


def packing_name(lanes: LanesType) -> str:
    return f"weald.store_packed.{lanes.suffix}"


class _Permuter(NamedTuple):
    """An instruction that rearranges the pieces of a part, in an order that is known only at run time."""

    pieces: ir.VectorType
    permute: Callable[[Any, Any, Any], Any]


def _permute_words(builder: Any, words: Any, order: Any) -> Any:
    return call_llvm(builder, "llvm.x86.avx2.permd", words.type, words, order)


def _permute_bytes(builder: Any, pieces: Any, order: Any) -> Any:
    def halves(both: Any) -> list[Any]:
        return [shuffle(builder, both, both, range(at, at + 16)) for at in (0, 16)]

    look_up = partial(call_llvm, builder, "llvm.aarch64.neon.tbl2.v16i8", _REGISTER, *halves(pieces))
    low, high = map(look_up, halves(order))
    return shuffle(builder, low, high, range(_PART_BYTES))


_PERMUTERS = {
    "avx2": _Permuter(INTS.vector, _permute_words),
    "neon": _Permuter(ir.VectorType(_BYTE, _PART_BYTES), _permute_bytes),
}


def _table(module: ir.Module, item: ir.Type, items: list[Any]) -> ir.GlobalVariable:
    table = ir.GlobalVariable(module, ir.ArrayType(item, len(items)), module.get_unique_name("table"))
    table.initializer, table.global_constant = table.value_type(list(map(item, items))), True
    return table


def _store_by_table(builder: Any, permuter: _Permuter, pointer: Any, values: Any, chosen: Any) -> None:
    """For every mask, a table has the order that brings its lanes to the front."""
    n_lanes, pieces = LANES if values.type == INTS.vector else LANES // 2, range(permuter.pieces.count)
    masks, per_lane = range(1 << n_lanes), len(pieces) // n_lanes
    fronts = [sorted(pieces, key=lambda piece: not mask >> (piece // per_lane) & 1) for mask in masks]
    orders = _table(builder.module, permuter.pieces, fronts)
    bits = builder.zext(builder.bitcast(chosen, ir.IntType(LANES)), I64)
    for first in range(0, LANES, n_lanes):
        part = shuffle(builder, values, values, range(first, first + n_lanes))
        own = builder.and_(builder.lshr(bits, I64(first)), I64(masks[-1]))
        order = builder.load(builder.gep(orders, [I32(0), own]))
        front = permuter.permute(builder, builder.bitcast(part, permuter.pieces), order)
        builder.store(front, builder.bitcast(pointer, front.type.as_pointer()), align=1)
        pointer = builder.bitcast(pointer, values.type.element.as_pointer())
        pointer = builder.gep(pointer, [builder.ctpop(own)])


@cache
def packing_functions(processor: str) -> llvm.ModuleRef:
    """Only AVX-512 has an instruction for this. LLVM's stand-in is several times slower than a table."""
    module = ir.Module()
    for lanes in (INTS, FLOATS):
        signature = ir.FunctionType(ir.VoidType(), [lanes.vector.as_pointer(), lanes.vector, _MASK])
        function = ir.Function(module, signature, packing_name(lanes))
        function.attributes.add("alwaysinline")
        builder, (pointer, values, chosen) = ir.IRBuilder(function.append_basic_block()), function.args
        if processor in _PERMUTERS:
            _store_by_table(builder, _PERMUTERS[processor], pointer, values, chosen)
        else:
            name = f"llvm.experimental.vector.compress.{lanes.suffix}"
            front = call_llvm(builder, name, lanes.vector, values, chosen, lanes.vector(ir.Undefined))
            builder.store(front, pointer, align=1)
        builder.ret_void()
    return llvm.parse_assembly(str(module))
