"""The ways in: a whole table with its types worked out, or batches with the types that a model expects."""

import logging
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from typing import NamedTuple

import polars as pl

from weald.atomic import FilePath
from weald.tables.cells import fold, show
from weald.tables.file_format import FileFormat, ReadOptions
from weald.tables.files.converter import Converter
from weald.tables.files.delimited import DelimitedFile
from weald.tables.files.forking import refuse_stalled_polars
from weald.tables.files.layout import UNNAMED, Cells, Header, SkippedRows, check_width, without_empty_rows
from weald.tables.files.source import open_source
from weald.tables.files.typed import MAY_BE_NUMBERS, Sheet, columnar_parts
from weald.tables.names import MissingColumns, match_names
from weald.tables.notation import date_in

BATCH_BYTES = 4 << 20

_SERIAL_DATES = range(32_874, 51_136)  # 1990 to 2039
_FIRST_UNNAMED = (UNNAMED.format(1), "Unnamed: 0")  # pandas writes the second once it has read the first.
_NO_NAME = re.compile(UNNAMED.format(r"\d+") + r"|Unnamed: 0|__index_level_\d+__")


class _Wanted(NamedTuple):
    position: int
    kind: str | None  # None: whatever its cells show


# From a file's header to the columns to read, under the names that they will have.
_Chooser = Callable[[Header], dict[str, _Wanted]]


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
    missing: Sequence[str] = (),
    header: bool | None = None,
) -> pl.DataFrame:
    """Read a text, Parquet, Arrow, JSON or xlsx file, packed or not, as `weald fit` does.

    Parameters
    ----------
    path
        `-` is standard input.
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
    missing
        More words or numbers that stand for a missing value.
    header
        False if the first row is data. True if it holds names, though they look like data.
    """
    options = ReadOptions(decimal, date_order, encoding, separator, sheet, missing, header)
    table, _ = read_for_fit(
        path, options, columns=columns, ignore=ignore, categorical=categorical, verbatim=verbatim
    )
    # As text, numerals would be read as numbers by an estimator.
    named = set(map(fold, _listed(categorical)))
    labels = [table[name] for name in table.columns if named and fold(name) in named]
    return table.with_columns(column.cast(pl.Categorical) for column in labels if column.dtype == pl.String)


def read_for_fit(
    path: FilePath,
    options: ReadOptions | None = None,
    *,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    verbatim: Sequence[str] = (),
    target: str | None = None,
    head_bytes: int | None = None,
) -> tuple[pl.DataFrame, FileFormat]:
    """`read_table`, with the format that `read_batches` will want back. Columns keep the file's names.

    In the `target` column, true and false keep their spelling, so that predictions can have it too.
    With `head_bytes`, only about so much of the table is read, unless it is in a workbook.
    """
    options = options or ReadOptions()
    unnamed: list[str] = []  # Those that nobody asked for.
    unlabelled: list[str] = []

    def choose(header: Header) -> dict[str, _Wanted]:
        names = header.names
        if header.is_data:
            raise _headerless(header)
        kinds = dict.fromkeys(match_names([] if target is None else [target], names), "target")
        kinds |= dict.fromkeys(match_names(_listed(categorical), names), "category")
        kinds |= dict.fromkeys(match_names(_listed(verbatim), names), "text")
        ignored = set(match_names(_listed(ignore), names))
        chosen = range(len(names)) if columns is None else match_names(_listed(columns), names)
        wanted = {names[i]: _Wanted(i, kinds.get(i)) for i in chosen if i not in ignored}
        match_names(list(wanted), names)  # Refuses a name that stands twice.
        if not wanted:
            raise ValueError("no column is left to read.")
        if columns is None:
            unnamed.extend(name for name in wanted if _NO_NAME.fullmatch(name) and not wanted[name].kind)
        if options.header is False:
            unlabelled.extend(name for i, name in enumerate(names) if kinds.get(i) != "target")
        return wanted

    ((frame, file_format),) = _read(path, choose, options, None, SkippedRows(), head_bytes)
    file_format.unlabelled = unlabelled
    dropped = [name for name in unnamed if frame.height and not frame[name].count()]
    for name in unnamed if options.header is not False else ():
        if name.startswith("__") or (name in _FIRST_UNNAMED and frame[name].dtype.is_integer()):
            logging.getLogger("weald").warning(f"Column {name!r} is an index of rows, and is left out.")
            dropped.append(name)
    for name, dtype in frame.schema.items():
        if dtype == pl.Int64 and not {name} & {target, *verbatim}:
            _report_serial_dates(frame[name])
    return frame.drop(set(dropped)) if dropped else frame, file_format


