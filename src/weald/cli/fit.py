"""`weald fit`."""

import sys
from typing import Annotated, Any

import numpy as np
import typer

from weald.atomic import check_output
from weald.auto.diagnostics import diagnose
from weald.cli.console import show, show_json
from weald.cli.errors import Judge, holdout_rows
from weald.cli.forests import Growth, grow
from weald.cli.options import AsJson, DataPath, Reading, Scheduler, option
from weald.cli.record import Record
from weald.cli.summary import summarise, summary_lines
from weald.cli.targets import truth_of
from weald.cli.training import Columns, Training, read_training
from weald.insight.importance import permutation_importance
from weald.insight.metrics import baseline_of
from weald.kernels import foresee
from weald.model.model import Model
from weald.tables.features import Features

_IMPORTANCE_ROWS = 2000


def fit(
    data: DataPath,
    output: Annotated[str, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    columns: Columns,
    growth: Growth,
    reading: Reading,
    holdout: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Also measure the error of a fit without this share of the rows."),
    ] = None,
    as_json: AsJson = False,
    scheduler: Scheduler = None,
    max_rows_per_tree: Annotated[
        int | None, option("Cluster", "N", "Default: what a worker can hold.", min=2)
    ] = None,
) -> None:
    """Fit a forest to a table, report its error and save it."""
    check_output(output, [data])
    if holdout is not None and not 0 < holdout < 1:
        raise ValueError(f"--holdout must be a share between 0 and 1, such as 0.2, not {holdout:g}.")
    if scheduler is not None:
        from weald.cli.cluster import fit_on_cluster  # An optional extra.

        estimator = fit_on_cluster(
            scheduler, data, output, columns, growth, reading, holdout, max_rows_per_tree
        )
    elif max_rows_per_tree is not None:
        raise ValueError("--max-rows-per-tree needs --scheduler.")
    else:
        estimator = _fitted(
            read_training(data, columns, reading.options, growth.implied_tasks), growth, holdout
        )
    model = estimator.model_
    estimator.save(output)

    summary, stream = summarise(model), sys.stderr if output == "-" else sys.stdout
    if as_json:
        show_json(summary, stream)
    else:
        show([*summary_lines(summary), "", f"Saved {output}"], stream)


def _fitted(training: Training, growth: Growth, holdout: float | None) -> Any:
    """The estimator, with a record of its fit."""
    foresee("permuting.shuffle", "row_lists.draw_bag")  # For the importances.
    held = None if holdout is None else holdout_rows(training, holdout, growth.seed)
    estimator = grow(training, growth, is_final=True)
    model = estimator.model_
    features, truth = model.schema.encode(training.features), truth_of(training.target, model)
    found = diagnose(model.schema, features, truth, training.task == "classification")
    judge = Judge(model, training, features, growth)

    errors = [] if held is None else [judge.holdout_error(held)]
    if training.times is not None and growth.kind != "auto":
        estimator.model_, latest_error = judge.on_latest_rows(training.times)
        errors.append(latest_error)
    else:
        errors.append(judge.own_error(estimator.held_out_))
    time_order = found.time_column if training.times is None else None
    if time_order is not None:
        errors += judge.unasked_later_error(time_order)

    Record(
        forest=growth.kind,
        forest_reason=growth.reason,
        task_reason=training.task_reason,
        id=training.name_of("id"),
        weight=training.name_of("weight"),
        group=training.name_of("group"),
        time=training.name_of("time"),
        rows=len(truth),
        rows_without_target=training.rows_without_target,
        baseline=baseline_of(truth, sum(model.outputs.n_classes), training.weights).ravel().tolist(),
        errors=errors,
        **importance_fields(model, features, truth, training.weights, growth.seed, growth.threads),
        row_ids=[name for name in found.row_ids if name != training.name_of("time")],
        leaks=dict(found.leaks),
        time_order=time_order,
        file_format=training.file_format,
    ).keep_in(estimator.model_)
    return estimator


def importance_fields(
    model: Model,
    features: Features,
    truth: np.ndarray,
    weights: np.ndarray | None,
    seed: int,
    threads: int | None,
) -> dict[str, Any]:
    """The fields of a `Record` that rank the features."""
    if (len(truth) if weights is None else np.count_nonzero(weights)) < 2:
        return {}  # There is nothing to shuffle.
    importance = permutation_importance(
        model, features, truth, weights, n_repeats=1, max_rows=_IMPORTANCE_ROWS, seed=seed, n_jobs=threads
    )
    return {
        "importances": {name: value for name, value, _ in importance.top()},
        "importance_measure": f"{importance.measure} when shuffled, {importance.method}",
    }
