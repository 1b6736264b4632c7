"""The ways in: a whole table with its types worked out, or batches with the types that a model expects."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import polars as pl

from weald.atomic import FilePath
from weald.tables.cells import fold
from weald.tables.file_format import FileFormat, ReadOptions
from weald.tables.files.converter import MAY_BE_NUMBERS, SAMPLE_ROWS, Converter
from weald.tables.files.delimited import DelimitedFile, Plain
from weald.tables.files.labels import merge_spellings
from weald.tables.files.layout import UNNAMED, Cells, check_width, refuse_totals, without_empty_rows
from weald.tables.files.source import Decoding, Source, open_source
from weald.tables.files.typed import Sheet, columnar_parts
from weald.tables.names import match_names

BATCH_BYTES = 4 << 20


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
    head_bytes: int | None = None,
) -> tuple[pl.DataFrame, FileFormat]:
    """`read_table`, with the format that `read_batches` will want back. Columns keep the file's names.

    In the `target` column, true and false keep their spelling, so that predictions can have it too.
    With `head_bytes`, only about so much of the table is read, unless it is in a workbook.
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

    ((frame, file_format),) = _read(path, choose, options or ReadOptions(), None, head_bytes)
    unnamed = UNNAMED.format("")
    padding = [name for name in frame.columns if name.startswith(unnamed) and not frame[name].count()]
    return frame.drop(padding) if padding and frame.height else frame, file_format


def read_batches(
    path: FilePath,
    kinds: Mapping[str, str],
    saved: FileFormat | None = None,
    options: ReadOptions | None = None,
    *,
    optional: Collection[str] = (),
    by_position: Sequence[str] = (),
    copies: Mapping[str, str] | None = None,
) -> Iterator[pl.DataFrame]:
    """The columns in `kinds`, under those names, in batches of bounded size. There is always at least one.

    A kind is "number", "boolean", "category", "date", or "text" for a column to keep verbatim.
    The `optional` columns are left out if the file lacks them. Unless the header has the names
    in `by_position`, they stand for the columns that no other name claims, in order. `copies` gives
    a name in `kinds` the column of another name, so that one column can be read in two ways.
    """
    sources = {name: name for name in kinds} | dict(copies or {})

    def choose(file: str, header: list[str]) -> dict[str, _Wanted]:
        if not set(by_position) <= set(header):
            header = _renamed(header, by_position, set(sources.values()) - set(by_position), file)
        present = set(map(fold, header))
        names = [name for name in kinds if name not in optional or fold(sources[name]) in present]
        distinct = list(dict.fromkeys(sources[name] for name in names))
        positions = dict(zip(distinct, _positions(distinct, header, file), strict=True))
        return {name: _Wanted(positions[sources[name]], kinds[name]) for name in names}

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
    path: FilePath,
    choose: _Chooser,
    options: ReadOptions,
    saved: FileFormat | None,
    head_bytes: int | None = None,
) -> Iterator[tuple[pl.DataFrame, FileFormat]]:
    """In batches if there is a saved format, and otherwise all at once."""
    with open_source(os.fspath(path)) as source:
        if options.sheet is not None and source.container != "workbook":
            raise ValueError(f"{source.name} is not a workbook, so it has no sheets. Leave out --sheet.")
        if source.container == "workbook":
            yield from _read_sheet(source, choose, options, saved)
        else:
            read = _read_delimited if source.container == "text" else _read_columnar
            yield from read(source, choose, options, saved, head_bytes)


def _read_delimited(
    source: Source, choose: _Chooser, options: ReadOptions, saved: FileFormat | None, head_bytes: int | None
) -> Iterator[tuple[pl.DataFrame, FileFormat]]:
    decoding = Decoding(options.encoding, saved.code_page if saved else None)
    file = DelimitedFile(source, decoding, options.separator, BATCH_BYTES)
    wanted = choose(file.name, file.header)
    converter = Converter(options, file.separator, saved)
    first_cells = list(zip(*file.head(SAMPLE_ROWS), strict=True)) or [()] * len(file.header)
    as_text = {position for position, kind in wanted.values() if kind not in MAY_BE_NUMBERS}
    head = {name: first_cells[position] for name, (position, _) in wanted.items() if position not in as_text}
    dtypes, marker = converter.plain_dtypes(head)
    plain = Plain({wanted[name].position: dtype for name, dtype in dtypes.items()}, marker)
    n_blocks = head_bytes and head_bytes // BATCH_BYTES + 1
    for cells in [file.all_cells(plain, n_blocks)] if saved is None else file.batches(plain):
        converter.format.code_page = decoding.code_page
        yield _typed(cells, wanted, converter), converter.format


