"""Teaches Numba about structs and spans, and holds the compiler flags."""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import config, extending, from_dtype, njit, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model, type_callable

from weald.jit.structs import Struct, StructField

I32, I64, POINTER = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()

FLAGS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": False}
EXPORTED: list[Any] = []
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that kernels call."""
    return cast(Function, njit(**FLAGS, **_NO_WRAPPERS)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that is copied into each caller."""
    return cast(Function, njit(**FLAGS, **_NO_WRAPPERS, forceinline=True)(function))


def exported[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel: a function of one struct, which Python loads by its name. Other kernels inline it."""
    EXPORTED.append(inlined(function))
    return EXPORTED[-1]


def primitive(signature_of: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a function that emits LLVM IR callable from kernels.

    `signature_of` is given the types of a call's arguments. It returns the result's type, or a whole
    signature if the arguments should be converted first.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        type_callable(emit)(lambda _: signature_of)
        return lower_builtin(emit, types.VarArg(types.Any))(emit)

    return define


def instruction(signature_of: Callable[..., Any], build: Callable[..., Any]) -> Callable[..., Any]:
    """A primitive that is one expression of the builder and the arguments."""
    return primitive(signature_of)(lambda context, builder, signature, arguments: build(builder, *arguments))


class StructType(types.Type):
    """The address of a struct."""

    def __init__(self, layout: type[Struct]) -> None:
        self.layout = layout
        super().__init__(layout.__name__)


class SpanType(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        self.itemsize = (item.dtype if issubclass(item, Struct) else np.dtype(item)).itemsize
        super().__init__(f"Span[{item.__name__}]")


register_model(StructType)(lambda manager, type_: models.PrimitiveModel(manager, type_, POINTER))
register_model(SpanType)(
    lambda manager, type_: models.PrimitiveModel(manager, type_, ir.LiteralStructType([POINTER, I64]))
)


def _stored_type(field: StructField) -> types.Type:
    if field.kind == "scalar":
        return from_dtype(np.dtype(field.item))
    if field.kind == "kernel":
        return types.voidptr
    return SpanType(field.item) if field.kind == "span" else StructType(field.item)


def _widened(stored: types.Type) -> types.Type:
    return types.int64 if isinstance(stored, types.Integer) and stored.bitwidth < 64 else stored


def _read(context: Any, builder: Any, pointer: Any, stored: types.Type) -> Any:
    typed = builder.bitcast(pointer, context.get_data_type(stored).as_pointer())
    return context.cast(builder, context.unpack_value(builder, stored, typed), stored, _widened(stored))


def _write(context: Any, builder: Any, pointer: Any, stored: types.Type, value: Any, given: Any) -> None:
    typed = builder.bitcast(pointer, context.get_data_type(stored).as_pointer())
    context.pack_value(builder, stored, context.cast(builder, value, given, stored), typed)


@templates.infer_getattr
class _FieldTyping(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type:
        return _widened(_stored_type(struct.layout.fields[name]))


def _field_place(builder: Any, struct: StructType, address: Any, name: str) -> tuple[Any, types.Type]:
    offset = struct.layout.byte_offsets[name]
    return builder.gep(address, [I64(offset)], inbounds=True), _stored_type(struct.layout.fields[name])


@extending.lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct: StructType, address: Any, name: str) -> Any:
    pointer, stored = _field_place(builder, struct, address, name)
    is_embedded = struct.layout.fields[name].kind == "embedded"
    return pointer if is_embedded else _read(context, builder, pointer, stored)


@extending.lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    place = _field_place(builder, signature.args[0], arguments[0], name)
    _write(context, builder, *place, arguments[1], signature.args[1])


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def item_pointer(builder: Any, span_type: SpanType, span: Any, index: Any, count: Any = 1) -> Any:
    """The address of `count` items. With bounds checks, one outside the span aborts the process."""
    if config.BOUNDSCHECK:
        count = I64(count) if isinstance(count, int) else count
        last = builder.sub(builder.extract_value(span, 1), count)
        outside = builder.or_(builder.icmp_signed("<", index, I64(0)), builder.icmp_signed(">", index, last))
        with builder.if_then(outside):
            call_llvm(builder, "abort", ir.VoidType())
    offset = builder.mul(index, I64(span_type.itemsize), flags=["nsw"])
    return builder.gep(builder.extract_value(span, 0), [offset], inbounds=True)


def typed_pointer(
    builder: Any, span_type: SpanType, span: Any, index: Any, stored: Any, count: int = 1
) -> Any:
    """The address of `count` items, as a pointer to the IR type `stored`."""
    return builder.bitcast(item_pointer(builder, span_type, span, index, count), stored.as_pointer())


def _item_type(span: SpanType) -> types.Type:
    return _stored_type(StructField("struct" if issubclass(span.item, Struct) else "scalar", span.item))


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    def typer(span: Any, index: Any) -> Any:
        if isinstance(span, SpanType):
            return span if isinstance(index, types.SliceType) else _widened(_item_type(span))

    return typer


type_callable(operator.setitem)(
    lambda _: lambda span, index, item: types.none if isinstance(span, SpanType) else None
)
type_callable(len)(lambda _: lambda span: types.int64 if isinstance(span, SpanType) else None)
lower_builtin(len, SpanType)(lambda context, builder, signature, spans: builder.extract_value(spans[0], 1))


def _indexed(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, types.Type]:
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return item_pointer(builder, signature.args[0], arguments[0], index), _item_type(signature.args[0])


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer, stored = _indexed(context, builder, signature, arguments)
    return pointer if isinstance(stored, StructType) else _read(context, builder, pointer, stored)


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer, stored = _indexed(context, builder, signature, arguments)
    if isinstance(stored, StructType):
        cgutils.raw_memmove(builder, pointer, arguments[2], I64(1), signature.args[0].itemsize)
    else:
        _write(context, builder, pointer, stored, arguments[2], signature.args[2])


@lower_builtin(operator.getitem, SpanType, types.SliceType)
def _get_slice(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    span, bounds = arguments[0], context.make_helper(builder, signature.args[1], arguments[1])
    stop = call_llvm(builder, "llvm.smin.i64", I64, bounds.stop, builder.extract_value(span, 1))
    start = item_pointer(builder, signature.args[0], span, bounds.start, count=0)
    return builder.insert_value(builder.insert_value(span, start, 0), builder.sub(stop, bounds.start), 1)


@primitive(lambda kernel, struct: types.none)
def run(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Call the kernel whose address a struct holds. Each is compiled apart."""
    function = builder.bitcast(arguments[0], ir.FunctionType(ir.VoidType(), [POINTER]).as_pointer())
    builder.call(function, arguments[1:])


@primitive(lambda span, offset: types.int64(span, types.int64))
def read_four(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Four bytes from any offset, as one little-endian number."""
    pointer = typed_pointer(builder, signature.args[0], arguments[0], arguments[1], I32, 4)
    return builder.zext(builder.load(pointer, align=1), I64)


@primitive(lambda span, size_shift, index, number: types.none(span, types.int64, types.int64, types.int64))
def write_narrow(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Write an item of 1, 2 or 4 bytes. The optimiser moves the choice out of loops."""

    def write(size: int) -> None:
        item, offset = ir.IntType(8 * size), builder.mul(arguments[2], I64(size))
        pointer = typed_pointer(builder, signature.args[0], arguments[0], offset, item, size)
        builder.store(builder.trunc(arguments[3], item), pointer, align=1)

    with builder.if_else(builder.icmp_signed("==", arguments[1], I64(0))) as (narrowest, wider):
        with narrowest:
            write(1)
        with wider, builder.if_else(builder.icmp_signed("==", arguments[1], I64(1))) as (middle, widest):
            with middle:
                write(2)
            with widest:
                write(4)


bit_count = instruction(lambda x: types.int64(types.int64), lambda b, x: b.ctpop(x))
bit_length = instruction(
    lambda x: types.int64(types.int64), lambda b, x: b.sub(I64(64), b.ctlz(x, ir.IntType(1)(0)))
)
single_of = instruction(lambda x: types.float32(types.int32), lambda b, x: b.bitcast(x, ir.FloatType()))
bits_of = instruction(lambda x: types.int64(types.float64), lambda b, x: b.bitcast(x, I64))
float_of = instruction(lambda x: types.float64(types.int64), lambda b, x: b.bitcast(x, ir.DoubleType()))
