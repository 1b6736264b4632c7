"""What the schema needs from a table, and the choice of reader."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np

from weald.tables.features import Features
from weald.tables.values import Values, exceeds_exact_range

# A frame of numbers up to this long is cheaper to copy into one matrix than to handle by column.
SHORT_FRAME = 4096


class Table(Protocol):
    names: list[str] | None
    shape: tuple[int, int]

    def numbers(self) -> "Features | None":
        """The whole table at little cost, if it is plain numbers; it may decline."""

    def rows(self) -> Sequence[Sequence[Any]]:
        """The cells by row. Only for a few rows."""

    def column(self, index: int) -> Values:
        """One column."""


def if_exact(matrix: np.ndarray) -> np.ndarray | None:
    """A matrix made from columns of several types, unless that may have rounded a whole number."""
    return None if matrix.dtype.kind not in "iuf" or exceeds_exact_range(matrix) else matrix


def open_table(X: Any) -> Table:
    """The reader for a user's table."""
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
    from weald.tables.frames.arrays import SparseTable, open_array_like

    if comes_from("scipy.sparse", "sparray", "spmatrix"):
        return SparseTable
    return _open_other_frame if hasattr(table_type, "columns") else open_array_like


def _open_other_frame(X: Any) -> Table:
    import narwhals

    from weald.tables.frames.arrays import open_array_like

    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        return open_table(frame.collect().to_native())
    return open_table(frame.to_arrow()) if isinstance(frame, narwhals.DataFrame) else open_array_like(X)
