"""CSV and its relatives, cut into blocks of whole rows and then into cells."""

import csv
import io
import mmap
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial, reduce
from itertools import chain, islice, takewhile
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from weald.limits import MAX_CELL_LENGTH, MAX_ROW_BYTES
from weald.tables.cells import show
from weald.tables.files import layout
from weald.tables.files.layout import SEARCH_ROWS, UNNAMED, Cells, Header, SkippedRows
from weald.tables.files.separators import detect_separator, splitter_of_spaces
from weald.tables.text_kinds import SAMPLE_ROWS

_TAIL_BYTES = 1 << 16
_SAMPLE_CELLS = 100_000
_COLUMNS_PER_BLOCK = 4000  # Each column of each block has a fixed cost, so wider files get larger blocks.
_LONE_CARRIAGE_RETURN = re.compile(rb"\r(?=[^\n])")
_EMPTY_LINE = re.compile(rb"\n(?=\r?\n)")
_USUAL_MARKERS = ("NA", "NULL", "\\N", "N/A", "null", "?")
# Columns, with a line for each cell, that can be read in only one way.
_WHOLE = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,17})\n)+")
_REAL = re.compile(
    r"(?!(?:-?[1-9]\d{0,2}\.\d{3}\n|[^.\n]*\n)*$)(?:-?(?:0|[1-9]\d{0,17})(?:\.\d+)?(?:[eE][-+]?\d+)?\n)+"
)


class TextBlock(NamedTuple):
    text: bytes
    first_line: int
    is_last: bool = False


