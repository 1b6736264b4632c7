"""`weald evaluate`."""

from typing import Annotated

from weald.cli.console import notify, show, show_json
from weald.cli.options import AsJson, DataPath, ModelPath, Reading, Strict, Threads, Weight, by_name
from weald.evaluation import new_rows
from weald.insight.error_tables import Evaluation, error_summary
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
    verdict = new_rows.evaluate(model, file.batches(), index, threads)
    evaluation = Evaluation(verdict, task, index)
    for remark in evaluation.remarks:
        notify(f"{remark} `weald inspect` has the honest error.")
    if as_json:
        counts = {"rows": file.n_rows, "rows_without_target": file.n_without_target}
        counts |= {"training_rows": verdict.training_rows, "far_rows": verdict.far_rows}
        errors = [error_summary(error, task, index) for error in verdict.errors]
        show_json({"task": task.kind, "target": target, **counts, "errors": errors})
    else:
        show(evaluation.lines)
