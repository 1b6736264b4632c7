"""pandas frames, with or without pyarrow."""

from collections import Counter
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from weald.tables.dates import name_of_zone
from weald.tables.features import Features
from weald.tables.frames.arrays import plain_array
from weald.tables.frames.table import SHORT_FRAME, Table, if_exact
from weald.tables.values import Coded, Instants, Values, exceeds_exact_range, with_missing

_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_MANY_COLUMNS = 12  # Selecting them together costs less than a Series for each.


class PandasTable(Table):
    few_rows = 24  # A Series for each column is dear.

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.shape = frame.shape
        self.names, self.labels = _names_and_labels(frame.columns)

    def numbers(self) -> Features | None:
        if not all(map(_is_plain, dtypes := set(self._dtypes))):
            return self.sparse()
        is_short = self.shape[0] <= SHORT_FRAME
        if len(dtypes) == 1 and (is_short or _is_one_array(self.frame)):
            return self.frame.to_numpy()
        if is_short and np.dtype(bool) not in dtypes:
            return if_exact(self.frame.to_numpy())
        return self._arrays

    def numbers_to_encode(self) -> Features | None:
        """Asking for the dtypes would cost more than converting a few rows."""
        if self.shape[0] <= self.few_rows and (matrix := if_exact(self.frame.to_numpy())) is not None:
            return matrix
        return None if self.shape[0] == 1 else self.numbers()

    def sparse(self) -> Any:
        dtypes = self._dtypes
        if not all(_is_plain(each) or _is_sparse(each) for each in dtypes) or 2 * sum(
            map(_is_sparse, dtypes)
        ) <= len(dtypes):
            return None
        from scipy.sparse import csc_array

        arrays = [pd.arrays.SparseArray(array, fill_value=array.dtype.type(0)) for array in self._arrays]
        values = np.concatenate([array.sp_values for array in arrays])
        rows = np.concatenate([array.sp_index.to_int_index().indices for array in arrays])
        starts = np.cumsum([0, *(array.npoints for array in arrays)])
        if values.dtype.kind == "f" and len(values) and exceeds_exact_range(values):
            return None  # Whole numbers beside floats may have been rounded.
        return csc_array((values, rows, starts), self.shape)

    def rows(self) -> list[Any]:
        # `iloc` is the faster for one row, but it would round whole numbers that stand beside floats.
        if self.shape[0] == 1 and (row := self.frame.iloc[0]).dtype == object:
            return [row.tolist()]
        return self.frame.to_numpy(object).tolist()

    @cached_property
    def _dtypes(self) -> list[Any]:
        return self.frame.dtypes.tolist()

    @cached_property
    def _arrays(self) -> list[Any]:
        """Each column's NumPy or extension array. Long columns are never copied."""
        found: dict[int, Any] = {}
        for dtype, count in Counter(self._dtypes if self.shape[1] >= 2 * _MANY_COLUMNS else ()).items():
            if count >= max(_MANY_COLUMNS, self.shape[1] // 20) and _is_plain(dtype):
                alike = self.frame.select_dtypes(dtype)  # It also takes nullable types.
                if alike.shape[1] == count and (len(alike) <= SHORT_FRAME or _is_one_array(alike)):
                    positions = (index for index, own in enumerate(self._dtypes) if own == dtype)
                    found.update(zip(positions, alike.to_numpy().T, strict=True))
        if 3 * len(found) < 2 * self.shape[1]:
            return [_array_of(column) for _, column in self.frame.items()]
        return [found[i] if i in found else _array_of(self.frame.iloc[:, i]) for i in range(self.shape[1])]

    def column(self, index: int) -> Values:
        array = self._arrays[index]
        if type(array) is np.ndarray and _is_plain(array.dtype):
            return array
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


def _array_of(column: pd.Series) -> Any:
    return column.values if isinstance(column.dtype, np.dtype) else column.array


def _is_one_array(frame: pd.DataFrame) -> bool:
    """Whether `to_numpy` gives a view, and not a copy."""
    top = frame.iloc[:1]
    return np.may_share_memory(top.to_numpy(), top.to_numpy())


def _names_and_labels(index: pd.Index) -> tuple[list[str] | None, list[str] | None]:
    if isinstance(index, pd.RangeIndex):
        return None, _numerals(range(index.start, index.stop, index.step))
    labels = index.tolist()
    if isinstance(index.dtype, pd.StringDtype) and not index.hasnans:
        return labels, None
    texts = list(map(str, labels))
    return (texts, None) if any(isinstance(label, str) for label in labels) else (None, texts)


@lru_cache(maxsize=4)
def _numerals(positions: range) -> list[str]:
    return list(map(str, positions))


def _is_sparse(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype) and dtype.subtype.kind in "biuf" and dtype.fill_value == 0


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.isnative
