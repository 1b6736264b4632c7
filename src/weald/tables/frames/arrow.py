"""Arrow tables, and the Arrow arrays inside pandas frames."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from weald.tables.frames.table import SHORT_FRAME, Table, if_exact
from weald.tables.values import Coded, Instants, Values, objects, with_missing

_NUMBERS = {pa.from_numpy_dtype(np.dtype(code)) for code in "bBhHiIqfd"}
_CASTS_VIEWS = int(pa.__version__.split(".")[0]) >= 18


class ArrowTable(Table):
    def __init__(self, table: pa.Table | pa.RecordBatch) -> None:
        self.table = table
        self.names: list[str] | None = table.schema.names
        self.shape = table.shape

    def numbers(self) -> np.ndarray | None:
        if self.shape[0] > SHORT_FRAME or not set(self.table.schema.types) <= _NUMBERS:
            return None
        table = self.table
        batch = table if isinstance(table, pa.RecordBatch) else table.combine_chunks().to_batches()[0]
        return if_exact(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy())

    def rows(self) -> list[Any]:
        return list(zip(*[array.to_pylist() for array in self.table.columns], strict=True))

    def column(self, index: int) -> Values:
        return values_of(self.table.column(index))


def values_of(array: pa.Array | pa.ChunkedArray) -> Values:
    """One Arrow column."""
    kind = array.type
    if types.is_dictionary(kind):
        return _coded(array, declared=True)
    if types.is_string(kind) or types.is_large_string(kind):
        return _coded(array.dictionary_encode(), declared=False)
    if types.is_string_view(kind):
        return values_of(array.cast(pa.large_string())) if _CASTS_VIEWS else objects(array.to_pylist())
    if (types.is_integer(kind) or types.is_boolean(kind)) and array.null_count:
        return with_missing(_to_numpy(array.fill_null(pa.scalar(0).cast(kind))), _to_numpy(array.is_null()))
    if types.is_timestamp(kind) and kind.tz:
        return Instants(_to_numpy(array.cast(pa.timestamp(kind.unit))), kind.tz)
    if types.is_primitive(kind) and not (types.is_time(kind) or types.is_interval(kind)):
        return _to_numpy(array)
    return objects(array.to_pylist())


def _coded(array: pa.Array | pa.ChunkedArray, declared: bool) -> Coded:
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    distinct, codes = array.dictionary.to_pylist(), array.indices
    if codes.null_count:
        codes = codes.cast(pa.int64()).fill_null(-1)
    return Coded(_to_numpy(codes), [*distinct, None], declared)


def _to_numpy(array: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)
