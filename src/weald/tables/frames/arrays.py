"""NumPy arrays, sparse matrices, and tables made of Python lists and dicts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from weald.tables.features import Features
from weald.tables.frames.table import Table
from weald.tables.values import Values, objects


class ArrayTable(Table):
    def __init__(self, array: np.ndarray) -> None:
        _check_matrix(array)
        self.array = plain_array(array)
        self.shape = (array.shape[0], array.shape[1])

    def numbers(self) -> np.ndarray | None:
        return self.array if self.array.dtype.kind in "biuf" else None

    def rows(self) -> Sequence[Sequence[Any]]:
        return list(self.array) if self.array.dtype.kind in "mM" else self.array.tolist()

    def column(self, index: int) -> Values:
        return self.array[:, index]


class SparseTable(Table):
    def __init__(self, matrix: Any) -> None:
        _check_matrix(matrix)
        self.matrix = matrix
        self.shape = matrix.shape

    def numbers(self) -> Features:
        return self.matrix

    def rows(self) -> Sequence[Sequence[Any]]:
        raise self._numbers_only()

    def column(self, index: int) -> Values:
        raise self._numbers_only()

    def _numbers_only(self) -> ValueError:
        return ValueError(
            "Categorical and date columns are not supported with sparse input. Pass a dense array or a frame."
        )


class ColumnsTable(Table):
    """A mapping from names to columns."""

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self.names: list[str] | None = list(map(str, columns))
        self.columns = [_column_from(name, cells) for name, cells in columns.items()]
        lengths = set(map(len, self.columns))
        if len(lengths) > 1:
            raise ValueError(f"The columns of X differ in length, from {min(lengths)} to {max(lengths)}.")
        self.shape = (max(lengths, default=0), len(self.columns))

    def rows(self) -> Sequence[Sequence[Any]]:
        return list(zip(*self.columns, strict=True))

    def column(self, index: int) -> Values:
        return self.columns[index]


def open_array_like(X: Any) -> ArrayTable | ColumnsTable:
    """The reader for anything that is neither a frame nor sparse."""
    if isinstance(X, Mapping):
        return ColumnsTable(X)
    if isinstance(X, list | tuple):
        return _open_rows(X)
    array = np.asanyarray(X)
    if array.dtype.names and array.ndim == 1:
        return ColumnsTable({name: array[name] for name in array.dtype.names})
    if array.ndim == 0 and array.dtype.kind in "OU":
        raise TypeError(f"X must be a table, such as a 2-D array or a data frame, not {type(X).__name__}.")
    return ArrayTable(array)


def _open_rows(rows: Sequence[Any]) -> ArrayTable | ColumnsTable:
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return ColumnsTable({name: [row.get(name) for row in rows] for name in names})
    # As objects, so that numbers beside text stay numbers, and whole numbers beside floats stay exact.
    array = np.array(rows, dtype=object)
    if array.ndim == 1 and rows and isinstance(rows[0], list | tuple | np.ndarray):
        ragged = next(index for index, row in enumerate(rows) if np.shape(row) != np.shape(rows[0]))
        raise ValueError(f"Row {ragged} of X does not have {len(rows[0])} cells, as row 0 does.")
    return ArrayTable(array)


def _column_from(name: Any, cells: Any) -> np.ndarray:
    column = objects(cells) if isinstance(cells, list | tuple) else np.asanyarray(cells)
    if column.ndim != 1:
        raise ValueError(f"Column {name!r} of X must be a sequence of cells. For one row, pass [row].")
    return plain_array(column)


def plain_array(array: np.ndarray) -> np.ndarray:
    """A base-class array in this machine's byte order, with its masked cells missing."""
    if array.dtype.kind in "cV":
        return array.astype(object)  # Such cells are refused one by one, with their place.
    if type(array) is not np.ndarray:
        mask, array = np.ma.getmask(array), np.asarray(array)
        if mask.any():
            array = np.where(mask, np.array(np.nan if array.dtype.kind == "f" else None), array)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _check_matrix(matrix: Any) -> None:
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass the real and imaginary parts as separate columns.")
    if matrix.ndim > 2:
        raise ValueError(f"X must be 2-D, rows by columns, but its shape is {matrix.shape}.")
    if matrix.ndim < 2:
        raise ValueError(
            f"X must be 2-D, rows by columns, but its shape is {matrix.shape}. Reshape your data: "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
