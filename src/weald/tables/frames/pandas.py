"""pandas frames, with or without pyarrow.

Columns are read from the frame's blocks. The public way builds a Series for each column, which costs
several times more than predicting one row.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from weald.tables.dates import name_of_zone
from weald.tables.features import Features
from weald.tables.frames.arrays import plain_array
from weald.tables.frames.table import SHORT_FRAME, if_exact
from weald.tables.values import Coded, Instants, Values, with_gaps

_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


class PandasTable:
    def __init__(self, frame: pd.DataFrame) -> None:
        self.blocks = frame._mgr.blocks
        self.shape = frame.shape
        self.names = _names_of(frame.columns)

    def numbers(self) -> "Features | None":
        dtypes = set()
        for block in self.blocks:
            values = block.values
            if type(values) is not np.ndarray or values.dtype.kind not in "biuf" or not values.dtype.isnative:
                return None
            dtypes.add(values.dtype)
        if len(self.blocks) == 1 and _in_order(self.blocks[0].mgr_locs, self.shape[1]):
            return self.blocks[0].values.T
        if self.shape[0] == 1 and len(dtypes) > 1:
            return None
        if self.shape[0] > SHORT_FRAME or (len(dtypes) > 1 and np.dtype(bool) in dtypes):
            return self._arrays
        matrix = np.empty(self.shape[::-1], np.result_type(*dtypes))
        for block in self.blocks:
            matrix[block.mgr_locs.indexer] = block.values
        return matrix.T if len(dtypes) == 1 else if_exact(matrix.T)

    def rows(self) -> list[Any]:
        columns: list[Any] = [None] * self.shape[1]
        for block in self.blocks:
            values, positions = block.values, block.mgr_locs.as_array.tolist()
            if type(values) is np.ndarray:
                for position, cells in zip(positions, values.tolist(), strict=True):
                    columns[position] = cells
            elif isinstance(values, pd.arrays.ArrowExtensionArray):
                columns[positions[0]] = values.__arrow_array__().to_pylist()
            else:
                for position, array in zip(positions, values if values.ndim == 2 else [values], strict=True):
                    columns[position] = [array[row] for row in range(self.shape[0])]
        return list(zip(*columns, strict=True))

    @cached_property
    def _arrays(self) -> list[Any]:
        arrays: list[Any] = [None] * self.shape[1]
        for block in self.blocks:
            values = block.values if block.values.ndim == 2 else [block.values]
            for index, position in enumerate(block.mgr_locs.as_array.tolist()):
                arrays[position] = values[index]
        return arrays

    def column(self, index: int) -> Values:
        array = self._arrays[index]
        if isinstance(array, pd.Categorical):
            return Coded(array.codes, [*array.categories.to_numpy(object).tolist(), None], declared=True)
        if isinstance(array, pd.arrays.ArrowExtensionArray):
            from weald.tables.frames.arrow import values_of

            return values_of(array.__arrow_array__())
        if isinstance(array, _NULLABLE):
            dtype = array.dtype.numpy_dtype
            return with_gaps(array.to_numpy(dtype, na_value=dtype.type(0)), array.isna())
        if isinstance(array.dtype, pd.DatetimeTZDtype):
            return Instants(np.asarray(array.tz_convert(None)), name_of_zone(array.tz))
        if isinstance(array.dtype, pd.PeriodDtype):
            return np.asarray(array.to_timestamp())
        cells = plain_array(np.asarray(array))
        if cells.dtype.kind == "O" and pd.api.types.infer_dtype(cells) == "string":
            codes, distinct = pd.factorize(cells)
            return Coded(codes, [*distinct.tolist(), None])
        return cells


def _names_of(labels: pd.Index) -> list[str] | None:
    if isinstance(labels, pd.RangeIndex):
        return None
    names = labels.tolist()
    if isinstance(labels.dtype, pd.StringDtype) and not labels.hasnans:
        return names
    return list(map(str, names)) if any(isinstance(name, str) for name in names) else None


def _in_order(placement: Any, n_columns: int) -> bool:
    return placement.is_slice_like and placement.as_slice == slice(0, n_columns, 1)
