"""Fills in a model's record: its error, the checks on its data, and its most important columns."""

from functools import partial

import numpy as np

from weald.evaluation.checks import check_data
from weald.evaluation.copies import surplus_repeats
from weald.evaluation.dataset import Dataset
from weald.evaluation.scoring import HeldOut, assess
from weald.evaluation.structure import RowStructure
from weald.evaluation.time_columns import find_clock
from weald.insight.importance import Importance, permutation_importance
from weald.model.model import Model
from weald.training.recipe import Recipe

_CHECKED_ROWS, _QUICKLY_CHECKED_ROWS = 20_000, 2000
_FIRST_LOOK_ROWS = 2000
_CLOSER_LOOKS = (10_000, 2), (50_000, 5)  # Rows and shuffles.
_LEADERS = 3
_TIE = 0.03  # Of the highest importance. Columns so close may stand in either order.


def review(
    model: Model, data: Dataset, structure: RowStructure, held_out: HeldOut | None, recipe: Recipe
) -> Model:
    """A forest without held-out rows is grown as quickly as it can be, so its data is not checked."""
    schema, task = model.schema, model.task
    if held_out is None:
        return model.with_record(rows=data.n_rows)
    clock = structure.clock or (find_clock(schema, data.features) if structure.times is None else None)
    counts = (
        np.unique(model.fingerprint.hashes, return_counts=True)[1] if model.fingerprint else np.ones(1, int)
    )
    model = model.with_record(
        rows=data.n_rows,
        baseline=task.baseline(data.truth[:, 0], data.weights).tolist() if len(task.names) == 1 else [],
        errors=[assess(task, held_out, data.truth, data.weights)],
        together=structure.together,
        n_groups=0 if data.groups is None else int(data.groups.max()) + 1,
        has_loose_copies=not structure.together and bool(surplus_repeats(counts)),
        time_order=" + ".join(schema.names[i] for i in schema.sources[clock.features]) if clock else None,
        **check_data(
            model, data, _CHECKED_ROWS if recipe.finds_structure else _QUICKLY_CHECKED_ROWS, clock
        )._asdict(),
    )
    if not recipe.ranks_columns or np.count_nonzero(data.relative_weights) < 2:
        return model
    importance = _rank_columns(model, data, recipe)
    return model.with_record(
        importances={name: value for name, value, _ in importance.top()},
        importance_measure=f"{importance.measure} when shuffled, {importance.method}",
    )


def _rank_columns(model: Model, data: Dataset, recipe: Recipe) -> Importance:
    """A quick look at every column, then closer ones at those that may or may not be among the leaders.

    Where a class is rare, a few rows decide the order, and the quick look is not enough.
    """
    measure = partial(permutation_importance, model, data, seed=recipe.seed, n_jobs=recipe.n_jobs)
    importance = measure(n_repeats=1, max_rows=_FIRST_LOOK_ROWS)
    for n_rows, n_repeats in _CLOSER_LOOKS:
        doubtful = _doubtful_columns(importance)
        if not len(doubtful):
            break
        if (
            n_rows == _CLOSER_LOOKS[0][0]
        ):  # The quick look was rough, so the leaders' own order is unsure too.
            doubtful = np.union1d(doubtful, np.argsort(-importance.values)[:_LEADERS])
        closer = measure(groups=doubtful.tolist(), n_repeats=n_repeats, max_rows=n_rows)
        importance.values[doubtful], importance.errors[doubtful] = closer.values, closer.errors
    return importance


def _doubtful_columns(importance: Importance) -> np.ndarray:
    """The leaders that another column may be well ahead of, and those other columns."""
    order = np.argsort(-importance.values, kind="stable")
    values, margins = importance.values[order], 1.5 * importance.errors[order]
    lows, highs = (values - margins)[:_LEADERS] + _TIE * abs(values[0]), (values + margins)[_LEADERS:]
    return order[np.append(lows < highs.max(initial=-np.inf), highs > lows.min())]
