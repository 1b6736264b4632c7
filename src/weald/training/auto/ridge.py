"""A ridge fit on clipped numbers and common levels, with its penalty chosen across folds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from weald.arithmetic import orthonormal_rows, product, solve
from weald.forest.threads import map_on_threads
from weald.forest.tree import level_offsets
from weald.model.linear import LinearFolds, LinearTerm, cells_of
from weald.tables.features import column_of, take_rows
from weald.training.auto.parts import Part
from weald.training.auto.search_data import SearchData, Trial

_MOST_UNKNOWNS = 800
_MOST_LEVELS = 300
_CLIPPED_SHARE = 0.005  # At each end, so that one wild value can neither steer the fit nor be extrapolated.
_SPANS = (1e-100, 1e100)  # Outside these, squares would overflow or vanish.
_LEAST_LEVEL_ROWS = 3
_LEVEL_SCALE = 3.0  # As if a level's indicator had been divided by a typical standard deviation.
_CHUNK_ROWS, _RANGE_ROWS = 4096, 10_000


@dataclass(frozen=True)
class Ridge:
    penalties: tuple[float, ...] = (3.0, 30.0, 300.0, 3000.0)

    @staticmethod
    def suits(rows: SearchData) -> bool:
        return not rows.table.sparse and min(len(rows.level_counts), len(rows)) <= _MOST_UNKNOWNS

    def fit(self, trial: Trial, base: Part | None) -> Part:
        """The mean of the fits that each leave one fold out."""
        rows = trial.grown
        design = _Design(rows)
        grams = map_on_threads(design.gram, rows.held, rows.threads)
        whole, owns = np.sum(grams, axis=0), np.empty((len(self.penalties), *rows.truth.shape))

        def fit_without(fold: int) -> list[np.ndarray]:
            gram = whole - grams[fold]
            solutions = [_solve(gram, penalty) for penalty in self.penalties]
            for chunk in _chunks(rows.held[fold]):
                scores = product(design.matrix(chunk), np.hstack(solutions))
                owns[:, chunk] = np.hsplit(scores, len(solutions))
            return solutions

        solutions = np.array(map_on_threads(fit_without, range(rows.n_folds), rows.threads))
        best = int(np.argmin([rows.mean(((own - rows.truth) ** 2).sum(axis=1)) for own in owns]))
        by_fold = zip(*map(design.coefficients, solutions[:, best]), strict=True)
        slopes, effects, offsets = map(np.array, by_fold)
        linear = replace(design.blank, slopes=slopes.mean(axis=0), effects=effects.mean(axis=0))
        linear = replace(linear, by_fold=LinearFolds(rows.folds, slopes, effects))
        own, offset = owns[best].copy(), offsets.mean(axis=0)
        judged = offset + linear.score(trial.later.features) if trial.later else own
        return Part(Ridge((self.penalties[best],)), linear, offset, own, judged)

    def words(self) -> str:
        return f"a ridge fit with penalty {self.penalties[0]:g}"


def _chunks(indices: np.ndarray) -> list[np.ndarray]:
    return np.array_split(indices, -(-len(indices) // _CHUNK_ROWS))


def _solve(gram: np.ndarray, penalty: float) -> np.ndarray:
    """The last unknown is the intercept, which goes free."""
    size = len(gram)
    return solve(gram[:, :size] + np.diag([penalty] * (size - 1) + [1e-6]), gram[:, size:])


class _Design:
    """The regression's columns: standardised numbers, indicators of the commonest levels, and a 1."""

    def __init__(self, rows: SearchData) -> None:
        self.rows = rows
        numeric, categorical = np.flatnonzero(rows.level_counts == 0), np.flatnonzero(rows.level_counts)
        sample = np.random.default_rng(0).choice(len(rows), min(len(rows), _RANGE_ROWS), replace=False)
        ranges = _ranges_of(cells_of(take_rows(rows.features, sample), slice(None), numeric))
        usable = ranges[3] > 0
        lows, highs, centres, self.scales = ranges[:, usable].copy(order="C")
        lengths = rows.level_counts[categorical] + 1
        firsts = level_offsets(rows.level_counts)[categorical]
        slopes, effects = (np.zeros((count, rows.targets.width)) for count in (len(lows), lengths.sum()))
        self.blank = LinearTerm(numeric[usable], lows, highs, centres, slopes, categorical, firsts, effects)

        self.counts = np.zeros(len(effects))
        for index, first, length in zip(categorical.tolist(), firsts, lengths, strict=True):
            codes = column_of(rows.features, index).astype(np.intp)
            self.counts[first : first + length] = np.bincount(codes, minlength=length)
        commonest = np.argsort(-self.counts, kind="stable")[:_MOST_LEVELS]
        self.levels = commonest[self.counts[commonest] >= _LEAST_LEVEL_ROWS]
        self.size = len(lows) + len(self.levels) + 1
        self.place_of_level = np.full(len(effects), self.size - 1)
        self.place_of_level[self.levels] = len(lows) + np.arange(len(self.levels))
        # A ridge solution is a mixture of the rows, so a wide table needs only one unknown for each row.
        self.basis: np.ndarray | None = None
        if len(rows) < self.size - 1:
            self.basis = block_diag(orthonormal_rows(self.matrix(np.arange(len(rows)))[:, :-1]).T, 1.0)

    def matrix(self, chosen: np.ndarray) -> np.ndarray:
        blank, n_numeric = self.blank, len(self.scales)
        cells = cells_of(take_rows(self.rows.features, chosen), slice(None), blank.features)
        matrix = np.zeros((len(chosen), self.size))
        matrix[:, :n_numeric] = blank.centred(cells[:, :n_numeric]) / self.scales
        places = self.place_of_level[cells[:, n_numeric:].astype(np.intp) + blank.firsts]
        np.put_along_axis(matrix, places, _LEVEL_SCALE, axis=1)
        matrix[:, -1] = 1.0  # This also wipes out the rare levels.
        return matrix if self.basis is None else product(matrix, self.basis)

    def gram(self, chosen: np.ndarray) -> np.ndarray:
        """The weighted products of the columns with each other (the upper half), and then with the truth."""
        total: Any = 0.0
        for chunk in _chunks(chosen):
            both = np.hstack([self.matrix(chunk), self.rows.truth[chunk]])
            if self.rows.targets.weights is not None:
                both *= np.sqrt(self.rows.weights[chunk])[:, None]
            total += product(both.T, both, upper_only=True)[: -self.rows.targets.width]
        return total

    def coefficients(self, solution: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slopes in the features' own units, the levels' effects, and the intercept."""
        solution = solution if self.basis is None else product(self.basis, solution)
        n_numeric, effects, offset = len(self.scales), self.blank.effects.copy(), solution[-1].copy()
        effects[self.levels] = _LEVEL_SCALE * solution[n_numeric:-1]
        ends = self.blank.firsts[1:]
        for own, counts in zip(np.split(effects, ends), np.split(self.counts, ends), strict=True):
            mean = (counts[:, None] * own).sum(axis=0) / len(self.rows)
            own -= mean
            offset += mean
        return solution[:n_numeric] / self.scales[:, None], effects, offset


def _ranges_of(cells: np.ndarray) -> np.ndarray:
    """For each column: where to clip it, then the clipped values' mean and scale, which is 0 if useless."""
    cells, columns = np.sort(cells, axis=0), np.arange(cells.shape[1])
    known = ~np.isnan(cells)
    counts = np.maximum(known.sum(axis=0), 1)
    n_clipped = (_CLIPPED_SHARE * counts).astype(np.intp)
    lows, highs = cells[n_clipped, columns], cells[counts - 1 - n_clipped, columns]
    with np.errstate(over="ignore", invalid="ignore"):
        spans = highs - lows
        cells = cells.clip(lows, highs)
        means = cells.sum(axis=0, where=known) / counts
        deviations = np.sqrt(((cells - means) ** 2).sum(axis=0, where=known) / counts)
    # Scaling a flag by its deviation would free a rare one from the penalty.
    scales = np.where((_SPANS[0] < spans) & (spans < _SPANS[1]), np.maximum(deviations, spans / 10), 0.0)
    return np.array([lows, highs, means, scales])
