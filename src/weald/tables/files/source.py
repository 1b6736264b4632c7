"""Opening a file or standard input, unpacking it, and turning its bytes into UTF-8."""

import codecs
import io
import logging
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, cast

import polars as pl
from xopen import xopen

from weald.tables.cells import show

_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0": "arrow",
    b"\xff\xff\xff\xff": "arrow stream",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
}
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?(?:(?:```|#|//).*\n)*\s*(\[\s*)?\{\s*"')
_WORDS = re.compile(rb"[^\d,;\t\r\n.]+")
_LATIN_PAGES = ("cp1250", "cp1254", "cp1257", "cp1258")  # A few accents cannot tell these from Windows-1252.


class Source:
    """An open file. Its first bytes say what it is; its name plays no part."""

    def __init__(self, name: str, stream: Any, stack: ExitStack) -> None:
        self.name, self._stack = name, stack
        self.code_page: str | None = None  # Of the text so far, unless that is a form of Unicode.
        is_file = getattr(stream, "name", None) == name and stream.seekable()
        # The file's path while its bytes are the very content, and while they are also seen to be UTF-8.
        self._path = self.utf8_path = os.path.abspath(name) if is_file else None
        self._unpack(stream)
        if self.container == "workbook" and self.stream.peek(2).startswith(b"PK"):
            archive = stack.enter_context(zipfile.ZipFile(self.on_disk()))
            if {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist()):
                files = [each for each in archive.namelist() if not re.search(r"(?:^|/)(?:\.|__|$)", each)]
                if len(files) != 1:
                    raise ValueError(
                        f"{name} holds {len(files)} files: {show(files)}. Unpack the table first."
                    )
                self._path = self.utf8_path = None
                self._unpack(stack.enter_context(archive.open(files[0])))

    def _unpack(self, stream: Any) -> None:
        buffered = _Nameless(stream)
        self._stack.callback(buffered.detach)  # Standard input stays open.
        self.stream = cast(Any, xopen(buffered, "rb", threads=0))
        if self.stream is not buffered:
            self._path = self.utf8_path = None
        start = self.stream.peek(64)
        self.container = next(
            (kind for magic, kind in _SIGNATURES.items() if start.startswith(magic)), "text"
        )
        if json := _JSON.match(start):
            self.container = "json" if json[1] else "json lines"

    def on_disk(self) -> str:
        """A path to the whole content, for formats that keep their index at the end.

        On Windows, polars would read an open file into memory.
        """
        if self._path is None:
            folder = self._stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            with open(path := os.path.join(folder, "table"), "wb") as copy:
                shutil.copyfileobj(self.stream, copy)
            self._path = path
        return self._path

    def utf8_chunks(self, size: int, encoding: str | None, saved_page: str | None) -> Iterator[bytes]:
        """The text as UTF-8, about `size` bytes at a time. UTF-8 itself is left for the parser to check."""
        decoder = None
        while chunk := self.stream.read(size) + self.stream.readline(size):
            # Until here, every encoding reads alike. A zero in the first character is UTF-16 without a mark.
            if encoding is None and (not chunk.isascii() or b"\0" in chunk[:2]):
                encoding = self._encoding_of(chunk, saved_page)
            if encoding is None or (encoding := codecs.lookup(encoding).name).startswith("utf-8"):
                yield chunk.removeprefix(codecs.BOM_UTF8)
            else:
                self.utf8_path, self.code_page = None, None if encoding.startswith("utf") else encoding
                decoder = decoder or codecs.getincrementaldecoder(encoding)()
                yield decoder.decode(chunk).encode()
        if decoder:
            decoder.decode(b"", final=True)

    def _encoding_of(self, chunk: bytes, saved_page: str | None) -> str:
        from chardet import EncodingEra, detect

        # Digits and repeats would drown the few bytes that tell code pages apart.
        first = next(re.finditer(rb"[\0\x80-\xff]", chunk)).start()
        starts = 0, chunk.rfind(b"\n", 0, first) + 1
        words = [*{match[0]: 0 for at in starts for match in islice(_WORDS.finditer(chunk, at), 2000)}]
        guess = detect(b" ".join(words), encoding_era=EncodingEra.MODERN_WEB, exclude_encodings=_LATIN_PAGES)
        if (encoding := guess["encoding"]) is None:
            raise ValueError(f"{self.name} is not text. Save it as CSV or, if it is, name its --encoding.")
        if not encoding.lower().startswith("utf"):
            encoding, example = saved_page or encoding, min(words, key=bytes.isascii)
            logging.getLogger("weald").warning(
                f"{self.name} is not UTF-8. It is read as {encoding}, as in "
                f"{show(example.decode(encoding, 'replace'))}. If that is wrong, give --encoding."
            )
        return encoding


class _Nameless(io.BufferedReader):
    """xopen would go by the ending of a name."""

    name = ""


@contextmanager
def open_source(path: str) -> Iterator[Source]:
    """Open `path`, or standard input for `-`."""
    name = "standard input" if path == "-" else path
    with ExitStack() as stack:
        stream = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        try:
            yield Source(name, stream, stack)
        except (Exception, pl.exceptions.PanicException) as error:
            # Each library has its own classes of error. Of Python's, only these can mean a damaged file.
            is_damage = type(error) in (Exception, EOFError, OSError) or type(error).__module__ != "builtins"
            if not is_damage or getattr(error, "errno", None):
                raise
            raise ValueError(f"{name} is cut short or damaged ({error}). Get a fresh copy.") from error
