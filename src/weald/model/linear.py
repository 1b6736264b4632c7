"""The linear term of a model: one simple function of each feature, added up."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from weald.tables.features import Features, compressed, shape_of, take_rows

_CHUNK_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class LinearFolds:
    """The linear term as fitted without each fold. The first axis of `slopes` and `effects` is the fold."""

    folds: np.ndarray  # Of each training row.
    slopes: np.ndarray
    effects: np.ndarray


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """A number adds `slope * (clip(value, low, high) - centre)`, and a level its effect. Missing adds 0.

    Each feature's part averages zero over the training rows, so it is that feature's SHAP value.
    """

    numeric: np.ndarray  # int64 feature indices. The next four have an entry for each.
    lows: np.ndarray
    highs: np.ndarray
    centres: np.ndarray
    slopes: np.ndarray  # (numeric, width)
    categorical: np.ndarray  # int64 feature indices.
    firsts: np.ndarray  # int64: where each one's levels, and then its unseen level, start in `effects`.
    effects: np.ndarray  # (levels, width)
    by_fold: LinearFolds | None = None

    role = "linear"

    @property
    def features(self) -> np.ndarray:
        """The feature that each of `parts` belongs to."""
        return np.concatenate([self.numeric, self.categorical])

    def times(self, factor: float) -> LinearTerm:
        folds = self.by_fold
        folds = folds and LinearFolds(folds.folds, factor * folds.slopes, factor * folds.effects)
        return replace(self, slopes=factor * self.slopes, effects=factor * self.effects, by_fold=folds)

    def plus(self, line: LinearTerm) -> LinearTerm:
        """With the numeric features of another, which was fitted to every fold."""
        names = "numeric", "lows", "highs", "centres", "slopes"
        joined = {name: np.concatenate([getattr(self, name), getattr(line, name)]) for name in names}
        assert self.by_fold
        slopes = np.array([np.vstack([own, line.slopes]) for own in self.by_fold.slopes])
        return replace(self, **joined, by_fold=replace(self.by_fold, slopes=slopes))

    def in_one_fold(self, n_rows: int) -> LinearTerm:
        """For a term with so few numbers that leaving a row out would change nothing."""
        return replace(
            self, by_fold=LinearFolds(np.zeros(n_rows, np.int32), self.slopes[None], self.effects[None])
        )

    def score(self, features: Features) -> np.ndarray:
        """(rows, width). There is no matrix product, whose last bits would depend on the batch."""
        sums = np.empty((shape_of(features)[0], self.slopes.shape[1]))
        for rows, parts in self.parts(features):
            sums[rows] = parts.sum(axis=2)
        return sums

    def fits_without(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, LinearTerm]]:
        """For each fold among these training rows: their places in `rows`, and the fit that lacked them."""
        assert self.by_fold
        folds, slopes, effects = self.by_fold.folds[rows], self.by_fold.slopes, self.by_fold.effects
        for fold in np.unique(folds):
            yield np.flatnonzero(folds == fold), replace(self, slopes=slopes[fold], effects=effects[fold])

    def score_held_out(self, features: Features) -> np.ndarray:
        scores = np.empty((shape_of(features)[0], self.slopes.shape[1]))
        for rows, fit in self.fits_without(np.arange(len(scores))):
            scores[rows] = fit.score(take_rows(features, rows))
        return scores

    def parts(self, features: Features) -> Iterator[tuple[slice, np.ndarray]]:
        """For each chunk of rows, what each of `self.features` adds: (rows, width, features)."""
        features, used = compressed(features, "csr"), self.features
        n_numeric, width = self.slopes.shape
        step = max(1, _CHUNK_CELLS // max(len(used) * width, 1))
        for first in range(0, shape_of(features)[0], step):
            rows = slice(first, first + step)
            cells = cells_of(features, rows, used)
            parts = np.empty((len(cells), width, len(used)))
            np.multiply(self.centred(cells[:, :n_numeric])[:, None], self.slopes.T, parts[..., :n_numeric])
            levels = cells[:, n_numeric:].astype(np.intp) + self.firsts
            parts[..., n_numeric:] = self.effects[levels].transpose(0, 2, 1)
            yield rows, parts

    def centred(self, cells: np.ndarray) -> np.ndarray:
        """What the slopes multiply, from the cells of the numeric features."""
        centred = np.minimum(np.maximum(cells, self.lows), self.highs) - self.centres
        centred[np.isnan(centred)] = 0.0
        return centred


def cells_of(features: Features, rows: slice, chosen: np.ndarray) -> np.ndarray:
    """Some features of some rows, as a float64 matrix. Sparse features must be CSR."""
    if isinstance(features, list):
        cells = np.empty((len(chosen), len(features[0][rows])))
        for column, index in zip(cells, chosen.tolist(), strict=True):
            column[:] = features[index][rows]
        return cells.T
    block = features[rows][:, chosen]
    return np.asarray(block if isinstance(block, np.ndarray) else block.toarray(), np.float64)
