"""The graph's inputs, and the nodes that turn them into features as the schema does."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from unicodedata import normalize

import numpy as np

from weald.export.builder import DOUBLE, INT64, STRING, Builder, Tensor
from weald.tables.cells import MISSING_TEXT
from weald.tables.dates import CALENDAR_PARTS, DAY, ELAPSED, calendar_of
from weald.tables.file_format import FileFormat
from weald.tables.levels import NUMERAL
from weald.tables.schema import Column, Schema

MATRIX = "X"

_MOST_LEVELS_RESPELLED = 2000
# Each group is applied to all the spellings so far.
_RESPELLINGS: list[list[Callable[[str], str]]] = [
    [str.upper, str.lower, str.title, str.capitalize],
    [
        partial(normalize, "NFD"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.lstrip("0") or text,
    ],
    [" {}".format, "{} ".format, " {} ".format],
]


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


def add_features(builder: Builder, schema: Schema, file_format: FileFormat) -> Tensor:
    """Doubles of (rows, features), with a level as its code."""
    pieces = (
        _from_matrix(builder, schema) if takes_matrix(schema) else _from_columns(builder, schema, file_format)
    )
    return builder.side_by_side(list(pieces))


def _from_columns(builder: Builder, schema: Schema, file_format: FileFormat) -> Iterator[Tensor]:
    second_axis = builder.constant([1])
    for index, name in enumerate(input_names(schema)):
        column = schema.column(index)
        given = builder.input(name, STRING if column.levels else DOUBLE, [], _describe(column))
        cells = builder.apply("Unsqueeze", given, second_axis)
        if column.levels:
            yield _codes_of_texts(cells, column, file_format)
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


def _spelled_codes(column: Column, file_format: FileFormat) -> dict[str, int]:
    """The texts that the graph knows, with the codes that `predict` gives them.

    ONNX can change a text's case only through a locale that a server may lack, so spellings are listed.
    """
    levels = list(filter(None, column.levels))
    # A column of whole numbers turns into floats once one is missing, and its text then ends in ".0".
    floats = [f"{level}.0" for level in levels if level.lstrip("-").isdecimal()]
    texts = {*levels, *floats, *MISSING_TEXT, *file_format.spellings.get(column.name, ())}
    if len(levels) <= _MOST_LEVELS_RESPELLED:
        for respellings in _RESPELLINGS:
            texts |= {respell(text) for text in texts - MISSING_TEXT for respell in respellings}
    codes = {text: column.codes.code_of(text) for text in sorted(texts)}
    words = (case(word) for word in file_format.missing for case in (str, *_RESPELLINGS[0]))
    return codes | dict.fromkeys(words, column.codes.code_of(None))


def _codes_of_texts(cells: Tensor, column: Column, file_format: FileFormat) -> Tensor:
    codes = _spelled_codes(column, file_format)
    keys = [text.encode(errors="surrogatepass") for text in codes]
    cells.builder.spend(sum(map(len, keys)) + 10 * len(keys))
    return _look_up(cells, column, codes.values(), keys_strings=keys)


def _codes_of_numbers(cells: Tensor, column: Column) -> Tensor:
    numbers = [*map(float, filter(None, column.levels)), np.nan]
    return _look_up(cells, column, map(column.codes.code_of, numbers), keys_tensor=np.array(numbers))


def _look_up(cells: Tensor, column: Column, codes: Iterable[int], **keys: object) -> Tensor:
    values, unseen = np.fromiter(codes, np.int64), column.codes.unseen
    found = cells.builder.apply("LabelEncoder", cells, values_int64s=values, default_int64=unseen, **keys)
    return found.cast(DOUBLE)


def _date_parts(seconds: Tensor, column: Column) -> Iterator[Tensor]:
    apply = seconds.builder.apply
    missing, days = apply("IsNaN", seconds), apply("Floor", apply("Div", seconds, float(DAY)))
    calendar = calendar_of(apply("Where", missing, 0.0, days).cast(INT64))
    parts = [apply("Where", missing, np.nan, part.cast(DOUBLE)) for part in calendar]
    parts.append(apply("Sub", seconds, apply("Mul", days, float(DAY))))
    return map(({ELAPSED: seconds} | dict(zip(CALENDAR_PARTS, parts, strict=True))).__getitem__, column.parts)
