"""From a table's features and targets to a blended `Model`."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from weald.auto.rows import Rows
from weald.auto.search import search
from weald.auto.summary import summarise
from weald.forest.forest import Forest
from weald.forest.settings import Targets
from weald.kernels import foresee
from weald.model.held_out import HeldOut, Origin
from weald.model.lineage import Lineage, LinearFolds
from weald.model.linear import Linear
from weald.model.model import Model

Coefficients = TypeVar("Coefficients", Linear, LinearFolds)

_KERNELS = (
    *("splitter.best", "grower.grow_trees", "splitter.drawn", "boosting_rounds.add_rounds", "routing.route"),
    *("row_lists.draw_bag", "node_sums.values", "criteria.squared_error"),
)


class AutoFit(NamedTuple):
    model: Model
    held_out: HeldOut
    origins: tuple[Origin, ...]  # One for each of the model's forests.


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def fit_auto(blank: Model, rows: Rows, latest: np.ndarray | None, time_limit: float | None) -> AutoFit:
    """Fill in a model that has only its schema, outputs and link."""
    foresee(*_KERNELS, *["level_order.order_levels"] * bool(rows.level_counts.any()))
    targets, centre, unit = _standardised(rows.targets)
    # The last bits of a threaded matrix product depend on the number of threads.
    with _thread_pools().limit(limits=1, user_api="blas"):
        outcome = search(replace(rows, targets=targets), latest, time_limit)
    forests, weights, origins, linear, by_fold = [], [], [], None, None
    for searched, share in outcome.weights.items():
        term, weight = outcome.final[searched], share * unit
        if isinstance(term.part, Forest):
            assert term.origin
            forests.append(term.part)
            weights.append(weight)
            origins.append(term.origin)
        else:
            assert term.by_fold
            linear, by_fold = _scaled(term.part, weight), _scaled(term.by_fold, weight)
    scores = centre + unit * outcome.scores
    if latest is None:
        held_out = HeldOut(
            "out of bag" if rows.groups is None else "out of group", np.arange(len(rows)), scores
        )
    else:
        held_out = HeldOut("latest rows", np.flatnonzero(latest), scores)
    model = replace(
        blank,
        forests=tuple(forests),
        weights=tuple(weights),
        linear=linear,
        intercept=centre + unit * outcome.intercept,
        lineage=Lineage.of(rows.features, forests, [origin.sampling for origin in origins], by_fold),
        notes={
            "summary": summarise(outcome, held_out, rows, blank.link, unit),
            "roles": [origin.role for origin in origins],
        },
    )
    return AutoFit(model, held_out, tuple(origins))


def _scaled(linear: Coefficients, factor: float) -> Coefficients:
    return replace(linear, slopes=factor * linear.slopes, effects=factor * linear.effects)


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
