"""Statistics of the trees' own predictions, other than their mean."""

from collections.abc import Callable, Iterator

import numpy as np

from weald.forest.forest import Forest
from weald.forest.threads import share_out, thread_count
from weald.tables.features import Features, compressed, shape_of, take_rows

_BLOCK_VOTES = 2**20


def summarise_trees(
    forest: Forest, features: Features, summary: Callable[[np.ndarray], np.ndarray], n_jobs: int | None
) -> np.ndarray:
    """(rows, width), from a `summary` that reduces the last axis of (rows, width, trees) and may edit it.

    Rows go in blocks, so memory does not grow as rows times trees.
    """
    features, n_rows = compressed(features, "csr"), shape_of(features)[0]
    result = np.empty((n_rows, forest.width))
    size = max(_BLOCK_VOTES // (len(forest.trees) * forest.width), 1)
    inner_jobs = n_jobs if n_rows <= size else 1

    def summarise(firsts: Iterator[int]) -> None:
        for first in firsts:
            rows = slice(first, first + size)
            votes = forest.predict_trees(take_rows(features, rows), inner_jobs)
            result[rows] = summary(np.ascontiguousarray(votes.transpose(0, 2, 1)))

    share_out(summarise, range(0, n_rows, size), thread_count(n_jobs))
    return result


def trimmed_mean(votes: np.ndarray, share: float) -> np.ndarray:
    """The mean over the last axis, without that share of it at each end. Sorts `votes` in place."""
    n_trees = votes.shape[-1]
    dropped = min(int(round(share * n_trees, 9)), (n_trees - 1) // 2)  # 0.29 * 100 is 28.999...
    votes.sort()
    return votes[..., dropped : n_trees - dropped].mean(axis=-1)
