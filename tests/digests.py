"""Prints digests of many kinds of trees and of their predictions, which no machine may change."""

import hashlib
import json
from functools import partial
from itertools import product

import numpy as np
from scipy.sparse import csr_array
from twins import Problem, mixed_columns, targets_for, weights_for

import weald
from weald.forest.boosting import BoostingChain, Style
from weald.forest.forest import Forest
from weald.forest.ranks import rank_table
from weald.forest.settings import Sampling, Settings, Targets

CRITERIA = ["squared_error", "absolute_error", "poisson", "gini", "entropy"]
LAYOUTS, CUTS = ["dense", "sparse"], ["best", "random"]
VARIANTS = {
    f"{criterion}, {layout}, {cuts} cuts": {
        "criterion": criterion,
        "sparse": layout == "sparse",
        "random_cuts": cuts == "random",
    }
    for criterion, layout, cuts in product(CRITERIA, LAYOUTS, CUTS)
} | {
    "two classes": {"criterion": "gini", "n_classes": 2},
    "many classes": {"criterion": "entropy", "n_classes": 19, "weights": "fractional"},
    "balanced bags": {"criterion": "gini", "balance_bags": True},
    "several targets": {"n_outputs": 3, "weights": "fractional"},
    "several sets of classes": {"criterion": "entropy", "n_outputs": 2},
    "no missing values": {"missing": 0.0, "max_features": 3},
    "no bins": {"max_bins": None, "weights": "whole"},
    "few bins": {"max_bins": 8},
    "grid": {"criterion": "deviations", "grid_cuts": 5, "tree_features": 4},
    "best first": {"max_leaves": 40, "ccp_alpha": 0.001},
    "monotonic": {"directions": (0, 1, -1, 0, 1, 0, 0, 0)},
    "quick": {"quick": True, "n_rows": 9000},
    "quick, two classes": {"quick": True, "n_rows": 9000, "criterion": "gini", "n_classes": 2, "min_leaf": 3},
    "quick, classes": {"quick": True, "n_rows": 9000, "criterion": "gini", "weights": "fractional"},
    "quick, random cuts": {"random_cuts": True, "missing": 0.0, "max_features": 5},
    "quick, random cuts, classes": {"random_cuts": True, "missing": 0.0, "criterion": "gini"},
    "copied subtrees": {"n_rows": 120_000, "min_leaf": 50},
}
BOOSTED = {
    f"boosting, {n_classes} classes, {layout}, {cuts} cuts": (n_classes, layout == "sparse", cuts == "random")
    for n_classes, layout, cuts in product([0, 2, 11], LAYOUTS, CUTS)
}


def table(random, n_rows, missing, sparse):
    """The last column is categorical, unless the table is sparse."""
    X = np.column_stack([mixed_columns(random, n_rows, missing), random.integers(0, 30, n_rows)])
    return X, np.array([0] * 7 + [0 if sparse else 30])


def grown(n_rows=1500, missing=0.1, sparse=False, weights="no weights", n_outputs=1, n_classes=3, **settings):
    random, settings = np.random.default_rng(0), Settings(**settings)
    X, level_counts = table(random, n_rows, missing, sparse)
    y = targets_for(random, settings.criterion, X, n_outputs, n_classes)
    weights, sampling = weights_for(random, weights, n_rows), Sampling(n_rows, n_rows)
    return Problem(X, y, settings, weights, sampling, level_counts, sparse).grow(2), X


def boosted(n_classes, sparse, random_cuts):
    random = np.random.default_rng(0)
    X, level_counts = table(random, 1500, 0.1, sparse)
    y = targets_for(random, "gini" if n_classes else "squared_error", X, n_classes=n_classes)
    targets = Targets(y.T, (n_classes,) if n_classes else (), weights_for(random, "whole", 1500))
    ranked = rank_table(csr_array(X) if sparse else X, level_counts, 1)
    chain = BoostingChain.starting_at(np.zeros(targets.width), ranked, targets)
    style = Style("test", depth=5, rate=0.3, damping=2.0, feature_share=0.7, random_cuts=random_cuts)
    chain = chain.extended(style, 5, np.array([1]), np.zeros(1, np.uint8))
    return Forest(chain.trees, level_counts, "squared_error"), X


def of_forest(forest, X):
    assert all(len(tree.nodes) > 3 for tree in forest.trees)
    return [*(field for tree in forest.trees for field in tree), forest.predict(X), forest.predict(X[:3])]


def of_auto_forest(n_rows=400, n_columns=8, n_classes=0, weighted=False, timed=False, **parameters):
    """A mostly linear target, so that trees are grown on a ridge fit's residuals."""
    random = np.random.default_rng(0)
    X = np.column_stack([random.uniform(-1, 1, (n_rows, n_columns)), random.integers(0, 12, n_rows)])
    y = 99 + X[:, :-1].sum(axis=1) + X[:, -1] / 10 + X[:, 0] * X[:, 1] + random.uniform(0, 0.2, n_rows)
    y = y.argsort().argsort() * n_classes // n_rows if n_classes else y
    kind = weald.AutoForestClassifier if n_classes else weald.AutoForestRegressor
    more = {"sample_weight": random.uniform(0.5, 2, n_rows)} if weighted else {}
    more |= {"time": np.arange(n_rows)} if timed else {}
    model = kind(random_state=0, categorical_features=[n_columns], **parameters).fit(X, y, **more).model_
    assert model.linear is not None
    return [model.score(model.schema.encode(X))]  # Before the link, whose exp is NumPy's.


CASES = {
    **{name: lambda own=own: of_forest(*grown(**own)) for name, own in VARIANTS.items()},
    **{name: lambda own=own: of_forest(*boosted(*own)) for name, own in BOOSTED.items()},
    "AutoForest": of_auto_forest,
    "AutoForest, log target and weights": partial(of_auto_forest, log_target=True, weighted=True),
    "AutoForest, more columns than rows": partial(of_auto_forest, 60, 90),
    "AutoForest, with a time": partial(of_auto_forest, timed=True),
    "AutoForest, two classes": partial(of_auto_forest, n_classes=2),
    "AutoForest, three classes": partial(of_auto_forest, n_classes=3),
}


def digest_of(name):
    return hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in CASES[name]())).hexdigest()


if __name__ == "__main__":
    print(json.dumps({name: digest_of(name) for name in CASES}))
