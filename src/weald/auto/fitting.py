"""From a table's features and targets to a blended `Model`."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from weald.auto.rows import Rows
from weald.auto.search import search
from weald.auto.summary import summarise
from weald.forest.forest import Forest
from weald.forest.settings import Targets
from weald.model.held_out import HeldOut, Origin
from weald.model.model import Model


class AutoFit(NamedTuple):
    model: Model
    held_out: HeldOut
    origins: tuple[Origin, ...]  # One for each of the model's forests.


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def fit_auto(blank: Model, rows: Rows, latest: np.ndarray | None, time_limit: float | None) -> AutoFit:
    """Fill in a model that has only its schema, outputs and link."""
    targets, centre, unit = _standardised(rows.targets)
    # The last bits of a threaded matrix product depend on the number of threads.
    with _thread_pools().limit(limits=1, user_api="blas"):
        outcome = search(replace(rows, targets=targets), latest, time_limit)
    forests, weights, origins, linear = [], [], [], None
    for term, weight in outcome.weights.items():
        part, origin, weight = outcome.final[term].part, outcome.final[term].origin, weight * unit
        if isinstance(part, Forest):
            assert origin
            forests.append(part)
            weights.append(weight)
            origins.append(origin)
        else:
            linear = replace(part, slopes=weight * part.slopes, effects=weight * part.effects)
    scores = centre + unit * outcome.scores
    if latest is None:
        kind = "out of bag" if rows.groups is None else "out of group"
        held_out = HeldOut(kind, np.arange(len(rows)), scores)  # type: ignore[arg-type]
    else:
        held_out = HeldOut("latest rows", np.flatnonzero(latest), scores)
    model = replace(
        blank,
        forests=tuple(forests),
        weights=tuple(weights),
        linear=linear,
        intercept=centre + unit * outcome.intercept,
        notes={
            "summary": summarise(outcome, held_out, rows, blank.link, unit),
            "roles": [origin.role for origin in origins],
        },
    )
    return AutoFit(model, held_out, tuple(origins))


def _standardised(targets: Targets) -> tuple[Targets, float, float]:
    """Weights that average 1, and numbers with mean 0 and within ±2; then the numbers' centre and unit."""
    weights = targets.weights
    if weights is not None:
        weights = weights / weights.max()
        weights /= weights[weights > 0].mean()
    if targets.n_classes:
        return replace(targets, weights=weights), 0.0, 1.0
    values = targets.values[0]
    size = _power_of_two_below(np.abs(values).max())
    mean = np.average(values / size, weights=weights) if values.min() < values.max() else values[0] / size
    centred = values / size - mean
    spread = _power_of_two_below(np.abs(centred).max())
    return Targets(centred[None] / spread, weights=weights), float(mean * size), spread * size


def _power_of_two_below(number: float) -> float:
    return float(np.ldexp(0.5, np.frexp(number)[1]))
