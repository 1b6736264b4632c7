"""A whole fit: find how the rows depend on each other, fit, and measure the error accordingly."""

import logging
import time
from dataclasses import replace

import numpy as np

from weald.evaluation.conformal import calibrate
from weald.evaluation.dataset import Dataset
from weald.evaluation.forecasts import (
    Forecast,
    Origin,
    assess_forecasts,
    calibrate_later,
    forecast,
    origins_of,
)
from weald.evaluation.holdout import assign_folds, holdout_rows
from weald.evaluation.scoring import HeldOut, assess, is_unfair
from weald.evaluation.structure import RowStructure, find_structure
from weald.forest.threads import thread_count
from weald.model.model import Model
from weald.tables.features import take_rows
from weald.training.recipe import Fit, Recipe
from weald.training.review import review
from weald.warning import warn

_FOLDS = 5
_FEWEST_LATER_ROWS = 8  # For a time that was found. One that was given needs only one.
_MOST_EARLIER_ROWS = 200_000
_SEARCH_SHARE = 0.6  # Of a time limit, when fits from the origins must follow.


def fit_whole(recipe: Recipe, blank: Model, data: Dataset, holdout: float | None = None) -> Fit:
    """`holdout` is a share of the rows for one more error, from a fit without them."""
    deadline = time.monotonic() + (np.inf if recipe.time_limit is None else recipe.time_limit)
    structure = find_structure(blank, data, recipe.finds_structure, thread_count(recipe.n_jobs))
    data = data._replace(groups=structure.groups)
    held = None if holdout is None else holdout_rows(blank.task, data, holdout, recipe.seed)
    main = recipe
    if origins := _origins(data, structure):
        recipe = recipe.for_forecasts(blank, data, structure, origins)
        main = replace(recipe, time_limit=recipe.time_limit and _SEARCH_SHARE * recipe.time_limit)
    fit = complete(recipe, main.fit(blank, data), data, structure, deadline)
    if held is None:
        return fit
    scored = HeldOut("holdout", np.flatnonzero(held), _scores_without(recipe, blank, data, held))
    errors = [assess(fit.model.task, scored, data.truth, data.weights), *fit.model.record.errors]
    return fit._replace(model=fit.model.with_record(errors=errors))


def complete(
    recipe: Recipe, fit: Fit, data: Dataset, structure: RowStructure, deadline: float = np.inf
) -> Fit:
    """All that follows growing the trees. `data` has the structure's groups, and times only if given."""
    model, held_out, again = fit.model, fit.held_out, fit.again or recipe.for_refits()
    blank = Model(model.schema, model.task)
    # A class that is never out of bag is left for the estimator to refuse.
    if held_out and is_unfair(model, data, held_out) and _has_every_stratum(model, data, held_out):
        warn(
            "Rows are drawn in proportion to their weights, so the heavy ones are seldom out of bag. "
            f"The out-of-bag figures come from {_FOLDS}-fold cross-validation instead."
        )
        fit = _cross_validated(again, blank, model, data)
    elif not held_out and (structure.together or structure.times is not None):
        fit = _cross_validated(again, blank, model, data)
    model = review(fit.model, data, structure, fit.in_period or fit.held_out, recipe)
    timed, forecasts = data._replace(times=structure.times), list[Forecast]()
    for origin in _origins(data, structure):
        if forecasts and time.monotonic() > deadline:
            break
        rows = np.sort(np.random.default_rng(recipe.seed).permutation(origin.earlier)[:_MOST_EARLIER_ROWS])
        try:
            earlier = again.fit(blank, timed.take(rows)).model
        except ValueError as problem:  # Such as a max_samples above the number of earlier rows.
            logging.getLogger("weald").warning(f"The error on later rows could not be measured. {problem}")
            break
        forecasts.append(forecast(earlier, model, timed, origin, recipe.n_jobs))
    if forecasts:
        later, errors = assess_forecasts(model.task, timed, forecasts, structure.series), model.record.errors
        model = calibrate_later(model, timed, forecasts, structure.clock)
        model = model.with_record(errors=[*errors, later] if data.times is None else [later, *errors])
    return Fit(model, fit.held_out, fit.truth)


def _has_every_stratum(model: Model, data: Dataset, held_out: HeldOut) -> bool:
    strata = model.task.strata(data.truth)
    return bool(np.bincount(strata[held_out.rows], minlength=strata.max() + 1).all())


def _origins(data: Dataset, structure: RowStructure) -> list[Origin]:
    if structure.times is None:
        return []
    origins = origins_of(
        data._replace(times=structure.times), _FEWEST_LATER_ROWS if data.times is None else 1
    )
    if data.times is not None and not origins:
        raise ValueError(
            "There are no later rows to judge on: that takes 2 earlier rows or groups, and 2 times."
        )
    return origins


def _cross_validated(recipe: Recipe, blank: Model, model: Model, data: Dataset) -> Fit:
    folds, scores = assign_folds(data, _FOLDS, recipe.seed), np.empty((data.n_rows, model.task.width))
    if not folds.any():
        raise ValueError("There is 1 group or row with any weight, and holding one out takes at least 2.")
    for fold in range(folds.max() + 1):
        scores[folds == fold] = _scores_without(recipe, blank, data, folds == fold)
    held_out = HeldOut("cross-validation", np.arange(data.n_rows), scores)
    return Fit(calibrate(model, data, held_out, recipe.n_jobs), held_out, data.truth)


def _scores_without(recipe: Recipe, blank: Model, data: Dataset, held: np.ndarray) -> np.ndarray:
    return recipe.fit(blank, data.take(~held)).model.score(take_rows(data.features, held), recipe.n_jobs)
