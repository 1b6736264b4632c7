"""Files that carry their own types: Parquet, Arrow, JSON and workbooks."""

import datetime as dt
import io
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from weald.extras import from_extra
from weald.tables.cells import show
from weald.tables.files.layout import SEARCH_ROWS, count_notes, find_header, report_note
from weald.tables.files.source import Source
from weald.tables.text_kinds import SAMPLE_ROWS

MAY_BE_NUMBERS = (None, "target", "number")  # Among the kinds that a column is asked to have.


def columnar_parts(source: Source, size: int) -> Iterator[pl.LazyFrame]:
    """The table as one part or, if it is a stream, in parts of about `size` bytes."""
    if source.container == "arrow stream":
        from arro3.core import Table
        from arro3.io import read_ipc_stream

        reader, batches, n_bytes = read_ipc_stream(source.stream), [], 0
        schema = reader.schema
        for batch in reader:
            batches.append(batch)
            if (n_bytes := n_bytes + batch.nbytes) >= size:
                yield pl.DataFrame(Table.from_batches(batches, schema=schema)).lazy()
                batches, n_bytes = [], 0
        yield pl.DataFrame(Table.from_batches(batches, schema=schema)).lazy()
    elif source.container == "json lines":
        numbers = count(1)
        for chunk in source.utf8_chunks(size, "utf-8", None):
            lines = zip(chunk.splitlines(), numbers, strict=False)
            if records := [_record(line, f"{source.name}, line {n}") for line, n in lines if line.strip()]:
                yield pl.from_dicts(records, infer_schema_length=None, strict=False).lazy()
    elif source.container == "json":
        yield pl.from_dicts(json.load(source.stream), infer_schema_length=None, strict=False).lazy()
    else:
        scan = pl.scan_parquet if source.container == "parquet" else pl.scan_ipc
        yield scan(source.on_disk(), glob=False, hive_partitioning=False)


def _record(line: bytes, place: str) -> dict[str, Any]:
    """Python writes NaN in JSON, which the parser of polars refuses."""
    with suppress(ValueError):
        if isinstance(record := json.loads(line), dict):
            return record
    raise ValueError(
        f"{place} is no JSON object in UTF-8. It may be cut short: {show(line.decode(errors='replace'))}"
    )


class Sheet:
    """One sheet of a workbook: the named one, or else the only visible one that holds a table."""

    def __init__(self, source: Source, name: str | None, has_header: bool | None) -> None:
        content = Path(source.on_disk()).read_bytes()
        name, rows = _load_sheet(source.name, content, name)
        self.name = f"{source.name}, sheet {name!r}"
        head, tail = (
            [list(map(_as_text, row)) for row in part] for part in (rows[:SEARCH_ROWS], rows[-SEARCH_ROWS:])
        )
        self.header = find_header(head, self.name, has_header)
        rows = rows[self.header.n_rows :]
        if rows[1:] and (n_notes := count_notes(tail[1 - len(rows) :], list(map(_as_text, rows[0])))):
            report_note(" ".join(tail[-n_notes]), self.name)
            del rows[-n_notes:]
        self._rows = rows
        self.percentages = _percent_columns(content, name, self.header.n_rows)

    def place(self, row: int) -> str:
        return f"{self.name}, row {self.header.n_rows + row + 1}"

    def column(self, position: int, kind: str | None, as_percent: bool) -> pl.Series:
        """As text, unless it holds fractions and may be of the `kind` number. None leaves the kind open."""
        cells = [row[position] for row in self._rows]
        if as_percent:  # In exponent form, which no decimal mark can misread.
            cells = [f"{Decimal(repr(cell)):f}e2%" if type(cell) in (float, int) else cell for cell in cells]
        text = pl.Series(str(position), [_as_text(cell) or None for cell in cells], pl.String)
        # The sheet knows that its 1.234 is no thousand, which text would not say.
        is_real = kind in MAY_BE_NUMBERS and {type(cell) for cell in cells if cell != ""} <= {float, int}
        return text.cast(pl.Float64) if is_real and text.str.contains(r"\.").any() else text


def _load_sheet(file: str, content: bytes, name: str | None) -> tuple[str, list[list[Any]]]:
    with from_extra("xlsx"):
        from python_calamine import CalamineWorkbook, SheetVisibleEnum
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    if name is not None and name not in book.sheet_names:
        raise ValueError(f"{file} has no sheet {name!r}. Give --sheet one of {book.sheet_names}.")
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = [book.get_sheet_by_name(each, load_merged_cells=False) for each in ([name] if name else visible)]
    filled = [sheet for sheet in sheets if sheet.height]
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    if not tables:
        raise ValueError(f"{file} is empty. It needs a header and rows.")
    if len(tables) > 1:
        names = [sheet.name for sheet in tables]
        raise ValueError(f"{file} has tables on several sheets. Give --sheet one of {names}.")
    return tables[0].name, tables[0].to_python(skip_empty_area=False)


def _percent_columns(content: bytes, sheet: str, n_rows_above: int) -> set[int] | None:
    """The columns whose first numbers are shown as percentages, or None if the workbook is no xlsx."""
    book = io.BytesIO(content)
    if not zipfile.is_zipfile(book) or not (styles := zipfile.Path(book, "xl/styles.xml")).exists():
        return None
    if not re.search(
        rb'%|numFmtId="(?:9|10)"', styles.read_bytes()
    ):  # Spares most workbooks a second reading.
        return set()
    with from_extra("xlsx"), warnings.catch_warnings(action="ignore"):
        from openpyxl import load_workbook  # calamine does not give a cell's format.

        cells = load_workbook(book, read_only=True, data_only=True)[sheet]
        cells.reset_dimensions()
        rows = cells.iter_rows(min_row=n_rows_above + 1, max_row=n_rows_above + SAMPLE_ROWS)
        numbers = [cell for row in rows for cell in row if type(cell.value) in (float, int)]
    votes: Counter[int] = Counter()
    for cell in numbers:
        votes[cell.column - 1] += 1 if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format) else -1
    return set(+votes)


def _as_text(cell: Any) -> str:
    if isinstance(cell, dt.timedelta) and cell.days > 0:  # 26:00:00, and not "1 day, 2:00:00"
        return f"{cell // dt.timedelta(hours=1)}:{str(cell).partition(':')[2]}"
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
