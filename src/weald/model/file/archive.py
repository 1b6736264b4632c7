"""The model file's container: a JSON manifest and arrays as compressed blocks, under one checksum."""

import hashlib
import json
import math
import re
import struct
from compression import zstd
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from weald.validation import Damaged, Entry, require

FORMAT = 2
MAGIC = b"\x89WEALD\r\n"  # A transfer as text would change the first byte or the last two.
HEAD = struct.Struct("<8sI")  # The magic and the format.
TAIL = struct.Struct("<QQ")  # Where the manifest starts, and its size.
DIGEST_BYTES = 32

# A file may unpack to this allowance, plus so many times its own size.
_ALLOWANCE, _MOST_RATIO = 2**26, 1000
_JSON_GROWTH = 16  # Parsed JSON is far larger than its text.


class ArchiveWriter:
    """Streams blocks to a file. The manifest, which says where they are, comes last."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._digest, self._size, self._unpacked = file, hashlib.sha256(), 0, 0
        self._compressor = zstd.ZstdCompressor(level=1)
        self._write(HEAD.pack(MAGIC, FORMAT))

    def spend(self, n_bytes: int) -> None:
        """Count memory that the reader will count too."""
        self._unpacked += n_bytes

    def block(self, content: bytes) -> list[int]:
        """Compress and write some bytes, and return their start and size in the file."""
        start = self._size
        self._write(self._compressor.compress(content, zstd.ZstdCompressor.FLUSH_FRAME))
        return [start, self._size - start]

    def finish(self, manifest: dict[str, Any]) -> None:
        text = json.dumps(manifest, separators=(",", ":"), default=_plain).encode()
        self.spend(_JSON_GROWTH * len(text))
        place = self.block(text)
        # Padding keeps a model that compresses absurdly well, such as identical trees, within the limit.
        self._write(bytes(max(0, (self._unpacked - _ALLOWANCE) // _MOST_RATIO - self._size)))
        self._write(TAIL.pack(*place))
        self._file.write(self._digest.digest())

    def _write(self, content: bytes) -> None:
        self._file.write(content)
        self._digest.update(content)
        self._size += len(content)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufUO":
        return value.tolist()
    raise TypeError(f"A model's notes must be JSON values, but hold a {type(value).__name__}.")


class ArchiveReader:
    """A file whose format and checksum are right. Nothing else in it is trusted yet."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        head = file.read(HEAD.size)
        if not head.startswith(MAGIC):
            raise ValueError(f"{name} is not a weald model file. `weald fit` and `save` write those.")
        require(len(head) == HEAD.size, "it is cut short")
        self.format = version = HEAD.unpack(head)[1]
        if version > FORMAT:
            raise ValueError(
                f"{name} has format {version}, and this weald reads up to {FORMAT}. "
                "Upgrade weald. If it is up to date, the file is damaged."
            )
        rest, digest = memoryview(file.read()), hashlib.sha256(head)
        self._body = rest[:-DIGEST_BYTES]
        digest.update(self._body)
        require(digest.digest() == rest[-DIGEST_BYTES:], "it was cut short or changed after it was saved")
        require(version > 0 and len(self._body) > TAIL.size, "it holds no model")
        self._budget = _ALLOWANCE + _MOST_RATIO * (HEAD.size + len(rest))

    def spend(self, n_bytes: int) -> None:
        """Count memory before it is taken."""
        self._budget -= n_bytes
        require(self._budget >= 0, f"it would unpack to over {_MOST_RATIO:,} times its size")

    def block(self, start: int, size: int, n_bytes: int) -> bytes:
        """A block's content, which the caller has already counted."""
        require(self._unpacked_size(start, size) == n_bytes, "a block has the wrong size")
        decompressor = zstd.ZstdDecompressor()
        try:
            content = decompressor.decompress(self._frame(start, size), n_bytes + 1)
        except zstd.ZstdError:
            raise Damaged("a block does not decompress") from None
        require(decompressor.eof and len(content) == n_bytes, "a block does not decompress")
        return content

    def manifest(self) -> Any:
        start, size = TAIL.unpack(self._body[-TAIL.size :])
        n_bytes = self._unpacked_size(start, size)
        self.spend(_JSON_GROWTH * n_bytes)
        text = self.block(start, size, n_bytes)
        try:
            return json.loads(text)
        except ValueError, RecursionError:
            raise Damaged("its manifest is not JSON") from None

    def _frame(self, start: int, size: int) -> memoryview:
        first = start - HEAD.size
        require(first >= 0 and first + size <= len(self._body), "a block lies outside it")
        return self._body[first : first + size]

    def _unpacked_size(self, start: int, size: int) -> int:
        try:
            n_bytes = zstd.get_frame_info(self._frame(start, size)).decompressed_size
        except zstd.ZstdError:
            raise Damaged("a block is not Zstandard data") from None
        if n_bytes is None:
            raise Damaged("a block does not state its size")
        return n_bytes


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
