"""`weald inspect`."""

from typing import Annotated

import typer

from weald.cli.console import show, show_json
from weald.cli.options import AsJson, ModelPath
from weald.cli.summary import summarise, summary_lines
from weald.insight.trees import tree_text
from weald.model.file import load_model
from weald.model.model import Model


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
        show(_tree_lines(model, tree))
    elif as_json:
        show_json(summarise(model))
    else:
        show(summary_lines(summarise(model)))


def _tree_lines(model: Model, index: int) -> list[str]:
    n_trees = sum(len(forest.trees) for forest in model.forests)
    if not 0 <= index < n_trees:
        raise ValueError(f"--tree must be from 0 to {n_trees - 1}, not {index}.")
    return tree_text(model, index).split("\n")
