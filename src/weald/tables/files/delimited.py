"""CSV and its relatives, cut into blocks of whole rows and then into cells."""

import csv
import io
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from weald.limits import MAX_CELL_LENGTH, MAX_ROW_BYTES
from weald.tables.file_format import SEPARATORS
from weald.tables.files.layout import (
    HEADER_SEARCH_ROWS,
    Cells,
    check_width,
    find_header,
    refuse_totals,
    too_long,
    without_empty_rows,
)
from weald.tables.files.source import Decoding, Source

_BINARY_SAMPLE = 64  # bytes
_SAMPLE_CELLS = 100_000
_FEWEST_SAMPLE_ROWS = 5
_COLUMNS_PER_BLOCK = 4000  # Each column of each block has a fixed cost, so wider files get larger blocks.
_LONE_CARRIAGE_RETURN = re.compile(rb"\r(?=[^\n])")
_EMPTY_LINE = re.compile(rb"\n(?=\r?\n)")

_Row = tuple[int, int, list[str]]


class TextBlock(NamedTuple):
    text: bytes
    first_line: int


class Plain(NamedTuple):
    """The columns that the parser may read as numbers, by position, and their word for a missing value."""

    dtypes: Mapping[int, pl.DataType]
    marker: str = ""


_AS_TEXT = Plain({})


