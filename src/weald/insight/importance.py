"""Permutation importance: how much worse a model does when a column's values come from other rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from weald.forest.threads import share_out, thread_count
from weald.insight.conditions import printable
from weald.insight.shuffling import Shuffler
from weald.insight.wording import column_indices, text_table
from weald.kernels.layouts.permuting import MOST_DONORS
from weald.model.model import Model
from weald.model.outputs import Exp
from weald.tables.features import Features, compressed, shape_of
from weald.tables.schema import Schema

Method = Literal["out of bag", "given rows", "training rows"]

_CHUNK_ROWS, _CHUNK_CELLS = 1024, 2**21
_PRINTED = 20


@dataclass(frozen=True, eq=False)
class Importance:
    """An entry for each column, or group of columns, in the model's order."""

    names: tuple[str, ...]
    values: np.ndarray  # Higher is more important. Zero, within its error, is of no use.
    errors: np.ndarray  # Standard errors, over the rows and the shuffles.
    measure: str  # Such as "drop in R²".
    method: Method
    n_rows: int  # That were scored.

    def top(self, count: int | None = None) -> list[tuple[str, float, float]]:
        """Names, values and errors, the most important first."""
        order = np.argsort(-self.values, kind="stable")[:count]
        return [(self.names[index], float(self.values[index]), float(self.errors[index])) for index in order]

    def plot(self, ax: Any = None, top: int = 15) -> Any:
        from weald.insight.importance_plot import plot_importance

        return plot_importance(self, ax, top)

    def __repr__(self) -> str:
        where = {
            "out of bag": f"out of bag on {self.n_rows:,} training rows",
            "given rows": f"on {self.n_rows:,} given rows",
            "training rows": f"on {self.n_rows:,} rows that the trees saw, which flatters every column",
        }[self.method]
        rows = [
            (printable(name), f"{value:.4f}", f"± {error:.4f}") for name, value, error in self.top(_PRINTED)
        ]
        more = [f"  and {len(self.names) - _PRINTED:,} more"] * (len(self.names) > _PRINTED)
        return "\n".join(
            [f"Permutation importance: {self.measure}, {where}", *text_table(rows, "<><"), *more]
        )


