"""Runs an exported graph in onnxruntime, and compares its answers with the model's."""

from collections.abc import Mapping

import numpy as np

from weald.export.graph import exported_labels
from weald.export.inputs import input_names, takes_matrix
from weald.extras import from_extra
from weald.model.model import Model
from weald.tables.features import Features, column_of, shape_of, take_rows
from weald.tables.schema import Column, Schema

with from_extra("onnx"):
    import onnxruntime

TOLERANCE = 1e-9
# A sum that cancels to nearly nothing keeps the rounding of its terms, and so has no relative accuracy.
_NEARLY_NOTHING = 1e-4
_ROWS_AT_ONCE = 8192


class Runner:
    """A serialised graph, ready to run."""

    def __init__(self, model: Model, graph: bytes, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        self._model, self._threads = model, threads
        self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def differences(self, features: Features, texts: Mapping[str, np.ndarray] | None = None) -> np.ndarray:
        """Each row's largest relative difference. Infinite for another label, unless the two are tied.

        `texts` has, by column name, cells to give the graph as they are written.
        """
        schema, found = self._model.schema, []
        inputs = {} if takes_matrix(schema) else dict(zip(schema.names, input_names(schema), strict=True))
        for first in range(0, shape_of(features)[0], _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            written = {inputs[name]: cells[rows] for name, cells in (texts or {}).items() if name in inputs}
            found.append(self._compare(take_rows(features, rows), written))
        return np.concatenate(found)

    def _compare(self, features: Features, written: dict[str, np.ndarray]) -> np.ndarray:
        model, n_rows = self._model, shape_of(features)[0]
        prediction, *probabilities = self.session.run(None, feed_of(model.schema, features) | written)
        prediction = prediction.reshape(n_rows, -1)
        task, scores = model.task, model.score(features, self._threads)
        differences = _relative(np.hstack(probabilities or [prediction]), task.estimates_by_output(scores))
        for target, labels in enumerate(exported_labels(task)):
            shares, chosen = task.estimates(scores)[target], prediction[:, [target]]
            likeliest = shares >= shares.max(axis=1, keepdims=True) * (1 - TOLERANCE)
            differences[~(likeliest & (chosen == labels)).any(axis=1)] = np.inf
        return differences


def _relative(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    sizes = np.maximum(np.abs(expected), _NEARLY_NOTHING * np.abs(expected).max(axis=0))
    with np.errstate(all="ignore"):
        differences = np.where(found == expected, 0.0, np.abs(found - expected) / sizes)
    return np.where(np.isnan(differences), np.inf, differences).max(axis=1)


def feed_of(schema: Schema, features: Features) -> dict[str, np.ndarray]:
    """Encoded rows in the forms that the graph takes."""
    as_matrix, cells = takes_matrix(schema), []
    # A date's first feature is its seconds.
    for index, feature in enumerate(schema.sources.searchsorted(np.arange(schema.n_columns))):
        column, values = schema.column(index), column_of(features, feature)
        if column.levels:
            cells.append(_levels(column, as_matrix)[values.astype(np.intp)])
        else:
            cells.append(values.astype(float))
    return dict(zip(input_names(schema), [np.column_stack(cells)] if as_matrix else cells, strict=True))


def _levels(column: Column, as_numbers: bool) -> np.ndarray:
    """The cell for each code. The last is one that no level matches."""
    if not as_numbers:  # No real level is padded with spaces.
        return np.array([*(level or "" for level in column.levels), " unseen "], object)
    numbers = np.array(column.levels, float)
    return np.append(numbers, np.setdiff1d(np.arange(len(numbers) + 1), numbers)[0])
