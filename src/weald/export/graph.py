"""The fitted form, link(intercept + linear term + forest terms), as an ONNX graph."""

import json
import math
from collections.abc import Iterator
from functools import reduce
from importlib.metadata import version
from typing import TYPE_CHECKING, assert_never

import numpy as np

from weald.export.builder import Builder, Tensor
from weald.export.ensembles import add_forest_sum, level_places
from weald.export.inputs import add_features, input_names
from weald.model.linear import LinearTerm
from weald.model.model import Model
from weald.tasks.classification import Classification
from weald.tasks.links import Exp, Identity, Link, Logistic
from weald.tasks.task import Task

if TYPE_CHECKING:
    from onnx import ModelProto

_DOUBLES = np.dtype(np.float64)


def to_onnx(model: Model) -> "ModelProto":
    """The outputs are the prediction, and then each output's class probabilities."""
    builder = Builder(input_names(model.schema))
    builder.proto.producer_version = version("weald")
    features = add_features(builder, model.schema, model.record.file_format)
    scores = reduce(builder.add_up, _terms(features, model))
    linked = _link(scores, model.task.link, model.task.width)
    if (lowest := getattr(model.task.link, "lowest", None)) is not None:
        linked = builder.apply("Max", linked, float(lowest))
    if classes := exported_labels(model.task):
        _add_classes(linked, classes, model.task)
    else:
        _add_prediction(linked, _DOUBLES, model.task)
    return builder.proto


def exported_labels(task: Task) -> list[np.ndarray]:
    """Each target's classes, if any. ONNX has numbers, booleans and strings, so dates become strings."""
    if not isinstance(task, Classification):
        return []
    labels = np.concatenate(task.classes)
    if labels.dtype.kind == "S":
        labels = np.strings.decode(labels, errors="backslashreplace")
    if labels.dtype.kind not in "biuf":
        labels = np.array(list(map(str, labels)), object)
    return np.split(labels, np.cumsum(task.n_classes[:-1], dtype=int))


def _terms(features: Tensor, model: Model) -> Iterator[Tensor]:
    builder = features.builder
    if model.intercept is not None:
        yield builder.constant(model.intercept)
    for term in model.terms:
        divisor = len(term.forest.trees) / term.mean_weight if term.weight else math.inf
        yield builder.apply("Div", add_forest_sum(features, term.forest), divisor)
    if model.linear is not None:
        yield from _linear_terms(features, model.linear)


def _linear_terms(features: Tensor, linear: LinearTerm) -> Iterator[Tensor]:
    builder, apply = features.builder, features.builder.apply
    if len(linear.numeric):
        cells = features.take(linear.numeric, axis=1)
        clipped = apply("Min", apply("Max", cells, linear.lows), linear.highs)
        centred = builder.add_up(clipped, -linear.centres)
        yield apply("MatMul", apply("Where", apply("IsNaN", cells), 0.0, centred), linear.slopes)
    if len(linear.categorical):
        places = level_places(features, linear.categorical, linear.firsts)
        yield builder.constant(linear.effects).take(places).sum(axis=1)


def _link(scores: Tensor, link: Link, width: int) -> Tensor:
    builder, apply = scores.builder, scores.builder.apply
    match link:
        case Identity():
            return scores
        case Exp():
            return builder.add_up(apply("Exp", scores), -float(link.offset))
        case Logistic() if width > 1:
            return apply("Softmax", scores, axis=1)
        case Logistic():  # onnxruntime's Sigmoid rounds small probabilities away.
            return apply("Reciprocal", builder.add_up(apply("Exp", apply("Neg", scores)), 1.0))
    assert_never(link)


def _add_prediction(columns: Tensor, dtype: np.dtype, task: Task) -> None:
    shape = [len(task.names)] if len(task.names) > 1 else []
    prediction = columns if shape else columns.take(0, axis=1)
    columns.builder.output("prediction", prediction, dtype, shape, ", ".join(task.names))


def _add_classes(linked: Tensor, classes: list[np.ndarray], task: Task) -> None:
    builder, counts = linked.builder, np.array(list(map(len, classes)))
    if task.width == 1:  # The one score is the second class's share.
        linked = builder.side_by_side([builder.apply("Sub", 1.0, linked), linked])
    firsts, labels = counts.cumsum() - counts, np.concatenate(classes)
    places = [np.arange(first, first + count) for first, count in zip(firsts, counts, strict=True)]
    shares = [linked.take(own, axis=1) for own in places]
    likeliest = builder.side_by_side([builder.apply("ArgMax", own, axis=1) for own in shares])
    _add_prediction(builder.constant(labels).take(likeliest + firsts), labels.dtype, task)
    for index, own in enumerate(places):
        name = f"probabilities_{index}" if len(places) > 1 else "probabilities"
        builder.output(name, shares[index], _DOUBLES, [len(own)], json.dumps(labels[own].tolist()))