def _read_sheet(
    source: Source, choose: _Chooser, options: ReadOptions, saved: FileFormat | None
) -> Iterator[tuple[pl.DataFrame, FileFormat]]:
    sheet = Sheet(source, options.sheet)
    wanted = choose(sheet.name, sheet.header)
    kinds: dict[int, set[str | None]] = {i: set() for i in range(len(sheet.header))}
    for position, kind in wanted.values():
        kinds[position].add(kind)
    frame = pl.DataFrame(
        [sheet.column(i, *(kind if len(kind) == 1 else ["text"])) for i, kind in kinds.items()]
    )
    cells = without_empty_rows(Cells(frame, sheet.place))
    refuse_totals(cells)
    converter = Converter(options, None, saved)
    yield _typed(cells, wanted, converter), converter.format


def _read_columnar(
    source: Source, choose: _Chooser, options: ReadOptions, saved: FileFormat | None, head_bytes: int | None
) -> Iterator[tuple[pl.DataFrame, FileFormat]]:
    converter = Converter(options, None, saved)
    with columnar_parts(source, head_bytes if saved is None else BATCH_BYTES) as parts:
        first = next(parts)
        header = first.collect_schema().names()
        check_width(len(header), source.name)
        wanted = choose(source.name, header)
        chosen = [pl.nth(column.position).alias(name) for name, column in wanted.items()]
        if saved is None:
            rows = first.head(head_bytes // 8 // len(header) + 1) if head_bytes else first
            yield _with_labels(rows.select(chosen).collect(), wanted), converter.format
            return
        # Only text where the model expects something else needs reading; the rest has its type.
        kinds = {name: kind for name, (_, kind) in wanted.items() if kind not in ("category", "text")}
        n_rows = 0
        for frame in chain.from_iterable(_slices(part.select(chosen)) for part in chain([first], parts)):
            unread = pl.DataFrame([frame.get_column(name) for name in kinds])
            cells = Cells(unread, partial(_place_of_row, source.name, n_rows))
            yield frame.with_columns(converter.convert(cells, kinds).iter_columns()), converter.format
            n_rows += frame.height


def _with_labels(frame: pl.DataFrame, wanted: dict[str, _Wanted]) -> pl.DataFrame:
    """Numbers that were named as labels become text, and other text is spelled one way."""
    labels = []
    for name, dtype in frame.schema.items():
        if wanted[name].kind == "category" and dtype.is_numeric():
            labels.append(frame[name].cast(pl.String))
        elif wanted[name].kind in (None, "target") and dtype == pl.String:
            labels.append(merge_spellings(frame[name].alias(""), name).alias(name))
    return frame.with_columns(labels)


def _slices(table: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    n_rows = table.select(pl.len()).collect().item()
    step = max(4 * BATCH_BYTES // 8 // len(table.collect_schema()), 1)
    for start in range(0, max(n_rows, 1), step):
        yield table.slice(start, step).collect()


def _place_of_row(file: str, start: int, row: int) -> str:
    return f"{file}, row {start + row + 1}"


def _select(frame: pl.DataFrame, wanted: dict[str, _Wanted]) -> pl.DataFrame:
    positions = [column.position for column in wanted.values()]
    if positions != list(range(frame.width)):
        return pl.DataFrame(
            [frame.to_series(i).alias(name) for name, i in zip(wanted, positions, strict=True)]
        )
    frame = frame.clone()
    frame.columns = list(wanted)
    return frame


def _typed(cells: Cells, wanted: dict[str, _Wanted], converter: Converter) -> pl.DataFrame:
    kinds = {name: column.kind for name, column in wanted.items()}
    return converter.convert(Cells(_select(cells.frame, wanted), cells.place), kinds)
