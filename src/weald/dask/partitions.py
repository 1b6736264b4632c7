"""Training rows that lie in partitions, whether of a Dask collection or in files."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.task_spec import Task, TaskRef
from scipy import sparse
from sklearn.utils import _safe_indexing

from weald.dask.scheduling import ClusterWork, new_name, until_cancelled


class Chunk(NamedTuple):
    """Rows that are in memory together. A partition of a collection is one chunk, and a file is many."""

    place: str
    X: Any
    y: Any
    weights: Any = None
    ids: Any = None  # Of files with an `--id`, as a polars Series.


@dataclass(frozen=True)
class Partitions:
    """A worker reads partition i by `read(*arguments[i])`. An argument may refer to a key of `graph`."""

    read: Callable[..., Iterator[Chunk]]
    arguments: list[tuple[Any, ...]]
    graph: dict[Any, Any]

    def map(self, function: Callable[..., Any], *shared: Any) -> tuple[dict[Any, Any], list[Any]]:
        """The graph and keys of `function(index, chunks, *shared)`. Each computation reads the rows again."""
        name = new_name(function.__name__.strip("_"))
        visits = [
            Task((name, index), _visit, function, self.read, index, len(shared), *shared, *arguments)
            for index, arguments in enumerate(self.arguments)
        ]
        return self.graph | {task.key: task for task in visits}, [task.key for task in visits]


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Says in which file or partition a refusal arose."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _visit(function: Any, read: Any, index: int, n_shared: int, *arguments: Any) -> Any:
    return function(index, until_cancelled(read(*arguments[n_shared:])), *arguments[:n_shared])


def _one_chunk(index: int, X: Any, y: Any, weights: Any = None) -> Iterator[Chunk]:
    if X.shape[0]:
        yield Chunk(f"Partition {index}", X, y, weights)


class _Parts(NamedTuple):
    graph: dict[Any, Any]
    keys: list[Any]
    lengths: tuple[int, ...] | None  # If they are known without reading.


def of_collections(work: ClusterWork, X: Any, y: Any, weights: Any) -> Partitions:
    """`y` and `weights` are matched to `X` by position, and cut where it is if they are cut elsewhere."""
    if getattr(X, "ndim", None) != 2:
        raise TypeError("X must be a Dask DataFrame or a Dask Array of two dimensions.")
    given = {"y": y} | ({} if weights is None else {"sample_weight": weights})
    features = _parts_of(X)
    tables = [features, *(_cut_like(work, features, values, name) for name, values in given.items())]
    rows = enumerate(zip(*(table.keys for table in tables), strict=True))
    graph = {key: task for table in tables for key, task in table.graph.items()}
    return Partitions(_one_chunk, [(index, *map(TaskRef, keys)) for index, keys in rows], graph)


def of_memory(work: ClusterWork, X: Any, y: Any, weights: Any, n_rows: int, rows_each: int) -> Partitions:
    X = X.tocsr() if sparse.issparse(X) else X if hasattr(X, "shape") else np.asarray(X, object)
    tables = (X, y) if weights is None else (X, y, np.broadcast_to(weights, n_rows))
    cuts = [slice(first, min(first + rows_each, n_rows)) for first in range(0, n_rows, rows_each)]
    sent = [[work.send(_safe_indexing(table, cut), "rows") for table in tables] for cut in cuts]
    return Partitions(_one_chunk, [(index, *own) for index, own in enumerate(sent)], {})


def _parts_of(collection: Any) -> _Parts:
    lengths = None
    if hasattr(collection, "simplify"):
        # Unused columns stay unread. Optimising further would merge small files, and X's unlike y's.
        parts = collection.simplify().to_delayed(optimize_graph=False)
    else:
        parts = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1)).to_delayed().ravel()
        lengths = None if np.isnan(collection.shape[0]) else collection.chunks[0]
    return _Parts(dict(parts[0].dask), [part.key for part in parts], lengths)


def _cut_like(work: ClusterWork, features: _Parts, values: Any, name: str) -> _Parts:
    if values is None or np.isscalar(values):
        raise ValueError(f"{name} needs a value for each row, such as a column of the frame, not {values!r}.")
    if dask.is_dask_collection(values):
        own = _parts_of(values)
        if len(own.keys) == len(features.keys) and len({own.lengths, features.lengths} - {None}) < 2:
            return own
    else:
        sent = work.send(values, name)
        own = _Parts({sent.key: sent}, [sent.key], (len(values),))
    wanted, held = _starts(work, features), _starts(work, own)
    if wanted[-1] != held[-1]:
        raise ValueError(f"X and {name} have inconsistent numbers of samples: {wanted[-1]} and {held[-1]}.")
    label, cuts = new_name("cut"), []
    for index, (start, end) in enumerate(pairwise(wanted)):
        first = min(bisect_right(held, start), len(own.keys)) - 1
        sources = map(TaskRef, own.keys[first : max(bisect_left(held, end), first + 1)])
        cuts.append(Task((label, index), _cut, slice(start - held[first], end - held[first]), *sources))
    return _Parts(own.graph | {cut.key: cut for cut in cuts}, [cut.key for cut in cuts], None)


def _starts(work: ClusterWork, parts: _Parts) -> list[int]:
    """Each part's first row, and then the number of rows."""
    if parts.lengths is not None:
        return [0, *accumulate(parts.lengths)]
    label = new_name("length")
    counts = {(label, i): Task((label, i), len, TaskRef(key)) for i, key in enumerate(parts.keys)}
    return [0, *accumulate(work.gather(work.compute(parts.graph | counts, list(counts)), "Counting rows"))]


def _cut(rows: slice, *parts: Any) -> Any:
    import pandas as pd

    concatenate = pd.concat if hasattr(parts[0], "iloc") else np.concatenate
    return _safe_indexing(concatenate(parts) if len(parts) > 1 else parts[0], rows)
