"""Fast, accurate and honest random forests."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weald.estimators.auto import AutoForestClassifier, AutoForestRegressor
    from weald.estimators.conversion import from_sklearn
    from weald.estimators.forests import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        QuantileForestRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from weald.estimators.merging import merge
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
_HOMES = "forests", "auto", "subspace", "saving", "merging", "conversion"


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'weald' has no attribute {name!r}")
    if name == "read_table":
        return import_module("weald.tables.files").read_table
    modules = (import_module(f"weald.estimators.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
