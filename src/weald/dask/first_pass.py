"""The first pass over the partitions: one schema, the classes, and how many rows lie where."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from weald.dask.partitions import Chunk, Partitions, naming
from weald.dask.scheduling import ClusterWork
from weald.evaluation.dataset import Dataset
from weald.model.model import Model
from weald.tables.features import Features
from weald.tables.schema import Schema
from weald.tasks.targets import read_weights
from weald.tasks.task import Task
from weald.training.recipe import DataReader

ID_SHARES = np.geomspace(1e-7, 0.5, 150)  # The shares of all ids that can be held out.
_CHANGED = (
    "The rows differ from those read a moment ago. A fit reads them several times, so leave the files alone, "
    "and persist or save a collection that is shuffled or drawn at random."
)


class _ChunkSurvey(NamedTuple):
    n_rows: int
    digest: int  # Of the targets. It shows whether a later pass reads the same rows.
    cell_bytes: int
    n_cells: int
    task: Task
    examples: np.ndarray  # These two are from `Task.examples`.
    totals: np.ndarray
    id_counts: np.ndarray


@dataclass(frozen=True, eq=False)
class TableSurvey:
    """Chunks are numbered through all partitions."""

    blank: Model
    first_chunks: np.ndarray  # Of each partition, and then the number of chunks.
    lengths: np.ndarray
    digests: np.ndarray
    row_cells: float  # Fewer than the features, if the table is sparse.
    row_bytes: float

    @property
    def n_rows(self) -> int:
        return int(self.lengths.sum())

    def reread(self, partition: int, chunks: Iterator[Chunk]) -> Iterator[tuple[int, Dataset, Any]]:
        """Each chunk's number, its rows under the one schema, and its ids."""
        expected = iter(range(*self.first_chunks[partition : partition + 2]))
        for chunk in chunks:
            with naming(chunk.place):
                own, truth, weights = _read_targets(chunk, type(self.blank.task))
                number = next(expected, None)
                if number is None or _digest(truth) != self.digests[number]:
                    raise ValueError(_CHANGED)
                features = self.blank.schema.encode(chunk.X)
                yield number, Dataset(features, self.blank.task.recode(own, truth), weights), chunk.ids
        if next(expected, None) is not None:
            raise ValueError(f"Partition {partition}: {_CHANGED}")


class Examples(NamedTuple):
    """Stands in for the whole target, wherever only its classes, range or totals matter."""

    truth: np.ndarray
    totals: np.ndarray  # The weight of the rows that each example stands for.
    chunks: np.ndarray  # Where each example was found.
    id_counts: np.ndarray  # (chunks, `ID_SHARES`): how many rows have an id among that share.


def take_survey(work: ClusterWork, parts: Partitions, reader: DataReader) -> tuple[TableSurvey, Examples]:
    surveys = work.compute(*parts.map(_survey, work.send(reader, "reader")))
    answers = work.gather(surveys, "Reading partitions")
    schema = Schema.union(schema for schema, _ in answers if schema)
    chunks = [chunk for _, own in answers for chunk in own]
    lengths, digests, cell_bytes, n_cells, tasks, examples, totals, id_counts = zip(*chunks, strict=True)
    task, n_rows = reader.task_type.union(tasks), sum(lengths)
    truth = np.concatenate(list(map(task.recode, tasks, examples, strict=True)))
    read_weights(np.concatenate(totals), len(truth))  # One chunk may have no weight, but not all.
    blank = reader.blank_model(schema, task, truth)
    firsts = np.cumsum([0, *(len(own) for _, own in answers)])
    row_cells, row_bytes = sum(n_cells) / n_rows, sum(cell_bytes) / n_rows + 8 * (len(task.names) + 1)
    survey = TableSurvey(blank, firsts, np.array(lengths), np.array(digests), row_cells, row_bytes)
    places = np.repeat(np.arange(len(chunks)), list(map(len, totals)))
    return survey, Examples(truth, np.concatenate(totals), places, np.array(id_counts))


def _survey(_: int, chunks: Iterator[Chunk], reader: DataReader) -> tuple[Schema | None, list[_ChunkSurvey]]:
    schema, found = None, []
    for chunk in chunks:
        with naming(chunk.place):
            own, features = reader.encode(chunk.X)
            schema = Schema.union([schema, own]) if schema else own
            task, truth, weights = _read_targets(chunk, reader.task_type)
            reader.linked(task, truth)
            examples = task.examples(truth, weights)
            by_id = np.sort([] if chunk.ids is None else id_lots(chunk.ids)).searchsorted(ID_SHARES)
            found.append(_ChunkSurvey(len(truth), _digest(truth), *size_of(features), task, *examples, by_id))
    return schema, found


def id_lots(ids: Any) -> np.ndarray:
    """A random number from 0 to 1 for each row, the same for one id in every chunk."""
    from weald.loading.ids import id_texts  # Only files need polars, and a worker's memory is scarce.

    texts = id_texts(ids)
    lots = np.random.default_rng(len(ids)).random(len(ids))
    return np.where(texts.is_null().to_numpy(), lots, texts.hash().to_numpy() / 2.0**64)


def size_of(features: Features) -> tuple[int, int]:
    """The bytes and the cells that are stored."""
    if sparse.issparse(features):
        return features.nnz * (features.dtype.itemsize + 4), features.nnz  # type: ignore[union-attr]
    arrays = features if isinstance(features, list) else [features]
    return sum(array.nbytes for array in arrays), sum(array.size for array in arrays)


def _read_targets(chunk: Chunk, task_type: type[Task]) -> tuple[Task, np.ndarray, np.ndarray | None]:
    n_rows = chunk.X.shape[0]
    return *task_type.learn(chunk.y, n_rows), read_weights(chunk.weights, n_rows, may_be_zero=True)


def _digest(truth: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(truth).data)
