"""The list of commands."""

from collections.abc import Sequence
from typing import Annotated

import typer

from weald.cli.console import show
from weald.cli.evaluate import evaluate
from weald.cli.explain import explain
from weald.cli.export import export
from weald.cli.fit import fit
from weald.cli.inspect import inspect
from weald.cli.options import with_option_groups
from weald.cli.predict import predict
from weald.cli.report import report
from weald.cli.update import update

COMMANDS = (fit, predict, evaluate, update, inspect, explain, report, export)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show([f"weald {version('weald')}"])
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_show_version, help="Show the version.")


def _weald(version: Annotated[bool, _VERSION] = False) -> None:
    """Random forests on tables as they are: text, dates and missing cells need no preparation."""


def run(arguments: Sequence[str] | None) -> int:
    context = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(callback=_weald, add_completion=False, no_args_is_help=True, context_settings=context)
    for command in COMMANDS:
        app.command()(with_option_groups(command))
    try:
        # On Windows, Typer would expand a glob even if it was quoted.
        typer.main.get_command(app).main(arguments, prog_name="weald", windows_expand_args=False)
    except SystemExit as end:
        if isinstance(end.__context__, BrokenPipeError):  # Typer would pass it off as a failure.
            raise end.__context__ from None
        return int(end.code or 0)
    return 0
