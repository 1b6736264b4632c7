"""Files that carry their own types: Parquet, Arrow and workbooks."""

import datetime as dt
import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from weald.extras import from_extra
from weald.tables.files.arrow_stream import short_streams
from weald.tables.files.converter import MAY_BE_NUMBERS
from weald.tables.files.layout import HEADER_SEARCH_ROWS, find_header
from weald.tables.files.source import Source

_SERIAL_EPOCH = dt.datetime(1899, 12, 30)
_SERIALS = (10_000, 100_000)  # 1927 to 2173. A number outside these is more likely a year or a slip.


@contextmanager
def columnar_parts(source: Source, size: int | None) -> Iterator[Iterator[pl.LazyFrame]]:
    """The table as one part, unless it is a stream and parts of about `size` bytes are asked for."""
    try:
        if source.container == "arrow stream":
            streams = short_streams(source.stream, size or sys.maxsize)
            yield (pl.read_ipc_stream(stream).lazy() for stream in streams)
        else:
            with _seekable(source) as file:
                yield iter([pl.scan_parquet(file) if source.container == "parquet" else pl.scan_ipc(file)])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # From the system, such as a full disk.
            raise
        raise ValueError(f"{source.name} is cut short or damaged ({error}). Get a fresh copy.") from None


@contextmanager
def _seekable(source: Source) -> Iterator[Any]:
    """These formats keep their index at the end, so a pipe goes to disk first."""
    if source.is_plain_file:
        with open(source.name, "rb") as file:
            yield file
    else:
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(source.stream, copy)
            copy.seek(0)
            yield copy


class Sheet:
    """One sheet of a workbook: the named one, or else the only visible one that holds a table."""

    def __init__(self, source: Source, name: str | None) -> None:
        name, rows = _load_sheet(source, name)
        self.name = f"{source.name}, sheet {name!r}"
        head = [[_as_text(cell) for cell in row] for row in rows[:HEADER_SEARCH_ROWS]]
        position, self.header = find_header(head, self.name)
        self._first_row = position + 2
        self._rows = rows[position + 1 :]

    def place(self, row: int) -> str:
        return f"{self.name}, row {self._first_row + row}"

    def column(self, position: int, kind: str | None) -> pl.Series:
        """As text, unless it holds fractions and may be of the `kind` number. None leaves the kind open."""
        cells = [row[position] for row in self._rows]
        types = {type(cell) for cell in cells if cell != ""}
        if kind == "date" or (kind is None and _are_mostly_dates(cells)):
            cells = list(map(_with_serial_as_date, cells))
        text = pl.Series(str(position), [_as_text(cell) or None for cell in cells], pl.String)
        # The sheet knows that its 1.234 is no thousand, which text would not say.
        is_real = kind in MAY_BE_NUMBERS and types <= {float, int} and text.str.contains(r"\.").any()
        return text.cast(pl.Float64) if is_real else text


def _load_sheet(source: Source, name: str | None) -> tuple[str, list[list[Any]]]:
    with from_extra("xlsx"):
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(source.stream.read()))
        if name is not None and name not in book.sheet_names:
            raise ValueError(f"{source.name} has no sheet {name!r}. Give --sheet one of {book.sheet_names}.")
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = [
            book.get_sheet_by_name(each, load_merged_cells=False) for each in ([name] if name else visible)
        ]
    except CalamineError as error:
        raise ValueError(f"{source.name} is not a readable workbook ({error}). Unpack a zip first.") from None
    filled = [sheet for sheet in sheets if sheet.height]
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    if not tables:
        raise ValueError(f"{source.name} is empty. It needs a header and rows.")
    if len(tables) > 1:
        names = [sheet.name for sheet in tables]
        raise ValueError(f"{source.name} has tables on several sheets. Give --sheet one of {names}.")
    return tables[0].name, tables[0].to_python(skip_empty_area=False)


def _are_mostly_dates(cells: list[Any]) -> bool:
    return 2 * sum(isinstance(cell, dt.date) for cell in cells) > len(cells) - cells.count("")


def _with_serial_as_date(cell: Any) -> Any:
    """A date that has lost its format is a count of days."""
    if type(cell) not in (float, int) or not _SERIALS[0] <= cell < _SERIALS[1]:
        return cell
    moment = _SERIAL_EPOCH + dt.timedelta(milliseconds=round(cell * 86_400_000))
    return moment if cell % 1 else moment.date()


def _as_text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
