"""From a file and the options that name its columns to the rows to fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl

from weald.auto.ordering import read_groups, read_times
from weald.cli.options import option, split_list
from weald.cli.targets import Task, as_labels, check_numbers, infer_task, plain_target
from weald.tables.cells import fold
from weald.tables.files import FileFormat, ReadOptions, read_for_fit
from weald.tables.names import match_names

_Name = str | None
_Names = list[str] | None


@dataclass(frozen=True)
class Columns:
    target: Annotated[str, option("Columns", "NAME", "The column to predict.")]
    id: Annotated[_Name, option("Columns", "NAME", "Not a feature: `predict` copies it out.")] = None
    features: Annotated[_Names, option("Columns", "A,B", "Use only these. Default: all others.")] = None
    ignore: Annotated[_Names, option("Columns", "A,B", "Leave these out.")] = None
    categorical: Annotated[_Names, option("Columns", "A,B", "Read these as labels, as written.")] = None
    weight: Annotated[_Name, option("Columns", "NAME", "How much each row counts.")] = None
    group: Annotated[
        _Name, option("Columns", "NAME", "Rows with the same value are held out together. Not a feature.")
    ] = None
    time: Annotated[
        _Name, option("Columns", "NAME", "Dates or rising numbers: judge the forest on the latest rows.")
    ] = None
    task: Annotated[Task | None, option("Columns", "TASK", "regression or classification.")] = None
    log_target: Annotated[bool, option("Columns", None, "Fit the target's logarithm.", "--log-target")] = (
        False
    )

    @property
    def roles(self) -> dict[str, str]:
        """The columns with a part of their own, by the option that names each."""
        named = {"target": self.target, "id": self.id, "weight": self.weight}
        named |= {"group": self.group, "time": self.time}
        return {role: name for role, name in named.items() if name is not None}


@dataclass(frozen=True)
class Training:
    """The rows that have a target."""

    features: pl.DataFrame
    roles: dict[str, pl.Series]  # As in `Columns.roles`, under the file's own names.
    categorical: list[str]
    task: Task
    task_reason: str
    log_target: bool
    rows_without_target: int
    file_format: FileFormat

    @property
    def target(self) -> pl.Series:
        return self.roles["target"]

    @property
    def weights(self) -> np.ndarray | None:
        return self.roles["weight"].cast(pl.Float64).to_numpy() if "weight" in self.roles else None

    @cached_property
    def groups(self) -> np.ndarray | None:
        return read_groups(self.roles["group"], len(self.target)) if "group" in self.roles else None

    @cached_property
    def times(self) -> np.ndarray | None:
        return read_times(self.roles["time"], len(self.target)) if "time" in self.roles else None

    def name_of(self, role: str) -> str | None:
        return self.roles[role].name if role in self.roles else None

    def only(self, rows: np.ndarray) -> "Training":
        roles = {role: column.filter(rows) for role, column in self.roles.items()}
        return replace(self, features=self.features.filter(rows), roles=roles)


def read_training(path: str, columns: Columns, options: ReadOptions, implied: dict[str, Task]) -> Training:
    """`implied` has the task that each other option given would need."""
    table, file_format = read_columns(path, columns, options)
    if columns.time is not None:
        table = table.with_columns(_as_times(table.to_series(*match_names([columns.time], table.columns))))
    roles = {
        role: table.to_series(*match_names([name], table.columns)) for role, name in columns.roles.items()
    }
    features = feature_columns(table, roles, columns)
    if not features.width:
        raise ValueError(f"{path} has no column left to predict {columns.target!r} from.")
    target = plain_target(roles["target"])
    used = target.is_not_null()
    if not used.any():
        raise ValueError(f"{path} has no row with a value for {target.name!r}.")

    categorical = among(split_list(columns.categorical), table.columns)
    task, reason = asked_task(columns, implied) or infer_task(target.drop_nulls())
    if task == "regression":
        role = "a log target" if columns.log_target else "a regression target"
        check_numbers(target, used, role, signed=not columns.log_target)
    if "weight" in roles:
        check_numbers(roles["weight"], used, "a weight", signed=False)
    if "time" in roles:
        _check_times(roles["time"], used)
    roles = {role: column.filter(used) for role, column in (roles | {"target": target}).items()}
    roles["target"] = roles["target"].cast(pl.Float64) if task == "regression" else as_labels(roles["target"])
    return Training(
        features.filter(used),
        roles,
        [name for name in categorical if name in features.columns],
        task,
        reason,
        columns.log_target,
        target.null_count(),
        file_format,
    )


def read_columns(
    path: str, columns: Columns, options: ReadOptions, head_bytes: int | None = None
) -> tuple[pl.DataFrame, FileFormat]:
    features, roles = split_list(columns.features), columns.roles
    _refuse_rival_claims(columns)
    needed = set(map(fold, roles.values()))
    return read_for_fit(
        path,
        options,
        columns=None if columns.features is None else list(dict.fromkeys([*features, *roles.values()])),
        ignore=[name for name in split_list(columns.ignore) if fold(name) not in needed],
        categorical=split_list(columns.categorical),
        verbatim=[] if columns.id is None or columns.id == columns.time else [columns.id],
        target=columns.target,
        head_bytes=head_bytes,
    )


def _refuse_rival_claims(columns: Columns) -> None:
    claims = [("features", name) for name in split_list(columns.features)]
    claims += [("ignore", name) for name in split_list(columns.ignore)]
    options_of: dict[str, list[str]] = {}
    for role, name in [*claims, *columns.roles.items()]:
        for earlier in options_of.setdefault(name, []):
            if not ({role, earlier} & {"group", "time"}) or {role, earlier} & {"target", "weight"}:
                raise ValueError(f"Column {name!r} is named by both --{role} and --{earlier}. Choose one.")
        options_of[name].append(role)


def feature_columns(table: pl.DataFrame, roles: dict[str, pl.Series], columns: Columns) -> pl.DataFrame:
    """The time is a feature like any other column. A group is one only if --features names it."""
    left_out = {column.name for role, column in roles.items() if role != "time"}
    if columns.features is None:
        left_out.update(among(split_list(columns.ignore), [column.name for column in roles.values()]))
    else:
        left_out = set(table.columns).difference(among(split_list(columns.features), table.columns))
    left_out.add(roles["target"].name)
    return pl.DataFrame([column for column in table.iter_columns() if column.name not in left_out])


def _as_times(column: pl.Series) -> pl.Series:
    if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
        raise ValueError(
            f"--time needs dates or numbers, but column {column.name!r} holds {column.first()!r}."
        )
    return column.fill_nan(None) if column.dtype.is_float() else column


def _check_times(times: pl.Series, used: pl.Series) -> None:
    if (gaps := times.is_null() & used).any():
        raise ValueError(
            f"Column {times.name!r} holds nothing in row {gaps.arg_true()[0] + 1:,} of the data, "
            "but --time needs a value in every row."
        )


def among(names: Sequence[str], header: list[str]) -> list[str]:
    """The file's spelling of those names that were read."""
    present = set(map(fold, header))
    return [header[i] for i in match_names([name for name in names if fold(name) in present], header)]


def asked_task(columns: Columns, implied: dict[str, Task]) -> tuple[Task, str] | None:
    asked: dict[str, Task] = {f"--task {columns.task}": columns.task} if columns.task else {}
    asked |= {"--log-target": "regression"} if columns.log_target else {}
    asked |= implied
    by_task = {task: option for option, task in reversed(asked.items())}
    if len(by_task) > 1:
        raise ValueError(f"{by_task['regression']} cannot be used with {by_task['classification']}.")
    return next(((task, f"from {option}") for task, option in by_task.items()), None)
