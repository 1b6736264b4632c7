"""Partial dependence: what a model predicts when one or two columns are set to the same value in all rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.insight.dependence_plot import plot_dependence
from weald.insight.phrasing import cell_in_words, cells_as_given, column_indices, require_count
from weald.model.model import Model
from weald.tables.column import Column
from weald.tables.dates import DAY, parts_of
from weald.tables.features import Features, column_of, compressed, shape_of, take_rows
from weald.tables.values import objects
from weald.tasks.task import Task
from weald.wording import aligned, number_in_words, printable

_ENDS = 0.01, 0.99  # Quantiles: beyond them a curve rests on too few rows.
_CHUNK_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Dependence:
    """Predictions in the target's own units, or probabilities.

    `average` has an axis for each column, then one for `outputs` unless the model predicts one number.
    `individual`, the ICE lines, has an axis for `rows` before those.
    """

    columns: tuple[Column, ...]
    points: tuple[np.ndarray, ...]  # `grid` as the trees read it: numbers, level codes or seconds.
    individual: np.ndarray
    rows: np.ndarray  # Positions in the given table.
    task: Task
    observed: tuple[np.ndarray, ...]  # The rows' own values, as `points`.

    @property
    def outputs(self) -> tuple[Any, ...]:
        return self.task.outputs

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def grid(self) -> tuple[np.ndarray, ...]:
        """For each column, the numbers, levels or dates that it was set to."""
        return tuple(map(cells_as_given, self.columns, self.points, strict=True))

    @property
    def average(self) -> np.ndarray:
        return self.individual.mean(axis=0)

    def plot(self, ax: Any = None, output: Any = None, ice: int = 50) -> Any:
        return plot_dependence(self, ax, output, ice)

    def __repr__(self) -> str:
        names = " and ".join(map(printable, self.names))
        title = f"Partial dependence on {names}, over {len(self.rows):,} rows"
        if len(self.columns) > 1:
            return f"{title}: {len(self.points[0])} by {len(self.points[1])} points"
        cells = (cell_in_words(self.columns[0], point) for point in self.points[0])
        means = self.average.reshape(-1, len(self.outputs))
        rows = [(cell, *map(number_in_words, mean)) for cell, mean in zip(cells, means, strict=True)]
        header = tuple(map(printable, (*self.names, *self.outputs)))
        return "\n".join([title, *aligned([header, *rows], "<" + ">" * len(self.outputs))])


def partial_dependence(
    model: Model,
    features: Features,
    columns: Any,
    *,
    grid: Any = None,
    n_points: int = 20,
    max_rows: int | None = 500,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Dependence:
    """`grid` has the values for one column, or for two columns a pair of such lists, or of None."""
    require_count("n_points", n_points, 2)
    require_count("max_rows", 1 if max_rows is None else max_rows, 1)
    schema, indices = model.schema, column_indices(model.schema, columns)
    if len(set(indices)) != len(indices) or len(indices) not in (1, 2):
        raise ValueError(f"Partial dependence needs one column, or two different ones, not {columns!r}.")
    grids = [None] * len(indices) if grid is None else [grid] if len(indices) == 1 else list(grid)
    if len(grids) != len(indices):
        raise ValueError("For two columns, grid must be a pair: each column's values, or None.")
    chosen, firsts = tuple(map(schema.column, indices)), np.searchsorted(schema.sources, indices).tolist()
    features, n_rows = compressed(features, "csr"), shape_of(features)[0]
    observed = [column_of(features, first).astype(np.float64) for first in firsts]
    points = tuple(
        _spread_points(column, values, n_points) if given is None else _given_points(column, given)
        for column, values, given in zip(chosen, observed, grids, strict=True)
    )
    settings: dict[int, np.ndarray] = {}
    for column, first, values in zip(chosen, firsts, np.meshgrid(*points, indexing="ij"), strict=True):
        parts = map(parts_of(values.ravel()).__getitem__, column.parts) if column.parts else [values.ravel()]
        settings.update(enumerate(parts, first))
    rows = np.sort(np.random.default_rng(seed).choice(n_rows, min(max_rows or n_rows, n_rows), replace=False))
    predictions = _predictions(model, take_rows(features, rows), settings, n_jobs)
    individual = model.task.squeeze(predictions.reshape(len(rows), *map(len, points), -1))
    own = tuple(values[rows] for values in observed)
    return Dependence(chosen, points, individual, rows, model.task, own)


def _spread_points(column: Column, values: np.ndarray, n_points: int) -> np.ndarray:
    """The commonest levels; else every value if there are few, or evenly spaced ones."""
    if column.kind == "category":
        counts = np.bincount(values.astype(np.intp))
        commonest = np.argsort(-counts, kind="stable")[:n_points]
        return np.sort(commonest[counts[commonest] > 0]).astype(np.float64)
    values = values[np.isfinite(values)]
    if not len(values):
        raise ValueError(f"Column {column.name!r} has no value in these rows. Give its values as grid.")
    distinct = np.unique(values)
    if len(distinct) <= n_points:
        return distinct
    low, high = np.quantile(values, _ENDS, method="nearest")
    low, high = (low, high) if low < high else distinct[[0, -1]]
    shares = np.linspace(0.0, 1.0, n_points)
    points = low * (1 - shares) + high * shares
    if column.kind == "date" and high - low >= n_points * DAY:
        # Whole weeks or days apart, so that the weekday and the hour do not turn a trend into a zigzag.
        step = 7 * DAY if high - low >= n_points * 7 * DAY else DAY
        return low + np.round((points - low) / step) * step
    return points if (distinct % 1).any() else np.unique(np.round(points))


def _given_points(column: Column, given: Any) -> np.ndarray:
    if isinstance(given, str) or np.ndim(given) != 1 or not len(given):
        raise ValueError(f"grid must list the values to give column {column.name!r}, not {given!r}.")
    return column.encode(objects(list(given)))[0].astype(np.float64)


def _predictions(
    model: Model, sample: Features, settings: dict[int, np.ndarray], n_jobs: int | None
) -> np.ndarray:
    """For every row with every setting, in that order: (rows * settings, outputs).

    A row's copies stand together, because they share most of each path.
    """
    n_settings, (n_rows, n_features) = len(next(iter(settings.values()))), shape_of(sample)
    sample = np.column_stack(sample) if isinstance(sample, list) else sample
    n_stored = n_features if isinstance(sample, np.ndarray) else math.ceil(sample.nnz / n_rows) + 1
    step, pieces = max(1, _CHUNK_CELLS // n_stored), []
    for first in range(0, n_rows * n_settings, step):
        rows, places = np.divmod(np.arange(first, min(first + step, n_rows * n_settings)), n_settings)
        copies = _with_values(sample[rows], {index: values[places] for index, values in settings.items()})
        pieces.append(model.task.estimates_by_output(model.score(copies, n_jobs)))
    return np.concatenate(pieces)


def _with_values(copies: Any, settings: dict[int, np.ndarray]) -> Features:
    copies = copies.astype(np.float64, copy=False)
    if isinstance(copies, np.ndarray):
        for index, values in settings.items():
            copies[:, index] = values
        return copies
    copies.data[np.isin(copies.indices, list(settings))] = 0.0
    rows = np.arange(copies.shape[0])
    for index, values in settings.items():
        copies = copies + type(copies)((values, (rows, np.full_like(rows, index))), shape=copies.shape)
    return copies
