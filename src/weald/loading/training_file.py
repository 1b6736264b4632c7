"""From a file and the options that name its columns to the rows to fit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from weald.loading.ids import id_dates, id_groups
from weald.loading.target_cells import (
    TaskKind,
    as_labels,
    has_value,
    infer_task,
    numbers_in,
    plain_target,
    weights_in,
)
from weald.tables.cells import MISSING_TEXT, fold
from weald.tables.files import FileFormat, ReadOptions, read_for_fit
from weald.tables.names import match_names


@dataclass(frozen=True)
class ColumnChoice:
    """Which of a file's columns to use, and for what."""

    roles: dict[str, str]  # The columns of "target", and if given of "id", "weight", "group" and "time".
    features: list[str] | None  # None for all the others.
    ignore: list[str]
    categorical: list[str]
    task: tuple[TaskKind, str] | None  # And the reason. None if the target's cells decide.
    log_target: bool


class TrainingSource(NamedTuple):
    """What a fit must know of a file, or of a folder of them, besides the rows."""

    task: TaskKind
    labels: pl.Series  # Values of the target, with every class among them.
    categorical: list[str]
    record: dict[str, Any]  # Fields of the model's `FitRecord`.


class TrainingColumns(NamedTuple):
    """The rows that have a target, in the order of the arguments of `DataReader.read`."""

    X: pl.DataFrame
    y: pl.Series
    weights: np.ndarray | None
    groups: pl.Series | None
    time: pl.Series | None


def file_record(roles: dict[str, str], reason: str, n_rows: int, n_without: int, form: FileFormat) -> dict:
    """The fields of a `FitRecord` that come from the file."""
    names = {role: name for role, name in roles.items() if role != "target"}
    return dict(names, task_reason=reason, rows=n_rows, rows_without_target=n_without, file_format=form)


def read_training(
    path: str, choice: ColumnChoice, options: ReadOptions
) -> tuple[TrainingSource, TrainingColumns]:
    features, roles, categorical, file_format = read_columns(path, choice, options)
    target = roles["target"]
    used = has_value(target)
    if not used.any():
        raise ValueError(f"{path} has no row with a value for {target.name!r}.")
    task, reason = choice.task or infer_task(target.filter(used))
    if task == "regression":
        y = numbers_in(target, used, choice.log_target)
    else:
        y = as_labels(target.filter(used))
    weights = weights_in(roles["weight"], used) if "weight" in roles else None
    if "time" in roles and (missing := ~has_value(roles["time"]) & used).any():
        raise ValueError(
            f"Column {roles['time'].name!r} holds nothing in row {missing.arg_true()[0] + 1:,} of the data, "
            "but --time needs a value in every row."
        )
    groups, time = (roles[role].filter(used) if role in roles else None for role in ("group", "time"))
    if time is None and "id" in roles and (dates := id_dates(roles["id"].filter(used))) is not None:
        time, roles = dates, roles | {"time": roles["id"]}
    if groups is None and "id" in roles:
        groups = id_groups(roles["id"].filter(used))
    names = {role: column.name for role, column in roles.items()}
    record = file_record(names, reason, len(y), target.null_count(), file_format)
    features = features.filter(used)
    missing_cells = count_missing({column.name: missing_spellings(column) for column in features})
    # What the file's reader left as text is labels, and is not to be judged again on fewer rows.
    labels = [c.name for c in features if c.dtype == pl.String and missing_cells.get(c.name, 0) < len(c)]
    labels = list(dict.fromkeys([*(name for name in categorical if name in features), *labels]))
    source = TrainingSource(task, y, labels, record | {"missing_cells": missing_cells})
    return source, TrainingColumns(features, y, weights, groups, time)


def read_columns(
    path: str, choice: ColumnChoice, options: ReadOptions, head_bytes: int | None = None
) -> tuple[pl.DataFrame, dict[str, pl.Series], list[str], FileFormat]:
    """The features, the column of each role and the categorical names, all as the file spells them."""
    _refuse_rival_claims(choice)
    names, needed = choice.roles, set(map(fold, choice.roles.values()))
    table, file_format = read_for_fit(
        path,
        options,
        columns=None if choice.features is None else list(dict.fromkeys([*choice.features, *names.values()])),
        ignore=[name for name in choice.ignore if fold(name) not in needed],
        categorical=choice.categorical,
        verbatim=[names["id"]] if "id" in names and names["id"] != names.get("time") else [],
        target=names["target"],
        head_bytes=head_bytes,
    )
    if "time" in names:
        table = table.with_columns(_as_times(table.to_series(*match_names([names["time"]], table.columns))))
    roles = {role: table.to_series(*match_names([name], table.columns)) for role, name in names.items()}
    features = _feature_columns(table, roles, choice)
    if not features.width:
        raise ValueError(f"{path} has no column left to predict {names['target']!r} from.")
    roles["target"] = plain_target(roles["target"])
    return features, roles, _among(choice.categorical, table.columns), file_format


def _refuse_rival_claims(choice: ColumnChoice) -> None:
    claims = [("features", name) for name in choice.features or ()]
    claims += [("ignore", name) for name in choice.ignore]
    options_of: dict[str, list[str]] = {}
    for role, name in [*claims, *choice.roles.items()]:
        for earlier in options_of.setdefault(name, []):
            if not ({role, earlier} & {"group", "time"}) or {role, earlier} & {"target", "weight"}:
                raise ValueError(f"Column {name!r} is named by both --{role} and --{earlier}. Choose one.")
        options_of[name].append(role)


def _feature_columns(table: pl.DataFrame, roles: dict[str, pl.Series], choice: ColumnChoice) -> pl.DataFrame:
    """The time is a feature like any other column. A group is one only if --features names it."""
    left_out = {column.name for role, column in roles.items() if role != "time"}
    if choice.features is None:
        left_out.update(_among(choice.ignore, [column.name for column in roles.values()]))
    else:
        left_out = set(table.columns).difference(_among(choice.features, table.columns))
    left_out.add(roles["target"].name)
    return pl.DataFrame([column for column in table.iter_columns() if column.name not in left_out])


def _as_times(column: pl.Series) -> pl.Series:
    if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
        raise ValueError(
            f"--time needs dates or numbers, but column {column.name!r} holds {column.first()!r}."
        )
    return column.alias("").fill_nan(None).alias(column.name) if column.dtype.is_float() else column


def missing_spellings(column: pl.Series) -> Counter[str]:
    """How many cells are empty, under "", and how many hold each word such as NA."""
    cells = column.alias("").fill_nan(None) if column.dtype.is_float() else column.alias("")
    words = cells.filter(cells.is_in(list(MISSING_TEXT))).to_list() if cells.dtype == pl.String else []
    return Counter(words) + Counter({"": cells.null_count()})


def count_missing(spellings: Mapping[str, Counter[str]]) -> dict[str, int]:
    """By column, where there are any. A word is a level if another spelling stands beside it."""
    counts = {name: found.total() if len(found) == 1 else found[""] for name, found in spellings.items()}
    return {name: count for name, count in counts.items() if count}


def _among(names: Sequence[str], header: list[str]) -> list[str]:
    """The file's spelling of those names that were read."""
    present = set(map(fold, header))
    return [header[i] for i in match_names([name for name in names if fold(name) in present], header)]
