"""The search: screen settings, grow the winner, and add each further term that lowers the held-out loss."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.auto.blending import Blend, fit_blend, honest_scores
from weald.auto.boosting import Boosting
from weald.auto.losses import row_losses
from weald.auto.ridge import Ridge
from weald.auto.rows import Rows
from weald.auto.screening import Screened, screen
from weald.auto.terms import Bagging, Recipe, Term
from weald.auto.trial import Trial

_LEAST_GAIN = 0.002  # The share of the loss that a term must remove.
_MOST_RESIDUAL_CLASSES = 4  # A forest on residuals sums every class for every row, so more would be slow.
_SEARCH_SHARE = 0.45  # Of a time limit, when a refit on more rows must follow.


class Attempt(NamedTuple):
    term: Term
    gain: float  # The share of the blend's loss that it removed.


class Outcome(NamedTuple):
    screened: list[Screened]
    attempts: list[Attempt]  # The main forest first.
    weights: dict[Term, float]  # Of each kept term's own part, in the search.
    final: dict[Term, Term]  # Each kept term as grown on all the rows.
    intercept: np.ndarray
    scores: np.ndarray  # Held out, of the judged rows.
    cut_short: bool


def search(rows: Rows, latest: np.ndarray | None, time_limit: float | None) -> Outcome:
    """`latest` marks the rows to judge on. Without it, all are judged out of bag."""
    trial = Trial(rows) if latest is None else Trial(rows.take(~latest), rows.take(latest))
    if time_limit is not None:
        trial.deadline = time.monotonic() + time_limit * (1.0 if latest is None else _SEARCH_SHARE)
    screened = screen(trial)
    main = Bagging(screened[0].settings, screened[0].n_trees)
    mix = _Mix(trial, main.fit(trial, None))
    _add_terms(mix, main)

    weights = mix.part_weights()
    final = {term: term for term in weights}
    if latest is not None:
        whole = Trial(rows)
        for term in weights:
            final[term] = term.recipe.fit(whole, term.base and final[term.base])
    intercept = mix.blend.intercept + sum(weight * final[term].offset for term, weight in weights.items())
    scores = honest_scores(mix.blend, _stack(mix.terms), trial.judged, latest is not None)
    return Outcome(screened, mix.attempts, weights, final, intercept, scores, trial.cut_short)


def _add_terms(mix: "_Mix", main: Bagging) -> None:
    rows = mix.trial.grown
    if rows.n_folds < 2:
        return
    ridge = mix.attempt(Ridge()) if Ridge.suits(rows) else None
    mix.attempt(Boosting())
    if rows.targets.width <= _MOST_RESIDUAL_CLASSES:
        residual = replace(main, n_trees=math.ceil(main.n_trees / 2))
        mix.attempt(residual, base=mix.terms[0])
        if ridge:
            mix.attempt(residual, base=ridge)


def _stack(terms: list[Term]) -> np.ndarray:
    return np.stack([term.judged for term in terms])


class _Mix:
    """The terms that have earned a place so far, and their best blend."""

    def __init__(self, trial: Trial, main: Term) -> None:
        self.trial, self.terms, self.attempts = trial, [main], [Attempt(main, 0.0)]
        self.blend, self.loss = self._blended(self.terms)

    def _blended(self, terms: list[Term]) -> tuple[Blend, float]:
        rows, stack = self.trial.judged, _stack(terms)
        blend = fit_blend(stack, rows, rows.weights, is_mean=self.trial.later is not None)
        return blend, float(rows.mean(row_losses(rows.truth, blend.scores(stack), rows.are_classes)))

    def attempt(self, recipe: Recipe, base: Term | None = None) -> Term | None:
        """The new term, if there was time for it and it earned a place."""
        if not self.loss or not self.trial.has_time():
            return None
        term = recipe.fit(self.trial, base)
        blend, loss = self._blended([*self.terms, term])
        gain = 1.0 - loss / self.loss
        self.attempts.append(Attempt(term, gain))
        # One more weight removes about one row's share of the loss by chance.
        if not gain >= max(_LEAST_GAIN, 1.0 / len(self.trial.judged)):
            return None
        self.terms.append(term)
        self.blend, self.loss = blend, loss
        return term

    def part_weights(self) -> dict[Term, float]:
        """A term's scores include its base's, so the base also gets its weight. A model needs one forest."""
        weights = dict(zip(self.terms, self.blend.weights.tolist(), strict=True))
        for term in self.terms:
            if term.base:
                weights[term.base] += weights[term]
        used = {term: weight for term, weight in weights.items() if weight}
        return used if any(term.origin for term in used) else {self.terms[0]: 0.0} | used
