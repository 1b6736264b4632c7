"""Opening a file or standard input, and turning its bytes into UTF-8."""

import codecs
import gzip
import io
import logging
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from weald.tables.cells import show

_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0": "arrow",
    b"\xff\xff\xff\xff": "arrow stream",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
}
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_WESTERN = "windows-1252"
_CLEAR_CONFIDENCE = 0.1  # Below it, chardet often takes a few Western accents for another code page.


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


class Decoding:
    """The `given` encoding, else Unicode if the text is so, else the `saved` code page or the likeliest."""

    def __init__(self, given: str | None, saved: str | None) -> None:
        self._encoding, self._saved = given and codecs.lookup(given).name, saved

    @property
    def code_page(self) -> str | None:
        """The encoding of the text so far, unless it is a form of Unicode."""
        return None if (self._encoding or "utf").startswith("utf") else self._encoding

    def utf8_chunks(self, source: Source, size: int) -> Iterator[bytes]:
        """The text as UTF-8, about `size` bytes at a time. UTF-8 itself is left for the parser to check."""
        decoder = None
        while chunk := source.stream.read(size):
            chunk += source.stream.readline(size)  # Ending on a whole line saves copies later.
            # Until here, every encoding reads alike. A zero in the first character is UTF-16 without a mark.
            if self._encoding is None and (not chunk.isascii() or b"\0" in chunk[:2]):
                self._encoding = codecs.lookup(self._detect(chunk, source.name)).name
            if self._encoding is None or self._encoding in ("utf-8", "utf-8-sig"):
                yield chunk.removeprefix(codecs.BOM_UTF8)
            else:
                decoder = decoder or codecs.getincrementaldecoder(self._encoding)()
                yield decoder.decode(chunk).encode()
        if decoder:
            decoder.decode(b"", final=True)

    def _detect(self, chunk: bytes, file: str) -> str:
        import chardet

        start = re.search(rb"^.?\0|[\x80-\xff]", chunk).start()  # type: ignore[union-attr]
        evidence = chunk[max(start - 64, 0) & ~1 :][: 1 << 16]
        unicode = chardet.detect(evidence, include_encodings=(*_UNICODE, _WESTERN))["encoding"]
        if unicode and unicode.lower().startswith("utf"):
            return unicode
        # Digits and separators would drown the few bytes that tell code pages apart.
        cells = [cell for cell in dict.fromkeys(re.split(rb'[,;\t\r\n"]', evidence)) if not cell.isascii()]
        guess = chardet.detect(b" ".join(cells), encoding_era=chardet.EncodingEra.MODERN_WEB)
        is_clear = guess["encoding"] and guess["confidence"] >= _CLEAR_CONFIDENCE
        encoding = self._saved or (guess["encoding"] if is_clear else None) or _WESTERN
        example = show(b"".join(cells[:1]).decode(encoding, "replace"))
        logging.getLogger("weald").warning(
            f"{file} is not UTF-8. It is read as {encoding}, as in {example}. "
            "If that is wrong, give --encoding."
        )
        return encoding
