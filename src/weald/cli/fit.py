"""`weald fit`."""

import sys
from typing import Annotated

import typer

from weald.atomic import check_output
from weald.cli.console import show, show_json
from weald.cli.errors import measure_errors
from weald.cli.forests import Growth, grow
from weald.cli.options import AsJson, DataPath, Reading
from weald.cli.record import Record
from weald.cli.summary import summarise, summary_lines
from weald.cli.targets import digest_of, truth_of
from weald.cli.training import Columns, read_training
from weald.insight.metrics import baseline_of


def fit(
    data: DataPath,
    output: Annotated[str, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    columns: Columns,
    growth: Growth,
    reading: Reading,
    holdout: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Measure the error on this share of the rows, then refit on all."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a forest to a table, report its error and save it."""
    check_output(output, [data])
    if holdout is not None and not 0 < holdout < 1:
        raise ValueError(f"--holdout must be a share between 0 and 1, such as 0.2, not {holdout:g}.")
    training = read_training(data, columns, reading.options, growth.implied_tasks)
    estimator = grow(training, growth, is_final=True)
    model = estimator.model_
    truth = truth_of(training.target, model)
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
        target_digest=digest_of(truth),
        baseline=baseline_of(truth, sum(model.outputs.n_classes), training.weights).ravel().tolist(),
        errors=measure_errors(estimator, training, growth, holdout),
        file_format=training.file_format,
    ).keep_in(model)
    estimator.save(output)

    summary, stream = summarise(model, growth.threads), sys.stderr if output == "-" else sys.stdout
    if as_json:
        show_json(summary, stream)
    else:
        show([*summary_lines(summary), "", f"Saved {output}"], stream)
