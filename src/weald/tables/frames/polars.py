"""polars frames, eager or lazy."""

from typing import Any

import numpy as np
import polars as pl

from weald.tables.frames.table import SHORT_FRAME, Table, if_exact
from weald.tables.values import Coded, Instants, Values, exceeds_exact_range, objects, with_missing

_FLOATS = {pl.Float32, pl.Float64}
_WHOLE = {pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
_TEMPORAL = {pl.Date, pl.Datetime, pl.Duration}


class PolarsTable(Table):
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self.frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        self.names: list[str] | None = self.frame.columns
        self.shape = self.frame.shape

    def numbers(self) -> np.ndarray | None:
        if not 1 < self.shape[0] <= SHORT_FRAME:
            return None
        dtypes = set(map(type, self.frame.dtypes))
        if dtypes == {pl.Boolean}:
            matrix = self.frame.to_numpy()
            return matrix if matrix.dtype.kind == "b" else None
        if not dtypes <= _FLOATS | _WHOLE or pl.Boolean in dtypes or pl.UInt64 in dtypes:
            return None
        return self.frame.to_numpy() if dtypes <= _FLOATS else if_exact(self.frame.to_numpy())

    def rows(self) -> list[Any]:
        return self.frame.rows()

    def column(self, index: int) -> Values:
        series = self.frame.to_series(index).alias("")  # polars takes a name such as ^a$ for a pattern.
        dtype = series.dtype
        kind = type(dtype)
        if kind in (pl.String, pl.Categorical, pl.Enum):
            return _coded(series)
        if kind in _WHOLE and series.has_nulls():
            return with_missing(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            return Instants(series.to_numpy(), dtype.time_zone)
        if kind in _FLOATS or kind in _WHOLE or kind in _TEMPORAL:
            return series.to_numpy()
        if kind is pl.Time:
            return series.cast(pl.Int64).cast(pl.Duration("ns")).to_numpy()
        if dtype.is_decimal() or dtype.is_integer():
            # Through text, which rounds as float(Decimal) does.
            numbers = series.cast(pl.String).cast(pl.Float64).to_numpy()
            if not exceeds_exact_range(numbers):
                return numbers
        return objects(series.to_list())


def _coded(series: pl.Series) -> Coded:
    declared = series.dtype != pl.String
    if isinstance(series.dtype, pl.Enum):
        categories = series.dtype.categories
    else:
        categories = series.unique(maintain_order=True).cast(pl.String)
        categories = categories.drop_nulls() if categories.has_nulls() else categories
        series = series.cast(pl.Enum(categories))
    codes = series.to_physical().to_numpy()
    if series.has_nulls():  # They reach NumPy as NaN.
        codes = np.fmax(codes, -1).astype(np.intp)
    return Coded(codes, [*categories.to_list(), None], declared)
