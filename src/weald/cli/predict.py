"""`weald predict`. It must start quickly, so it uses the `Model` and no estimator."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl
import typer

from weald.atomic import check_output
from weald.cli.batches import model_batches
from weald.cli.console import is_watched, notify
from weald.cli.options import DataPath, ModelPath, Reading, Strict, Threads
from weald.cli.record import Record
from weald.model.file import load_model
from weald.model.model import Model
from weald.progress import progress_bar
from weald.tables.features import Features
from weald.tables.files import write_table


@dataclass(frozen=True)
class Answers:
    """What to write for each row."""

    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="Of two classes, choose the second from this probability up."),
    ] = None

    def check(self, model: Model) -> None:
        if self.proba and not model.outputs.classes:
            raise ValueError("--proba needs a classification model, and this one predicts numbers.")
        if self.threshold is not None and model.outputs.n_classes != (2,):
            raise ValueError("--threshold needs a model that chooses between two classes.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise ValueError(f"--threshold must be a probability from 0 to 1, not {self.threshold:g}.")

    def columns(self, model: Model, features: Features, threads: int | None) -> Iterator[pl.Series]:
        names, classes = model.outputs.names, model.outputs.classes
        if not classes:
            yield from map(pl.Series, names, model.predict(features, threads).reshape(-1, len(names)).T)
            return
        for name, labels, shares in zip(names, classes, model.probabilities(features, threads), strict=True):
            chosen = shares.argmax(axis=1) if self.threshold is None else shares[:, 1] >= self.threshold
            yield pl.Series(name, labels.tolist()).gather(chosen.astype(np.uint32))
            if self.proba:
                yield from map(pl.Series, (f"{name}_{label}" for label in labels.tolist()), shares.T)


def predict(
    model_path: ModelPath,
    data: DataPath,
    answers: Answers,
    reading: Reading,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="CSV, TSV or Parquet. - is standard output.")
    ] = "-",
    id: Annotated[
        str | None, typer.Option(metavar="NAME", help="A column to copy out. Default: the one given at fit.")
    ] = None,
    strict: Strict = False,
    threads: Threads = None,
) -> None:
    """Write a prediction for each row of a table."""
    check_output(output, [model_path, data])
    model = load_model(model_path)
    answers.check(model)
    saved_id = Record.of(model).id
    id_name = saved_id if id is None else id
    extra = {} if id_name is None else {id_name: "text"}
    shown = is_watched() and not (output == "-" and sys.stdout.isatty())

    def tables() -> Iterator[pl.DataFrame]:
        with progress_bar("Predicting rows", None, shown) as advance:
            for batch in model_batches(model, data, reading, strict, extra, extra if id is None else ()):
                ids = [batch.table.get_column(name) for name in extra if name in batch.table.columns]
                if extra and not ids and not batch.first_row:
                    notify(f"There is no id column {id_name!r}. Predictions are in the order of the rows.")
                yield _joined([*ids, *answers.columns(model, batch.features, threads)])
                if advance:
                    advance(batch.table.height)

    write_table(tables(), output)


def _joined(columns: list[pl.Series]) -> pl.DataFrame:
    if len({column.name for column in columns}) < len(columns):
        raise ValueError(f"The id column {columns[0].name!r} has the name of a predicted one. Rename it.")
    return pl.DataFrame(columns)
