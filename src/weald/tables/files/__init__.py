"""Files as people save them, to typed polars frames and back."""

from weald.tables.file_format import FileFormat, ReadOptions
from weald.tables.files.layout import SkippedRows
from weald.tables.files.reading import read_batches, read_for_fit, read_table
from weald.tables.files.writing import write_table

__all__ = [
    "FileFormat",
    "ReadOptions",
    "SkippedRows",
    "read_batches",
    "read_for_fit",
    "read_table",
    "write_table",
]
