"""What every kind of fit shares: reading the user's data, and the form of the result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from weald.evaluation.conformal import calibrate
from weald.evaluation.dataset import Dataset
from weald.evaluation.forecasts import Origin
from weald.evaluation.holdout import with_structure
from weald.evaluation.scoring import HeldOut
from weald.evaluation.structure import RowStructure
from weald.model.model import Model
from weald.tables.features import Features, shape_of
from weald.tables.schema import Schema
from weald.tasks.targets import read_weights, refuse_first
from weald.tasks.task import Task


@dataclass(frozen=True)
class DataReader:
    """From the user's X and y to a blank model and its training rows."""

    task_type: type[Task]
    categorical: Any = None
    log_target: bool = False
    counts: bool = False  # Whether the target must be what Poisson's criterion needs.
    fits_one_target: str | None = None  # The estimator's name, if it can fit no more.
    schema: Schema | None = None  # A warm start keeps its own.

    def read(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> tuple[Model, Dataset]:
        schema, features = self.encode(X)
        n_rows = shape_of(features)[0]
        task, truth = self.task_type.learn(y, n_rows)
        blank, weights = self.blank_model(schema, task, truth), read_weights(sample_weight, n_rows)
        return blank, with_structure(Dataset(features, truth, weights), groups, time)

    def encode(self, X: Any) -> tuple[Schema, Features]:
        return (self.schema, self.schema.encode(X)) if self.schema else Schema.learn(X, self.categorical)

    def linked(self, task: Any, truth: np.ndarray) -> Task:
        """The task with its link. It names the first row that does not suit, so partitions can call it."""
        if self.fits_one_target and len(task.names) > 1:
            raise ValueError(
                f"{self.fits_one_target} fits one target, but y has {len(task.names)} columns. "
                "Fit a model for each, or use a random forest."
            )
        if self.counts:
            problem = "Some value(s) of y are negative which is not allowed for Poisson regression."
            refuse_first(truth < 0, truth, f"{problem} Row {{row}} has {{value}}.")
        return task.with_log_link(truth) if self.log_target else task

    def blank_model(self, schema: Schema, task: Task, truth: np.ndarray) -> Model:
        """`truth` is the whole table's, or its `examples`."""
        if all(schema.column(index).empty for index in range(schema.n_columns)):
            raise ValueError("X has no usable column: every cell is missing. Check how the table was read.")
        if self.counts and not truth.any():
            raise ValueError("Sum of y is not strictly positive which is necessary for Poisson regression.")
        return Model(schema, self.linked(task, truth))


class Fit(NamedTuple):
    model: Model
    held_out: HeldOut | None = None
    truth: np.ndarray | None = None  # Of the held-out rows.
    in_period: HeldOut | None = None  # Out-of-bag scores, if `held_out` is of the latest rows.
    again: Recipe | None = None  # Repeats the fit on other rows, with nothing left to choose.


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """What the user asked for, whatever the rows. It pickles, and gives the same model each time."""

    reader: DataReader
    seed: int
    class_weight: Any = None
    n_jobs: int | None = None
    verbose: bool = False
    time_limit: float | None = None
    finds_structure: bool = False  # Whether to look for copies and for a time, unasked.
    ranks_columns: bool = False  # Whether to record their permutation importance.

    @abstractmethod
    def fit(self, blank: Model, data: Dataset) -> Fit: ...

    def for_summary(self, log_target: bool) -> Self:
        """As the command line fits: with all that the model's summary can show."""
        reader = replace(self.reader, log_target=log_target)
        return replace(self, reader=reader, finds_structure=True, ranks_columns=True)

    def for_forecasts(
        self, blank: Model, data: Dataset, structure: RowStructure, origins: list[Origin]
    ) -> Self:
        """With whatever later rows show to help."""
        return self

    def for_refits(self) -> Self:
        """For fits that only measure the error."""
        return self

    def calibrated(self, model: Model, data: Dataset, held_out: HeldOut) -> Fit:
        """The last step of every fit that has held-out scores."""
        return Fit(calibrate(model, data, held_out, self.n_jobs), held_out, data.truth[held_out.rows])
