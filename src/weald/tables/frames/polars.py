"""polars frames, eager or lazy."""

from typing import Any

import numpy as np
import polars as pl

from weald.tables.frames.table import SHORT_FRAME
from weald.tables.values import Coded, Instants, Values, exceeds_exact_range, objects, with_gaps

_FLOATS = {pl.Float32, pl.Float64}
_WHOLE = {pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
_TEMPORAL = {pl.Date, pl.Datetime, pl.Duration}


class PolarsTable:
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self.frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        self.names: list[str] | None = self.frame.columns
        self.shape = self.frame.shape

    def numbers(self) -> np.ndarray | None:
        if not 1 < self.shape[0] <= SHORT_FRAME:
            return None
        dtypes = set(map(type, self.frame.dtypes))
        if len(dtypes) > 1 or not dtypes <= _FLOATS | _WHOLE:
            return None
        matrix = self.frame.to_numpy()
        # Nulls turn whole numbers into floats, and booleans into objects.
        return matrix if dtypes <= _FLOATS or matrix.dtype.kind in "biu" else None

    def rows(self) -> list[Any]:
        return self.frame.rows()

    def column(self, index: int) -> Values:
        series = self.frame.to_series(index)
        dtype = series.dtype
        kind = type(dtype)
        if kind in (pl.String, pl.Categorical, pl.Enum):
            return _coded(series)
        if kind in _WHOLE and series.has_nulls():
            return with_gaps(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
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
    if not isinstance(series.dtype, pl.Enum):
        series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String)))
    distinct = series.dtype.categories.to_list()  # type: ignore[attr-defined]
    codes = series.to_physical()
    if codes.has_nulls():
        codes = codes.cast(pl.Int64).fill_null(-1)
    return Coded(codes.to_numpy(), [*distinct, None], declared=True)
