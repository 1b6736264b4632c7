"""What the schema needs from a table."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from weald.tables.features import Features
from weald.tables.values import Values, exceeds_exact_range

# A frame of numbers up to this long is cheaper to copy into one matrix than to handle by column.
SHORT_FRAME = 4096


class Table(Protocol):
    names: list[str] | None = None
    labels: list[str] | None = None  # What columns without names go by, such as numbers or tuples.
    shape: tuple[int, int]
    few_rows: int = 8  # Up to so many are cheaper to encode by row than by column.

    def numbers(self) -> Features | None:
        """The whole table at little cost, if it is plain numbers. None sends the caller to the columns."""
        return None

    def numbers_to_encode(self) -> Features | None:
        """`numbers`, for a caller that already knows each column's kind."""
        return self.numbers()

    def sparse(self) -> Any:
        """The whole table as a sparse matrix, if it is a frame of mostly sparse columns."""
        return None

    def rows(self) -> Sequence[Sequence[Any]]:
        """The cells by row. Only for a few rows."""

    def column(self, index: int) -> Values:
        """One column."""


def if_exact(matrix: np.ndarray) -> np.ndarray | None:
    """A matrix made from columns of several types, unless that may have rounded a whole number."""
    return None if matrix.dtype.kind not in "iuf" or exceeds_exact_range(matrix) else matrix
