"""Fast, accurate and honest random forests."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weald.estimators.auto import AutoForestClassifier, AutoForestRegressor
    from weald.estimators.conversion import from_sklearn
    from weald.estimators.forests import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from weald.estimators.merging import merge
    from weald.estimators.quantile import QuantileForestRegressor
    from weald.estimators.saving import load
    from weald.estimators.subspace import SubspaceForestRegressor
    from weald.tables.files import read_table

__all__ = [
    "AutoForestClassifier",
    "AutoForestRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "QuantileForestRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "SubspaceForestRegressor",
    "from_sklearn",
    "load",
    "merge",
    "read_table",
]

# Names load on first use, so that the command line does not wait for scikit-learn.
_HOMES = {
    "AutoForestClassifier": "estimators.auto",
    "AutoForestRegressor": "estimators.auto",
    "ExtraTreesClassifier": "estimators.forests",
    "ExtraTreesRegressor": "estimators.forests",
    "QuantileForestRegressor": "estimators.quantile",
    "RandomForestClassifier": "estimators.forests",
    "RandomForestRegressor": "estimators.forests",
    "SubspaceForestRegressor": "estimators.subspace",
    "from_sklearn": "estimators.conversion",
    "load": "estimators.saving",
    "merge": "estimators.merging",
    "read_table": "tables.files",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'weald' has no attribute {name!r}")
    return getattr(import_module(f"weald.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
