"""The search: screen settings, fit each kind of part, and keep those that lower the held-out loss."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.training.auto.blending import Blend, cross_fitted_scores, fit_blend, fit_intercept
from weald.training.auto.boosted_part import Boosting
from weald.training.auto.parts import Bagging, Part, PartRecipe
from weald.training.auto.ridge import Ridge
from weald.training.auto.screening import Screened, screen
from weald.training.auto.search_data import SearchData, Trial

_LEAST_GAIN = 0.002  # The share of the loss that a part must remove.
_MOST_RESIDUAL_CLASSES = 4  # A forest on residuals sums every class for every row, so more would be slow.
_LEAST_MAIN_WEIGHT = 0.15  # With many rows, forests on residuals are tried only if the main one counts.
_FEW_ROWS = 3000  # Below this, choosing and weighing parts flatters the rows that it was done on.
_SEARCH_SHARE = 0.45  # Of a time limit, when a refit on more rows must follow.


class SearchOutcome(NamedTuple):
    screened: list[Screened]
    losses: dict[Part, float]  # Of each part that was tried, on its own. The main forest first.
    weights: dict[Part, float]  # Of each kept part's own term, in the search.
    final: dict[Part, Part]  # Each kept part as grown on all the rows.
    intercept: np.ndarray
    scores: np.ndarray  # Held out, of the judged rows.
    cut_short: bool
    shares: dict[Part, float]  # Of each blended part's scores, which include its base's.
    own: np.ndarray  # Held-out scores of the scored rows.


class _Mix(NamedTuple):
    parts: list[Part]
    blend: Blend
    loss: float


def search(rows: SearchData, latest: np.ndarray | None, time_limit: float | None) -> SearchOutcome:
    """`latest` marks the rows to judge on. Without it, all are judged out of bag."""
    trial = Trial(rows) if latest is None else Trial(rows.take(~latest), rows.take(latest))
    if time_limit is not None:
        trial.deadline = time.monotonic() + time_limit * (1.0 if latest is None else _SEARCH_SHARE)
    screened = screen(trial)
    main = Bagging(screened[0].settings, screened[0].n_trees)
    # The other parts need the scores of every row.
    tried = _fit_parts(trial, main) if rows.sample is None else [main.fit(trial, None)]
    mix = _without_idle_parts(trial, tried)

    weights = _part_weights(mix, tried)
    final = {part: part for part in weights} if latest is None else _regrown(rows, weights)
    shares = {part: share for part, share in zip(mix.parts, mix.blend.weights.tolist(), strict=True) if share}
    scores, intercept = mix.blend.scores(_stack(mix.parts)), mix.blend.intercept
    if latest is not None and not rows.task.loss.is_quadratic:
        # The blend's intercept has seen the later mix of classes. It would flatter the report, and would
        # count twice once the trees have learned that mix too. So each rests on its own trees' scores.
        earlier = _blended(shares, {part: part for part in shares}, trial.grown)
        scores = scores - intercept + fit_intercept(earlier, trial.grown.scored, trial.grown.scored.weights)
        intercept = fit_intercept(
            _blended(shares, final, rows), rows.scored, (rows.weights * latest)[rows.scored_rows]
        )
    elif trial.judged.n_units < _FEW_ROWS and trial.judged.n_folds > 1:
        scores = cross_fitted_scores(_stack(tried), trial.judged, is_mean=latest is not None)
    own = scores if latest is None else _blended(shares, final, rows) + intercept
    intercept = intercept + sum(weight * final[part].offset for part, weight in weights.items())
    losses = {part: _mixed(trial, [part]).loss for part in tried}
    return SearchOutcome(screened, losses, weights, final, intercept, scores, trial.cut_short, shares, own)


def repeat(rows: SearchData, outcome: SearchOutcome, share: float) -> SearchOutcome:
    """The same parts and weights on other rows, with this share of the bagged trees."""
    final = _regrown(rows, outcome.weights, share)
    own, intercept = _blended(outcome.shares, final, rows), np.zeros(rows.task.width)
    if not rows.task.loss.is_quadratic:
        intercept = fit_intercept(own, rows.scored, rows.scored.weights)
    offset = sum(weight * final[part].offset for part, weight in outcome.weights.items())
    return outcome._replace(
        final=final, intercept=intercept + offset, scores=own + intercept, own=own + intercept
    )


def _regrown(rows: SearchData, parts: Iterable[Part], share: float = 1.0) -> dict[Part, Part]:
    trial, final = Trial(rows), dict[Part, Part]()
    for part in parts:
        recipe = part.recipe
        if isinstance(recipe, Bagging):
            recipe = replace(recipe, n_trees=math.ceil(share * recipe.n_trees))
        final[part] = recipe.fit(trial, part.base and final[part.base])
    return final


def _blended(shares: dict[Part, float], grown: dict[Part, Part], rows: SearchData) -> np.ndarray:
    return sum((share * grown[part].own for part, share in shares.items()), np.zeros_like(rows.scored.truth))


def _fit_parts(trial: Trial, main: Bagging) -> list[Part]:
    """The main forest, then whichever others suit the rows and the time. A base comes before its part."""
    rows, parts = trial.grown, [main.fit(trial, None)]
    if rows.n_folds < 2:
        return parts

    def add(recipe: PartRecipe, base: Part | None = None) -> None:
        if trial.has_time():
            parts.append(recipe.fit(trial, base))

    if Ridge.suits(rows):
        add(Ridge())
    bases = parts.copy()
    add(Boosting())
    if rows.targets.width <= _MOST_RESIDUAL_CLASSES and (not rows.are_many or _main_counts(trial, parts)):
        for base in bases:
            add(replace(main, n_trees=math.ceil(main.n_trees / 2)), base)
    return parts


def _main_counts(trial: Trial, parts: list[Part]) -> bool:
    weights = _mixed(trial, parts).blend.weights
    spreads = weights * [part.judged.std() for part in parts]
    return bool(spreads[0] >= _LEAST_MAIN_WEIGHT * spreads.sum())


def _stack(parts: list[Part]) -> np.ndarray:
    return np.stack([part.judged for part in parts])


def _mixed(trial: Trial, parts: list[Part]) -> _Mix:
    rows, stack = trial.judged, _stack(parts)
    blend = fit_blend(stack, rows, rows.weights, is_mean=trial.later is not None)
    return _Mix(parts, blend, rows.loss(blend.scores(stack)))


def _without_idle_parts(trial: Trial, parts: list[Part]) -> _Mix:
    """Drop each part in turn, latest first, if the others blend about as well without it."""
    mix = _mixed(trial, parts)
    # One more weight removes about one row's share of the loss by chance.
    least_gain = max(_LEAST_GAIN, 1.0 / len(trial.judged))
    for part in reversed(parts):
        others = [other for other in mix.parts if other is not part]
        if others and not any(other.base is part for other in others):
            smaller = _mixed(trial, others)
            mix = smaller if smaller.loss <= mix.loss * (1 + least_gain) else mix
    return mix


def _part_weights(mix: _Mix, tried: list[Part]) -> dict[Part, float]:
    """A part's scores include its base's, so the base also gets its weight. A model needs one forest."""
    weights = dict(zip(mix.parts, mix.blend.weights.tolist(), strict=True))
    for part in mix.parts:
        if part.base:
            weights[part.base] += weights[part]
    used = {part: weight for part, weight in weights.items() if weight}
    return used if any(not isinstance(part.recipe, Ridge) for part in used) else {tried[0]: 0.0} | used
