"""Errors that take another fit, without some of the rows."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from weald.evaluation.conformal import calibrate
from weald.evaluation.holdout import holdout_rows, latest_rows
from weald.evaluation.scoring import HeldOut, Method, assess
from weald.kernels import foresee
from weald.tables.features import column_of
from weald.tasks.task import Task
from weald.training.recipe import Fit, Recipe


def fit_and_review(recipe: Recipe, columns: Sequence[Any], holdout: float | None = None) -> Fit:
    """`columns` are the arguments of `DataReader.read`, as polars or NumPy.

    `holdout` is a share of the rows for one more error, from a fit without them.
    """
    foresee("permuting.shuffle", "row_lists.draw_bag")  # For the importances.
    blank, data = recipe.reader.read(*columns)
    held = None if holdout is None else holdout_rows(blank.task, data, holdout, recipe.seed)
    fit = recipe.fit(blank, data)
    model, task, errors = fit.model, fit.model.task, fit.model.record.errors
    if data.times is not None and not recipe.follows_time:
        latest = _scored_by_others(recipe, task, columns, latest_rows(data.times), "latest rows")
        model, errors = calibrate(model, data, latest, recipe.n_jobs), [assess(task, latest, *data[1:3])]
    if held is not None:
        scored = _scored_by_others(recipe, task, columns, held, "holdout")
        errors = [assess(task, scored, data.truth, data.weights), *errors]
    if (name := model.record.time_order) is not None:
        try:
            first = int(blank.schema.sources.searchsorted(blank.schema.names.index(name)))
            later = latest_rows(column_of(data.features, first))
            latest = _scored_by_others(recipe, task, columns, later, "latest rows")
            errors = [*errors, assess(task, latest, data.truth, data.weights)]
        except ValueError as problem:
            message = f"The error on the latest rows of {name!r} could not be measured. {problem}"
            logging.getLogger("weald").info(message)
    return fit._replace(model=model.with_record(errors=errors))


def _scored_by_others(recipe: Recipe, task: Task, columns: Any, held: np.ndarray, kind: Method) -> HeldOut:
    """The other rows are read afresh, so that the held ones lend the fit no level, class or log offset."""
    rows = np.flatnonzero(held)
    others = (None if column is None else column[np.flatnonzero(~held)] for column in columns)
    other = recipe.for_scores_alone().fit(*recipe.reader.read(*others)).model
    scores = other.score(other.schema.encode(columns[0][rows]), recipe.n_jobs)
    return HeldOut(kind, rows, task.rescore(other.task, scores))
