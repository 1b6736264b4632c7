"""The schema: what fit learned about the user's columns, and the one way from a table to features."""

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from weald.limits import MAX_COLUMNS, MAX_ROWS
from weald.tables.column import UNREADABLE, Column, RowEncoder
from weald.tables.features import Features, column_of
from weald.tables.frames.opening import open_table
from weald.tables.frames.table import Table
from weald.tables.inference import empty_features, learn_column, merge_columns, survey_numbers
from weald.tables.names import categorical_positions, match_names, refuse_duplicates
from weald.tables.notation import Notation
from weald.tables.values import objects
from weald.validation import Entry

__all__ = ["Column", "Schema", "Surprises"]

_ROW_ERRORS = (*UNREADABLE, struct.error)


class Surprises(NamedTuple):
    """How a batch differs from the training data, by column name."""

    unseen: dict[str, int]  # Cells whose level was never seen, for the columns that have any.
    empty: list[str]  # Columns with no value in this batch, which had some at fit.


class Schema:
    """Column names, kinds, levels and date parts. Immutable, and safe to share between threads.

    Only categories, dates and numbers with a notation are held as objects. The others are two masks, so
    that a very wide matrix costs no Python work per column.
    """

    def __init__(
        self,
        names: list[str] | None,
        booleans: np.ndarray,
        empty: np.ndarray,
        coded: dict[int, Column],
        labels: list[str] | None = None,
    ) -> None:
        self._labels = labels
        self._names = names
        self._booleans = booleans
        self._empty = empty
        self._coded = dict(sorted(coded.items()))
        self.named = names is not None
        self.n_columns = len(booleans)
        self.n_features = self.n_columns + sum(len(date.parts) - 1 for date in coded.values() if date.parts)

    @classmethod
    def learn(cls, X: Any, categorical: Any = None) -> tuple[Schema, Features]:
        """The schema of a table, and its features.

        `categorical` (names, indices or a mask) adds to the text and categorical columns, which are
        always found.
        """
        table = open_table(X)
        _check_shape(table.shape)
        names, n_columns = table.names, table.shape[1]
        refuse_duplicates(names or [])
        labels = table.labels if table.labels and len(set(table.labels)) == n_columns else None
        chosen = categorical_positions(categorical, names, n_columns)
        if not chosen and (numbers := table.numbers()) is not None:
            return cls(
                names, *survey_numbers(numbers, lambda index: _name_at(names, index)), {}, labels
            ), numbers
        columns, features = [], []
        for index in range(n_columns):
            column, encoded = learn_column(_name_at(names, index), table.column(index), index in chosen)
            columns.append(column)
            features += encoded
        booleans = np.array([column.kind == "boolean" for column in columns])
        empty = np.array([column.empty for column in columns])
        coded = {
            index: column
            for index, column in enumerate(columns)
            if column.levels or column.parts or column.notation
        }
        return cls(names, booleans, empty, coded, labels), features

    @classmethod
    def union(cls, schemas: Iterable[Schema]) -> Schema:
        """The schema of a whole table, from those learned on its partitions."""
        schemas = list(schemas)
        if not schemas:
            raise ValueError("There is no partition with rows to learn from.")
        first = schemas[0]
        if any((other._names, other.n_columns) != (first._names, first.n_columns) for other in schemas):
            raise ValueError("Every partition must have the same columns, in the same order.")
        empty, booleans = first._empty.copy(), first._booleans | first._empty
        for other in schemas[1:]:
            empty &= other._empty
            booleans &= other._booleans | other._empty
        positions = {index for schema in schemas for index in schema._coded}
        coded = {index: merge_columns([schema.column(index) for schema in schemas]) for index in positions}
        return cls(first._names, booleans & ~empty, empty, coded, first._labels)

    def encode(self, X: Any) -> Features:
        """The features of new rows. The schema, not the table, decides what each column is."""
        plain = not self._coded
        if plain and type(X) is np.ndarray and X.ndim == 2:
            n_rows, n_columns = X.shape
            if n_columns == self.n_columns and 0 < n_rows <= MAX_ROWS and X.dtype in _PLAIN_DTYPES:
                return X
        table = open_table(X)
        _check_shape(table.shape)
        positions = self._positions_in(table)
        if plain and positions is None and (numbers := table.numbers_to_encode()) is not None:
            return numbers
        if (
            plain
            and positions
            and table.shape[0] > table.few_rows
            and (numbers := table.sparse()) is not None
        ):
            return numbers[:, positions]
        if table.shape[0] <= table.few_rows:
            rows = table.rows()
            if positions is not None:
                rows = [[row[position] for position in positions] for row in rows]
            try:
                return self._row_encoder.encode(rows)
            except _ROW_ERRORS:
                pass  # The path below names the cell.
        located = zip(self._columns, positions or range(self.n_columns), strict=True)
        return [feature for column, position in located for feature in column.encode(table.column(position))]

    def encode_one(self, row: Mapping[str, Any]) -> np.ndarray:
        """The features of one row, given by column name, as a (1, n_features) float64 array."""
        if type(row) is not dict:
            if not hasattr(row, "keys"):
                raise TypeError(f"The row must map column names to values, not be a {type(row).__name__}.")
            row = dict(row)  # A defaultdict would make up the cells that it lacks.
        try:
            cells = self._cells_of(row)
        except KeyError:
            given = list(row.values())
            cells = [
                given[position] for position in match_names(self._labels or self.names, list(map(str, row)))
            ]
        try:
            return self._row_encoder.encode((cells,))
        except _ROW_ERRORS:
            for column, cell in zip(self._columns, cells, strict=True):
                column.encode(objects([cell]))  # Names the cell.
            raise

    def _positions_in(self, table: Table) -> list[int] | None:
        """Where the table has each column, or None if each is in its place and there is no other."""
        if self._names is not None and table.names is not None:
            return None if table.names == self._names else match_names(self._names, table.names)
        wanted, given = self._names or self._labels, table.names or table.labels
        if wanted and given and wanted != given:
            # pandas numbers the columns of an array by itself, so its 0, 1, 2 may mean nothing.
            are_chosen = self._labels and table.labels and not (_counts_up(wanted) or _counts_up(given))
            if are_chosen or set(wanted) <= set(given):
                return match_names(wanted, given)
        if table.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {table.shape[1]} features, but weald is expecting {self.n_columns} features as input."
            )
        return None

    def column(self, index: int) -> Column:
        """One of the user's columns."""
        index = range(self.n_columns)[index]
        if index in self._coded:
            return self._coded[index]
        kind = "boolean" if self._booleans[index] else "number"
        return Column(_name_at(self._names, index), kind, empty=bool(self._empty[index]))  # type: ignore[arg-type]

    @cached_property
    def names(self) -> list[str]:
        """The user's column names, or x0, x1 and so on."""
        return [f"x{index}" for index in range(self.n_columns)] if self._names is None else list(self._names)

    @cached_property
    def feature_names(self) -> list[str]:
        """The column names, with each date expanded to names such as "sold (month)"."""
        dates = {index: column.parts for index, column in self._coded.items() if column.parts}
        return [
            f"{name} ({part})" if part else name
            for index, name in enumerate(self.names)
            for part in dates.get(index, ("",))
        ]

    @cached_property
    def sources(self) -> np.ndarray:
        """The column that each feature comes from."""
        widths = np.ones(self.n_columns, dtype=np.int64)
        for index, column in self._coded.items():
            widths[index] = len(column.parts) or 1
        return np.repeat(np.arange(self.n_columns), widths)

    @cached_property
    def level_counts(self) -> np.ndarray:
        """Each feature's number of levels, or 0 if it is numeric."""
        counts = np.zeros(self.n_columns, dtype=np.int64)
        for index, column in self._coded.items():
            counts[index] = len(column.levels)
        return counts if self.n_features == self.n_columns else counts[self.sources]

    @property
    def notations(self) -> dict[str, Notation]:
        """By name, for the columns whose text needs one to be read."""
        return {column.name: column.notation for column in self._coded.values() if column.notation}

    @cached_property
    def _columns(self) -> list[Column]:
        return list(map(self.column, range(self.n_columns)))

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self._columns)

    @cached_property
    def _cells_of(self) -> Callable[[Mapping[str, Any]], Sequence[Any]]:
        getter = itemgetter(*self.names)
        return getter if self.n_columns > 1 else lambda row: (getter(row),)

    def surprises(self, features: Features) -> Surprises:
        """The unseen levels and newly empty columns in an encoded batch."""
        first_features = np.searchsorted(self.sources, np.arange(self.n_columns))
        empty, unseen = empty_features(features)[first_features], {}
        for index, column in self._coded.items():
            if column.levels:
                codes, n_levels = column_of(features, first_features[index]), len(column.levels)
                empty[index] = column.levels[-1] is None and (codes == n_levels - 1).all()
                if count := int(np.count_nonzero(codes == n_levels)):
                    unseen[column.name] = count
        newly_empty = np.flatnonzero(empty & ~self._empty).tolist()
        return Surprises(unseen, [_name_at(self._names, index) for index in newly_empty])

    def to_json(self) -> dict[str, Any]:
        """The schema as plain JSON values."""
        return {
            "n_columns": self.n_columns,
            "names": None if self._names is None else list(self._names),
            "booleans": np.flatnonzero(self._booleans).tolist(),
            "empty": np.flatnonzero(self._empty).tolist(),
            "columns": [{"position": index} | column.to_json() for index, column in self._coded.items()],
        } | ({"labels": list(self._labels)} if self._labels else {})

    @classmethod
    def from_json(cls, saved: Any) -> Schema:
        """The inverse of `to_json`. ValueError if anything is out of place."""
        entry = Entry(saved, "schema")
        entry.allow_only(("n_columns", "names", "booleans", "empty", "columns", "labels"))
        n_columns, names = entry["n_columns"].whole(1, MAX_COLUMNS), entry["names"].read(list[str] | None)
        labels = entry["labels"].read(list[str]) if "labels" in entry.value else None
        for each in names, labels:
            entry.require(each is None or len(each) == len(set(each)) == n_columns, "lacks a column's name")
        booleans, empty = np.zeros((2, n_columns), dtype=bool)
        for mask, part in (booleans, entry["booleans"]), (empty, entry["empty"]):
            positions = part.read(list[int])
            part.require(all(0 <= position < n_columns for position in positions), "is out of range")
            mask[positions] = True
        entry.require(not (booleans & empty).any(), "has a column of two kinds")
        coded: dict[int, Column] = {}
        for item in entry["columns"].items():
            index = item["position"].whole(0, n_columns - 1)
            item.require(index not in coded and not booleans[index], "has two kinds")
            coded[index] = Column.from_json(_name_at(names, index), item)
            item.require(coded[index].empty == empty[index], "disagrees with the list of empty columns")
        return cls(names, booleans, empty, coded, labels)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Schema):
            return NotImplemented
        masks_agree = np.array_equal([self._booleans, self._empty], [other._booleans, other._empty])
        return masks_agree and (self._names, self._coded) == (other._names, other._coded)

    def __hash__(self) -> int:
        return hash((self.n_columns, self.n_features))

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        return f"<Schema of {self.n_columns} columns, {self.n_features} features>"


_PLAIN_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))


def _counts_up(labels: list[str]) -> bool:
    return labels == list(map(str, range(len(labels))))


def _name_at(names: list[str] | None, index: int) -> str:
    return f"x{index}" if names is None else names[index]


def _check_shape(shape: tuple[int, int]) -> None:
    n_rows, n_columns = shape
    if n_columns == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if n_rows == 0:
        raise ValueError(f"X has no rows: 0 sample(s) (shape={shape}) while a minimum of 1 is required.")
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, and the limit is {MAX_ROWS:,}.")
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
