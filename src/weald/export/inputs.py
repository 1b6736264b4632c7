"""The graph's inputs, and the nodes that turn them into features as the schema does."""

from collections.abc import Iterator

import numpy as np

from weald.export.builder import DOUBLE, INT64, STRING, Builder, Tensor
from weald.tables.cells import MISSING_TEXT
from weald.tables.dates import CALENDAR_PARTS, DAY, ELAPSED, calendar_of
from weald.tables.levels import NUMERAL
from weald.tables.schema import Column, Schema

MATRIX = "X"


def coded_columns(schema: Schema) -> Iterator[tuple[int, Column]]:
    """The categories and dates, with their positions."""
    columns = enumerate(map(schema.column, range(schema.n_columns)))
    return ((index, column) for index, column in columns if column.levels or column.parts)


def takes_matrix(schema: Schema) -> bool:
    """Whether the columns have no names, and a double can stand for each of their levels."""
    return not schema.named and all(
        level is None or (NUMERAL.fullmatch(level) and column.codes.code_of(float(level)) == code)
        for _, column in coded_columns(schema)
        for code, level in enumerate(column.levels)
    )


def input_names(schema: Schema) -> list[str]:
    if takes_matrix(schema):
        return [MATRIX]
    nameless = "_"  # To ONNX, an empty name is an input that was left out.
    while nameless in schema.names:
        nameless += "_"
    return [name or nameless for name in schema.names]


def add_features(builder: Builder, schema: Schema) -> Tensor:
    """Doubles of (rows, features), with a level as its code."""
    pieces = (_from_matrix if takes_matrix(schema) else _from_columns)(builder, schema)
    return builder.side_by_side(list(pieces))


def _from_columns(builder: Builder, schema: Schema) -> Iterator[Tensor]:
    second_axis = builder.constant([1])
    for index, name in enumerate(input_names(schema)):
        column = schema.column(index)
        given = builder.input(name, STRING if column.levels else DOUBLE, [], _describe(column))
        cells = builder.apply("Unsqueeze", given, second_axis)
        if column.levels:
            yield _codes_of_texts(cells, column)
        else:
            yield from _date_parts(cells, column) if column.parts else [cells]


def _from_matrix(builder: Builder, schema: Schema) -> Iterator[Tensor]:
    matrix = builder.input(MATRIX, DOUBLE, [schema.n_columns], "The columns, as at fit. Missing is NaN.")

    def between(first: int, end: int) -> Tensor:
        return builder.apply("Slice", matrix, [first], [end], [1])

    done = 0
    for index, column in coded_columns(schema):
        if done < index:
            yield between(done, index)
        cells, done = between(index, index + 1), index + 1
        yield from _date_parts(cells, column) if column.parts else [_codes_of_numbers(cells, column)]
    if done < schema.n_columns:
        yield between(done, schema.n_columns) if done else matrix


def _describe(column: Column) -> str:
    if column.levels:
        return "A level, spelled as at fit. Missing is the empty string."
    if column.parts:
        return f"Seconds since 1970 on the wall clock of {column.time_zone or 'the data'}. Missing is NaN."
    meaning = "1 for true, 0 for false" if column.kind == "boolean" else "A number"
    return f"{meaning}. Missing is NaN."


def _codes_of_texts(cells: Tensor, column: Column) -> Tensor:
    levels = list(filter(None, column.levels))
    # A column of whole numbers turns into floats once it has a missing cell, and its text then ends in ".0".
    floats = [f"{level}.0" for level in levels if level.lstrip("-").isdecimal()]
    texts = sorted({*levels, *floats, *MISSING_TEXT})
    keys = [text.encode(errors="surrogatepass") for text in texts]
    cells.builder.spend(sum(map(len, keys)) + 10 * len(keys))
    return _look_up(cells, column, texts, keys_strings=keys)


def _codes_of_numbers(cells: Tensor, column: Column) -> Tensor:
    numbers = [*map(float, filter(None, column.levels)), np.nan]
    return _look_up(cells, column, numbers, keys_tensor=np.array(numbers))


def _look_up(cells: Tensor, column: Column, known: list, **keys: object) -> Tensor:
    codes = np.array(list(map(column.codes.code_of, known)), np.int64)
    apply, unseen = cells.builder.apply, column.codes.unseen
    return apply("LabelEncoder", cells, values_int64s=codes, default_int64=unseen, **keys).cast(DOUBLE)


def _date_parts(seconds: Tensor, column: Column) -> Iterator[Tensor]:
    apply = seconds.builder.apply
    missing, days = apply("IsNaN", seconds), apply("Floor", apply("Div", seconds, float(DAY)))
    calendar = calendar_of(apply("Where", missing, 0.0, days).cast(INT64))
    parts = [apply("Where", missing, np.nan, part.cast(DOUBLE)) for part in calendar]
    parts.append(apply("Sub", seconds, apply("Mul", days, float(DAY))))
    return map(({ELAPSED: seconds} | dict(zip(CALENDAR_PARTS, parts, strict=True))).__getitem__, column.parts)
