"""pandas frames, with or without pyarrow."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from weald.tables.dates import name_of_zone
from weald.tables.features import Features
from weald.tables.frames.arrays import plain_array
from weald.tables.frames.table import SHORT_FRAME, Table, if_exact
from weald.tables.values import Coded, Instants, Values, with_missing

_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


class PandasTable(Table):
    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.shape = frame.shape
        self.names = _names_of(frame.columns)

    def numbers(self) -> "Features | None":
        dtypes = set(self.frame.dtypes.tolist())
        if not all(isinstance(each, np.dtype) and each.kind in "biuf" and each.isnative for each in dtypes):
            return None
        is_short = self.shape[0] <= SHORT_FRAME
        if len(dtypes) == 1 and (is_short or self._is_one_array()):
            return self.frame.to_numpy()
        if is_short and np.dtype(bool) not in dtypes:
            return if_exact(self.frame.to_numpy())
        return [column.to_numpy() for column in self._columns]

    def numbers_to_encode(self) -> "Features | None":
        """Asking for the dtypes would cost more than converting one row."""
        return if_exact(self.frame.to_numpy()) if self.shape[0] == 1 else self.numbers()

    def _is_one_array(self) -> bool:
        """Whether `to_numpy` gives a view, and not a copy."""
        top = self.frame.iloc[:1]
        return np.may_share_memory(top.to_numpy(), top.to_numpy())

    def rows(self) -> list[Any]:
        # `iloc` is the faster for one row, but it would round whole numbers that stand beside floats.
        if self.shape[0] == 1 and (row := self.frame.iloc[0]).dtype == object:
            return [row.tolist()]
        return self.frame.to_numpy(object).tolist()

    @cached_property
    def _columns(self) -> list[pd.Series]:
        return [column for _, column in self.frame.items()]

    def column(self, index: int) -> Values:
        column = self._columns[index]
        array = column.values if isinstance(column.dtype, np.dtype) else column.array
        if isinstance(array, pd.Categorical):
            return Coded(array.codes, [*array.categories.to_numpy(object).tolist(), None], declared=True)
        if isinstance(array, pd.arrays.ArrowExtensionArray):
            from weald.tables.frames.arrow import values_of

            return values_of(array.__arrow_array__())
        if isinstance(array, _NULLABLE):
            dtype = array.dtype.numpy_dtype
            return with_missing(array.to_numpy(dtype, na_value=dtype.type(0)), array.isna())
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
