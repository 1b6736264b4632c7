"""`weald evaluate`."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np
import polars as pl
import typer

from weald.cli.batches import Batch, model_batches
from weald.cli.console import counted, listed, notify, show, show_json
from weald.cli.options import AsJson, DataPath, ModelPath, Reading, Strict, Threads
from weald.cli.record import Record
from weald.cli.summary import error_lines, error_summary, task_of
from weald.cli.targets import known_truth, known_weights, plain_target, target_kind
from weald.insight.metrics import assess, baseline_of
from weald.model.file import load_model
from weald.model.model import Model
from weald.tables.features import Features, take_rows
from weald.tables.names import match_names


def evaluate(
    model_path: ModelPath,
    data: DataPath,
    reading: Reading,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of true values. Default: as at fit.")
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="NAME", help="How much each row counts. Default: as at fit.")
    ] = None,
    strict: Strict = False,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model's error on a table that holds the true values."""
    model = load_model(model_path)
    record, output = Record.of(model), _output_index(model, target)
    target = model.outputs.names[output] if target is None else target
    weight_name = record.weight if weight is None else weight
    weighing = {} if weight_name is None else {weight_name: "number"}
    extra = weighing | {target: target_kind(model, output)}
    batches = model_batches(model, data, reading, strict, extra, optional=weighing if weight is None else ())
    known, predicted, is_training = _gather(batches, model, target, output, threads)

    observed = plain_target(known.get_column(target))
    used = observed.is_not_null()
    if not used.any():
        raise ValueError(f"{data} has no row with a value for {target!r}.")
    truth, predicted = known_truth(model, output, observed), predicted[used.to_numpy()]
    weights = known_weights(known, weight_name, used)
    n_classes = 0 if predicted.ndim == 1 else predicted.shape[1]
    baseline = np.array(record.baseline) if record.baseline else baseline_of(truth, n_classes, weights)
    error = error_summary(
        assess("training rows" if is_training else "given rows", truth, predicted, baseline, weights),
        model.outputs.classes[output].tolist() if n_classes else [],
    )

    if is_training:
        notify("These are the training rows, which flatter a forest. `weald inspect` has the honest error.")
    if observed.null_count():
        notify(f"{counted(observed.null_count(), 'row')} with no target left out.")
    if as_json:
        counts = {"rows": len(truth), "rows_without_target": observed.null_count()}
        show_json({"task": task_of(model), "target": target, **counts, "errors": [error]})
    else:
        show(error_lines(error, task_of(model)))


def _gather(
    batches: Iterable[Batch], model: Model, target: str, output: int, threads: int | None
) -> tuple[pl.DataFrame, np.ndarray, bool]:
    """The extra columns that the file has, every row's prediction, and whether the model was fitted on it."""
    known, predicted, labelled = [], [], []
    n_left = model.lineage.n_rows if model.lineage else -1
    for table, features, _ in batches:
        known.append(table)
        predicted.append(_predicted(model, output, features, threads))
        rows = plain_target(table[target]).is_not_null().arg_true().to_numpy()
        n_left -= len(rows)
        if n_left >= 0:
            taken = take_rows(features, rows)
            labelled.append(np.column_stack(taken) if isinstance(taken, list) else taken)
    is_training = n_left == 0 and model.was_fitted_on(np.concatenate(labelled))
    return pl.concat(known, how="vertical_relaxed"), np.concatenate(predicted), is_training


def _output_index(model: Model, target: str | None) -> int:
    names = model.outputs.names
    if len(names) == 1:
        return 0
    if target is None:
        raise ValueError(f"The model predicts {listed(names)}. Choose one with --target.")
    return match_names([target], names)[0]


def _predicted(model: Model, output: int, features: Features, threads: int | None) -> np.ndarray:
    if model.outputs.classes:
        return model.probabilities(features, threads)[output]
    return model.predict(features, threads).reshape(-1, len(model.outputs.names))[:, output]
