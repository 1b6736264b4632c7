"""One tree as people read it: a list of nodes, or text."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from weald.forest.forest import Forest
from weald.forest.tree_arrays import LEAF
from weald.insight.phrasing import cut_conditions, level_condition
from weald.model.model import Model
from weald.tables.dates import ELAPSED
from weald.wording import counted, printable

_DEEPEST_INDENT = 32  # Deeper nodes state their depth, so that a line's length has a bound.
_OUTPUTS_NAMED = 6
_Side = tuple[str, dict[int, range]]  # A child's condition, and the spans of ranks that reach it.


class Node(NamedTuple):
    """Nodes are numbered in preorder. The fields from `feature` on are None at a leaf."""

    number: int
    depth: int
    condition: str  # What leads here from the parent.
    rows: int  # Distinct training rows.
    prediction: Any  # A number or a label, or a list of them for several outputs.
    probability: Any  # Of the predicted label. None for numbers.
    feature: str | None = None
    threshold: float | None = None  # Values up to it go left. None for a category.
    left_levels: np.ndarray | None = None  # Those that can reach this node, and go left.
    right_levels: np.ndarray | None = None
    missing_goes_left: bool | None = None  # For a category: where unseen levels go.
    left: int | None = None
    right: int | None = None


def _locate(model: Model, index: int) -> tuple[Forest, int]:
    """Trees are numbered through the model's forests in turn."""
    places = [(term.forest, place) for term in model.terms for place in range(len(term.forest.trees))]
    if not -len(places) <= index < len(places):
        raise ValueError(f"There is no tree {index}: the model's trees are numbered 0 to {len(places) - 1}.")
    return places[index]


