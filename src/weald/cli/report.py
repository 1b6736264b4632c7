"""`weald report`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer

from weald.atomic import check_output
from weald.cli.batches import model_batches
from weald.cli.console import counted, listed, notify
from weald.cli.options import DataPath, ModelPath, Reading, Strict, Threads, split_list
from weald.cli.record import Record
from weald.cli.targets import known_truth, known_weights, plain_target, target_kind
from weald.model.file import load_model
from weald.model.model import Model
from weald.tables.features import Features, shape_of, take_rows


def report(
    model_path: ModelPath,
    data: DataPath,
    reading: Reading,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The page to write. - is standard output.")
    ],
    target: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The column of true values. Default: as at fit.")
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="NAME", help="How much each row counts. Default: as at fit.")
    ] = None,
    id: Annotated[
        str | None, typer.Option(metavar="NAME", help="Names the worst rows. Default: the one given at fit.")
    ] = None,
    strict: Strict = False,
    threads: Threads = None,
) -> None:
    """Write one HTML page on a model's error, intervals and columns, from a table with the true values."""
    from weald.insight.report.report import Context, make_report  # Other commands must start quickly.

    check_output(output, [model_path, data])
    model = load_model(model_path)
    record, targets = Record.of(model), _target_names(model, target)
    id_name, weight_name = record.id if id is None else id, record.weight if weight is None else weight
    extra = {name: kind for name, kind in [(id_name, "text"), (weight_name, "number")] if name is not None}
    extra |= {name: target_kind(model, index) for index, name in enumerate(targets)}
    optional = extra.keys() - {id, weight, *targets}
    batches = list(model_batches(model, data, reading, strict, extra, optional))
    known = pl.concat([batch.table for batch in batches], how="vertical_relaxed")

    observed = pl.DataFrame([plain_target(known.get_column(name)) for name in targets])
    used = observed.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    rows, remarks = np.flatnonzero(used.to_numpy()), []
    if not len(rows):
        raise ValueError(f"{data} has no row with a value for {listed(targets)}.")
    if len(rows) < len(used):
        remarks.append(f"{counted(len(used) - len(rows), 'row')} with no target left out.")
    columns = observed.select(
        pl.when(used).then(pl.all())
    )  # Gaps stay in place, so that errors name the row.
    truth = np.column_stack([known_truth(model, index, column) for index, column in enumerate(columns)])
    features = take_rows(_stacked([batch.features for batch in batches]), rows)
    ids = (
        (id_name, known.get_column(id_name).to_numpy()[rows])
        if id_name and id_name in known
        else ("Row", rows + 1)
    )

    context = Context(None if data == "-" else Path(data).name, ids, record.baseline, record.errors, remarks)
    made = make_report(model, features, truth, known_weights(known, weight_name, used), context, threads)
    made.save(output)
    for message in [*remarks, f"Wrote {output}, on {counted(shape_of(features)[0], 'row')} ({made.method})."]:
        notify(message)


def _target_names(model: Model, given: list[str] | None) -> list[str]:
    names = list(model.outputs.names)
    chosen = split_list(given) if len(names) > 1 else given
    if chosen and len(chosen) != len(names):
        raise ValueError(
            f"The model predicts {listed(names)}. Give --target one column for each, in that order."
        )
    return chosen or names


def _stacked(batches: list[Features]) -> Features:
    columns = (batch if isinstance(batch, list) else np.asarray(batch).T for batch in batches)
    return [np.concatenate(pieces) for pieces in zip(*columns, strict=True)]
