"""Writing batches of rows to CSV or Parquet, atomically and in bounded memory."""

import gzip
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from weald.atomic import FilePath, replacing

_UNWRITTEN_SUFFIXES = (".xlsx", ".xls", ".arrow", ".feather", ".ipc", ".json", ".jsonl", ".zip")
_FORMULA = r"^[\t\r]|^\s*[=+\-@]\s*\S"
_NUMBER = r"^[-+][\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?$"


def write_table(batches: pl.DataFrame | Iterable[pl.DataFrame], path: FilePath) -> None:
    """Write Parquet for a .parquet path, tabs for .tsv and otherwise CSV; .gz compresses either text.

    `-` is standard output. If a batch fails to arrive, an earlier file at `path` stays as it was.
    """
    batches = [batches] if isinstance(batches, pl.DataFrame) else batches
    name = os.fspath(path).lower()
    if name.endswith(_UNWRITTEN_SUFFIXES):
        raise ValueError(f"Cannot write {path}: end its name in .csv, .tsv, .csv.gz or .parquet.")
    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    with replacing(path) as file:
        if name.endswith((".parquet", ".pq")):
            _write_parquet(batches, file, path)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as packed:
                _write_csv(batches, packed, separator)
        else:
            _write_csv(batches, file, separator)


def _write_csv(batches: Iterable[pl.DataFrame], file: Any, separator: str) -> None:
    for i, batch in enumerate(batches):
        if i == 0:
            header = pl.DataFrame([batch.columns], orient="row")
            file.write(_as_csv(header, separator))
        file.write(_as_csv(batch, separator))


def _as_csv(frame: pl.DataFrame, separator: str) -> bytes:
    """A leading apostrophe makes a spreadsheet show as text what it would have run as a formula."""
    text = (
        (pl.selectors.string() | pl.selectors.categorical() | pl.selectors.enum()).as_expr().cast(pl.String)
    )
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    safe = frame.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())
    return safe.write_csv(include_header=False, separator=separator).encode()


def _write_parquet(batches: Iterable[pl.DataFrame], file: Any, path: FilePath) -> None:
    # polars cannot append to a Parquet file, but it can stream one from others.
    with tempfile.TemporaryDirectory() as folder:
        parts = []
        for i, batch in enumerate(batches):
            parts.append(os.path.join(folder, f"{i}.arrow"))
            with _naming(f"the temporary folder {os.path.dirname(folder)}, on the way to {path}"):
                batch.write_ipc(parts[-1], compression="lz4")
        with _naming(path):
            pl.scan_ipc(parts, glob=False).sink_parquet(file)


@contextmanager
def _naming(place: FilePath) -> Iterator[None]:
    """polars does not say which file it failed to write."""
    try:
        yield
    except (OSError, pl.exceptions.ComputeError) as error:
        raise OSError(f"Cannot write to {place}: {error}") from None