class TreeReader:
    """Describes the nodes of one of a model's trees. `digits` is the precision of the cuts in words."""

    def __init__(self, model: Model, index: int, digits: int = 15) -> None:
        self._forest, place = _locate(model, index)
        self._model, self._digits, self._tree = model, digits, self._forest.trees[place]
        self.arrays = self._forest.tree_arrays(place)
        self._ranked_levels = cache(self._rank_levels)
        # Among weighted forests a tree gives a term of a sum, which is no prediction by itself.
        self._predicts = model.record.search is None and [term.weight for term in model.terms] == [1.0]

    def nodes(self, max_depth: int | None = None) -> Iterator[Node]:
        """In preorder, down to `max_depth`."""
        if max_depth is not None and max_depth < 0:
            raise ValueError(f"max_depth must be at least 0, or None. Got {max_depth} instead.")
        predictions, probabilities = self._predictions()
        # `spans` holds, by categorical feature, the ranks that the splits above have let through.
        waiting: list[tuple[int, int, str, dict[int, range]]] = [(0, 0, "all rows", {})]
        while waiting:
            number, depth, condition, spans = waiting.pop()
            rows = int(self.arrays.counts[number])
            node = Node(number, depth, condition, rows, predictions[number], probabilities[number])
            feature = int(self.arrays.features[number])
            if feature != LEAF:
                name, right_child = self._model.schema.feature_names[feature], int(self.arrays.rights[number])
                node = node._replace(feature=name, left=number + 1, right=right_child)
                read = self._read_levels if self._forest.level_counts[feature] else self._read_cut
                node, (left, right) = read(node, feature, spans)
                if depth != max_depth:
                    waiting += [(right_child, depth + 1, *right), (number + 1, depth + 1, *left)]
            yield node

    def outcome(self, node: Node) -> str:
        """What a node predicts, in words."""
        guesses, shares = node.prediction, node.probability
        if not isinstance(guesses, list):
            guesses, shares = [guesses], shares and [shares]
        if shares:
            pairs = zip(guesses, shares, strict=True)
            words = [f"{printable(label)} ({share:.0%})" for label, share in pairs]
        else:
            words = [f"{guess:.0f}" if 1e6 <= abs(guess) < 1e15 else f"{guess:.6g}" for guess in guesses]
        more = ["..."] if len(words) > _OUTPUTS_NAMED else []
        if not self._predicts:
            return f"score = {', '.join(words[:_OUTPUTS_NAMED] + more)}"
        named = zip(self._model.task.names[:_OUTPUTS_NAMED], words, strict=False)
        return ", ".join([f"{printable(name)} = {word}" for name, word in named] + more)

    def _predictions(self) -> tuple[list[Any], list[Any]]:
        values, task = self.arrays.values, self._model.task
        nothing = [None] * len(values)
        if not self._predicts:
            return (values if values.shape[1] > 1 else values[:, 0]).tolist(), nothing
        confidences = task.confidences(values)
        return task.predict(values).tolist(), nothing if confidences is None else confidences.tolist()

    def _read_cut(self, node: Node, feature: int, spans: dict[int, range]) -> tuple[Node, list[_Side]]:
        schema, shape = self._model.schema, self.arrays
        source = int(schema.sources[feature])
        column = schema.column(source)
        part = column.parts[feature - np.searchsorted(schema.sources, source)] if column.parts else ""
        threshold, missing_left = float(shape.thresholds[node.number]), bool(shape.missing_left[node.number])
        name = printable(column.name if part == ELAPSED else node.feature)
        conditions = list(cut_conditions(name, column, part, threshold, self._digits))
        # Missing values follow the larger side by default, so only the other side is worth saying.
        if threshold != np.inf and missing_left != (2 * int(shape.counts[node.number + 1]) > node.rows):
            conditions[0 if missing_left else 1] += " (or missing)"
        node = node._replace(threshold=threshold, missing_goes_left=missing_left)
        return node, [(condition, spans) for condition in conditions]

    def _read_levels(self, node: Node, feature: int, spans: dict[int, range]) -> tuple[Node, list[_Side]]:
        levels, ranks, unseen = self._ranked_levels(feature)
        reaching, cut = spans.get(feature, range(len(levels) + 1)), int(self.arrays.thresholds[node.number])
        sides, sets = [], []
        for span in range(reaching.start, cut + 1), range(cut + 1, reaching.stop):
            sets.append(levels[slice(*np.searchsorted(ranks, (span.start, span.stop)))])
            condition = level_condition(printable(node.feature), sets[-1], unseen in span)
            sides.append((condition, spans | {feature: span}))
        node = node._replace(left_levels=sets[0], right_levels=sets[1], missing_goes_left=unseen <= cut)
        return node, sides

    def _rank_levels(self, feature: int) -> tuple[np.ndarray, np.ndarray, int]:
        """A column's levels in this tree's order, their ranks, and the rank of unseen levels."""
        schema, tables = self._model.schema, self._forest.level_tables
        levels = np.array(schema.column(schema.sources[feature]).levels, object)
        ranks = self._tree.level_ranks[tables["first"][tables["feature"] == feature][0] :][: len(levels) + 1]
        order = np.argsort(ranks[:-1], kind="stable")
        return levels[order], ranks[order].astype(np.intp), int(ranks[-1])


def tree_text(model: Model, index: int, max_depth: int | None = None) -> str:
    """A line for each node, indented under its parent. Leaves, and splits at `max_depth`, predict."""
    reader, lines = TreeReader(model, index), []
    for node in reader.nodes(max_depth):
        indent = "|   " * min(node.depth, _DEEPEST_INDENT)
        indent += f"[depth {node.depth}] " if node.depth > _DEEPEST_INDENT else ""
        is_cut_off = node.left is not None and node.depth == max_depth
        outcome = f": {reader.outcome(node)}" if node.left is None or is_cut_off else ""
        more = " ..." if is_cut_off else ""
        lines.append(f"{indent}{node.condition}{outcome}  [{counted(node.rows, 'row')}]{more}")
    return "\n".join(lines)
