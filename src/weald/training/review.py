"""Fills in a model's record: its error, the checks on its data, and its most important columns."""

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
_IMPORTANCE_ROWS = 2000, 10_000, 50_000
_LEADERS = 3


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
    # More rows are shuffled while the leading columns are in doubt, as they are where a class is rare.
    for n_rows in _IMPORTANCE_ROWS:
        importance = permutation_importance(
            model,
            data,
            n_repeats=1 if n_rows == _IMPORTANCE_ROWS[0] else 5,
            max_rows=n_rows,
            seed=recipe.seed,
            n_jobs=recipe.n_jobs,
        )
        if _is_settled(importance) or (n_rows > _IMPORTANCE_ROWS[0] and n_rows >= data.n_rows):
            break
    return model.with_record(
        importances={name: value for name, value, _ in importance.top()},
        importance_measure=f"{importance.measure} when shuffled, {importance.method}",
    )


def _is_settled(importance: Importance) -> bool:
    """Whether no other column could be well ahead of a leading one."""
    order = np.argsort(-importance.values, kind="stable")
    values, errors = importance.values[order], importance.errors[order]
    weakest = (values - 1.5 * errors)[:_LEADERS].min()
    return bool((values + 1.5 * errors)[_LEADERS:].max(initial=-np.inf) <= weakest + 0.05 * abs(values[0]))
