"""Exact path-dependent Shapley values of a model's score, with each of the user's columns as one player."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from weald.forest.forest import Forest
from weald.forest.threads import share_out, thread_count
from weald.forest.tree import Tree
from weald.forest.tree_arrays import node_weights
from weald.kernels import kernel
from weald.kernels.layouts.nodes import feature_of, is_leaf
from weald.kernels.layouts.tree_jobs import Attribution, PathEdge, TreeExtent
from weald.model.linear import cells_of
from weald.model.model import Model
from weald.tables.features import Features, compressed, shape_of

_LANES = 8
_BLOCK_ROWS, _BLOCK_CELLS = 64, 2**20
_CHUNK_ROWS, _CHUNK_CELLS = 512, 2**21
_VISITS_PER_THREAD = 200_000  # Fewer (rows times nodes) take less time than starting a thread.


class _Surveyed(NamedTuple):
    tree: Tree
    weights: np.ndarray
    depth: int
    n_points: int


class _Prepared(NamedTuple):
    """What Shapley values need of a forest, whatever the rows."""

    trees: list[_Surveyed]  # Those that have a split.
    expected: np.ndarray
    tested: np.ndarray


_prepared: WeakKeyDictionary[Forest, _Prepared] = WeakKeyDictionary()


def expected_value(model: Model) -> np.ndarray:
    """The score when no column is known: (outputs,), as the last axis of `shap_values`."""
    expected = np.zeros(model.task.width) if model.intercept is None else model.intercept
    for term in model.terms:
        expected = expected + term.mean_weight * _prepare(term.forest, model).expected
    return model.task.scores_by_output(expected, are_changes=False)


def shap_values(model: Model, features: Features, n_jobs: int | None = None) -> np.ndarray:
    """(rows, columns, outputs), where the last axis has each class or target."""
    features, n_rows, width = compressed(features, "csr"), shape_of(features)[0], model.task.width
    forests = [_prepare(term.forest, model) for term in model.terms]
    tested = np.flatnonzero(np.any([forest.tested for forest in forests], axis=0))
    n_nodes = sum(len(surveyed.weights) for forest in forests for surveyed in forest.trees)
    threads = max(1, min(thread_count(n_jobs), n_rows * n_nodes // _VISITS_PER_THREAD))
    most_rows = min(_CHUNK_ROWS, 1 + _CHUNK_CELLS // (1 + len(tested) * width))
    step = _padded(min(math.ceil(n_rows / threads), most_rows))
    values = np.zeros((n_rows, model.schema.n_columns, width))

    def work(firsts: Iterator[int]) -> None:
        attributor = _Attributor(model, forests, tested)
        for first in firsts:
            rows = slice(first, first + step)
            values[rows, attributor.columns] = attributor.values(cells_of(features, rows, tested))

    if len(tested):
        share_out(work, range(0, n_rows, step), threads)
    if model.linear:
        for rows, terms in model.linear.parts(features):
            for place, column in enumerate(model.schema.sources[model.linear.features]):
                values[rows, column] += terms[..., place]
    return model.task.scores_by_output(values, are_changes=True)


def tested_features(forest: Forest) -> np.ndarray:
    """For each feature, whether any node tests it."""
    tested = np.zeros(len(forest.level_counts) + 1, bool)
    for tree in forest.trees:
        tested[feature_of(tree.nodes["test"]) + 1] = True
    return tested[1:]


def _padded(count: int) -> int:
    return count + -count % _LANES


def _prepare(forest: Forest, model: Model) -> _Prepared:
    if forest in _prepared:
        return _prepared[forest]
    job = TreeExtent(
        players=model.schema.sources.astype(np.int32),
        uses=np.zeros(model.schema.n_columns, np.int32),
        path=np.empty(max(len(tree.nodes) for tree in forest.trees), np.int32),
    )
    trees, expected = [], np.zeros(forest.width)
    for tree in forest.trees:
        leaves, weights = np.flatnonzero(is_leaf(tree.nodes["test"])), node_weights(tree)
        shares = weights[leaves, None] / weights[0]
        expected += np.sum(shares * tree.values_of(tree.nodes["number"][leaves]), axis=0) / len(forest.trees)
        job.set(nodes=tree.nodes)
        kernel("tree_shap.measure")(job)
        if job.get("depth"):
            trees.append(_Surveyed(tree, weights, job.get("depth"), _points_needed(job.get("most_players"))))
    return _prepared.setdefault(forest, _Prepared(trees, expected, tested_features(forest)))


def _points_needed(n_players: int) -> int:
    """Half as many points as a path has players are exact.

    Past 80 players fewer will do: n points err by about exp(-2 n² / players), which is then below rounding.
    """
    return math.ceil(min(n_players / 2, math.sqrt(20 * n_players)))


@cache
def _quadrature(n_points: int) -> dict[str, Any]:
    """The Gauss-Legendre rule on (0, 1)."""
    points, masses = np.zeros((2, _padded(n_points)))
    points[:n_points], masses[:n_points] = np.polynomial.legendre.leggauss(n_points)
    return {"n_points": n_points, "points": (points + 1) / 2, "masses": masses / 2}


def _aligned(count: int) -> np.ndarray:
    """Zeros that start on a cache line. A vector that straddles two is twice as slow to store."""
    memory = np.zeros(count + _LANES)
    return memory[-memory.ctypes.data // 8 % _LANES :][:count]


class _Attributor:
    """One thread's working memory. It reads only the `tested` features, and pays only their columns."""

    def __init__(self, model: Model, forests: list[_Prepared], tested: np.ndarray) -> None:
        self._model, self._forests, schema, width = model, forests, model.schema, model.task.width
        players, places = np.zeros((2, schema.n_features), np.int32)
        self.columns, players[tested] = np.unique(schema.sources[tested], return_inverse=True)
        places[tested] = np.arange(len(tested))
        tables = model.forest.level_tables
        tables = tables[np.isin(tables["feature"], tested)]
        self._categorical, self._first_levels = places[tables["feature"]], tables["first"][:, None]

        n_depths = 1 + max(surveyed.depth for forest in forests for surveyed in forest.trees)
        n_points = max(surveyed.n_points for forest in forests for surveyed in forest.trees)
        block = _padded(min(_BLOCK_ROWS, 1 + _BLOCK_CELLS // (n_depths * n_points * width)))
        self._job = Attribution(
            width=width,
            players=players,
            places=places,
            block=block,
            latest=np.zeros(len(self.columns), np.int32),
            factors=_aligned(2 * _padded(n_points)),
            credits=_aligned(2 * _padded(n_points)),
            edges=np.empty(n_depths, PathEdge.dtype),
            follows=_aligned(n_depths * block),
            inverses=_aligned(n_depths * _padded(n_points)),
            products=_aligned(n_depths * block * n_points),
            sums=_aligned(n_depths * width * block * n_points),
            filled=np.zeros(n_depths * width, np.uint8),
        )

    def values(self, rows: np.ndarray) -> np.ndarray:
        """From (rows, tested features) to (rows, `columns`, width)."""
        model, job, n_rows = self._model, self._job, _padded(len(rows))
        attribute = kernel("tree_shap.attribute")
        cells = _aligned(rows.shape[1] * n_rows).reshape(-1, n_rows)
        cells[:, : len(rows)] = rows.T
        results = _aligned(len(self.columns) * model.task.width * n_rows)
        levels = cells[self._categorical].astype(np.intp) + self._first_levels
        job.set(cells=cells, results=results, n_rows=n_rows)
        for term, prepared in zip(model.terms, self._forests, strict=True):
            job.set(scale=term.mean_weight / len(term.forest.trees))
            for tree, weights, _, n_points in prepared.trees:
                if len(levels):
                    cells[self._categorical] = tree.level_ranks.take(levels)
                job.set(nodes=tree.nodes, values=tree.values, weights=weights, **_quadrature(n_points))
                attribute(job)
        return results.reshape(len(self.columns), -1, n_rows).transpose(2, 0, 1)[: len(rows)]
