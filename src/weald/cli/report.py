"""`weald report`."""

from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from weald.atomic import check_output
from weald.cli.console import notify
from weald.cli.options import (
    DataPath,
    ModelPath,
    Reading,
    Strict,
    Targets,
    Threads,
    Weight,
    by_name,
    target_columns,
)
from weald.evaluation.dataset import concatenate
from weald.loading.model_batches import LabelledFile
from weald.model.file import load_model
from weald.wording import counted


def report(
    model_path: ModelPath,
    data: DataPath,
    reading: Reading,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The page to write. - is standard output.")
    ],
    target: Targets = None,
    weight: Weight = None,
    id: Annotated[str | None, by_name("Names the worst rows. Default: the one given at fit.")] = None,
    strict: Strict = False,
    threads: Threads = None,
) -> None:
    """Write one HTML page on a model's error, intervals and columns, from a table with the true values."""
    from weald.report.measuring import ReportContext, make_report  # Other commands must start quickly.

    check_output(output, [model_path, data])
    model = load_model(model_path)
    file = LabelledFile(
        model, data, reading.options, strict, target_columns(model.task.names, target), weight, id
    )
    rows, ids = concatenate(list(file.batches(with_ids=True))), pl.concat(file.ids)
    source = None if data == "-" else Path(data).name
    context = ReportContext(source, (ids.name, ids.to_numpy()), file.remarks)
    made = make_report(model, rows, context, threads)
    made.save(output)
    notify(f"Wrote {output}, on {counted(rows.n_rows, 'row')} ({made.method}).")
