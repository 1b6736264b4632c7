"""Writing batches of rows to CSV or Parquet, atomically and in bounded memory."""

import gzip
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from weald.atomic import FilePath, replacing

_UNWRITTEN_SUFFIXES = (".xlsx", ".xls", ".arrow", ".feather", ".ipc", ".json", ".jsonl", ".zip")
_FORMULA = r"^[\t\r]|^\s*[=+\-@]\s*\S"
# These have no operator after their sign, or are no formula at all: +ve, -5 kg, --, +44 (0)20 7946-0000.
_HARMLESS = (
    r"^(?:[-+/]+|[-+][\p{L} ]+|[-+][\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?[%\p{L}\d ]*|\+\d+ \(?\d[\d ().-]*)$"
)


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
    """A leading apostrophe makes a spreadsheet show as text what it would have run as a formula."""
    n_guarded = 0
    for i, batch in enumerate(batches):
        for frame in [batch.clone()] if i else [pl.DataFrame([batch.columns], orient="row"), batch.clone()]:
            for position, dtype in enumerate(frame.dtypes):
                if dtype in (pl.String, pl.Categorical, pl.Enum):
                    text = frame.to_series(position).alias("").cast(pl.String)
                    rows = text.str.contains(_FORMULA).arg_true()
                    if len(rows) and len(rows := rows.filter(~text[rows].str.contains(_HARMLESS))):
                        guarded = text.scatter(rows, "'" + text[rows])
                        frame.replace_column(position, guarded.alias(frame.columns[position]))
                        n_guarded += len(rows)
            file.write(frame.write_csv(include_header=False, separator=separator).encode())
    if n_guarded:
        logging.getLogger("weald").warning(
            f"Cells that a spreadsheet would run as formulas got an apostrophe in front: {n_guarded:,}. "
            "Parquet output keeps them as they are."
        )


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
