"""Slow, obvious twins of the engine, and a short way to call the real one."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from weald.forest.forest import Forest
from weald.forest.growth import grow_trees
from weald.forest.ranks import rank_table
from weald.forest.settings import CLASS_CRITERIA, Sampling, Settings, Targets, draw_bag, tree_seeds
from weald.forest.tree_arrays import LEAF


@dataclass
class Problem:
    """Features, targets as (rows, outputs), and how to grow trees on them."""

    X: np.ndarray
    y: np.ndarray
    settings: Settings
    weights: np.ndarray | None = None
    sampling: Sampling | None = None
    level_counts: np.ndarray | None = None
    sparse: bool = False

    def __post_init__(self):
        self.y = self.y.reshape(len(self.X), -1)
        self.sampling = self.sampling or Sampling(len(self.X))
        if self.level_counts is None:
            self.level_counts = np.zeros(self.X.shape[1], np.int64)
        self.n_classes, self.planes = (), self.y
        if self.settings.criterion in CLASS_CRITERIA:
            self.n_classes = tuple(max(int(labels.max()) + 1, 2) for labels in self.y.T)
            pairs = zip(self.n_classes, self.y.T, strict=True)
            self.planes = np.hstack([np.eye(count)[labels] for count, labels in pairs])

    def grow(self, n_trees=1, seed=0, threads=1, progress=None):
        table = rank_table(csr_array(self.X) if self.sparse else self.X, self.level_counts, threads)
        targets, seeds = Targets(self.y.T, self.n_classes, self.weights), tree_seeds(seed, n_trees)
        trees = grow_trees(table, targets, self.settings, self.sampling, seeds, threads, progress)
        return Forest(trees, self.level_counts, self.settings.criterion, self.y.shape[1])

    def tree_weights(self, tree):
        counts = draw_bag(self.sampling.new_bag(), tree.seed).astype(float)
        return counts if self.weights is None else counts * self.weights

    def nodes(self, forest, index=0):
        """Each node's place in preorder, its depth, and its rows' features, planes and weights."""
        arrays, tree = forest.tree_arrays(index), forest.trees[index]
        X, weights = ranked_levels(self.X, self.level_counts, tree), self.tree_weights(tree)
        waiting = [(0, 0, np.flatnonzero(weights))]
        while waiting:
            node, depth, rows = waiting.pop()
            yield node, depth, X[rows], self.planes[rows], weights[rows]
            if arrays.features[node] != LEAF:
                left = goes_left(arrays, node, X[rows])
                waiting += [(arrays.rights[node], depth + 1, rows[~left]), (node + 1, depth + 1, rows[left])]

    def losses(self, weights, planes):
        """Weight times impurity, for each row of `weights`."""
        return _LOSSES[self.settings.criterion](weights, planes) / self.y.shape[1]

    def split_losses(self, lefts, planes, weights, root_weight):
        """The children's loss for each row of `lefts`. It is infinite where the limits forbid the split."""
        settings, total = self.settings, np.zeros(len(lefts))
        for side in (lefts, ~lefts):
            shares = side * weights
            allowed = side.sum(axis=1) >= settings.min_leaf
            allowed &= shares.sum(axis=1) >= settings.min_weight_share * root_weight
            if settings.criterion == "poisson":
                allowed &= (shares @ planes > 0).all(axis=1)
            total[allowed] += self.losses(shares[allowed], planes)
            total[~allowed] = np.inf
        return total


def _squared_error(weights, y):
    y = y - y[0]
    return (weights @ y**2 - (weights @ y) ** 2 / weights.sum(axis=1, keepdims=True)).sum(axis=1)


def _entropy(weights, one_hot):
    sums = weights @ one_hot
    return -xlogy(sums, sums / weights.sum(axis=1, keepdims=True)).sum(axis=1) / np.log(2)


def _poisson(weights, y):
    sums = weights @ y
    return (weights @ xlogy(y, y) - xlogy(sums, sums / weights.sum(axis=1, keepdims=True))).sum(axis=1)


def _absolute_error(weights, y):
    """One of the targets is always a best centre, so try them all."""
    return sum((weights @ abs(column[:, None] - column)).min(axis=1) for column in y.T)


def _deviations(weights, y):
    return np.array([y[row > 0].std(ddof=1) if np.count_nonzero(row) > 1 else 0.0 for row in weights])


_LOSSES = {
    "squared_error": _squared_error,
    "gini": _squared_error,
    "entropy": _entropy,
    "poisson": _poisson,
    "absolute_error": _absolute_error,
    "deviations": _deviations,
}


def goes_left(arrays, node, X):
    values = X[:, arrays.features[node]]
    return np.where(np.isnan(values), arrays.missing_left[node], values <= arrays.thresholds[node])


