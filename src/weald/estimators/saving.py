"""Loads an estimator from a model file, whose notes hold its class and parameters."""

from inspect import signature
from typing import Any

from weald.atomic import FilePath
from weald.estimators.auto import AutoForestClassifier, AutoForestRegressor
from weald.estimators.forests import COUNTERPARTS, QuantileForestRegressor
from weald.estimators.parameters import check_parameters, parameter_from_json
from weald.estimators.subspace import SubspaceForestRegressor
from weald.model.file import load_model, refusal
from weald.validation import Entry

# A file can only choose among these. It never names something to import.
_OTHERS = AutoForestClassifier, AutoForestRegressor, QuantileForestRegressor, SubspaceForestRegressor
_CLASSES: dict[str, Any] = {kind.__name__: kind for kind in (*COUNTERPARTS, *_OTHERS)}


def load(path: FilePath) -> Any:
    """The fitted estimator in a file that `save` or `weald fit` wrote. ValueError if it is damaged."""
    model = load_model(path)
    try:
        note = Entry(model.notes, "model.notes")["estimator"]
        kind, saved = _CLASSES[note["class"].choice(_CLASSES)], note["parameters"]
        note.require(type(model.task) is kind.task_type, "is for another task")
        saved.allow_only(signature(kind).parameters)
        estimator = kind(**{name: parameter_from_json(saved[name]) for name in saved.value})
        check_parameters(estimator)
        if "oob_score_" in note.value:
            estimator.oob_score_ = parameter_from_json(note["oob_score_"])
    except (ValueError, RecursionError) as problem:
        raise refusal(path, str(problem).rstrip(".")) from None
    estimator.model_ = model
    return estimator
