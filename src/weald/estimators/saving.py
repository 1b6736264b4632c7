"""An estimator as a model file: its class and parameters travel in the model's notes."""

from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np

import weald
from weald.atomic import FilePath
from weald.estimators.base import Classifier, Estimator
from weald.estimators.parameters import check_parameters
from weald.model.archive import require
from weald.model.file import load_model, refusal, save_model
from weald.model.model import Model


def save(estimator: Estimator, path: FilePath) -> None:
    """A subclass is saved as the public class that it derives from."""
    model = estimator._model
    check_parameters(estimator, estimator._forms)  # Loading would refuse them.
    kind = next((base for base in type(estimator).__mro__ if _public_class(base.__name__) is base), None)
    if kind is None:
        raise TypeError(
            f"Only weald's own estimators can be saved, and {type(estimator).__name__} is not one."
        )
    given = {
        name: getattr(estimator, name) for name in signature(kind).parameters if hasattr(estimator, name)
    }
    note = {"class": kind.__name__, "parameters": {name: _to_json(value) for name, value in given.items()}}
    if hasattr(estimator, "oob_score_"):
        note["oob_score_"] = _to_json(estimator.oob_score_)
    save_model(replace(model, notes=model.notes | {"estimator": note}), path)


def load(path: FilePath) -> Any:
    """The fitted estimator in a file that `save` or `weald fit` wrote. ValueError if it is damaged."""
    model = load_model(path)
    try:
        return _estimator_of(model)
    except (ValueError, RecursionError) as problem:
        raise refusal(path, str(problem).rstrip(".")) from None


def _public_class(name: Any) -> type[Estimator] | None:
    """A file can only choose among the package's public names. It never names something to import."""
    found = getattr(weald, name) if name in weald.__all__ else None
    return found if isinstance(found, type) and issubclass(found, Estimator) else None


def _estimator_of(model: Model) -> Estimator:
    note: Any = model.notes.get("estimator")
    require(type(note) is dict and type(note.get("parameters")) is dict, "it names no estimator")
    kind: Any = _public_class(note.get("class"))
    require(kind, "its kind of estimator is unknown to this version of weald")
    require(issubclass(kind, Classifier) == bool(model.outputs.classes), "its estimator is for another task")
    known = note["parameters"].keys() <= signature(kind).parameters.keys()
    require(known, "one of its parameters is unknown to this version of weald")
    estimator = kind(**{name: _from_json(value) for name, value in note["parameters"].items()})
    check_parameters(estimator, kind._forms)
    estimator.model_ = model
    if "oob_score_" in note:
        estimator.oob_score_ = _from_json(note["oob_score_"])
    return estimator


def _to_json(value: Any) -> Any:
    """A function becomes True, and any other object that is not data, such as a RandomState, None."""
    if isinstance(value, dict):  # JSON would turn the keys into text.
        return {"pairs": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int | float):
        return value
    if hasattr(value, "__len__") and not isinstance(value, bytes):
        return [_to_json(item) for item in value]
    return True if callable(value) else None


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    try:
        return {key: _from_json(item) for key, item in value["pairs"]}
    except (KeyError, TypeError, ValueError):
        raise ValueError("one of its parameters is not readable") from None
