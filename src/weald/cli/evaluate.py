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
from weald.cli.targets import check_numbers, class_indices, digest_of, plain_target
from weald.insight.metrics import assess, baseline_of
from weald.model.file import load_model
from weald.model.model import Model
from weald.tables.features import Features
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
    extra = weighing | {target: _target_kind(model, output)}
    batches = model_batches(model, data, reading, strict, extra, optional=weighing if weight is None else ())
    known, predicted = _gather(batches, model, output, threads)

    observed = plain_target(known.get_column(target))
    used = observed.is_not_null()
    if not used.any():
        raise ValueError(f"{data} has no row with a value for {target!r}.")
    truth, predicted = _truth(model, output, observed), predicted[used.to_numpy()]
    weights = _weights(known, weight_name, used)
    n_classes = 0 if predicted.ndim == 1 else predicted.shape[1]
    baseline = np.array(record.baseline) if record.baseline else baseline_of(truth, n_classes, weights)
    is_training = digest_of(truth) == record.target_digest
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
    batches: Iterable[Batch], model: Model, output: int, threads: int | None
) -> tuple[pl.DataFrame, np.ndarray]:
    """The extra columns that the file has, and every row's prediction."""
    known, predicted = [], []
    for table, features, _ in batches:
        known.append(table)
        predicted.append(_predicted(model, output, features, threads))
    return pl.concat(known, how="vertical_relaxed"), np.concatenate(predicted)


def _weights(known: pl.DataFrame, name: str | None, used: pl.Series) -> np.ndarray | None:
    if name is None:
        return None
    if name not in known.columns:
        notify(f"There is no weight column {name!r}, so all rows count alike.")
        return None
    check_numbers(known.get_column(name), used, "a weight", signed=False)
    return known.get_column(name).filter(used).cast(pl.Float64).to_numpy()


def _output_index(model: Model, target: str | None) -> int:
    names = model.outputs.names
    if len(names) == 1:
        return 0
    if target is None:
        raise ValueError(f"The model predicts {listed(names)}. Choose one with --target.")
    return match_names([target], names)[0]


def _target_kind(model: Model, output: int) -> str:
    if not model.outputs.classes:
        return "number"
    kind = model.outputs.classes[output].dtype.kind
    return "boolean" if kind == "b" else "number" if kind in "iuf" else "category"


def _predicted(model: Model, output: int, features: Features, threads: int | None) -> np.ndarray:
    if model.outputs.classes:
        return model.probabilities(features, threads)[output]
    return model.predict(features, threads).reshape(-1, len(model.outputs.names))[:, output]


def _truth(model: Model, output: int, observed: pl.Series) -> np.ndarray:
    if not model.outputs.classes:
        check_numbers(observed, observed.is_not_null(), "a regression target", signed=True)
        return observed.drop_nulls().cast(pl.Float64).to_numpy()
    labels, classes = observed.drop_nulls(), model.outputs.classes[output]
    indices = class_indices(labels, classes)
    if len(unknown := labels.filter(indices == len(classes))):
        notify(
            f"Labels not seen at fit count as wrong, in {counted(len(unknown), 'row')}: "
            f"{listed(unknown.unique(maintain_order=True).to_list())}."
        )
    return indices
