"""Rounds of small trees, each fitted to what the earlier ones left unexplained.

Many rounds on out-of-bag residuals would leak: a row's target reaches its neighbours' residuals, and
through them its own prediction. So each fold has a chain of rounds that never sees it. The chains are
averaged, and their folds tell which rounds to keep.
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from weald.forest.boosting import BoostingChain, Style
from weald.forest.forest import Forest
from weald.forest.threads import share_out
from weald.model.terms import BoostedTerm
from weald.training.auto.parts import Part
from weald.training.auto.search_data import SearchData, Trial
from weald.training.auto.sizing import bytes_in_memory, planned_bytes

_SHALLOW = Style("shallow", depth=5, rate=0.15, damping=2.0, feature_share=0.35)
_DEEP = Style("deep", depth=9, rate=0.2, damping=0.5, feature_share=0.5)
_RANDOM = Style("deep with random cuts", depth=9, rate=0.2, damping=0.5, feature_share=0.7, random_cuts=True)

_BATCH_ROUNDS = 10
_SHALLOW_BATCHES = 6
_MOST_SHALLOW_CLASSES = 8  # More do not fit into a shallow tree's leaves.
_LEAST_GAIN = 0.0005  # The share of the loss that a batch must remove for its style to get another.
_MOST_BYTES = 2**27  # In memory.
_SHARE_OF_FILE = 0.6
_MOST_CHAINS = 6  # The search may have fewer than the refit on all rows.


class _Chains(NamedTuple):
    chains: list[BoostingChain]
    styles: tuple[Style, ...]  # Of each batch so far.
    own: np.ndarray
    judged: np.ndarray
    loss: float


@dataclass(frozen=True)
class Boosting:
    """`styles` has one for each batch of rounds. Without any, they are chosen as the fit goes."""

    styles: tuple[Style, ...] = ()

    def fit(self, trial: Trial, base: Part | None) -> Part:
        rows = trial.grown
        # With many rows, each of a few folds has two chains, and their mean needs no second opinion.
        per_fold = 2 if rows.are_many and not (trial.later or rows.is_refit) else 1
        state = _unstarted(rows, per_fold)
        offset = state.judged
        for style in self.styles:
            state = _extended(state, style, trial)
        if not self.styles:
            state = _search(state, trial)
            state = state if trial.later or rows.are_many else _with_second_opinion(state, trial)
        by_fold = (state.chains[fold :: rows.n_folds] for fold in range(rows.n_folds))
        rounds = (zip(*(chain.trees for chain in chains), strict=True) for chains in by_fold)
        trees = [tree for own in rounds for together in own for tree in together]
        forest = Forest(trees, rows.level_counts, "squared_error", rows.targets.width)
        term = BoostedTerm(forest, 1 / per_fold, rows.folds)
        return Part(Boosting(state.styles), term, offset, state.own, state.judged)

    def words(self) -> str:
        batches = Counter(style.name for style in self.styles)
        kinds = ", ".join(f"{_BATCH_ROUNDS * number} {name}" for name, number in batches.items())
        return f"{_BATCH_ROUNDS * len(self.styles)} rounds for each fold ({kinds})"


def _unstarted(rows: SearchData, per_fold: int = 1) -> _Chains:
    starts = [_first_score(rows, fold) for fold in range(rows.n_folds)]
    without = (replace(rows.targets, weights=rows.weights * (rows.folds != k)) for k in range(rows.n_folds))
    chains = [BoostingChain.starting_at(s, rows.table, own) for s, own in zip(starts, without, strict=True)]
    return _Chains(chains * per_fold, (), np.empty(0), np.mean(starts, axis=0), np.inf)


def _first_score(rows: SearchData, fold: int) -> np.ndarray:
    return rows.task.loss.best_constant(rows.mean(rows.truth, rows.weights * (rows.folds != fold)), len(rows))


def _search(state: _Chains, trial: Trial) -> _Chains:
    """Shallow trees first, which noise misleads least. Then the deep kinds take turns while they help."""
    rows = trial.grown
    most_batches = round(np.clip(16 * (len(rows) / 10_000) ** 0.3, 16, 32))
    n_shallow = _SHALLOW_BATCHES if rows.targets.width <= _MOST_SHALLOW_CLASSES else 0
    for styles, limit in (([_SHALLOW], n_shallow), ([_DEEP, _RANDOM], most_batches)):
        turns = deque(styles)
        while turns and len(state.styles) < limit and (not state.styles or _has_room(state, trial)):
            style = turns.popleft()
            longer = _extended(state, style, trial)
            if longer.loss < state.loss * (1 - _LEAST_GAIN):
                turns.append(style)
            if longer.loss < state.loss:
                state = longer
    return state


def _with_second_opinion(state: _Chains, trial: Trial) -> _Chains:
    """Average the held-out scores with those of other chains on other folds, which are then thrown away.

    One chain errs more than the mean of several. Judged by one alone, the boosted forest would get too
    little weight, and the reported error would be too high.
    """
    rows = trial.grown.reshuffled()
    second = _unstarted(rows)
    for style in state.styles:
        if not trial.has_time():
            return state
        second = _extended(second, style, Trial(rows))
    own = (state.own + second.own) / 2
    return state._replace(own=own, judged=own)


def _has_room(state: _Chains, trial: Trial) -> bool:
    trees, n_batches = state.chains[0].trees, len(state.styles)
    next_size = _MOST_CHAINS * planned_bytes(trees) * (n_batches + 1) / n_batches
    fits = len(state.chains) * bytes_in_memory(trees) < _MOST_BYTES
    return fits and next_size < _SHARE_OF_FILE * trial.grown.most_bytes and trial.has_time()


def _extended(state: _Chains, style: Style, trial: Trial) -> _Chains:
    """With one more batch of rounds on every chain."""
    rows, chains, stop = trial.grown, state.chains.copy(), np.zeros(1, np.uint8)
    owns = np.empty((len(chains) // rows.n_folds, *rows.truth.shape))

    def extend(indices: Iterator[int]) -> None:
        for index in indices:
            seed = rows.seeds(f"chain {index} {len(chains[index].trees)}", 1)
            held = rows.held[index % rows.n_folds]
            chains[index] = chains[index].extended(style, _BATCH_ROUNDS, seed, stop)
            owns[index // rows.n_folds, held] = chains[index].scores(held)
            if rows.progress:
                rows.progress(_BATCH_ROUNDS)

    share_out(extend, range(len(chains)), rows.threads, stop=lambda: stop.fill(1))
    judged = own = owns.mean(axis=0)
    if trial.later:
        trees = [tree for chain in chains for tree in chain.trees[-_BATCH_ROUNDS:]]
        batch = Forest(trees, rows.level_counts, "squared_error")
        judged = state.judged + _BATCH_ROUNDS * trial.held_out(batch)
    return _Chains(chains, (*state.styles, style), own, judged, trial.judged.loss(judged))