def ranked_levels(X, level_counts, tree):
    """X with each level code replaced by its rank in this tree."""
    X, first = X.astype(float), 0
    for feature in np.flatnonzero(level_counts):
        X[:, feature] = tree.level_ranks[first + X[:, feature].astype(int)]
        first += level_counts[feature] + 1
    return X


def leaves_of(forest, index, X):
    """The place in the tree's arrays where each row ends."""
    arrays, ends = forest.tree_arrays(index), np.zeros(len(X), int)
    X = ranked_levels(X, forest.level_counts, forest.trees[index])
    for node in np.flatnonzero(arrays.features != LEAF):
        here = ends == node
        ends[here] = np.where(goes_left(arrays, node, X[here]), node + 1, arrays.rights[node])
    return ends


def every_split(values):
    """A row of "goes left" for each cut of a column, with its missing values on either side."""
    missing = np.isnan(values)
    lefts = values <= np.unique(values[~missing])[:, None]
    return np.vstack([lefts, lefts | missing]) if missing.any() else lefts


def check_statistics(problem, arrays, node, planes, weights):
    criterion, value = problem.settings.criterion, arrays.values[node]
    loss = (_squared_error if criterion == "deviations" else problem.losses)(weights[None], planes)[0]
    assert arrays.counts[node] == len(weights)
    assert abs(arrays.weights[node] - weights.sum()) <= 1e-9 * weights.sum()
    assert abs(arrays.impurities[node] - loss / weights.sum()) <= 1e-8
    if criterion == "absolute_error":
        assert abs((weights @ abs(planes - value)).mean() - loss) <= 1e-8
    else:
        assert abs(value - (weights @ planes / weights.sum())[-len(value) :]).max() <= 1e-9


def check_exact_tree(problem, forest, index=0):
    """Every node has the right statistics and the best split, or else a reason to be a leaf."""
    arrays, settings = forest.tree_arrays(index), problem.settings
    for node, depth, X, planes, weights in problem.nodes(forest, index):
        check_statistics(problem, arrays, node, planes, weights)
        is_leaf, pure = arrays.features[node] == LEAF, (planes == planes[0]).all()
        if pure or depth == settings.max_depth or len(X) < settings.min_split:
            assert is_leaf
            continue
        given = planes, weights, arrays.weights[0]
        best = min(problem.split_losses(every_split(values), *given).min(initial=np.inf) for values in X.T)
        gain = (problem.losses(weights[None], planes)[0] - best) / arrays.weights[0]
        assert is_leaf == (best == np.inf or (settings.min_decrease > 0 and gain < settings.min_decrease))
        if not is_leaf:
            left = goes_left(arrays, node, X)
            assert problem.split_losses(left[None], *given)[0] <= best + 1e-9 * (1 + best)
            check_midpoint(arrays.thresholds[node], X[:, arrays.features[node]], left)


def check_midpoint(threshold, values, left):
    under, over = values[left & ~np.isnan(values)], values[~left & ~np.isnan(values)]
    assert threshold == ((under.max() + over.min()) / 2 if len(over) else np.inf)


def mixed_columns(random, n_rows, missing=0.0):
    """Columns of 1, 2, 7, 40 and 200 values, one of distinct values, and one that is mostly zero."""
    columns = [random.integers(0, count, n_rows) - count // 3 for count in (1, 2, 7, 40, 200)]
    X = np.column_stack([*columns, *random.normal(size=(2, n_rows))])
    X[random.random(X.shape) < missing] = np.nan
    X[random.random(n_rows) < 0.8, -1] = 0.0
    return X


def targets_for(random, criterion, X, n_outputs=1, n_classes=3):
    """Noisy targets that depend on every column and on its missing values."""
    filled = np.nan_to_num(X / (np.nan_to_num(X).std(axis=0) + 1), nan=1.0)
    y = (filled[..., None] * random.normal(size=(X.shape[1], n_outputs))).sum(axis=1)  # BLAS would vary.
    y += random.normal(size=(len(X), n_outputs))
    if criterion in CLASS_CRITERIA:
        return y.argsort(axis=0).argsort(axis=0) * n_classes // len(X)
    return np.floor(abs(y) * 2) if criterion == "poisson" else y


def weights_for(random, kind, n_rows):
    if kind == "no weights":
        return None
    weights = random.integers(0, 4, n_rows) * 1.0 if kind == "whole" else random.uniform(0.1, 3, n_rows)
    weights[0] = 1.0
    return weights


def same_trees(first, second):
    pairs = zip(first.trees, second.trees, strict=True)
    return all(
        np.asarray(a).tobytes() == np.asarray(b).tobytes() for p in pairs for a, b in zip(*p, strict=True)
    )