def _report_serial_dates(column: pl.Series) -> None:
    """Nothing tells them from prices or postcodes for sure, so they stay numbers."""
    if all(pick() in _SERIAL_DATES for pick in (column.first, column.min, column.max)):
        first = str(column.first())
        logging.getLogger("weald").warning(
            f"Column {column.name!r} is read as numbers. If they are a spreadsheet's dates ({first} is "
            f"{date_in(first, 'ymd')}), format them as dates and save the file again."
        )


def read_batches(
    path: FilePath,
    kinds: Mapping[str, str],
    saved: FileFormat | None = None,
    options: ReadOptions | None = None,
    *,
    optional: Collection[str] = (),
    by_position: Sequence[str] = (),
    copies: Mapping[str, str] | None = None,
    skipped: SkippedRows | None = None,
) -> Iterator[pl.DataFrame]:
    """The columns in `kinds`, under those names, in batches of bounded size. There is always at least one.

    A kind is "number", "boolean", "category", "date", or "text" for a column to keep verbatim.
    The `optional` columns are left out if the file lacks them. Unless the header has the names
    in `by_position`, they stand for the columns that no other name claims, in order. `copies` gives
    a name in `kinds` the column of another name, so that one column can be read in two ways.
    Empty rows and a row of totals are left out, and counted in `skipped`.
    """
    sources = {name: name for name in kinds} | dict(copies or {})
    saved, options = saved or FileFormat(), options or ReadOptions()

    def choose(header: Header) -> dict[str, _Wanted]:
        names = header.names
        if header.is_data and set(sources.values()).isdisjoint(names):
            raise _headerless(header)
        if names[0] == UNNAMED.format(1) and len(names) == len(saved.unlabelled):
            names = saved.unlabelled
        if not set(by_position) <= set(names):
            names = _renamed(names, by_position, set(sources.values()) - set(by_position))
        present = set(map(fold, names))
        read = [name for name in kinds if name not in optional or fold(sources[name]) in present]
        distinct = list(dict.fromkeys(sources[name] for name in read))
        positions = dict(zip(distinct, match_names(distinct, names), strict=True))
        return {name: _Wanted(positions[sources[name]], kinds[name]) for name in read}

    options = options if options.header is not None else replace(options, header=saved.header)
    for frame, _ in _read(path, choose, options, saved, skipped or SkippedRows()):
        yield frame


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _headerless(header: Header) -> MissingColumns:
    return MissingColumns(
        f"the first row holds values, not names: {', '.join(map(show, header.names[:6]))}. If the file has "
        "no header, give --no-header, which names the columns column_1, column_2 and so on. If these are "
        "its names, give --header."
    )


def _renamed(header: list[str], names: Sequence[str], claimed: set[str]) -> list[str]:
    kept = set(map(fold, claimed))
    free = [i for i, name in enumerate(header) if fold(name) not in kept]
    if len(free) != len(names):
        raise ValueError(
            f"it has {len(free):,} feature columns. The model was fitted on {len(names):,} without "
            "names, so it needs just those, in the same order."
        )
    new_names = dict(zip(free, names, strict=True))
    return [new_names.get(i, name) for i, name in enumerate(header)]


def _read(
    path: FilePath,
    choose: _Chooser,
    options: ReadOptions,
    saved: FileFormat | None,
    skipped: SkippedRows,
    head_bytes: int | None = None,
) -> Iterator[tuple[pl.DataFrame, FileFormat]]:
    """In batches if there is a saved format, and otherwise all at once."""
    refuse_stalled_polars()
    with open_source(os.fspath(path)) as source:
        if options.sheet is not None and source.container != "workbook":
            raise ValueError(f"{source.name} is not a workbook, so it has no sheets. Leave out --sheet.")
        separator = None
        batches: Iterable[Cells]
        if source.container == "text":
            chunks = source.utf8_chunks(BATCH_BYTES, options.encoding, saved.code_page if saved else None)
            file = DelimitedFile(source.name, chunks, BATCH_BYTES, options.separator, options.header)
            wanted, separator = _chosen(choose, file.header, file.name, file.doubt()), file.separator
            positions = [i for i, kind in _kinds(wanted).items() if kind in MAY_BE_NUMBERS]
            file.type_plain_numbers(positions, options.decimal)
            n_blocks = head_bytes and head_bytes // BATCH_BYTES + 1
            batches = file.batches(skipped) if saved else [file.all_cells(n_blocks, source.utf8_path)]
        elif source.container == "workbook":
            sheet = Sheet(source, options.sheet, options.header)
            wanted = _chosen(choose, sheet.header, sheet.name)
            batches = [without_empty_rows(_cells_of_sheet(sheet, wanted, saved), skipped)]
        else:
            parts = columnar_parts(source, BATCH_BYTES)
            first = next(parts)
            names = first.collect_schema().names()
            check_width(len(names), source.name)
            wanted = _chosen(choose, Header(names), source.name)
            tables = _columnar_tables(chain([first], parts), names, wanted, saved is None, head_bytes)
            batches = _numbered(tables, source.name)
        converter = Converter(options, separator, saved)
        kinds = {name: column.kind for name, column in wanted.items()}
        for cells in batches:
            converter.format.code_page = source.code_page
            named = cells._replace(frame=_select(cells.frame, wanted))
            yield converter.convert(named, kinds, skipped), converter.format


