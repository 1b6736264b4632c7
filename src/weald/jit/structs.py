"""Plain memory shared by Python and the kernels.

Every kernel takes one pointer to a struct. Arrays appear in it as spans, an address and a length, so
that calls cost no reference counts, indexing needs no wraparound, and a kernel has one signature.
"""

import struct
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, TypeVar, get_args, get_origin, overload

import numpy as np

Item = TypeVar("Item")


class Span(Protocol[Item]):
    """A contiguous array as kernels see it. Whole numbers of any width read as int64."""

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> "Span[Item]": ...
    def __setitem__(self, index: int, item: Item) -> None: ...
    def __len__(self) -> int: ...


Bytes = Annotated[Span[int], np.uint8]
Ints = Annotated[Span[int], np.int32]
Longs = Annotated[Span[int], np.int64]
Words = Annotated[Span[Any], np.uint64]
Floats = Annotated[Span[float], np.float64]
Singles = Annotated[Span[float], np.float32]
Int = Annotated[int, np.int32]
Word = Annotated[Any, np.uint64]
Kernel = Callable[[Any], None]

SPAN = np.dtype([("address", np.uintp), ("length", np.int64)])
_SCALARS = {int: np.int64, float: np.float64, bool: np.bool_}


class StructField(NamedTuple):
    """How a field is stored: a "scalar", a "span", or the address of a "struct" or a "kernel"."""

    kind: str
    item: Any = None

    @property
    def dtype(self) -> np.dtype:
        return np.dtype({"scalar": self.item, "span": SPAN}.get(self.kind, np.uintp))


def _field(annotation: Any) -> StructField:
    if annotation == Kernel:
        return StructField("kernel")
    if get_origin(annotation) is Span:
        return StructField("span", get_args(annotation)[0])
    if get_origin(annotation) is Annotated:
        base, item = get_args(annotation)
        return StructField("span" if get_origin(base) is Span else "scalar", item)
    if annotation in _SCALARS:
        return StructField("scalar", _SCALARS[annotation])
    return StructField("struct", annotation)


def address_of(array: np.ndarray) -> int:
    return array.ctypes.data


class Struct:
    """Subclasses declare fields by annotation. An instance starts as zeros and keeps its arrays alive."""

    fields: ClassVar[dict[str, StructField]]
    dtype: ClassVar[np.dtype]
    _places: ClassVar[
        dict[str, tuple[struct.Struct, int, np.dtype | None]]
    ]  # Format, offset, a span's items.

    def __init_subclass__(cls) -> None:
        cls.fields = {name: _field(annotation) for name, annotation in cls.__annotations__.items()}
        cls.dtype = np.dtype([(name, field.dtype) for name, field in cls.fields.items()], align=True)
        cls._places = {}
        for name, field in cls.fields.items():
            is_span, offset = field.kind == "span", cls.dtype.fields[name][1]  # type: ignore[index]
            form = struct.Struct("Pq" if is_span else field.dtype.char)
            cls._places[name] = form, offset, np.dtype(field.item) if is_span else None

    def __init__(self, **values: Any) -> None:
        memory = np.zeros(self.dtype.itemsize // 8 + 1, np.int64)
        self.__dict__.update(_memory=memory.data, address=address_of(memory), _alive={})
        self.set(**values)

    def set(self, **values: Any) -> None:
        self._alive.update(values)
        for name, value in values.items():
            form, offset, item = self._places[name]
            if item is None:
                form.pack_into(self._memory, offset, getattr(value, "address", value))
            elif value.dtype == item and value.flags.c_contiguous:
                form.pack_into(self._memory, offset, address_of(value), value.size)
            else:
                raise TypeError(f"{type(self).__name__}.{name} needs a contiguous array of {item}.")

    def keep_alive(self, arrays: list[np.ndarray]) -> None:
        """Hold arrays whose addresses were written into a span of structs."""
        self._alive[""] = arrays

    def get(self, name: str) -> Any:
        """A scalar as the kernels left it, or whatever else was set."""
        form, offset, _ = self._places[name]
        return (
            form.unpack_from(self._memory, offset)[0]
            if self.fields[name].kind == "scalar"
            else self._alive[name]
        )

    _memory: memoryview
    _alive: dict[str, Any]
    address: int
