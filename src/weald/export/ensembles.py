"""A forest as TreeEnsemble nodes.

Each tree ranks a category's levels in its own way. So a group of trees reads the shared features, followed
by a column for each category and tree, looked up in a table. Sets of levels would be far larger.

A TreeEnsemble leaf holds one number. Where ours hold several, that number names a row of a second table.
"""

import logging
import os
from collections.abc import Iterator
from functools import reduce

import numpy as np

from weald.export.builder import DOUBLE, INT64, Builder, Tensor
from weald.forest.forest import Forest
from weald.forest.tree import narrowed
from weald.forest.tree_arrays import LEAF, TreeArrays, depths_of

_SPLIT_BYTES = 40  # At most, with the leaf that it adds.
# Groups run one after another. These bound the memory for each row, and for loading the graph.
_GROUP_COLUMNS, _GROUP_SPLITS = 256, 2**18
_AT_MOST = 0  # The node mode BRANCH_LEQ.
# onnxruntime loads a tree by recursion, with up to 1.3 kB of stack a level. Python on Windows has 2 MB.
_SAFE_DEPTH = 1000
_GREATEST_DEPTH = _SAFE_DEPTH if os.name == "nt" else 5000


def add_forest_sum(features: Tensor, forest: Forest) -> Tensor:
    """The trees' leaf values, added up: (rows, width)."""
    builder = features.builder
    builder.spend(_SPLIT_BYTES * sum(len(tree.nodes) // 2 + 1 for tree in forest.trees))
    tables, places = forest.level_tables, None
    if len(tables):
        places = level_places(features, tables["feature"], tables["first"])
    sums = (_group_sum(features, places, forest, group) for group in _groups(forest))
    return reduce(builder.add_up, sums)


def level_places(features: Tensor, categorical: np.ndarray, firsts: np.ndarray) -> Tensor:
    """Where each row's levels are in a table that lists one feature's after another: (rows, categorical)."""
    return features.take(categorical, axis=1).cast(INT64) + firsts


def _groups(forest: Forest) -> Iterator[range]:
    columns_per_tree = len(forest.level_tables) + (forest.width if forest.width > 1 else 0)
    first, n_splits = 0, 0
    for end, tree in enumerate(forest.trees, 1):
        n_splits += len(tree.nodes) // 2
        is_full = n_splits >= _GROUP_SPLITS or (end - first) * columns_per_tree >= _GROUP_COLUMNS
        if is_full or end == len(forest.trees):
            yield range(first, end)
            first, n_splits = end, 0


def _group_sum(features: Tensor, places: Tensor | None, forest: Forest, group: range) -> Tensor:
    builder, n_features = features.builder, len(forest.level_counts)
    columns = np.tile(np.arange(n_features), (len(group), 1))
    if places is not None:
        table = narrowed(np.stack([forest.trees[index].level_ranks for index in group], axis=1))
        ranks = builder.apply("Flatten", builder.constant(table).take(places)).cast(DOUBLE)
        features, categorical = builder.side_by_side([features, ranks]), forest.level_tables["feature"]
        added = np.arange(len(categorical) * len(group)).reshape(-1, len(group))
        columns[:, categorical] = n_features + added.T

    shapes = [_with_a_split(forest.tree_arrays(index)) for index in group]
    for index, shape in zip(group, shapes, strict=True):
        _check_depth(shape, index)
    splits = _split_attributes(shapes, columns)
    leaves = [shape.values[shape.features == LEAF] for shape in shapes]
    owners, values = np.repeat(np.arange(len(group)), list(map(len, leaves))), np.concatenate(leaves)

    def ensemble(weights: np.ndarray, targets: np.ndarray) -> Tensor:
        of_leaves = {"leaf_weights": weights, "leaf_targetids": targets, "n_targets": int(targets[-1]) + 1}
        return builder.apply("TreeEnsemble", features, **splits, **of_leaves)

    if forest.width == 1:
        return ensemble(values[:, 0], np.zeros_like(owners))
    distinct, rows = _distinct_rows(builder, values)
    return distinct.take(ensemble(rows.astype(np.float64), owners).cast(INT64)).sum(axis=1)


def _check_depth(shape: TreeArrays, index: int) -> None:
    depth = depths_of(shape.rights).max() if len(shape.rights) > _SAFE_DEPTH else 0
    if depth > _GREATEST_DEPTH:
        raise ValueError(
            f"Tree {index} is {depth:,} levels deep, and onnxruntime may crash past {_GREATEST_DEPTH:,}. "
            "Fit again with a max_depth or a larger min_samples_leaf (--max-depth or --min-leaf)."
        )
    if depth > _SAFE_DEPTH:
        logging.getLogger("weald").warning(
            f"Trees are over {_SAFE_DEPTH:,} levels deep. Load the graph on a thread with 8 MB of stack."
        )


def _with_a_split(shape: TreeArrays) -> TreeArrays:
    """A tree must start at a split, so a lone leaf goes on both sides of one."""
    if len(shape.features) > 1:
        return shape
    thrice = TreeArrays(*(np.repeat(field, 3, axis=0) for field in shape))
    return thrice._replace(features=np.array([0, LEAF, LEAF]), rights=np.array([2, LEAF, LEAF]))


def _split_attributes(shapes: list[TreeArrays], columns: np.ndarray) -> dict[str, np.ndarray]:
    """`columns` says where each tree finds each feature. ONNX numbers splits and leaves separately."""

    def joined(field: str) -> np.ndarray:
        return np.concatenate([getattr(shape, field) for shape in shapes])

    sizes = np.array([len(shape.features) for shape in shapes])
    roots, features = sizes.cumsum() - sizes, joined("features")
    is_leaf = features == LEAF
    numbers = np.where(is_leaf, is_leaf.cumsum(), (~is_leaf).cumsum()) - 1
    splits = np.flatnonzero(~is_leaf)
    owners = np.repeat(np.arange(len(shapes)), sizes // 2)
    lefts, rights = splits + 1, joined("rights")[splits] + roots[owners]
    lists = {
        "tree_roots": numbers[roots],
        "nodes_featureids": columns[owners, features[splits]],
        "nodes_missing_value_tracks_true": joined("missing_left")[splits],
        "nodes_truenodeids": numbers[lefts],
        "nodes_trueleafs": is_leaf[lefts],
        "nodes_falsenodeids": numbers[rights],
        "nodes_falseleafs": is_leaf[rights],
    }
    return {name: items.astype(np.int64) for name, items in lists.items()} | {
        "nodes_splits": joined("thresholds")[splits],
        "nodes_modes": np.full(len(splits), _AT_MOST, np.uint8),
    }


def _distinct_rows(builder: Builder, values: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """Most leaves of a classifier are pure, so few rows differ."""
    as_bytes = values.view(np.dtype((np.void, values[0].nbytes)))[:, 0]
    _, firsts, rows = np.unique(as_bytes, return_index=True, return_inverse=True)
    return builder.constant(values[firsts]), rows
