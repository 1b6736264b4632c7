"""Opening a file or standard input, and turning its bytes into UTF-8."""

import codecs
import gzip
import io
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
        stream: Any
        if path == "-":
            stream = io.BufferedReader(sys.stdin.buffer)  # type: ignore[type-var]
            stack.callback(stream.detach)  # Standard input stays open.
        else:
            stream = stack.enter_context(open(path, "rb"))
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
    """The text as UTF-8, about `size` bytes at a time. UTF-8 itself is left for the parser to check."""
    decoder = None
    while chunk := source.stream.read(size):
        chunk += source.stream.readline(size)  # Ending on a whole line saves copies later.
        if encoding is None and not chunk.isascii():  # Until here, every encoding reads alike.
            encoding = _detect_encoding(chunk)
        if encoding is None or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
            yield chunk.removeprefix(codecs.BOM_UTF8)
        else:
            decoder = decoder or codecs.getincrementaldecoder(encoding)()
            yield decoder.decode(chunk).encode()
    if decoder:
        decoder.decode(b"", final=True)


def _detect_encoding(chunk: bytes) -> str:
    import chardet

    start = re.search(rb"[\x80-\xff]", chunk).start()  # type: ignore[union-attr]
    evidence = chunk[max(start - 64, 0) & ~1 :][: 1 << 16]
    return chardet.detect(evidence, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
