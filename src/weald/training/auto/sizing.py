"""Keeps a model's file within a limit: by a plan beforehand, and then by rounding and dropping trees."""

import io
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from weald.arithmetic import power_of_two_below
from weald.forest.rounding import with_short_leaves, with_short_thresholds
from weald.forest.tiles import is_sparse
from weald.forest.tree import Tree
from weald.model.file import write_model
from weald.model.model import Model
from weald.model.terms import BaggedTerm, BoostedTerm, ForestTerm
from weald.tables.features import Features

_SPLIT_BYTES, _VALUE_BYTES, _LEVEL_BYTES = 6.0, 1.5, 0.25  # In a file, once they are rounded.
_UNROUNDED = 5.5  # The most that a tree takes as it is, over those.
_OTHER_BYTES = 150_000  # About what intervals and the rows' fingerprint take.
_RECORD_BYTES = 20_000  # The summary's figures are added later.
LEAST_SHARE = 0.2  # Of the bagged trees. With fewer, their out-of-bag error would flatter them.
_STEP = 0.96  # Trees go in steps, so that another release of Zstandard seldom gives another model.


def bytes_in_memory(trees: Iterable[Tree]) -> int:
    return sum(tree.nodes.nbytes + tree.values.nbytes + tree.level_ranks.nbytes for tree in trees)


def planned_bytes(trees: Iterable[Tree]) -> float:
    return sum(
        _SPLIT_BYTES * len(tree.nodes) / 2
        + _VALUE_BYTES * np.count_nonzero(tree.values)
        + _LEVEL_BYTES * len(tree.level_ranks)
        for tree in trees
    )


def file_bytes(model: Model) -> int:
    write_model(model, file := io.BytesIO())
    return file.tell() + _RECORD_BYTES


def may_exceed(model: Model, limit: float) -> bool:
    """Packing all the trees takes a while, so it is done only where the plan leaves a doubt."""
    if limit == np.inf:
        return False
    planned = planned_bytes(tree for term in model.terms for tree in term.forest.trees)
    if planned > limit:
        return True
    return _UNROUNDED * planned + file_bytes(model.first(1e-5)) > limit and file_bytes(model) > limit


def room_for_trees(limit: float) -> float:
    return max(limit - _OTHER_BYTES, limit / 5)


def within_size(
    model: Model, features: Features, grain: float, limit: float, threads: int
) -> tuple[Model, float]:
    """The model with its scores rounded to about `grain`, and the share of bagged trees that it keeps.

    Boosted trees stay, as each builds on those before it. If too few others would, the limit is missed.
    """
    rounded = partial(_rounded, features=features, grain=grain, threads=threads)
    terms = [rounded(term) if isinstance(term, BoostedTerm) else term for term in model.terms]

    def with_share(share: float) -> tuple[Model, int]:
        own = (rounded(term.first(share)) if isinstance(term, BaggedTerm) else term for term in terms)
        smaller = replace(model, terms=tuple(own))
        return smaller, file_bytes(smaller)

    smaller, least = with_share(LEAST_SHARE)
    if least > limit:
        return smaller, LEAST_SHARE
    share, known, size = 1.0, 2 * LEAST_SHARE, with_share(2 * LEAST_SHARE)[1]
    while True:
        # The size grows in a line with the share.
        while (share - LEAST_SHARE) * (size - least) > (known - LEAST_SHARE) * (limit - least):
            share = max(share * _STEP, LEAST_SHARE)
        known = share
        smaller, size = with_share(share)
        if size <= limit:
            return smaller, share


def _rounded(term: ForestTerm, features: Features, grain: float, threads: int) -> ForestTerm:
    forest = term.forest if is_sparse(features) else with_short_thresholds(term.forest, features, threads)
    # The errors of a chain's rounds add up.
    grain /= (abs(term.weight) or 1.0) * (np.sqrt(term.n_rounds) if isinstance(term, BoostedTerm) else 1.0)
    if grain > 0:
        forest = with_short_leaves(forest, power_of_two_below(grain))
    return replace(term, forest=forest)
