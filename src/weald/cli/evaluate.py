"""`weald evaluate`."""

from typing import Annotated

from weald.cli.console import notify, show, show_json
from weald.cli.options import AsJson, DataPath, ModelPath, Reading, Strict, Threads, Weight, by_name
from weald.evaluation import new_rows
from weald.insight.summary import error_lines, error_summary
from weald.loading.model_batches import LabelledFile
from weald.model.file import load_model
from weald.tables.names import match_names
from weald.wording import listed


def evaluate(
    model_path: ModelPath,
    data: DataPath,
    reading: Reading,
    target: Annotated[str | None, by_name("The column of true values. Default: as at fit.")] = None,
    weight: Weight = None,
    strict: Strict = False,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model's error on a table that holds the true values."""
    model = load_model(model_path)
    task = model.task
    if target is None and len(task.names) > 1:
        raise ValueError(f"The model predicts {listed(task.names)}. Choose one with --target.")
    target = task.names[0] if target is None else target
    index = match_names([target], task.names)[0] if len(task.names) > 1 else 0
    file = LabelledFile(model, data, reading.options, strict, {index: target}, weight)
    error = error_summary(new_rows.evaluate(model, file.batches(), index, threads), task, index)
    if error["method"] == "training rows":
        notify("These are the training rows, which flatter a forest. `weald inspect` has the honest error.")
    if as_json:
        counts = {"rows": file.n_rows, "rows_without_target": file.n_without_target}
        show_json({"task": task.kind, "target": target, **counts, "errors": [error]})
    else:
        show(error_lines(error, task))
