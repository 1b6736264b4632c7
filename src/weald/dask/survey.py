"""The first pass over the partitions: one schema, the classes, and how many rows lie where."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from weald.dask.partitions import Chunk, Partitions
from weald.dask.rows import Rows, distinct_rows, labels_of
from weald.dask.tasks import Tasks
from weald.estimators.plain import PlainForest
from weald.estimators.targets import check_counts, read_labels, read_numbers, read_weights, take_logs
from weald.forest.settings import Targets
from weald.model.outputs import Outputs
from weald.tables.features import Features, shape_of
from weald.tables.schema import Schema


class Tally(NamedTuple):
    """What the client learns of one chunk."""

    n_rows: int
    digest: int  # Of the targets. It shows whether a later pass reads the same rows.
    cell_bytes: int
    n_cells: int
    names: tuple[str, ...]
    examples: np.ndarray  # (rows, outputs): each distinct row of labels, or the least and greatest numbers.
    totals: np.ndarray  # The weight of the rows that each example stands for.


class _Question(NamedTuple):
    classify: bool
    log_target: bool
    counts: bool
    categorical: object
    schema: Schema | None  # A warm start keeps its own.


@dataclass(frozen=True, eq=False)
class Survey:
    """Chunks are numbered through all partitions."""

    schema: Schema
    outputs: Outputs
    first_chunks: np.ndarray  # Of each partition, and then the number of chunks.
    lengths: np.ndarray
    digests: np.ndarray
    row_cells: float  # Fewer than the features, if the table is sparse.
    row_bytes: float

    @property
    def n_rows(self) -> int:
        return int(self.lengths.sum())

    def reread(self, partition: int, chunks: Iterator[Chunk]) -> Iterator[tuple[int, Rows]]:
        """Each chunk's number, and its rows under the one schema."""
        expected = iter(range(*self.first_chunks[partition : partition + 2]))
        for chunk in chunks:
            with _naming(chunk.place):
                outputs, targets = _read_targets(chunk, bool(self.outputs.classes))
                number = next(expected, None)
                if number is None or _digest(targets) != self.digests[number]:
                    raise ValueError(_CHANGED)
                values = targets.values
                if outputs.classes:
                    own = zip(self.outputs.classes, outputs.classes, values, strict=True)
                    values = np.array(
                        [every.searchsorted(some).astype(np.int32)[at] for every, some, at in own]
                    )
                yield number, Rows(self.schema.encode(chunk.X), values.T, targets.weights)
        if next(expected, None) is not None:
            raise ValueError(f"Partition {partition}: {_CHANGED}")


_CHANGED = (
    "The rows differ from those read a moment ago. A fit reads them several times, so leave the files alone, "
    "and persist or save a collection that is shuffled or drawn at random."
)


class Examples(NamedTuple):
    """Stands in for the whole target, wherever only its classes, range or totals matter."""

    targets: Targets  # Its weights are the totals.
    chunks: np.ndarray  # Where each example was found.


def take_survey(
    tasks: Tasks, partitions: Partitions, estimator: PlainForest, log_target: bool
) -> tuple[Survey, Examples]:
    earlier = estimator._earlier_model
    question = _Question(
        is_classifier(estimator),
        log_target,
        getattr(estimator, "criterion", None) == "poisson",
        estimator.categorical_features,
        earlier.schema if earlier else None,
    )
    futures = tasks.compute(*partitions.map(_survey, tasks.send(question, "question")))
    answers = tasks.gather(futures, "Reading partitions")
    schema = Schema.union(schema for schema, _ in answers if schema)
    tallies = [tally for _, own in answers for tally in own]
    lengths, digests, cell_bytes, n_cells, names, examples, totals = zip(*tallies, strict=True)

    # Each example stands twice, or many classes would be taken for an id.
    twice = np.concatenate(examples).repeat(2, axis=0)
    outputs, targets = estimator._read_targets(twice if twice.shape[1] > 1 else twice[:, 0], len(twice))
    weights = read_weights(np.concatenate(totals), len(twice) // 2)
    n_rows = sum(lengths)
    survey = Survey(
        schema,
        replace(outputs, names=names[0]),
        np.cumsum([0, *(len(own) for _, own in answers)]),
        np.array(lengths),
        np.array(digests),
        sum(n_cells) / n_rows,
        sum(cell_bytes) / n_rows + 8 * (len(names[0]) + 1),
    )
    chunks = np.repeat(np.arange(len(tallies)), list(map(len, totals)))
    return survey, Examples(Targets(targets.values[:, ::2], targets.n_classes, weights), chunks)


def _survey(_: int, chunks: Iterator[Chunk], question: _Question) -> tuple[Schema | None, list[Tally]]:
    schema, tallies = question.schema, []
    for chunk in chunks:
        with _naming(chunk.place):
            if question.schema:
                features = question.schema.encode(chunk.X)
            else:
                own, features = Schema.learn(chunk.X, question.categorical)
                schema = Schema.union([schema, own]) if schema else own
            tallies.append(_tally(chunk, features, question))
    return schema, tallies


def _tally(chunk: Chunk, features: Features, question: _Question) -> Tally:
    outputs, targets = _read_targets(chunk, question.classify)
    values, n_rows = targets.values, shape_of(features)[0]
    if question.classify:
        distinct, which = distinct_rows(values.T)
        examples = labels_of(distinct, outputs)
        totals = np.bincount(which, targets.weights)
    else:
        if question.log_target:
            take_logs(targets)  # Names the first negative row.
        if question.counts and values.any():
            check_counts(targets)
        examples = np.array([values.min(axis=1), values.max(axis=1)])
        totals = np.array([n_rows if targets.weights is None else targets.weights.sum(), 0])
    return Tally(n_rows, _digest(targets), *size_of(features), outputs.names, examples, totals)


def size_of(features: Features) -> tuple[int, int]:
    """The bytes and the cells that are stored."""
    if sparse.issparse(features):
        return features.nnz * (features.dtype.itemsize + 4), features.nnz  # type: ignore[union-attr]
    arrays = features if isinstance(features, list) else [features]
    return sum(array.nbytes for array in arrays), sum(array.size for array in arrays)


def _read_targets(chunk: Chunk, classify: bool) -> tuple[Outputs, Targets]:
    n_rows = chunk.X.shape[0]
    outputs, targets = (read_labels if classify else read_numbers)(chunk.y, n_rows)
    weightless = np.shape(chunk.weights) == (n_rows,) and not np.any(np.asarray(chunk.weights, np.float64))
    return outputs, replace(
        targets, weights=np.zeros(n_rows) if weightless else read_weights(chunk.weights, n_rows)
    )


def _digest(targets: Targets) -> int:
    return zlib.crc32(np.ascontiguousarray(targets.values).data)


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
