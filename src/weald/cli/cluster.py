"""`--scheduler`: `fit` and `predict` on a Dask cluster."""

import os
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import polars as pl

from weald.extras import from_extra

with from_extra("dask"):
    import cryptography  # noqa: F401  Dask needs it to make keys.
    import dask
    from distributed import Client, KilledWorker
    from distributed.deploy.utils import nprocesses_nthreads

from weald.atomic import check_output
from weald.auto.diagnostics import diagnose
from weald.cli.batches import Tally
from weald.cli.cluster_files import list_files, read_folder
from weald.cli.console import is_watched, notify
from weald.cli.fit import importance_fields
from weald.cli.forests import Growth, new_estimator
from weald.cli.options import Reading
from weald.cli.predict import Answers, predictions
from weald.cli.record import Record
from weald.cli.training import Columns
from weald.dask.capacity import workers_of
from weald.dask.fitting import Fit
from weald.dask.local import local_cluster
from weald.dask.rows import Rows
from weald.dask.tasks import Tasks, until_cancelled
from weald.estimators.base import FitOptions
from weald.forest.threads import thread_count
from weald.insight.metrics import assess, baseline_of
from weald.model.held_out import HeldOut
from weald.model.model import Model


@contextmanager
def _connected(scheduler: str, threads: int | None) -> Iterator[Client]:
    try:
        if scheduler == "local":
            # Workers run whatever they are sent, so keys shut out the machine's other users.
            shape = nprocesses_nthreads(thread_count(threads))
            patience = dask.config.set(
                {"distributed.deploy.lost-worker-timeout": "1h"}
            )  # For a slow restart.
            with patience, local_cluster(*shape, security=True) as cluster, Client(cluster) as client:
                yield client
        else:
            with Client(scheduler) as client:
                yield client
    except KilledWorker:
        raise ValueError(
            "Workers died again and again, most likely for lack of memory. Give them more, or use smaller "
            "files, a lower --max-rows-per-tree or fewer --trees."
        ) from None


def fit_on_cluster(
    scheduler: str,
    data: str,
    output: str,
    columns: Columns,
    growth: Growth,
    reading: Reading,
    holdout: float | None,
    max_rows_per_tree: int | None,
) -> Any:
    """The estimator, with a record of its fit."""
    for option, value in {
        "--forest auto": growth.forest == "auto" or None,
        "--time-limit": growth.time_limit,
        "--holdout": holdout,
        "--group": columns.group,
        "--time": columns.time,
    }.items():
        if value is not None:
            raise ValueError(
                f"{option} needs all rows on one machine. Leave it out, or leave out --scheduler."
            )
    growth, files = replace(growth, forest=growth.forest or "random"), list_files(data)
    check_output(output, files)
    with _connected(scheduler, growth.threads) as client, Tasks(client, is_watched()) as tasks:
        training = read_folder(tasks, files, columns, reading.options, growth.implied_tasks)
        folder = training.folder
        categorical = [name for name in folder.categorical if name in folder.features]
        estimator = new_estimator(growth, training.task, training.examples, categorical, is_final=True)
        options = FitOptions(log_target=columns.log_target, weigh_sums=True)
        with warnings.catch_warnings(), Fit(estimator, client, max_rows_per_tree, options) as work:
            warnings.filterwarnings("ignore", "Some inputs do not have OOB")  # The summary counts the rows.
            judge = partial(_judge, growth.seed)
            found, time_column = work.on_partitions(training.partitions, "weight" in folder.roles, judge)

    if time_column is not None:
        notify(f"The rows follow the dates in {time_column!r}. Expect a larger error on later rows.")
    is_sampled = "dask" in estimator.model_.notes
    replace(
        found,
        errors=[replace(error, method="holdout") for error in found.errors] if is_sampled else found.errors,
        forest=growth.kind,
        task_reason=training.task_reason,
        id=folder.roles.get("id"),
        weight=folder.roles.get("weight"),
        rows=training.n_rows,
        rows_without_target=training.rows_without_target,
        file_format=folder.file_format,
    ).keep_in(estimator.model_)
    return estimator


def _judge(seed: int, model: Model, held_out: HeldOut, rows: Rows) -> tuple[Record, str | None]:
    """The parts of the record that need rows, and a date column that they follow."""
    truth, weights, held = rows.targets[:, 0], rows.weights, held_out.rows
    baseline = baseline_of(truth, sum(model.outputs.n_classes), weights)
    linked = model.link(held_out.scores)
    predicted = model.outputs.probabilities(linked)[0] if model.outputs.classes else linked[:, 0]
    error = assess(
        held_out.kind, truth[held], predicted, baseline, None if weights is None else weights[held]
    )
    record = Record(baseline=baseline.ravel().tolist(), errors=[error])
    if len(truth) < 2:
        return record, None
    found = diagnose(model.schema, rows.features, truth, bool(model.outputs.classes))
    record = replace(record, row_ids=list(found.row_ids), leaks=dict(found.leaks))
    return replace(
        record, **importance_fields(model, rows.features, truth, weights, seed, None)
    ), found.time_column


def predictions_on_cluster(
    scheduler: str,
    model: Model,
    data: str,
    output: str,
    answers: Answers,
    reading: Reading,
    id: str | None,
    strict: bool,
    threads: int | None,
) -> Generator[pl.DataFrame]:
    """What to write, in the order of the files. Workers run only a few files ahead of the writer."""
    files, tally = list_files(data), Tally()
    check_output(output, files)
    id_name = Record.of(model).id if id is None else id
    are_mixed = (
        len({os.path.splitext(path)[1] for path in files}) > 1
    )  # CSV has text where Parquet has numbers.
    with _connected(scheduler, threads) as client, Tasks(client, False) as tasks:
        shared = tasks.send(model, "model")
        starting = (tasks.submit(_predict_file, shared, path, answers, reading, id, strict) for path in files)
        running = deque(islice(starting, 3 * sum(workers_of(client).threads.values())))
        first = None
        for path in files:
            tables, own = running.popleft().result()
            running.extend(islice(starting, 1))
            tally.add(own)
            for table in tables:
                if are_mixed and id_name in table.columns:
                    table = table.with_columns(table[id_name].cast(pl.String))
                first = first or (path, table.schema)
                if table.schema != first[1]:
                    raise ValueError(
                        f"The id column {id_name!r} must be alike in {first[0]} and {path}, or in neither."
                    )
                yield table
    tally.report(data, strict)


def _predict_file(
    model: Model, path: str, answers: Answers, reading: Reading, id: str | None, strict: bool
) -> tuple[list[pl.DataFrame], Tally]:
    tally = Tally()
    return list(until_cancelled(predictions(model, path, answers, reading, id, strict, 1, tally))), tally
