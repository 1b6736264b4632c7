"""From the options that shape a forest to a fitted estimator."""

import math
import warnings
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl

import weald
from weald.cli.console import is_watched, listed
from weald.cli.options import Threads, option, split_list
from weald.cli.targets import Task, class_indices
from weald.cli.training import Training
from weald.limits import MAX_TREES

# The classes are given by name, because importing them imports scikit-learn.
_ESTIMATORS: dict[str, dict[Task, str]] = {
    "random": {"regression": "RandomForestRegressor", "classification": "RandomForestClassifier"},
    "extra": {"regression": "ExtraTreesRegressor", "classification": "ExtraTreesClassifier"},
    "subspace": {"regression": "SubspaceForestRegressor"},
}
_Kind = Literal["random", "extra", "subspace"]
_Count = int | None


@dataclass(frozen=True)
class Growth:
    forest: Annotated[_Kind, option("Forest", "KIND", "random (the default), extra or subspace.")] = "random"
    trees: Annotated[_Count, option("Forest", "N", "Default: 100; subspace 20.", min=1)] = None
    max_depth: Annotated[_Count, option("Forest", "N", "Default: no limit.", min=1)] = None
    min_leaf: Annotated[_Count, option("Forest", "N", "The fewest rows in a leaf.", min=1)] = None
    max_features: Annotated[
        str | None, option("Forest", "N", "Features tried at a split: a count, a share, sqrt, log2 or all.")
    ] = None
    class_weight: Annotated[str | None, option("Forest", "HOW", "balanced, or such as yes=5,no=1.")] = None
    seed: Annotated[int, option("Forest", "N", "Default: 0.", min=0)] = 0
    threads: Threads = None

    def __post_init__(self) -> None:
        if (self.trees or 0) > MAX_TREES:
            raise ValueError(f"--trees is {self.trees:,}, and the limit is {MAX_TREES:,}.")

    @property
    def implied_tasks(self) -> dict[str, Task]:
        tasks = list(_ESTIMATORS[self.forest])
        implied = {f"--forest {self.forest}": tasks[0]} if len(tasks) == 1 else {}
        return implied | ({} if self.class_weight is None else {"--class-weight": "classification"})


def grow(training: Training, growth: Growth, out_of_bag: bool) -> Any:
    """Rows are drawn uniformly and weights go into the sums, so that every row is sometimes out of bag."""
    from weald.estimators.base import FitOptions

    estimator = getattr(weald, _ESTIMATORS[growth.forest][training.task])()
    accepted = estimator.get_params()
    for name, (parameter, value) in _chosen_parameters(growth).items():
        if value is not None:
            if parameter not in accepted:
                raise ValueError(f"--forest {growth.forest} has no use for {name}. Leave it out.")
            estimator.set_params(**{parameter: value})
    usual = {"bootstrap": True, "oob_score": out_of_bag, "verbose": int(is_watched())}
    estimator.set_params(**{name: value for name, value in usual.items() if name in accepted})
    options = FitOptions(log_target=training.log_target, weigh_sums=True)
    estimator.set_params(categorical_features=training.categorical or None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB")  # The summary counts the rows.
        return estimator.fit_with(options, training.features, training.target, _weights(training, growth))


def _chosen_parameters(growth: Growth) -> dict[str, tuple[str, Any]]:
    return {
        "--trees": ("n_estimators", growth.trees),
        "--max-depth": ("max_depth", growth.max_depth),
        "--min-leaf": ("min_samples_leaf", growth.min_leaf),
        "--max-features": ("max_features", _feature_count(growth.max_features)),
        "--class-weight": ("class_weight", "balanced" if growth.class_weight == "balanced" else None),
        "--seed": ("random_state", growth.seed),
        "--threads": ("n_jobs", growth.threads),
    }


def _feature_count(text: str | None) -> str | float | None:
    if text in (None, "sqrt", "log2"):
        return text
    if text.isdecimal() and 0 < int(text) < 2**31:
        return int(text)
    share = 1.0 if text == "all" else _number(text)
    if not 0 < share <= 1:
        raise ValueError(
            f"--max-features must be a count, a share such as 0.3 or 1/3, sqrt, log2 or all, not {text!r}."
        )
    return share


def _number(text: str) -> float:
    """NaN if it is none."""
    try:
        return float(Fraction(text) if "/" in text else text)
    except (ValueError, ArithmeticError):
        return math.nan


def _weights(training: Training, growth: Growth) -> np.ndarray | None:
    if growth.class_weight in (None, "balanced"):
        return training.weights
    classes = training.target.unique().sort().to_numpy()
    factors = np.ones(len(classes))
    for item in split_list([growth.class_weight]):
        label, _, text = item.rpartition("=")
        if not label or not 0 <= _number(text) < math.inf:
            raise ValueError(f"--class-weight must be balanced, or such as yes=5,no=1, not {item!r}.")
        (index,) = class_indices(pl.Series([label.strip()]), classes)
        if index == len(classes):
            raise ValueError(
                f"--class-weight names {label!r}, but the classes are {listed(classes.tolist())}."
            )
        factors[index] = _number(text)
    weights = factors[class_indices(training.target, classes)]
    return weights if training.weights is None else weights * training.weights
