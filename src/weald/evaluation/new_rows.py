"""A fitted model's error on rows whose true values are known."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.evaluation.conformal import cover
from weald.evaluation.copies import surplus_repeats
from weald.evaluation.coverage import USUAL_COVERAGE
from weald.evaluation.dataset import Dataset, concatenate
from weald.evaluation.scoring import HeldOut, Method, assess
from weald.model.model import Model
from weald.model.record import Assessment


class Verdict(NamedTuple):
    errors: list[Assessment]  # Of all the rows. Then, if the model was fitted on some, of the others.
    n_rows: int
    training_rows: int
    far_rows: int  # With a value far outside the training range.


def evaluate(model: Model, batches: Iterable[Dataset], target: int, n_jobs: int | None) -> Verdict:
    """Features are not kept, so a large file needs little memory."""
    scores, known, matches, regions, n_far = [], [], [], [], 0
    for data in batches:
        scores.append(model.score(data.features, n_jobs))
        known.append(data._replace(features=np.empty((data.n_rows, 0))))
        matches.append(
            model.fingerprint.matching_rows(*data[:2]) if model.fingerprint else np.zeros(data.n_rows, bool)
        )
        n_far += model.far_values(data.features)[0]
        if model.can_cover(USUAL_COVERAGE):
            regions.append(
                np.column_stack(
                    [own[:, target] for own in cover(model, data, scores[-1], USUAL_COVERAGE, n_jobs)]
                )
            )
    data, is_matched = concatenate(known), np.concatenate(matches)
    n_seen = count_training_rows(model, is_matched)

    def assessed(method: Method, rows: np.ndarray) -> Assessment:
        scored = HeldOut(method, rows, np.concatenate(scores)[rows])
        error = assess(model.task, scored, data.truth, data.weights, target, model.record.baseline)
        if not (regions and error.rows and model.uncertainty):
            return error
        covered, sizes = np.concatenate(regions)[rows].T
        coverage, size = (
            np.average(covered, weights=data.relative_weights[rows]),
            model.uncertainty[target].typical(sizes),
        )
        return replace(
            error,
            model=error.model | {"coverage": float(coverage), model.uncertainty[target].size_metric: size},
        )

    errors = [assessed("training rows" if n_seen == data.n_rows else "given rows", np.arange(data.n_rows))]
    if 0 < n_seen < data.n_rows and n_seen == np.count_nonzero(is_matched):
        errors.append(assessed("new rows", np.flatnonzero(~is_matched)))
    return Verdict(errors, data.n_rows, n_seen, n_far)


def count_training_rows(model: Model, is_matched: np.ndarray) -> int:
    """How many rows the model was fitted on. 0 if new rows would equal training rows as often, by chance."""
    known, n_matched, n_rows = model.fingerprint, np.count_nonzero(is_matched), len(is_matched)
    if known is None or not n_matched:
        return 0
    # A new row is as likely to equal a training row as those are to equal each other.
    counts = np.unique(known.hashes, return_counts=True)[1]
    are_copies = model.record.together in ("copies", "near copies") or surplus_repeats(counts)
    by_chance = 0.0 if are_copies else n_rows * counts[counts > 1].sum() / counts.sum()
    is_whole = n_matched == n_rows == known.n_rows
    if n_matched <= 1.2 * by_chance + 3 * by_chance**0.5 and not (is_whole and by_chance < n_rows - 3):
        return 0
    estimate = n_matched * known.n_rows / len(known.hashes)  # A small model keeps only some rows' hashes.
    is_all = len(known.hashes) < known.n_rows and estimate >= n_rows * (1 - 3 / n_matched**0.5)
    return n_rows if is_all else min(round(estimate), n_rows)
