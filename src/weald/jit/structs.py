"""Plain memory shared by Python and the kernels.

Every kernel takes one pointer to a struct. Arrays appear in it as spans, an address and a length, so
that calls cost no reference counts, indexing needs no wraparound, and a kernel has one signature.
"""

import mmap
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
    def __getitem__(self, index: slice) -> Span[Item]: ...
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
Embedded = Annotated[Item, "embedded"]  # A struct that lies inside another, so reaching it costs no load.

PADDING = 32  # Items after a list's end, where lanes may read and write: two of the widest vectors.
LINE_BYTES = 64  # Of the cache.
_HUGE_PAGES_FROM = 2**22  # Bytes, in NumPy.
SPAN = np.dtype([("address", np.uintp), ("length", np.int64)])
_SCALARS = {int: np.int64, float: np.float64, bool: np.bool_}


class StructField(NamedTuple):
    """A "scalar", a "span", an "embedded" struct, or the address of a "struct" or a "kernel"."""

    kind: str
    item: Any = None

    @property
    def dtype(self) -> np.dtype:
        return np.dtype({"scalar": self.item, "embedded": self.item, "span": SPAN}.get(self.kind, np.uintp))


def _field(annotation: Any) -> StructField:
    if annotation == Kernel:
        return StructField("kernel")
    if get_origin(annotation) is Span:
        return StructField("span", get_args(annotation)[0])
    if get_origin(annotation) is Annotated:
        base, item = get_args(annotation)
        if item == "embedded":
            return StructField("embedded", base)
        return StructField("span" if get_origin(base) is Span else "scalar", item)
    if annotation in _SCALARS:
        return StructField("scalar", _SCALARS[annotation])
    return StructField("struct", annotation)


def address_of(array: np.ndarray) -> int:
    return array.ctypes.data


def aligned_bytes(n_bytes: int, zeroed: bool = False, mostly_unused: bool = False) -> np.ndarray:
    """Memory that starts on a cache line."""
    if mostly_unused and n_bytes >= _HUGE_PAGES_FROM:
        return np.frombuffer(mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY), np.uint8)
    slab = (np.zeros if zeroed else np.empty)(n_bytes + LINE_BYTES, np.uint8)
    return slab[-address_of(slab) % LINE_BYTES :]


class Struct:
    """Subclasses declare fields by annotation. An instance starts as zeros and keeps its arrays alive."""

    fields: ClassVar[dict[str, StructField]]
    dtype: ClassVar[np.dtype]
    byte_offsets: ClassVar[dict[str, int]]
    _formats: ClassVar[dict[str, tuple[struct.Struct, Any]]]  # And the type of a span's items.

    def __init_subclass__(cls) -> None:
        cls.fields = {name: _field(annotation) for name, annotation in cls.__annotations__.items()}
        cls.dtype = np.dtype([(name, field.dtype) for name, field in cls.fields.items()], align=True)
        cls.byte_offsets = {name: place[1] for name, place in (cls.dtype.fields or {}).items()}
        cls._formats = {}
        for name, field in cls.fields.items():
            if field.kind == "span":
                cls._formats[name] = struct.Struct("Pq"), np.dtype(field.item)
            elif field.kind != "embedded":
                cls._formats[name] = struct.Struct(field.dtype.char), None

    def __init__(self, **values: Any) -> None:
        memory = np.zeros(self.dtype.itemsize, np.uint8)
        self._occupy(memory.data, address_of(memory))
        self.set(**values)

    def _occupy(self, memory: memoryview, address: int) -> None:
        self._memory, self.address = memory, address
        self._alive: dict[str, Any] = {}
        for name in self.fields.keys() - self._formats.keys():
            part, offset = object.__new__(self.fields[name].item), self.byte_offsets[name]
            part._occupy(memory[offset:], address + offset)
            setattr(self, name, part)

    def set(self, **values: Any) -> None:
        self._alive.update(values)
        for name, value in values.items():
            (form, item), offset = self._formats[name], self.byte_offsets[name]
            if item is None:
                form.pack_into(self._memory, offset, getattr(value, "address", value))
            elif value.dtype == item and value.flags.c_contiguous:
                form.pack_into(self._memory, offset, address_of(value), value.size)
            else:
                raise TypeError(f"{type(self).__name__}.{name} needs a contiguous array of {item}.")

    def reserve(self, lengths: dict[str, int], zeroed: bool = False, mostly_unused: bool = False) -> None:
        """Give spans scratch memory for so many items and PADDING. Each starts on a cache line.

        It is one allocation, because NumPy asks for huge pages for large ones, which fault far less often.
        Room for a worst case is `mostly_unused`. It gets small pages, as one touch commits a whole page.
        """
        sizes = [(length + PADDING) * self._formats[name][1].itemsize for name, length in lengths.items()]
        slab = aligned_bytes(sum(sizes) + LINE_BYTES * len(sizes), zeroed, mostly_unused)
        address = address_of(slab)
        for (name, length), size in zip(lengths.items(), sizes, strict=True):
            self._formats[name][0].pack_into(self._memory, self.byte_offsets[name], address, length + PADDING)
            self._alive[name] = slab
            address += size + -size % LINE_BYTES

    def keep_alive(self, *arrays: np.ndarray) -> None:
        """Hold arrays whose addresses were written into a span of structs."""
        self._alive.setdefault("", []).extend(arrays)

    def get(self, name: str) -> Any:
        """A scalar as the kernels left it, or whatever else was given to `set`."""
        if self.fields[name].kind != "scalar":
            return self._alive[name]
        return self._formats[name][0].unpack_from(self._memory, self.byte_offsets[name])[0]
