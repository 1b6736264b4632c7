"""Arrays as blocks of the model file, and checked access to the manifest that describes them."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.model.file.archive import ArchiveReader, ArchiveWriter
from weald.validation import Damaged, Entry

_DTYPE = re.compile(
    r"\|b1|\|[iu]1|<[iu][248]|<f[248]|\|S[1-9]\d{0,6}|<[Mm]8\[\d{0,6}(?:[YMWDhm]|[munpfa]?s)\]"
)


def pack_array(array: np.ndarray, writer: ArchiveWriter) -> dict[str, Any]:
    """Write an array of numbers, bytes or times, and return its entry for the manifest."""
    flat = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel()
    if not _DTYPE.fullmatch(flat.dtype.str):
        raise TypeError(
            f"A model file cannot hold values of type {array.dtype}. Convert them, and fit again."
        )
    writer.spend(flat.nbytes)
    entry: dict[str, Any] = {"dtype": flat.dtype.str, "shape": list(array.shape)}
    if flat.dtype == np.float64 and (repeats := _find_repeats(flat)):
        distinct, flat = repeats
        entry |= {"n_distinct": len(distinct), "distinct": _pack_planes(distinct, writer)}
    return entry | {"planes": _pack_planes(flat, writer)}


def _find_repeats(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct numbers and each one's index among them, if that is the shorter form."""
    bits = numbers.view(np.uint64)  # Keeps -0.0 apart from 0.0.
    # Class shares are nearly all zero, and need no sorting.
    filled = np.flatnonzero(bits)
    distinct, found = np.unique(bits[filled], return_inverse=True)
    if 2 * (len(distinct) + 1) > len(numbers):
        return None
    indices = np.zeros(len(numbers), _index_type(len(distinct) + 1))
    indices[filled] = found + 1
    return np.insert(distinct, 0, 0).view(np.float64), indices


def _index_type(n_distinct: int) -> np.dtype:
    return np.min_scalar_type(n_distinct - 1)


def _pack_planes(flat: np.ndarray, writer: ArchiveWriter) -> list[list[int]]:
    """A block of every item's first byte, one of the second, and so on. Last planes of zeros are dropped."""
    planes = flat.view(np.uint8).reshape(len(flat), flat.itemsize).T
    used = flat.itemsize
    while used and not planes[used - 1].any():
        used -= 1
    return [writer.block(plane.tobytes()) for plane in planes[:used]]


@dataclass(frozen=True)
class ArchiveEntry(Entry):
    """A value in the manifest, which may describe an array in the archive."""

    reader: ArchiveReader

    def floats(self, *shape: int | None) -> np.ndarray:
        """Finite doubles. None in the shape stands for any length."""
        array = self.array((np.float64,), *shape)
        self.require(np.isfinite(array).all(), "holds a number that is not finite")
        return array

    def rising(self, length: int | None = None) -> np.ndarray:
        numbers = self.floats(length)
        self.require((numbers[:-1] <= numbers[1:]).all(), "is not sorted")
        return numbers

    def indices(self, limit: Any, *shape: int | None) -> np.ndarray:
        """Whole numbers from 0 to below `limit`, in the type that they were saved in."""
        array = self.array((np.integer,), *shape)
        self.require(array.dtype.kind in "iu", "has the wrong type")  # NumPy counts durations as integers.
        is_in_range = array.min(initial=0) >= 0 and (array < limit).all()
        self.require(is_in_range, "holds an index that is out of range")
        return array

    def array(self, types: tuple[type, ...], *shape: int | None) -> np.ndarray:
        """An array of one of NumPy's scalar types, whose values are for the caller to check."""
        self.require(_DTYPE.fullmatch(self["dtype"].of_type(str)), "has an unknown type")
        dtype = np.dtype(self["dtype"].value)
        self.require(issubclass(dtype.type, types), "has the wrong type")
        found = [length.whole(0, 2**40) for length in self["shape"].items(len(shape), len(shape))]
        matches = all(want in (None, got) for want, got in zip(shape, found, strict=True))
        self.require(matches, "has the wrong shape")
        size = math.prod(found)
        self.reader.spend(size * dtype.itemsize)
        if "distinct" not in self.value:
            return self["planes"]._unpack_planes(dtype, size).reshape(found)
        n_distinct = self["n_distinct"].whole(1, size)
        indices = self["planes"]._unpack_planes(_index_type(n_distinct), size)
        try:
            return self["distinct"]._unpack_planes(dtype, n_distinct).take(indices).reshape(found)
        except IndexError:
            raise Damaged(f"{self.place} holds an index that is out of range") from None

    def _unpack_planes(self, dtype: np.dtype, size: int) -> np.ndarray:
        flat = np.zeros(size, dtype)
        planes = flat.view(np.uint8).reshape(size, dtype.itemsize).T
        for plane, block in zip(planes, self.items(0, dtype.itemsize), strict=False):
            start, length = (number.whole() for number in block.items(2, 2))
            plane[:] = np.frombuffer(self.reader.block(start, length, size), np.uint8)
        return flat
