"""Opening a file or standard input, and turning its bytes into UTF-8."""

import codecs
import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0": "arrow",
    b"\xff\xff\xff\xff": "arrow stream",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
}
# Among more code pages than these, a few accents are too little to tell one from another.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


class Source(NamedTuple):
    name: str
    stream: Any
    container: str  # "text", or a value of _SIGNATURES
    is_plain_file: bool


@contextmanager
def open_source(path: str) -> Iterator[Source]:
    """Open `path`, or standard input for `-`. The first bytes say what it is; the extension plays no part."""
    name = "standard input" if path == "-" else path
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        is_plain_file = path != "-" and stream.seekable()
        try:
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream, is_plain_file = stack.enter_context(gzip.GzipFile(fileobj=stream)), False
            start = stream.peek(8)
            container = next((kind for magic, kind in _SIGNATURES.items() if start.startswith(magic)), "text")
            yield Source(name, stream, container, is_plain_file)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{name} is cut short or damaged ({error}). Get a fresh copy.") from None


def utf8_chunks(source: Source, encoding: str | None, size: int) -> Iterator[bytes]:
    """The text as UTF-8, about `size` bytes at a time."""
    decoder = None
    line = 1
    try:
        while chunk := source.stream.read(size):
            if encoding is None and not chunk.isascii():  # Until here, every encoding reads alike.
                encoding = _detect_encoding(chunk)
            if encoding is not None:
                decoder = decoder or codecs.getincrementaldecoder(encoding)()
                chunk = decoder.decode(chunk).encode()
            line += count_bytes(chunk, "\n")
            yield chunk
        if decoder:
            decoder.decode(b"", final=True)
    except UnicodeError as error:
        line += chunk.count(b"\n", 0, getattr(error, "start", 0))
        raise ValueError(
            f"{source.name}, line {line}: this is not {encoding} text. "
            "Name the file's encoding with --encoding, or save it as UTF-8."
        ) from None


def count_bytes(data: bytes, character: str) -> int:
    """`data.count`, several times as fast."""
    import numpy as np

    codes, step = np.frombuffer(data, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(codes[i : i + step] == ord(character))) for i in range(0, len(codes), step)
    )


def _detect_encoding(chunk: bytes) -> str:
    import chardet

    start = re.search(rb"[\x80-\xff]", chunk).start()  # type: ignore[union-attr]
    evidence = chunk[max(start - 64, 0) & ~1 :][: 1 << 16]
    return chardet.detect(evidence, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
