"""Errors that take another fit, without some of the rows."""

import logging

import numpy as np

from weald.evaluation.conformal import calibrate
from weald.evaluation.dataset import Dataset
from weald.evaluation.holdout import holdout_rows, latest_rows
from weald.evaluation.scoring import HeldOut, Method, assess
from weald.kernels import foresee
from weald.model.model import Model
from weald.tables.features import column_of, take_rows
from weald.training.recipe import Fit, Recipe


def fit_and_review(recipe: Recipe, blank: Model, data: Dataset, holdout: float | None = None) -> Fit:
    """`holdout` is a share of the rows for one more error, from a fit without them."""
    foresee("permuting.shuffle", "row_lists.draw_bag")  # For the importances.
    task, held = blank.task, None if holdout is None else holdout_rows(blank.task, data, holdout, recipe.seed)
    fit = recipe.fit(blank, data)
    model, errors = fit.model, fit.model.record.errors
    if data.times is not None and not recipe.follows_time:
        latest = _scored_by_others(recipe, blank, data, latest_rows(data.times), "latest rows")
        model, errors = calibrate(model, data, latest, recipe.n_jobs), [assess(task, latest, *data[1:3])]
    if held is not None:
        errors = [assess(task, _scored_by_others(recipe, blank, data, held, "holdout"), *data[1:3]), *errors]
    if (name := model.record.time_order) is not None:
        try:
            first = int(blank.schema.sources.searchsorted(blank.schema.names.index(name)))
            latest = _scored_by_others(
                recipe, blank, data, latest_rows(column_of(data.features, first)), "latest rows"
            )
            errors = [*errors, assess(task, latest, data.truth, data.weights)]
        except ValueError as problem:
            logging.getLogger("weald").info(
                f"The error on the latest rows of {name!r} could not be measured. {problem}"
            )
    return fit._replace(model=model.with_record(errors=errors))


def _scored_by_others(recipe: Recipe, blank: Model, data: Dataset, held: np.ndarray, kind: Method) -> HeldOut:
    other = recipe.for_scores_alone().fit(blank, data.take(~held)).model
    return HeldOut(kind, np.flatnonzero(held), other.score(take_rows(data.features, held), recipe.n_jobs))
