"""An Arrow IPC stream, cut into short streams. polars reads a stream only as a whole."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

_RECORD_BATCH = 3  # In the union MessageHeader. What comes before it is the schema and dictionaries.
_PIECE = 1 << 24


def short_streams(stream: BinaryIO, size: int) -> Iterator[bytes]:
    """Each has the schema, the dictionaries so far and about `size` bytes of rows. There is always one."""
    context: list[bytes] = []
    messages: list[bytes] = []
    n_bytes = 0
    for kind, message in _messages(stream):
        if n_bytes >= size:
            yield b"".join(messages)
            messages, n_bytes = context.copy(), 0
        messages.append(message)
        if kind == _RECORD_BATCH:
            n_bytes += len(message)
        else:
            context.append(message)
    yield b"".join(messages)


def _messages(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """A message is a marker, a length, a flatbuffer of that length, and a body."""
    while start := stream.read(8):
        try:
            (length,) = struct.unpack("<4xI", start)
            if not length:
                return
            metadata = _read_exactly(stream, length)
            kind, body_length = _field(metadata, 1, "<B"), _field(metadata, 3, "<Q")
        except struct.error:
            raise EOFError("a message is incomplete") from None
        yield kind, start + metadata + _read_exactly(stream, body_length)


def _field(flatbuffer: bytes, index: int, layout: str) -> int:
    """A number in the root table, or 0 if it is left out."""
    (table,) = struct.unpack_from("<I", flatbuffer)
    offsets = table - struct.unpack_from("<i", flatbuffer, table)[0]
    (size,) = struct.unpack_from("<H", flatbuffer, offsets)
    slot = 4 + 2 * index
    offset = struct.unpack_from("<H", flatbuffer, offsets + slot)[0] if slot < size else 0
    return struct.unpack_from(layout, flatbuffer, table + offset)[0] if offset else 0


def _read_exactly(stream: BinaryIO, length: int) -> bytes:
    """In pieces, so that a damaged length claims no memory."""
    pieces = []
    while length:
        if not (piece := stream.read(min(length, _PIECE))):
            raise EOFError("a message is incomplete")
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)
