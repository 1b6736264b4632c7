"""The ways in: a whole table with its types worked out, or batches with the types that a model expects."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from weald.atomic import FilePath
from weald.tables.cells import fold
from weald.tables.files.delimited import DelimitedFile
from weald.tables.files.layout import UNNAMED, Cells, refuse_totals, without_empty_rows
from weald.tables.files.options import FileFormat, ReadOptions
from weald.tables.files.source import Source, open_source
from weald.tables.files.typed import Sheet, scan_columnar
from weald.tables.files.values import SAMPLE_ROWS, Converter
from weald.tables.names import match_names

BATCH_BYTES = 4 << 20
_MAY_BE_NUMBERS = (None, "target", "number")


class _Wanted(NamedTuple):
    position: int
    kind: str | None  # None: whatever its cells show


# From a file's name and header to the columns to read, under the names that they will have.
_Chooser = Callable[[str, list[str]], dict[str, _Wanted]]


def read_table(
    path: FilePath,
    *,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    verbatim: Sequence[str] = (),
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """Read a CSV, TSV, Parquet, Arrow or xlsx file (gzip too; `-` is standard input) as `weald fit` does.

    Parameters
    ----------
    columns, ignore
        Read only these columns, or all but these. A column that is not read causes no error.
    categorical
        Columns to read as labels, even if they look like numbers or dates.
    verbatim
        Columns to keep as written but for padding, such as ids.
    decimal, date_order
        "." or ",", and "dmy", "mdy" or "ymd", for a file that leaves them open.
    encoding, separator, sheet
        Found from the file unless given.
    """
    options = ReadOptions(decimal, date_order, encoding, separator, sheet)
    return read_for_fit(
        path, options, columns=columns, ignore=ignore, categorical=categorical, verbatim=verbatim
    )[0]


def read_for_fit(
    path: FilePath,
    options: ReadOptions | None = None,
    *,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    verbatim: Sequence[str] = (),
    target: str | None = None,
) -> tuple[pl.DataFrame, FileFormat]:
    """`read_table`, with the format that `read_batches` will want back. Columns keep the file's names.

    In the `target` column, true and false keep their spelling, so that predictions can have it too.
    """

    def choose(file: str, header: list[str]) -> dict[str, _Wanted]:
        kinds = dict.fromkeys(_positions([] if target is None else [target], header, file), "target")
        kinds |= dict.fromkeys(_positions(categorical, header, file), "category")
        kinds |= dict.fromkeys(_positions(verbatim, header, file), "text")
        ignored = set(_positions(ignore, header, file))
        chosen = range(len(header)) if columns is None else _positions(columns, header, file)
        wanted = {header[i]: _Wanted(i, kinds.get(i)) for i in chosen if i not in ignored}
        _positions(list(wanted), header, file)  # Refuses a name that stands twice.
        if not wanted:
            raise ValueError(f"{file}: no column is left to read.")
        return wanted

    ((frame, file_format),) = _read(path, choose, options or ReadOptions(), None)
    unnamed = UNNAMED.format("")
    padding = [c.name for c in frame.iter_columns() if c.name.startswith(unnamed) and c.count() == 0 < len(c)]
    return frame.drop(padding), file_format


def read_batches(
    path: FilePath,
    kinds: Mapping[str, str],
    saved: FileFormat | None = None,
    options: ReadOptions | None = None,
    *,
    optional: Collection[str] = (),
    by_position: Sequence[str] = (),
) -> Iterator[pl.DataFrame]:
    """The columns in `kinds`, under those names, in batches of bounded size. There is always at least one.

    A kind is "number", "boolean", "category", "date", or "text" for a column to keep verbatim.
    The `optional` columns are left out if the file lacks them. Unless the header has the names
    in `by_position`, they stand for the columns that no other name claims, in order.
    """

    def choose(file: str, header: list[str]) -> dict[str, _Wanted]:
        if not set(by_position) <= set(header):
            header = _renamed(header, by_position, kinds.keys() - set(by_position), file)
        present = set(map(fold, header))
        names = [name for name in kinds if name not in optional or fold(name) in present]
        return {
            name: _Wanted(i, kinds[name])
            for name, i in zip(names, _positions(names, header, file), strict=True)
        }

    for frame, _ in _read(path, choose, options or ReadOptions(), saved or FileFormat()):
        yield frame


def _renamed(header: list[str], names: Sequence[str], claimed: set[str], file: str) -> list[str]:
    kept = set(map(fold, claimed))
    free = [i for i, name in enumerate(header) if fold(name) not in kept]
    if len(free) != len(names):
        raise ValueError(
            f"{file} has {len(free):,} feature columns. The model was fitted on {len(names):,} without "
            "names, so it needs just those, in the same order."
        )
    new_names = dict(zip(free, names, strict=True))
    return [new_names.get(i, name) for i, name in enumerate(header)]


def _positions(names: Sequence[str], header: list[str], file: str) -> list[int]:
    try:
        return match_names([names] if isinstance(names, str) else names, header)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _read(
    path: FilePath, choose: _Chooser, options: ReadOptions, saved: FileFormat | None
) -> Iterator[tuple[pl.DataFrame, FileFormat]]:
    """In batches if there is a saved format, and otherwise all at once."""
    with open_source(os.fspath(path)) as source:
        if options.sheet is not None and source.container != "workbook":
            raise ValueError(f"{source.name} is not a workbook, so it has no sheets. Leave out --sheet.")
        read = {"text": _read_delimited, "workbook": _read_sheet}.get(source.container, _read_columnar)
        yield from read(source, choose, options, saved)


def _read_delimited(
    source: Source, choose: _Chooser, options: ReadOptions, saved: FileFormat | None
) -> Iterator[tuple[pl.DataFrame, FileFormat]]:
    file = DelimitedFile(source, options, BATCH_BYTES)
    wanted = choose(file.name, file.header)
    converter = Converter(options, file.separator, saved)
    numbers = {name: column for name, column in wanted.items() if column.kind in _MAY_BE_NUMBERS}
    head = _select(file.head(SAMPLE_ROWS), numbers)
    dtypes = {wanted[name].position: dtype for name, dtype in converter.plain_dtypes(head).items()}
    for cells in [file.all_cells(dtypes)] if saved is None else file.batches(dtypes):
        yield _typed(cells, wanted, converter), converter.format


def _read_sheet(
    source: Source, choose: _Chooser, options: ReadOptions, saved: FileFormat | None
) -> Iterator[tuple[pl.DataFrame, FileFormat]]:
    sheet = Sheet(source, options.sheet)
    wanted = choose(sheet.name, sheet.header)
    numbers = {position for position, kind in wanted.values() if kind in _MAY_BE_NUMBERS}
    frame = pl.DataFrame([sheet.column(i, as_text=i not in numbers) for i in range(len(sheet.header))])
    cells = without_empty_rows(Cells(frame, sheet.place))
    refuse_totals(cells)
    converter = Converter(options, None, saved)
    yield _typed(cells, wanted, converter), converter.format


def _read_columnar(
    source: Source, choose: _Chooser, options: ReadOptions, saved: FileFormat | None
) -> Iterator[tuple[pl.DataFrame, FileFormat]]:
    converter = Converter(options, None, saved)
    with scan_columnar(source) as table:
        wanted = choose(source.name, table.collect_schema().names())
        table = table.select(pl.nth(column.position).alias(name) for name, column in wanted.items())
        if saved is None:
            labels = [name for name, column in wanted.items() if column.kind == "category"]
            as_text = (pl.selectors.by_name(labels) & pl.selectors.numeric()).cast(pl.String)
            yield table.with_columns(as_text).collect(), converter.format
            return
        # Only text where the model expects something else needs reading; the rest has its type.
        kinds = {name: kind for name, (_, kind) in wanted.items() if kind not in ("category", "text")}
        n_rows, step = table.select(pl.len()).collect().item(), max(4 * BATCH_BYTES // 8 // len(wanted), 1)
        for start in range(0, max(n_rows, 1), step):
            frame = table.slice(start, step).collect()
            unread = pl.DataFrame([frame.get_column(name) for name in kinds])
            cells = Cells(unread, partial(_place_of_row, source.name, start))
            yield frame.with_columns(converter.convert(cells, kinds).iter_columns()), converter.format


def _place_of_row(file: str, start: int, row: int) -> str:
    return f"{file}, row {start + row + 1}"


def _select(frame: pl.DataFrame, wanted: dict[str, _Wanted]) -> pl.DataFrame:
    return pl.DataFrame({name: frame.to_series(column.position) for name, column in wanted.items()})


def _typed(cells: Cells, wanted: dict[str, _Wanted], converter: Converter) -> pl.DataFrame:
    kinds = {name: column.kind for name, column in wanted.items()}
    return converter.convert(Cells(_select(cells.frame, wanted), cells.place), kinds)
