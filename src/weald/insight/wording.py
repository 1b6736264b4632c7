"""Words for a model's scores and a row's cells, in the user's own names, levels and units."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from weald.insight.conditions import printable
from weald.model.calibration import Logistic
from weald.model.model import Model
from weald.model.outputs import Exp, Outputs
from weald.tables.column import Column
from weald.tables.features import Features
from weald.tables.levels import LevelCodes, level_of
from weald.tables.names import match_names
from weald.tables.schema import Schema

MISSING, UNSEEN = "(missing)", "(unseen)"


def require_count(name: str, count: Any, least: int) -> None:
    if not isinstance(count, Integral) or int(count) < least:
        raise ValueError(f"{name} must be a whole number from {least} up, not {count!r}.")


def column_indices(schema: Schema, columns: Any) -> list[int]:
    """The positions of one column or of several, each given by name or by position."""
    indices = []
    for column in columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]:
        if isinstance(column, str):
            indices += match_names([column], schema.names)
        elif (
            isinstance(column, Integral)
            and not isinstance(column, bool)
            and 0 <= int(column) < schema.n_columns
        ):
            indices.append(int(column))
        else:
            raise ValueError(
                f"{column!r} is neither a column's name nor a position below {schema.n_columns}."
            )
    return indices


def label_indices(labels: Iterable[Any], classes: np.ndarray) -> list[int]:
    """Labels match classes as cells match levels. One that matches none gets the index `len(classes)`."""
    exact = {label: index for index, label in enumerate(classes.tolist())}
    loose = LevelCodes(tuple(map(level_of, exact)))
    return [exact[label] if label in exact else loose.code_of(label) for label in labels]


def output_labels(outputs: Outputs) -> tuple[Any, ...]:
    """What each entry of a last axis stands for: a target's name, a class, or "target=class"."""
    if len(outputs.classes) <= 1:
        return tuple(outputs.classes[0].tolist()) if outputs.classes else outputs.names
    pairs = zip(outputs.names, outputs.classes, strict=True)
    return tuple(f"{name}={label}" for name, labels in pairs for label in labels.tolist())


def predictions_by_output(model: Model, features: Features, n_jobs: int | None = None) -> np.ndarray:
    """A column for each of `output_labels`: numbers in the target's own units, or probabilities."""
    linked = model.link(model.score(features, n_jobs))
    return np.hstack(model.outputs.probabilities(linked)) if model.outputs.classes else linked


def output_index(labels: Sequence[Any], output: Any) -> int:
    """A label may also be given as text, as on a command line."""
    for index, label in enumerate(labels):
        if output == label or output == str(label):
            return index
    raise ValueError(
        f"The model has no class or output {output!r}. It has {', '.join(map(printable, labels[:12]))}."
    )


def score_names(model: Model) -> tuple[str, ...]:
    """What the model adds up before its link, for each of `output_labels`."""
    form = "{}"
    if isinstance(model.link, Exp):
        form = f"log({model.link.offset:g} + {{}})" if model.link.offset else "log({})"
    elif isinstance(model.link, Logistic):
        form = "log odds of {}" if model.outputs.width == 1 else "softmax score of {}"
    elif model.outputs.classes:
        form = "probability of {}"
    return tuple(form.format(printable(label)) for label in output_labels(model.outputs))


def cells_as_given(column: Column, numbers: np.ndarray) -> np.ndarray:
    """Levels, dates or numbers, from the values of a column's first feature."""
    if column.kind == "category":
        return np.array([*column.levels, UNSEEN], object)[numbers.astype(np.intp)]
    if column.kind == "date":
        whole = not np.nan_to_num(numbers % 1).any()
        return (numbers if whole else np.round(numbers * 1e6)).astype("M8[s]" if whole else "M8[us]")
    return numbers


def cell_in_words(column: Column, number: float) -> str:
    if np.isnan(number):
        return MISSING
    if column.kind == "boolean" and number in (0, 1):
        return str(bool(number))
    if column.kind in ("number", "boolean"):
        return number_in_words(number)
    return printable(cells_as_given(column, np.array([number]))[0]).removesuffix(
        "T00:00:00" * bool(column.parts)
    )


def number_in_words(number: float, digits: int = 5) -> str:
    """Ordinary numbers are never rounded to tens or more, nor given an exponent."""
    return f"{number:.0f}" if 10 ** (digits - 1) <= abs(number) < 1e15 else f"{number:.{digits}g}"


def text_table(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """Indented lines. `sides` has < or > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [("  " + "  ".join(map("{:{}{}}".format, row, sides, widths))).rstrip() for row in rows]
