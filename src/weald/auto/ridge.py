"""A ridge fit on clipped numbers and common levels, with its penalty chosen across folds."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve

from weald.auto.rows import Rows
from weald.auto.terms import Term
from weald.auto.trial import Trial
from weald.model.linear import Linear, cells_of
from weald.tables.features import column_of, take_rows

MOST_COEFFICIENTS = 400
_CLIPPED_SHARE = 0.005  # At each end, so that one wild value can neither steer the fit nor be extrapolated.
_SPANS = (1e-100, 1e100)  # Outside these, squares would overflow or vanish.
_LEAST_LEVEL_ROWS = 3
_LEVEL_SCALE = 3.0  # As if a level's indicator had been divided by a typical standard deviation.
_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class Ridge:
    penalties: tuple[float, ...] = (3.0, 30.0, 300.0, 3000.0)

    @staticmethod
    def suits(rows: Rows) -> bool:
        return not rows.table.sparse and len(rows.level_counts) <= MOST_COEFFICIENTS

    def fit(self, trial: Trial, base: Term | None) -> Term:
        rows = trial.grown
        design = _Design(rows)
        folds = [np.flatnonzero(rows.folds == fold) for fold in range(rows.n_folds)]
        grams = [design.gram(held) for held in folds]
        whole = np.sum(grams, axis=0)
        owns = np.empty((len(rows), len(self.penalties), rows.targets.width))
        for held, gram in zip(folds, grams, strict=True):
            solutions = np.hstack([design.solve(whole - gram, penalty) for penalty in self.penalties])
            for chunk in _chunks(held):
                owns[chunk] = (design.matrix(chunk) @ solutions).reshape(len(chunk), *owns.shape[1:])
        best = int(rows.mean(((owns - rows.truth[:, None]) ** 2).sum(axis=2)).argmin())
        linear, offset = design.linear(design.solve(whole, self.penalties[best]))
        own = owns[:, best].copy()
        judged = offset + linear.predict(trial.later.features) if trial.later else own
        return Term(Ridge((self.penalties[best],)), linear, offset, own, judged)

    def words(self) -> str:
        return f"a ridge fit with penalty {self.penalties[0]:g}"


def _chunks(indices: np.ndarray) -> list[np.ndarray]:
    return np.array_split(indices, -(-len(indices) // _CHUNK_ROWS))


class _Design:
    """The regression's columns: standardised numbers, indicators of the commonest levels, and a 1."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        numeric, categorical = np.flatnonzero(rows.level_counts == 0), np.flatnonzero(rows.level_counts)
        ranges = np.array([_range_of(column_of(rows.features, index)) for index in numeric]).reshape(-1, 4)
        usable = ranges[:, 3] > 0
        lows, highs, centres, self.scales = ranges[usable].T.copy()
        lengths = rows.level_counts[categorical] + 1
        firsts = lengths.cumsum() - lengths
        slopes, effects = (np.zeros((count, rows.targets.width)) for count in (len(lows), lengths.sum()))
        self.blank = Linear(numeric[usable], lows, highs, centres, slopes, categorical, firsts, effects)

        self.counts = np.zeros(len(effects))
        for index, first, length in zip(categorical, firsts, lengths, strict=True):
            codes = column_of(rows.features, index).astype(np.intp)
            self.counts[first : first + length] = np.bincount(codes, minlength=length)
        commonest = np.argsort(-self.counts, kind="stable")[: MOST_COEFFICIENTS - len(lows)]
        self.levels = commonest[self.counts[commonest] >= _LEAST_LEVEL_ROWS]
        self.size = len(lows) + len(self.levels) + 1
        self.place_of_level = np.full(len(effects), self.size - 1)
        self.place_of_level[self.levels] = len(lows) + np.arange(len(self.levels))

    def matrix(self, chosen: np.ndarray) -> np.ndarray:
        blank, n_numeric = self.blank, len(self.scales)
        cells = cells_of(take_rows(self.rows.features, chosen), slice(None), blank.features)
        matrix = np.zeros((len(chosen), self.size))
        matrix[:, :n_numeric] = blank.centred(cells[:, :n_numeric]) / self.scales
        places = self.place_of_level[cells[:, n_numeric:].astype(np.intp) + blank.firsts]
        np.put_along_axis(matrix, places, _LEVEL_SCALE, axis=1)
        matrix[:, -1] = 1.0  # This also wipes out the rare levels.
        return matrix

    def gram(self, chosen: np.ndarray) -> np.ndarray:
        """The weighted products of the columns and the truth with each other."""
        total = np.zeros((self.size, self.size + self.rows.targets.width))
        for chunk in _chunks(chosen):
            roots = np.sqrt(self.rows.weights[chunk])[:, None]
            matrix = self.matrix(chunk) * roots
            total += np.hstack([matrix.T @ matrix, matrix.T @ (self.rows.truth[chunk] * roots)])
        return total

    def solve(self, gram: np.ndarray, penalty: float) -> np.ndarray:
        penalised = gram[:, : self.size] + np.diag([penalty] * (self.size - 1) + [1e-6])
        return solve(penalised, gram[:, self.size :], assume_a="pos", check_finite=False)

    def linear(self, solution: np.ndarray) -> tuple[Linear, np.ndarray]:
        """The linear term in the features' own units, and its intercept."""
        n_numeric, effects, offset = len(self.scales), self.blank.effects.copy(), solution[-1].copy()
        effects[self.levels] = _LEVEL_SCALE * solution[n_numeric:-1]
        ends = self.blank.firsts[1:]
        for own, counts in zip(np.split(effects, ends), np.split(self.counts, ends), strict=True):
            mean = counts @ own / len(self.rows)
            own -= mean
            offset += mean
        return replace(
            self.blank, slopes=solution[:n_numeric] / self.scales[:, None], effects=effects
        ), offset


def _range_of(column: np.ndarray) -> tuple[float, float, float, float]:
    """Where to clip a column, then the clipped values' mean and deviation. Zeros if it is of no use."""
    values = column.astype(np.float64)
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return 0.0, 0.0, 0.0, 0.0
    n_clipped = int(_CLIPPED_SHARE * len(values))
    low, high = float(values[n_clipped]), float(values[-1 - n_clipped])
    if not _SPANS[0] < high - low < _SPANS[1]:
        return 0.0, 0.0, 0.0, 0.0
    values = values.clip(low, high)
    # Scaling a flag by its deviation would free a rare one from the penalty.
    return low, high, values.mean(), max(values.std(), (high - low) / 10)
