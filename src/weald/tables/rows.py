"""Encoding a few rows cell by cell, where NumPy's cost per column would outweigh the work."""

from collections.abc import Sequence
from struct import Struct
from typing import Any

import numpy as np

from weald.tables.column import Column
from weald.tables.dates import parts_of_one


class RowEncoder:
    """Holds a schema's columns grouped by kind, so that each loop is as short as it can be."""

    def __init__(self, columns: Sequence[Column]) -> None:
        indexed = list(enumerate(columns))
        self.readers = [column.read_cell for column in columns]
        self.numbers = [index for index, column in indexed if column.kind in ("number", "boolean")]
        self.categories = [(index, column.codes.exact) for index, column in indexed if column.levels]
        # Last first, so that expanding one date moves none that is still to come.
        self.dates = [(index, column.parts) for index, column in reversed(indexed) if column.parts]
        self.n_features = sum(len(column.parts) or 1 for column in columns)
        self.pack_into = Struct(f"{self.n_features}d").pack_into

    def encode(self, rows: Sequence[Sequence[Any]]) -> np.ndarray:
        """Rows of cells in the schema's order, as a float64 matrix. Errors do not name the cell."""
        matrix = np.empty((len(rows), self.n_features))
        offset = 0
        for cells in rows:
            self.pack_into(matrix.data, offset, *self._features_of(cells))
            offset += 8 * self.n_features
        return matrix

    def _features_of(self, cells: Sequence[Any]) -> list[Any]:
        values, readers = list(cells), self.readers
        for index in self.numbers:
            cell_type = type(values[index])
            if cell_type is not float and cell_type is not int:
                values[index] = readers[index](values[index])
        for index, exact in self.categories:
            code = exact.get(values[index])
            values[index] = readers[index](values[index]) if code is None else code
        for index, parts in self.dates:
            values[index : index + 1] = parts_of_one(readers[index](values[index]), parts)
        return values
