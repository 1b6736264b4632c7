"""The search: screen settings, fit each kind of term, and keep those that lower the held-out loss."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.auto.blending import Blend, cross_fitted_scores, fit_blend, fit_intercept
from weald.auto.boosting import Boosting
from weald.auto.ridge import Ridge
from weald.auto.rows import Rows
from weald.auto.screening import Screened, screen
from weald.auto.terms import Bagging, Recipe, Term
from weald.auto.trial import Trial

_LEAST_GAIN = 0.002  # The share of the loss that a term must remove.
_MOST_RESIDUAL_CLASSES = 4  # A forest on residuals sums every class for every row, so more would be slow.
_MOST_SCORES = 2**25  # Rows times classes. Further terms keep several copies of them.
_FEW_ROWS = 3000  # Below this, choosing and weighing terms flatters the rows that it was done on.
_SEARCH_SHARE = 0.45  # Of a time limit, when a refit on more rows must follow.


class Outcome(NamedTuple):
    screened: list[Screened]
    losses: dict[Term, float]  # Of each term that was tried, on its own. The main forest first.
    weights: dict[Term, float]  # Of each kept term's own part, in the search.
    final: dict[Term, Term]  # Each kept term as grown on all the rows.
    intercept: np.ndarray
    scores: np.ndarray  # Held out, of the judged rows.
    cut_short: bool


class _Mix(NamedTuple):
    terms: list[Term]
    blend: Blend
    loss: float


def search(rows: Rows, latest: np.ndarray | None, time_limit: float | None) -> Outcome:
    """`latest` marks the rows to judge on. Without it, all are judged out of bag."""
    trial = Trial(rows) if latest is None else Trial(rows.take(~latest), rows.take(latest))
    if time_limit is not None:
        trial.deadline = time.monotonic() + time_limit * (1.0 if latest is None else _SEARCH_SHARE)
    screened = screen(trial)
    tried = _fit_terms(trial, Bagging(screened[0].settings, screened[0].n_trees))
    mix = _without_idle_terms(trial, tried)

    weights = _part_weights(mix, tried)
    final = {term: term for term in weights}
    if latest is not None:
        whole = Trial(rows)
        for term in weights:
            final[term] = term.recipe.fit(whole, term.base and final[term.base])
    scores, intercept = mix.blend.scores(_stack(mix.terms)), mix.blend.intercept
    if latest is not None and rows.are_classes:
        scores, intercept = _recalibrated(mix, trial, final, rows, latest)
    elif trial.judged.n_units < _FEW_ROWS and trial.judged.n_folds > 1:
        scores = cross_fitted_scores(_stack(tried), trial.judged, is_mean=latest is not None)
    intercept = intercept + sum(weight * final[term].offset for term, weight in weights.items())
    losses = {term: _mixed(trial, [term]).loss for term in tried}
    return Outcome(screened, losses, weights, final, intercept, scores, trial.cut_short)


def _recalibrated(
    mix: _Mix, trial: Trial, final: dict[Term, Term], rows: Rows, latest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The latest rows' class scores, and the final intercept. Each rests on its own trees' held-out scores.

    The blend's intercept has seen the later mix of classes. It would flatter the report, and would count
    twice once the trees have learned that mix too.
    """
    weights, grown = mix.blend.weights, trial.grown
    earlier = np.tensordot(weights, [term.own for term in mix.terms], 1)
    scores = np.tensordot(weights, _stack(mix.terms), 1) + fit_intercept(earlier, grown, grown.weights)
    shares = dict(zip(mix.terms, weights, strict=True))
    whole = np.sum([shares.get(term, 0.0) * again.own for term, again in final.items()], axis=0)
    return scores, fit_intercept(whole, rows, rows.weights * latest)


def _fit_terms(trial: Trial, main: Bagging) -> list[Term]:
    """The main forest, then whichever others suit the rows and the time. A base comes before its term."""
    rows, terms = trial.grown, [main.fit(trial, None)]
    if rows.n_folds < 2 or rows.truth.size > _MOST_SCORES:
        return terms

    def add(recipe: Recipe, base: Term | None = None) -> None:
        if trial.has_time():
            terms.append(recipe.fit(trial, base))

    if Ridge.suits(rows):
        add(Ridge())
    bases = terms.copy()
    add(Boosting())
    if rows.targets.width <= _MOST_RESIDUAL_CLASSES:
        for base in bases:
            add(replace(main, n_trees=math.ceil(main.n_trees / 2)), base)
    return terms


def _stack(terms: list[Term]) -> np.ndarray:
    return np.stack([term.judged for term in terms])


def _mixed(trial: Trial, terms: list[Term]) -> _Mix:
    rows, stack = trial.judged, _stack(terms)
    blend = fit_blend(stack, rows, rows.weights, is_mean=trial.later is not None)
    return _Mix(terms, blend, rows.loss(blend.scores(stack)))


def _without_idle_terms(trial: Trial, terms: list[Term]) -> _Mix:
    """Drop each term in turn, latest first, if the others blend about as well without it."""
    mix = _mixed(trial, terms)
    # One more weight removes about one row's share of the loss by chance.
    least_gain = max(_LEAST_GAIN, 1.0 / len(trial.judged))
    for term in reversed(terms):
        others = [other for other in mix.terms if other is not term]
        if others and not any(other.base is term for other in others):
            smaller = _mixed(trial, others)
            mix = smaller if smaller.loss <= mix.loss * (1 + least_gain) else mix
    return mix


def _part_weights(mix: _Mix, tried: list[Term]) -> dict[Term, float]:
    """A term's scores include its base's, so the base also gets its weight. A model needs one forest."""
    weights = dict(zip(mix.terms, mix.blend.weights.tolist(), strict=True))
    for term in mix.terms:
        if term.base:
            weights[term.base] += weights[term]
    used = {term: weight for term, weight in weights.items() if weight}
    return used if any(term.origin for term in used) else {tried[0]: 0.0} | used
