"""The choice of reader for a user's table. It imports no library that the user has not."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from weald.tables.frames.arrays import SparseTable, open_array_like
from weald.tables.frames.table import Table


def open_table(X: Any) -> Table:
    """The reader for a user's table."""
    if (
        isinstance(X, list | tuple)
        and X
        and (pandas := sys.modules.get("pandas"))
        and all(isinstance(row, pandas.Series) for row in X)
    ):
        X = pandas.DataFrame(list(X))  # Matches the rows' cells by label.
    return _reader_for(type(X))(X)  # type: ignore[arg-type]


@cache
def _reader_for(table_type: type) -> Callable[[Any], Table]:
    def comes_from(module: str, *classes: str) -> bool:
        library = sys.modules.get(module)
        return library is not None and any(issubclass(table_type, getattr(library, c)) for c in classes)

    if comes_from("pandas", "DataFrame"):
        from weald.tables.frames.pandas import PandasTable

        return PandasTable
    if comes_from("polars", "DataFrame", "LazyFrame"):
        from weald.tables.frames.polars import PolarsTable

        return PolarsTable
    if comes_from("pyarrow", "Table", "RecordBatch"):
        from weald.tables.frames.arrow import ArrowTable

        return ArrowTable
    if comes_from("scipy.sparse", "sparray", "spmatrix"):
        return SparseTable
    return _open_other_frame if hasattr(table_type, "columns") else open_array_like


def _open_other_frame(X: Any) -> Table:
    import narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        return open_table(frame.collect().to_native())
    return open_table(frame.to_arrow()) if isinstance(frame, narwhals.DataFrame) else open_array_like(X)
