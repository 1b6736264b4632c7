"""Fills in a model's record: its errors, the checks on its data, and its most important columns."""

import numpy as np

from weald.evaluation.checks import check_data
from weald.evaluation.dataset import Dataset
from weald.evaluation.scoring import HeldOut, assess
from weald.insight.importance import permutation_importance
from weald.model.model import Model

_IMPORTANCE_ROWS = 2000


def review(model: Model, data: Dataset, held_out: HeldOut, seed: int, n_jobs: int | None) -> Model:
    task = model.task
    model = model.with_record(
        baseline=task.baseline(data.truth[:, 0], data.weights).tolist(),
        errors=[assess(task, held_out, data.truth, data.weights)],
        **check_data(model.schema, task, data)._asdict(),
    )
    if np.count_nonzero(data.relative_weights) >= 2:  # Otherwise there is nothing to shuffle.
        importance = permutation_importance(
            model, data, n_repeats=1, max_rows=_IMPORTANCE_ROWS, seed=seed, n_jobs=n_jobs
        )
        model = model.with_record(
            importances={name: value for name, value, _ in importance.top()},
            importance_measure=f"{importance.measure} when shuffled, {importance.method}",
        )
    return model