def permutation_importance(
    model: Model,
    features: Features,
    truth: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    groups: Any = None,
    scoring: str = "r2",
    n_repeats: int = 5,
    max_rows: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Importance:
    """`truth` is (rows,) or (rows, outputs): numbers in the target's own units, or class indices."""
    for name, count in ("n_repeats", n_repeats), ("max_rows", 1 if max_rows is None else max_rows):
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"{name} must be a whole number from 1 up, not {count!r}.")
    names, group_of = _read_groups(model.schema, groups)
    n_given = shape_of(features)[0]
    weights = np.ones(n_given) if weights is None else weights / weights.max()
    method, bags, usable = _scorable_rows(model, features, weights > 0, n_jobs)
    random = np.random.default_rng(seed)
    rows = usable if len(usable) <= (max_rows or n_given) else np.sort(random.choice(usable, max_rows, False))
    donors = np.stack([random.choice(usable, len(rows), replace=False) for _ in range(n_repeats)])
    weights = weights[rows] / weights[rows].sum()
    scorer = _Scorer(model, truth.reshape(n_given, -1)[rows], weights, scoring)

    features, shape = compressed(features, "csr"), (len(names), min(n_repeats, MOST_DONORS))
    row_cells = max(model.schema.n_features, len(names) * model.outputs.width) * (shape[1] + 1)
    capacity = min(len(rows), _CHUNK_ROWS, max(1, _CHUNK_CELLS // row_cells))
    sums: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def work(firsts: Iterator[int]) -> None:
        shuffler = Shuffler(model, features, bags, group_of, (capacity, *shape))
        for first in firsts:
            chunk = slice(first, first + capacity)
            cells, rises = _rises(shuffler, scorer, rows[chunk], donors[:, chunk], first)
            shares = weights[first + cells % len(rows[chunk])]
            touched, places = np.unique(cells // len(rows[chunk]), return_inverse=True)
            moments = shares * rises, (shares * rises) ** 2, shares**2 * rises
            sums[first] = touched, np.array([np.bincount(places, terms) for terms in moments])

    share_out(work, range(0, len(rows), capacity), thread_count(n_jobs))
    totals = np.zeros((3, len(names)))
    for _, (touched, moments) in sorted(sums.items()):
        totals[:, touched] += moments
    means, squares, products = totals
    # The variance of a weighted mean is the sum of (share * (rise - mean))².
    variances = (
        (squares - 2 * means * products + means**2 * np.sum(weights**2)) * len(rows) / (len(rows) - 1 or 1)
    )
    errors = np.sqrt(np.maximum(variances, 0.0))
    return Importance(names, means, errors, scorer.measure, method, len(rows))


def _rises(
    shuffler: Shuffler, scorer: "_Scorer", rows: np.ndarray, donors: np.ndarray, first: int
) -> tuple[np.ndarray, np.ndarray]:
    """The places in (groups, rows) where the loss changes, and its mean rise there."""
    cells, rises = [], []
    for some in np.array_split(donors, -(-len(donors) // MOST_DONORS)):
        found = shuffler.shuffled(rows, some)
        before = scorer.losses(found.scores[:, None], slice(first, first + len(rows)))
        after = scorer.losses(found.scores[found.rows, None] + found.changes, first + found.rows)
        cells.append(found.groups * len(rows) + found.rows)
        rises.append((after - before[found.rows]).sum(axis=1) / len(donors))
    distinct, places = np.unique(np.concatenate(cells), return_inverse=True)
    return distinct, np.bincount(places, np.concatenate(rises))


def _read_groups(schema: Schema, groups: Any) -> tuple[tuple[str, ...], np.ndarray]:
    """The groups' names, and each feature's group. A feature in none gets the number of groups."""
    if groups is None:
        return tuple(schema.names), schema.sources
    if isinstance(groups, str) or not len(groups):
        raise ValueError("groups must map names to lists of columns, or list columns and lists of columns.")
    members = [
        column_indices(schema, each) for each in (groups.values() if isinstance(groups, Mapping) else groups)
    ]
    group_of = np.full(schema.n_columns, len(members))
    for group, columns in enumerate(members):
        if shared := [column for column in columns if group_of[column] < group]:
            raise ValueError(
                f"Column {schema.names[shared[0]]!r} is in two groups. Measure them in two calls."
            )
        group_of[columns] = group
    joined = (" + ".join(schema.names[column] for column in columns) for columns in members)
    return tuple(map(str, groups) if isinstance(groups, Mapping) else joined), group_of[schema.sources]


def _scorable_rows(
    model: Model, features: Features, counted: np.ndarray, n_jobs: int | None
) -> tuple[Method, list[np.ndarray], np.ndarray]:
    """How the rows are scored, each forest's bags if that is out of bag, and the rows that can be."""
    if not model.was_fitted_on(features):
        return "given rows", [], np.flatnonzero(counted)
    bags = [
        forest.bags(sampling, n_jobs)
        for forest, sampling in zip(model.forests, model.samplings, strict=False)
    ]
    scorable = counted & bool(bags)
    for bag in bags:
        scorable &= np.unpackbits(np.bitwise_and.reduce(bag), count=len(counted), bitorder="little") == 0
    if not scorable.any():
        return "training rows", [], np.flatnonzero(counted)
    return "out of bag", bags, np.flatnonzero(scorable)


class _Scorer:
    """Each row's loss. A log target is judged on the log scale, as it was fitted."""

    def __init__(self, model: Model, truth: np.ndarray, weights: np.ndarray, scoring: str) -> None:
        self._model, self._scoring = model, scoring
        outputs = model.outputs
        measures = _CLASS_MEASURES if outputs.classes else _NUMBER_MEASURES
        if scoring not in measures:
            raise ValueError(f"scoring must be one of {', '.join(map(repr, measures))}, not {scoring!r}.")
        self.measure = measures[scoring] + " of the log target" * isinstance(model.link, Exp)
        if outputs.classes:
            self._truth = truth.astype(np.intp)
            shares = (np.bincount(indices, weights) for indices in self._truth.T)
            self._spreads = np.array([1.0 - np.sum(share * share) for share in shares])
        else:
            self._truth = _on_score_scale(model, truth)
            centred = self._truth - np.sum(weights[:, None] * self._truth, axis=0)
            sizes = np.abs(centred).max(axis=0) * (np.ptp(self._truth, axis=0) > 0)
            sizes[sizes == 0] = np.inf
            deviations = np.sqrt(np.sum(weights[:, None] * (centred / sizes) ** 2, axis=0))
            self._spreads = np.where(deviations > 0, sizes, 0.0) * deviations
        self._spreads[self._spreads < (1e-12 if outputs.classes else 1e-300)] = 1.0

    def losses(self, scores: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """From (rows, any, width) to (rows, any), averaged over the outputs."""
        model, truth = self._model, self._truth[rows, None]
        if not model.outputs.classes:
            errors = scores - truth
            return (np.square(errors / self._spreads) if self._scoring == "r2" else np.abs(errors)).mean(
                axis=-1
            )
        total = np.zeros(scores.shape[:2])
        for output, shares in enumerate(model.outputs.probabilities(model.link(scores))):
            indices = truth[..., output]
            if self._scoring == "accuracy":
                total += np.round(shares, 12).argmax(axis=-1) != indices  # Rounding keeps ties tied.
                continue
            known = np.minimum(indices, shares.shape[-1] - 1)
            right = np.take_along_axis(shares, known[..., None], axis=-1)[..., 0] * (known == indices)
            if self._scoring == "log_loss":
                total -= np.log(np.maximum(right, _LEAST_PROBABILITY))
            else:
                total += (np.einsum("...k,...k", shares, shares) - 2 * right) / self._spreads[output]
        return total / truth.shape[-1]


_LEAST_PROBABILITY = 1e-12
_NUMBER_MEASURES = {"r2": "drop in R²", "absolute_error": "rise in mean absolute error"}
_CLASS_MEASURES = {
    "r2": "drop in R² of the probabilities",
    "accuracy": "drop in accuracy",
    "log_loss": "rise in log loss",
}


def _on_score_scale(model: Model, truth: np.ndarray) -> np.ndarray:
    if not isinstance(model.link, Exp):
        return truth.astype(np.float64)
    shifted = truth + model.link.offset
    if shifted.min() <= 0:
        raise ValueError(f"The model has a log target, so it cannot be judged on the value {truth.min():g}.")
    return np.log(shifted)
