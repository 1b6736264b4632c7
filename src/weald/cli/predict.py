"""`weald predict`. It must start quickly, so it uses the `Model` and no estimator."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer

from weald.atomic import check_output
from weald.cli.console import is_watched
from weald.cli.options import DataPath, ModelPath, Reading, Scheduler, Strict, Threads, by_name, to_file
from weald.loading.model_batches import FileSurprises, model_batches
from weald.model.file import load_model
from weald.model.model import Model
from weald.progress import progress_bar
from weald.tables.features import Features
from weald.tables.files import ReadOptions, write_table
from weald.tasks.classification import Classification

_THRESHOLD_HELP = "Of two sorted classes, choose the second from this probability up."
_INTERVAL_HELP = "Add bounds, or a set of classes, that hold this share of true values."


@dataclass(frozen=True)
class Answers:
    """What to write for each row."""

    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False
    threshold: Annotated[float | None, typer.Option(metavar="P", help=_THRESHOLD_HELP)] = None
    interval: Annotated[float | None, typer.Option(metavar="SHARE", help=_INTERVAL_HELP)] = None
    per_class: Annotated[
        bool, typer.Option("--per-class", help="Make sets hold that share of each class.")
    ] = False

    def check(self, model: Model) -> None:
        n_classes = model.task.n_classes if isinstance(model.task, Classification) else ()
        if self.proba and not n_classes:
            raise ValueError("--proba needs a classification model, and this one predicts numbers.")
        if self.per_class and not (n_classes and self.interval):
            raise ValueError("--per-class needs --interval, and a classification model.")
        if self.threshold is not None and n_classes != (2,):
            raise ValueError("--threshold needs a model that chooses between two classes.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise ValueError(f"--threshold must be a probability from 0 to 1, not {self.threshold:g}.")
        if self.interval is not None and not 0 < self.interval < 1:
            raise ValueError(
                f"--interval must be a share between 0 and 1, such as 0.9, not {self.interval:g}."
            )

    def columns(self, model: Model, features: Features, threads: int | None) -> Iterator[pl.Series]:
        task, scores = model.task, model.score(features, threads)
        if isinstance(task, Classification):
            yield from self._label_columns(model, task, features, scores)
            return
        yield from map(pl.Series, task.names, task.estimates(scores), strict=True)
        if self.interval is not None:
            bounds = model.intervals(features, scores, self.interval, threads).reshape(len(scores), -1)
            yield from map(pl.Series, task.bound_names, bounds.T, strict=True)

    def _label_columns(
        self, model: Model, task: Classification, features: Features, scores: np.ndarray
    ) -> Iterator[pl.Series]:
        sets = None if self.interval is None else model.sets(features, scores, self.interval, self.per_class)
        for output, shares in enumerate(task.estimates(scores)):
            name, labels = task.names[output], task.classes[output].tolist()
            chosen = shares.argmax(axis=1) if self.threshold is None else shares[:, 1] >= self.threshold
            yield pl.Series(labels).gather(chosen.astype(np.uint32)).alias(name)
            if self.proba:
                yield from map(pl.Series, (f"{name}_{label}" for label in labels), shares.T, strict=True)
            if sets is not None:
                yield _spelled_sets(sets[output], labels).alias(f"{name}_set")


def _spelled_sets(members: np.ndarray, labels: list[Any]) -> pl.Series:
    """Each row's labels, with | between them."""
    chosen = pl.Series(labels).cast(pl.String).gather(members.nonzero()[1])
    sizes = members.sum(axis=1)
    rows = pl.DataFrame({"row": np.repeat(np.arange(len(sizes)), sizes), "label": chosen})
    joined = rows.group_by("row").agg(pl.col("label").str.join("|"))
    return pl.repeat(None, len(sizes), dtype=pl.String, eager=True).scatter(joined["row"], joined["label"])


@dataclass(frozen=True)
class _Predictor:
    answers: Answers
    options: ReadOptions
    id: str | None  # Only an id column that was asked for must be there.
    strict: bool

    def __call__(
        self, model: Model, path: str, threads: int | None, surprises: FileSurprises
    ) -> Iterator[pl.DataFrame]:
        """What to write for one file, a batch at a time."""
        id_name = model.record.id if self.id is None else self.id
        extra = {} if id_name is None else {id_name: "text"}
        optional = extra if self.id is None else ()
        for batch in model_batches(model, path, self.options, self.strict, extra, optional, surprises):
            if not batch.table.width:
                surprises.absent_id, surprises.by_order = id_name, True
            answers = self.answers.columns(model, batch.features, threads)
            yield _joined([*batch.table.iter_columns(), *answers])


def predict(
    model_path: ModelPath,
    data: DataPath,
    answers: Answers,
    reading: Reading,
    output: Annotated[str, to_file("CSV, TSV or Parquet. - is standard output.")] = "-",
    id: Annotated[str | None, by_name("A column to copy out. Default: the one given at fit.")] = None,
    strict: Strict = False,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a prediction for each row of a table."""
    check_output(output, [model_path, data])
    model = load_model(model_path)
    answers.check(model)
    predictor, surprises = _Predictor(answers, reading.options, id, strict), FileSurprises()
    with ExitStack() as stack:
        if scheduler is None:
            tables = predictor(model, data, threads, surprises)
        else:
            from weald.dask import folders, scheduling  # An optional extra.

            check_output(output, files := folders.list_files(data))
            work = stack.enter_context(scheduling.connected(scheduler, threads, show_progress=False))
            id_name = model.record.id if id is None else id
            tables = folders.predict_files(work, model, files, predictor, id_name, surprises)
        advance = stack.enter_context(progress_bar("Predicting rows", None, is_watched(output)))

        def counted() -> Iterator[pl.DataFrame]:
            for table in tables:
                yield table
                if advance:
                    advance(table.height)
            surprises.report(data, strict)  # Before the output is complete, which --strict may yet refuse.

        write_table(counted(), output)


def _joined(columns: list[pl.Series]) -> pl.DataFrame:
    name, count = Counter(column.name for column in columns).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"Two columns of the output would be named {name!r}. Rename the id column or the class."
        )
    return pl.DataFrame(columns)
