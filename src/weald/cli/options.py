"""Arguments and options that several commands take.

A dataclass of options is a group: a command that has a parameter of that type takes all its fields.
"""

import csv
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from weald.tables.files import ReadOptions
from weald.wording import listed


def option(panel: str, metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **more)


def to_file(text: str, metavar: str = "FILE") -> Any:
    return typer.Option("--output", "-o", metavar=metavar, help=text)


def by_name(text: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar="NAME", help=text)


_MODEL_HELP = "A file saved by `weald fit` or from Python."
_DATA_HELP = "CSV, TSV, JSON, Parquet, Arrow or xlsx. - is standard input."
_SCHEDULER_HELP = "A Dask scheduler, or local. DATA may then be a folder or a quoted glob."
ModelPath = Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL_HELP)]
DataPath = Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP)]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Threads = Annotated[int | None, typer.Option(metavar="N", min=1, help="Default: every usable core.")]
Weight = Annotated[str | None, by_name("How much each row counts. Default: as at fit.")]
Targets = Annotated[list[str] | None, by_name("The column of true values. Default: as at fit.")]
Strict = Annotated[
    bool, typer.Option("--strict", help="Refuse unseen levels, newly empty columns and far values.")
]
Scheduler = Annotated[str | None, option("Cluster", "ADDRESS", _SCHEDULER_HELP)]


@dataclass(frozen=True)
class Reading:
    decimal: Annotated[str | None, option("Reading", "MARK", "The decimal mark: . or ,")] = None
    date_order: Annotated[str | None, option("Reading", "ORDER", "dmy, mdy or ymd, for 03/04/25.")] = None
    encoding: Annotated[str | None, option("Reading", "NAME", "Such as cp1250.")] = None
    separator: Annotated[str | None, option("Reading", "CHAR", "One character, tab or space.")] = None
    sheet: Annotated[str | None, option("Reading", "NAME", "The sheet of a workbook.")] = None
    missing: Annotated[list[str] | None, option("Reading", "WORD", "Read it as no value. Repeatable.")] = None
    header: Annotated[
        bool | None, option("Reading", None, "Whether the first row holds names.", "--header/--no-header")
    ] = None

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(**asdict(self))


def split_list(values: Sequence[str] | None) -> list[str]:
    """The items of an option that may be repeated and may hold commas. Quotes work as in CSV."""
    items = (item.strip() for row in csv.reader(values or (), skipinitialspace=True) for item in row)
    return list(dict.fromkeys(filter(None, items)))


def target_columns(names: Sequence[str], given: list[str] | None) -> dict[int, str]:
    """The file's column for each of a model's targets."""
    chosen = split_list(given) if len(names) > 1 else given
    if chosen and len(chosen) != len(names):
        raise ValueError(
            f"The model predicts {listed(names)}. Give --target one column for each, in that order."
        )
    return dict(enumerate(chosen or names))


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with each group's fields as parameters of their own."""
    own = signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    members = {name: signature(group).parameters for name, group in groups.items()}
    flat = [member for name, p in own.items() for member in members.get(name, {name: p}).values()]

    @wraps(command)
    def flattened(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{member: given.pop(member) for member in members[name]})
        command(**given)

    flattened.__signature__ = Signature([p.replace(kind=Parameter.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    flattened.__annotations__ = {p.name: p.annotation for p in flat}
    return flattened