def _chosen(choose: _Chooser, header: Header, file: str, doubt: str = "") -> dict[str, _Wanted]:
    try:
        return choose(header)
    except ValueError as error:
        raise ValueError(f"{file}: {error}{doubt if isinstance(error, MissingColumns) else ''}") from None


def _kinds(wanted: dict[str, _Wanted]) -> dict[int, str | None]:
    """By position. A column that is wanted in two ways stays text."""
    kinds: dict[int, str | None] = {}
    for position, kind in wanted.values():
        kinds[position] = kind if kinds.get(position, kind) == kind else "text"
    return kinds


def _cells_of_sheet(sheet: Sheet, wanted: dict[str, _Wanted], saved: FileFormat | None) -> Cells:
    """A cell that shows 53% is read as in a CSV file, unless the model was fitted on its 0.53."""
    kinds = _kinds(wanted)
    scaled = {i for name, (i, _) in wanted.items() if saved is None or saved.units.get(name) == "%"}
    if saved and scaled and sheet.percentages is None:
        raise ValueError(f"{sheet.name}: only xlsx says which cells are percentages. Save it as xlsx or CSV.")
    scaled &= sheet.percentages or set()
    columns = [sheet.column(i, kinds.get(i, "text"), i in scaled) for i in range(len(sheet.header.names))]
    return Cells(pl.DataFrame(columns), sheet.place)


def _columnar_tables(
    parts: Iterator[pl.LazyFrame],
    names: list[str],
    wanted: dict[str, _Wanted],
    is_fit: bool,
    head_bytes: int | None,
) -> Iterator[pl.DataFrame]:
    """The wanted columns, named by position. A part of a JSON file has only the keys that it uses."""

    def chosen(part: pl.LazyFrame) -> pl.LazyFrame:
        own = {name: i for i, name in enumerate(part.collect_schema().names())}
        return part.select(
            (pl.nth(own[names[i]]) if names[i] in own else pl.repeat(None, pl.len())).alias(str(i))
            for i in _kinds(wanted)
        )

    if is_fit:
        table = pl.concat(map(chosen, islice(parts, head_bytes and 1)), how="vertical_relaxed")
        frame = (table.head(head_bytes // 8 // len(names) + 1) if head_bytes else table).collect()
        labels = [str(i) for i, kind in wanted.values() if kind == "category"]
        yield frame.cast({name: pl.String for name in labels if frame[name].dtype.is_numeric()})
        return
    step = max(4 * BATCH_BYTES // 8 // len(wanted), 1)
    for table in map(chosen, parts):
        for start in range(0, max(table.select(pl.len()).collect().item(), 1), step):
            yield table.slice(start, step).collect()


def _numbered(tables: Iterator[pl.DataFrame], file: str) -> Iterator[Cells]:
    n_rows = 0
    for table, following in pairwise(chain(tables, [None])):
        assert table is not None
        yield Cells(table, partial(_place_of_row, file, n_rows), following is None)
        n_rows += len(table)


def _place_of_row(file: str, start: int, row: int) -> str:
    return f"{file}, row {start + row + 1}"


def _select(frame: pl.DataFrame, wanted: dict[str, _Wanted]) -> pl.DataFrame:
    positions = [str(column.position) for column in wanted.values()]
    if positions != frame.columns:
        return pl.DataFrame([frame[i].alias(name) for name, i in zip(wanted, positions, strict=True)])
    frame = frame.clone()
    frame.columns = list(wanted)
    return frame
