"""`weald inspect`."""

from typing import Annotated

import typer

from weald.cli.console import show, show_json
from weald.cli.options import AsJson, ModelPath
from weald.insight.summary import summarise, summary_lines
from weald.insight.tree_text import tree_text
from weald.model.file import load_model


def inspect(
    model_path: ModelPath,
    tree: Annotated[int | None, typer.Option(metavar="I", help="Print this tree, counting from 0.")] = None,
    as_json: AsJson = False,
) -> None:
    """Describe a saved model, or print one of its trees."""
    if as_json and tree is not None:
        raise ValueError("--tree prints text, so it cannot be used with --json.")
    model = load_model(model_path)
    if tree is not None:
        if not 0 <= tree < model.n_trees:
            raise ValueError(f"--tree must be from 0 to {model.n_trees - 1}, not {tree}.")
        show(tree_text(model, tree).split("\n"))
    elif as_json:
        show_json(summarise(model))
    else:
        show(summary_lines(model))
