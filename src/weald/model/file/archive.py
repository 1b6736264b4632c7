"""The model file's container: a JSON manifest and compressed blocks of bytes, under one checksum."""

import hashlib
import json
import struct
from typing import Any, BinaryIO

import numpy as np
import zstandard

from weald.validation import Damaged, require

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
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._write(HEAD.pack(MAGIC, FORMAT))

    def spend(self, n_bytes: int) -> None:
        """Count memory that the reader will count too."""
        self._unpacked += n_bytes

    def block(self, content: bytes) -> list[int]:
        """Compress and write some bytes, and return their start and size in the file."""
        start = self._size
        self._write(self._compressor.compress(content))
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
        self._decompressor = zstandard.ZstdDecompressor()

    def spend(self, n_bytes: int) -> None:
        """Count memory before it is taken."""
        self._budget -= n_bytes
        require(self._budget >= 0, f"it would unpack to over {_MOST_RATIO:,} times its size")

    def block(self, start: int, size: int, n_bytes: int) -> bytes:
        """A block's content, which the caller has already counted."""
        require(self._unpacked_size(start, size) == n_bytes, "a block has the wrong size")
        try:
            return self._decompressor.decompress(self._frame(start, size))
        except zstandard.ZstdError:
            raise Damaged("a block does not decompress") from None

    def manifest(self) -> Any:
        start, size = TAIL.unpack(self._body[-TAIL.size :])
        n_bytes = self._unpacked_size(start, size)
        self.spend(_JSON_GROWTH * n_bytes)
        text = self.block(start, size, n_bytes)
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise Damaged("its manifest is not JSON") from None

    def _frame(self, start: int, size: int) -> memoryview:
        first = start - HEAD.size
        require(first >= 0 and first + size <= len(self._body), "a block lies outside it")
        return self._body[first : first + size]

    def _unpacked_size(self, start: int, size: int) -> int:
        try:
            n_bytes = zstandard.frame_content_size(self._frame(start, size))
        except zstandard.ZstdError:
            raise Damaged("a block is not Zstandard data") from None
        require(n_bytes >= 0, "a block does not state its size")
        return n_bytes