class DelimitedFile:
    """Knows its separator and header once made. `batches` or `all_cells` then reads the rest."""

    def __init__(
        self, name: str, chunks: Iterator[bytes], size: int, separator: str | None, has_header: bool | None
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
        self.name = name
        start = self._next_chunk(chunks, 1) or b""
        self._first_line = show(b"".join(start[:200].strip().splitlines()[:1]).decode(errors="replace"))
        # One or two zeros can be an export's padding.
        if start.count(b"\0", 0, 64) > 2 or re.match(
            rb"\s*(?:<[?!]|<html|<table|%PDF)", start, re.IGNORECASE
        ):
            raise ValueError(
                f"{name} is not a table that weald reads: it starts with {self._first_line}. "
                "Save it as CSV or, if it is, name its --encoding."
            )
        self.separator = self._separator = separator or detect_separator(start)
        self._is_tidy = self.separator != " " and not _LONE_CARRIAGE_RETURN.search(start, 0, 1 << 16)
        blocks = self._whole_rows(chain([start], chunks))
        if self.separator == " ":
            self._separator, blocks = "\t", map(partial(_with_tabs, splitter_of_spaces(start)), blocks)
        head = next(blocks, TextBlock(b"", 1))
        rows = self._first_rows(head, SEARCH_ROWS)
        self.header = self._header(head, [cells for _, cells in rows], has_header)
        n_lines = rows[self.header.n_rows][0] - 1 if rows[self.header.n_rows :] else head.text.count(b"\n")
        self._head = TextBlock(head.text[_start_of_line(head.text, n_lines) :], n_lines + 1)
        n_together = min(max(len(self.header.names) // _COLUMNS_PER_BLOCK, 1), 8)
        self._blocks = self._without_notes(_joined(chain([self._head], blocks), n_together), size)
        self._dtypes: dict[str, pl.DataType] = {}
        self._as_text = dict.fromkeys(map(str, range(len(self.header.names))), pl.String())
        self._marker = ""

    def _header(self, head: TextBlock, rows: list[list[str]], has_header: bool | None) -> Header:
        """R's write.table, and a printed pandas frame, have no cell in the header above the rows' names."""
        names, *body = [row for row in rows if len(row) > 1 or row is rows[0]] or [[]]
        if (
            has_header is not False
            and {len(row) for row in body[:-3] or body} == {len(names) + 1}
            and any(row[-1].strip() for row in body)
            and len({row[0] for row in body}) == len(body)
            and (self.separator != "," or b'\n"' in head.text[: 1 << 16])  # Else they may be decimal commas.
            and layout.holds_values(body)
            and not layout.holds_values([["", *names], *body])
        ):
            return Header([UNNAMED.format(1), *map(str.strip, names)], 1)
        return layout.find_header(rows, self.name, has_header)

    def doubt(self) -> str:
        """The likely cause, if a column is not found."""
        if len(self.header.names) > 1 and self.header.n_rows < 2 and self.separator != " ":
            return ""
        return (
            f" The file starts with {self._first_line}. If it is in another format, save it as CSV. "
            f"If its cells are not separated by {self.separator!r}, give --separator."
        )

    def type_plain_numbers(self, positions: Collection[int], decimal: str | None) -> None:
        """Leave to the parser, which is fastest, those of these columns that start with plain numbers."""
        rows = self._first_rows(self._head, SAMPLE_ROWS)
        columns = list(
            zip(*[cells for _, cells in rows if len(cells) == len(self.header.names)], strict=True)
        )
        found = {cell for i in positions if columns for cell in columns[i]}
        self._marker = next((word for word in _USUAL_MARKERS if word in found), "")
        for position in positions if columns else ():
            text = "".join([f"{cell}\n" for cell in columns[position] if cell and cell != self._marker])
            if _WHOLE.fullmatch(text):
                self._dtypes[str(position)] = pl.Int64()
            elif decimal != "," and _REAL.fullmatch(text):
                self._dtypes[str(position)] = pl.Float64()

    def batches(self, skipped: SkippedRows) -> Iterator[Cells]:
        for block in self._blocks:
            cells = Cells(self._split(block, self._dtypes), self._places([block]), block.is_last)
            yield layout.without_empty_rows(cells, skipped)

    def all_cells(self, n_blocks: int | None, utf8_path: str | None) -> Cells:
        """The whole file, or its first `n_blocks`. A tidy file on disk is left to polars in one piece."""
        if utf8_path and not n_blocks and self._is_tidy and len(self.header.names) > 1:
            with open(utf8_path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                frame = None if self._count_notes(text) else self._split_strictly(text, self._dtypes, file)
            if frame is not None:
                return layout.without_empty_rows(Cells(frame, self._places(self._blocks)), None)
        blocks = list(islice(self._blocks, n_blocks))
        frames = [self._split(block, self._dtypes) for block in blocks]
        if len({tuple(frame.dtypes) for frame in frames}) > 1:
            frames = [self._split(block, {}) for block in blocks]
        return layout.without_empty_rows(
            Cells(pl.concat(frames), self._places(blocks), blocks[-1].is_last), None
        )

    def _places(self, blocks: Iterable[TextBlock]) -> Callable[[int], str]:
        """Lines are counted only if a message needs one."""
        lines = cache(lambda: [line for block in blocks for line, _ in self._rows(block)])
        return lambda row: f"{self.name}, line {lines()[row]}"

    def _split(self, block: TextBlock, dtypes: dict[str, pl.DataType]) -> pl.DataFrame:
        """Every column as text or, if all of those fit, with the plain numbers typed."""
        if (frame := self._split_strictly(block.text, dtypes)) is not None:
            return frame
        if dtypes:
            return self._split(block, {})
        rows = [self._fitted(line, cells) for line, cells in self._rows(block)]
        return pl.DataFrame(rows, schema=self._as_text, orient="row")

    def _split_strictly(
        self, text: Any, dtypes: dict[str, pl.DataType], file: Any = None
    ) -> pl.DataFrame | None:
        """The fast way, for rows that follow RFC 4180, and None for others. A whole `file` has its header."""
        separator, n_above = self._separator, self._head.first_line - 1 if file else 0
        start = _start_of_line(text, n_above)
        if text.find(f'{separator} "'.encode(), 0, 1 << 16) >= 0:
            return None
        try:
            frame = pl.read_csv(
                file or text,
                has_header=False,
                skip_lines=n_above,
                separator=separator,
                schema=self._as_text | dtypes,
                null_values=dict.fromkeys(dtypes, self._marker) if self._marker and dtypes else None,
                infer_schema_length=0,
            )
        except pl.exceptions.PolarsError:
            return None
        if not frame.to_series(-1).has_nulls():
            return frame
        # polars pads a short row with nulls, which would hide a lost cell, so count the separators.
        n_lost = frame.height * (frame.width - 1) - _count(memoryview(text)[start:], separator)
        if text.find(b'"', start) >= 0:
            quoted = frame.select(pl.col(pl.String).str.count_matches(separator, literal=True).sum())
            n_lost += sum(column.item() for column in quoted)
        n_empty = len(_EMPTY_LINE.findall(text, start)) if n_lost else 0
        # A row of nothing but markers is no empty row, and only its text tells the two apart.
        is_unclear = self._marker and dtypes and len(layout.empty_rows(frame)) > n_empty
        return None if n_lost != n_empty * (frame.width - 1) or is_unclear else frame

    def _rows(self, block: TextBlock, may_be_open: bool = False) -> Iterator[tuple[int, list[str]]]:
        """The slow, tolerant way: each row's first line and cells."""
        line, at_end = block.first_line, []
        lines = chain(map(bytes.decode, io.BytesIO(block.text)), iter(lambda: at_end.append(True), None))
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        try:
            for row in reader:
                if at_end and not may_be_open:
                    raise ValueError(f"{self.name}, line {line}: a quotation mark is never closed.")
                yield line, row
                line = block.first_line + reader.line_num
        except csv.Error:
            if not may_be_open:
                raise layout.too_long(f"{self.name}, line {line}") from None
            yield line, []
        except UnicodeError as error:
            raise self._undecodable(error, line) from None

    def _first_rows(self, block: TextBlock, n_rows: int) -> list[tuple[int, list[str]]]:
        """Fewer rows if they are wide."""
        width = block.text.count(self._separator.encode(), 0, block.text.find(b"\n")) + 1
        layout.check_width(width, self.name)
        return list(islice(self._rows(block), min(n_rows, max(_SAMPLE_CELLS // width, 5))))

    def _next_chunk(self, chunks: Iterator[bytes], line: int) -> bytes | None:
        try:
            return next(chunks, None)
        except UnicodeError as error:
            raise self._undecodable(error, line) from None

    def _undecodable(self, error: UnicodeError, line: int) -> ValueError:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        return ValueError(
            f"{self.name}, line {line}: the text cannot be decoded. "
            "Name the file's encoding with --encoding, or save it as UTF-8."
        )

    def _fitted(self, line: int, row: list[str]) -> list[str]:
        width = len(self.header.names)
        if len(row) != width and any(map(str.strip, row[width:] if len(row) > width else row)):
            raise ValueError(
                f"{self.name}, line {line}: the header has {width} cells, but this row, which starts "
                f"{row[0][:40]!r}, has {len(row)}. Mend the row, or give --separator if it is not "
                f"{self.separator!r}."
            )
        return row if len(row) == width else (row + [""] * width)[:width]

    def _whole_rows(self, chunks: Iterator[bytes]) -> Iterator[TextBlock]:
        rest, line = b"", 1
        while (chunk := self._next_chunk(chunks, line)) is not None:
            text = rest + chunk
            text = _LONE_CARRIAGE_RETURN.sub(b"\n", text) if b"\r" in text else text
            end = text.rfind(b"\n") + 1
            if b'"' in text and (_count(text, '"') - text.count(b'"', end)) % 2:
                # An empty line added at the end starts a row, unless the row before it is still open.
                ((start, _),) = deque(self._rows(TextBlock(text[:end] + b"\n", line), may_be_open=True), 1)
                end = _start_of_line(text, start - line)
            text, rest = text[:end], text[end:]
            if text:
                yield TextBlock(text, line)
                line += _count(text, "\n")
            if len(rest) > MAX_ROW_BYTES:
                raise ValueError(
                    f"{self.name}, line {line}: the row is over the limit of {MAX_ROW_BYTES >> 20} MB. "
                    "Is a quotation mark left open?"
                )
        if rest:
            yield TextBlock(rest + b"\n", line)

    def _without_notes(self, blocks: Iterator[TextBlock], size: int) -> Iterator[TextBlock]:
        """The last lines of a block wait for the next, since they may turn out to be notes or totals."""
        text, line = b"", self._head.first_line
        for block in blocks:
            text += block.text
            n_waiting = sum(len(each) + 1 for each in _last_lines(text[-_TAIL_BYTES:-1]))
            if len(text) - n_waiting >= size // 2:
                ready, text = text[: len(text) - n_waiting], text[len(text) - n_waiting :]
                yield TextBlock(ready, line)
                line += _count(ready, "\n")
        text = text.rstrip(b"\r\n\x1a")  # DOS ends a file with 1A.
        text, *notes = text.rsplit(b"\n", self._count_notes(text))
        if notes:
            layout.report_note(notes[0].decode(errors="replace"), self.name)
        text = text.rstrip(b"\r\n")
        yield TextBlock(text + b"\n" if text else text, line, is_last=True)

    def _count_notes(self, text: Any) -> int:
        lines = _last_lines(text[-_TAIL_BYTES:].rstrip(b"\r\n"))
        decoded = (line.decode(errors="replace").replace("\r", "") for line in lines)
        first_row = next((cells for _, cells in self._first_rows(self._head, SEARCH_ROWS) if cells), [""])
        return layout.count_notes(list(csv.reader(decoded, delimiter=self._separator)), first_row)


def _last_lines(text: bytes) -> list[bytes]:
    """Those after the last cell that spans lines. The first, which may be cut, is never among them."""
    lines = reversed(text.rsplit(b"\n", SEARCH_ROWS)[1:])
    return list(takewhile(lambda line: line.count(b'"') % 2 == 0, lines))[::-1]


def _with_tabs(split: Callable[[str], list[str]], block: TextBlock) -> TextBlock:
    lines = block.text.decode(errors="surrogateescape").split("\n")
    return block._replace(text="\n".join(map("\t".join, map(split, lines))).encode(errors="surrogateescape"))


def _start_of_line(text: Any, n_lines_before: int) -> int:
    return reduce(lambda start, _: text.find(b"\n", start) + 1, range(n_lines_before), 0)


def _joined(blocks: Iterator[TextBlock], n_together: int) -> Iterator[TextBlock]:
    while group := list(islice(blocks, n_together)):
        yield TextBlock(b"".join(block.text for block in group), group[0].first_line)


def _count(text: bytes | memoryview, character: str) -> int:
    """`text.count`, in vector instructions and in pieces that stay in the cache."""
    codes, step = np.frombuffer(text, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(codes[i : i + step] == ord(character))) for i in range(0, len(codes), step)
    )