class DelimitedFile:
    """Knows its separator and header once made. `batches` or `all_cells` then reads the rest."""

    def __init__(self, source: Source, decoding: Decoding, separator: str | None, block_size: int) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
        self.name = source.name
        chunks = decoding.utf8_chunks(source, block_size)
        start = self._next_chunk(chunks, 1) or b""
        if start.count(b"\0", 0, _BINARY_SAMPLE) > 2:  # One or two can be an export's padding.
            raise ValueError(
                f"{self.name} is not a table that weald reads. If it is text, name its --encoding."
            )
        self.separator: str = separator or _detect_separator(start)
        blocks = self._whole_rows(chain([start], chunks))
        head = next(blocks, TextBlock(b"", 1))
        check_width(head.text.count(self.separator.encode(), 0, head.text.find(b"\n")) + 1, self.name)
        rows = list(_first_rows(self._rows(head)))
        position, self.header = find_header([row for _, _, row in rows], self.name)
        n_lines = rows[position][1]
        offset = sum(map(len, islice(io.BytesIO(head.text), n_lines)))
        self._head = TextBlock(head.text[offset:], n_lines + 1)
        self._blocks = _joined(
            chain([self._head], blocks), block_size * min(len(self.header) // _COLUMNS_PER_BLOCK, 8)
        )

    def head(self, n_rows: int) -> list[list[str]]:
        """The first rows' cells: fewer rows if they are wide."""
        n_rows = min(n_rows, max(_SAMPLE_CELLS // len(self.header), _FEWEST_SAMPLE_ROWS))
        return [self._fitted(line, row) for line, _, row in islice(self._rows(self._head), n_rows)]

    def batches(self, plain: Plain) -> Iterator[Cells]:
        for block in self._blocks:
            cells = self._cells(block, plain)
            yield cells
        refuse_totals(cells)

    def all_cells(self, plain: Plain, n_blocks: int | None) -> Cells:
        """The whole file, or its first `n_blocks`."""
        with ThreadPoolExecutor(2) as pool:  # Blocks are parsed while later ones are read.
            jobs = [
                (block, pool.submit(self._cells, block, plain)) for block in islice(self._blocks, n_blocks)
            ]
            parts = [job.result() for _, job in jobs]
        if len({tuple(part.frame.dtypes) for part in parts}) > 1:
            parts = [self._cells(block, _AS_TEXT) for block, _ in jobs]
        if len(parts) != n_blocks:
            refuse_totals(parts[-1])
        starts = [0, *accumulate(part.frame.height for part in parts)]

        def place(row: int) -> str:
            i = bisect_right(starts, row) - 1
            return parts[i].place(row - starts[i])

        return Cells(pl.concat(part.frame for part in parts), place)

    def _cells(self, block: TextBlock, plain: Plain) -> Cells:
        """Every column, named by its position: as text, or as in `plain` if all of those fit."""
        schema = {str(i): plain.dtypes.get(i, pl.String()) for i in range(len(self.header))}
        markers = dict.fromkeys(map(str, plain.dtypes), plain.marker) if plain.marker else {}
        frame = self._split_strictly(block.text, schema, markers)
        if frame is None and plain.dtypes:
            return self._cells(block, _AS_TEXT)
        if frame is None:
            rows = (self._fitted(line, row) for line, _, row in self._rows(block))
            frame = pl.concat(_frames(rows, schema))

        def place(row: int) -> str:
            return f"{self.name}, line {next(islice(self._rows(block), row, None))[0]}"

        cells = without_empty_rows(Cells(frame, place))
        # A row of nothing but missing markers is no empty row, and only its text tells the two apart.
        return self._cells(block, _AS_TEXT) if markers and cells.frame.height < frame.height else cells

    def _split_strictly(self, text: bytes, schema: dict, markers: dict[str, str]) -> pl.DataFrame | None:
        """The fast way, for rows that follow RFC 4180. None for any others."""
        if text.find(f'{self.separator} "'.encode(), 0, 1 << 16) >= 0:
            return None
        try:
            frame = pl.read_csv(
                text,
                has_header=False,
                separator=self.separator,
                schema=schema,
                null_values=markers or None,
                infer_schema_length=0,
            )
        except pl.exceptions.PolarsError:
            return None
        return None if self._has_short_row(text, frame) else frame

    def _has_short_row(self, text: bytes, frame: pl.DataFrame) -> bool:
        """polars pads a short row with nulls, which would hide a lost cell, so count the separators."""
        if not frame.to_series(-1).has_nulls():
            return False
        n_separators = _count(text, self.separator)
        if b'"' in text:
            quoted = frame.select(pl.col(pl.String).str.count_matches(self.separator, literal=True).sum())
            n_separators -= sum(column.item() for column in quoted)
        n_missing = frame.height * (frame.width - 1) - n_separators
        return n_missing != 0 and n_missing != len(_EMPTY_LINE.findall(text)) * (frame.width - 1)

    def _rows(self, block: TextBlock) -> Iterator[_Row]:
        """The slow, tolerant way: each row's first line, last line and cells."""
        line, at_end = block.first_line, []
        lines = chain(map(bytes.decode, io.BytesIO(block.text)), iter(lambda: at_end.append(True), None))
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        try:
            for row in reader:
                if at_end:
                    raise ValueError(f"{self.name}, line {line}: a quotation mark is never closed.")
                yield line, block.first_line + reader.line_num - 1, row
                line = block.first_line + reader.line_num
        except csv.Error:
            raise too_long(f"{self.name}, line {line}") from None
        except UnicodeError as error:
            raise self._undecodable(error, line) from None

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
        width = len(self.header)
        if len(row) == width:
            return row
        if any(map(str.strip, row[width:] if len(row) > width else row)):
            raise ValueError(
                f"{self.name}, line {line}: the header has {width} cells, but this row, which starts "
                f"{row[0][:40]!r}, has {len(row)}. Mend the row, or give --separator if it is not "
                f"{self.separator!r}."
            )
        return (row + [""] * width)[:width]

    def _whole_rows(self, chunks: Iterator[bytes]) -> Iterator[TextBlock]:
        rest, line = b"", 1
        while (chunk := self._next_chunk(chunks, line)) is not None:
            text = rest + chunk
            if b"\r" in text:
                text = _LONE_CARRIAGE_RETURN.sub(b"\n", text)
            end = self._end_of_last_row(text)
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

    def _end_of_last_row(self, text: bytes) -> int:
        """The position after the last line end that is outside a quoted cell."""
        end = text.rfind(b"\n") + 1
        if b'"' not in text or (_count(text, '"') - text.count(b'"', end)) % 2 == 0:
            return end
        # A quotation mark opens a cell only at its start: 5" is just five inches.
        separator = re.escape(self.separator.encode())
        cell = rb'(?: *+"(?:[^"]++|"")*+"|(?! *")' + rb")[^\n" + separator + rb"]*+"
        rows = re.compile(rb"(?:" + cell + rb"(?:" + separator + cell + rb")*+\n)*+")
        return rows.match(text).end()  # type: ignore[union-attr]


def _first_rows(rows: Iterator[_Row]) -> Iterator[_Row]:
    """Enough to find the header among."""
    n_cells = 0
    for count, row in enumerate(islice(rows, HEADER_SEARCH_ROWS), 1):
        yield row
        n_cells += len(row[2])
        if n_cells > _SAMPLE_CELLS and count >= _FEWEST_SAMPLE_ROWS:
            return


def _joined(blocks: Iterator[TextBlock], size: int) -> Iterator[TextBlock]:
    """Blocks of at least `size` bytes, but for the last."""
    waiting: list[TextBlock] = []
    for block in blocks:
        waiting.append(block)
        if sum(len(text) for text, _ in waiting) >= size:
            yield TextBlock(b"".join(text for text, _ in waiting), waiting[0].first_line)
            waiting = []
    if waiting:
        yield TextBlock(b"".join(text for text, _ in waiting), waiting[0].first_line)


def _count(text: bytes, character: str) -> int:
    """`text.count`, in vector instructions and in pieces that stay in the cache."""
    codes, step = np.frombuffer(text, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(codes[i : i + step] == ord(character))) for i in range(0, len(codes), step)
    )


def _frames(rows: Iterator[list[str]], schema: dict) -> Iterator[pl.DataFrame]:
    yield pl.DataFrame(schema=schema)
    while batch := list(islice(rows, 10_000)):
        yield pl.DataFrame(batch, schema=schema, orient="row")


def _detect_separator(start: bytes) -> str:
    lines = start[: 1 << 15].splitlines()
    sample = b"\n".join(lines[: min(HEADER_SEARCH_ROWS, max(len(lines) - 1, 2))]).decode(errors="ignore")
    present = [separator for separator in SEPARATORS if separator in sample]
    if len(present) > 1:
        import clevercsv

        dialect = clevercsv.Detector().detect(sample, delimiters=present)
        present = [dialect.delimiter] if dialect and dialect.delimiter else present
    return present[0] if present else ","
