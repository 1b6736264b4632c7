"""From the options that shape a forest to an estimator."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl

import weald
from weald.cli.console import is_watched
from weald.cli.options import Threads, option, split_list
from weald.limits import MAX_TREES
from weald.loading.target_cells import TaskKind
from weald.loading.training_file import TrainingSource
from weald.tasks.classification import label_indices
from weald.wording import listed

# The classes are given by name, because importing them imports scikit-learn.
_ESTIMATORS: dict[str, dict[TaskKind, str]] = {
    "auto": {"regression": "AutoForestRegressor", "classification": "AutoForestClassifier"},
    "random": {"regression": "RandomForestRegressor", "classification": "RandomForestClassifier"},
    "extra": {"regression": "ExtraTreesRegressor", "classification": "ExtraTreesClassifier"},
    "subspace": {"regression": "SubspaceForestRegressor"},
}
_Kind = Literal["auto", "random", "extra", "subspace"]
_Count = int | None
_KIND_HELP = "auto, random, extra or subspace. Default: auto, or random if you set its shape."
_SHAPE = "Shape (auto chooses its own)"


@dataclass(frozen=True)
class ForestOptions:
    forest: Annotated[_Kind | None, option("Forest", "KIND", _KIND_HELP)] = None
    time_limit: Annotated[float | None, option("Forest", "SECONDS", "Cut auto's search short.")] = None
    max_size_mb: Annotated[
        float | None, option("Forest", "MB", "The most that auto saves. Default: 20.", min=0.1)
    ] = None
    class_weight: Annotated[str | None, option("Forest", "HOW", "balanced, or such as yes=5,no=1.")] = None
    seed: Annotated[int, option("Forest", "N", "Default: 0.", min=0)] = 0
    trees: Annotated[_Count, option(_SHAPE, "N", "Default: 100; subspace 20.", min=1)] = None
    max_depth: Annotated[_Count, option(_SHAPE, "N", "Default: no limit.", min=1)] = None
    min_leaf: Annotated[_Count, option(_SHAPE, "N", "The fewest rows in a leaf.", min=1)] = None
    max_features: Annotated[
        str | None, option(_SHAPE, "N", "Features tried at a split: a count, a share, sqrt, log2 or all.")
    ] = None
    threads: Threads = None

    def __post_init__(self) -> None:
        if (self.trees or 0) > MAX_TREES:
            raise ValueError(f"--trees is {self.trees:,}, and the limit is {MAX_TREES:,}.")
        if self.time_limit is not None and not 0 < self.time_limit < math.inf:
            raise ValueError(f"--time-limit must be a number of seconds above 0, not {self.time_limit:g}.")
        if self._shaping and self.forest == "auto":
            raise ValueError(f"--forest auto chooses {self._shaping} itself. Leave one of them out.")
        for name, value in ("--time-limit", self.time_limit), ("--max-size-mb", self.max_size_mb):
            if value is not None and self.kind != "auto":
                rival = f"--forest {self.forest}" if self.forest else self._shaping
                raise ValueError(f"{name} is for --forest auto, so it cannot be used with {rival}.")
        _feature_count(self.max_features)

    @property
    def _shaping(self) -> str | None:
        """The first option given that fixes what auto would choose."""
        names = "--trees", "--max-depth", "--min-leaf", "--max-features"
        values = self.trees, self.max_depth, self.min_leaf, self.max_features
        return next((name for name, value in zip(names, values, strict=True) if value is not None), None)

    @property
    def kind(self) -> str:
        return self.forest or ("random" if self._shaping else "auto")

    @property
    def reason(self) -> str | None:
        """Why the kind is not the default, unless it was asked for."""
        return f"not auto, because {self._shaping} was given" if self._shaping and not self.forest else None

    @property
    def implied_tasks(self) -> dict[str, TaskKind]:
        tasks = list(_ESTIMATORS[self.kind])
        implied = {f"--forest {self.forest}": tasks[0]} if len(tasks) == 1 else {}
        return implied | ({} if self.class_weight is None else {"--class-weight": "classification"})


def new_estimator(forest: ForestOptions, source: TrainingSource, log_target: bool) -> Any:
    estimator = getattr(weald, _ESTIMATORS[forest.kind][source.task])()
    usual = {"bootstrap": True, "oob_score": True, "verbose": int(is_watched())}
    usual["log_target"] = log_target
    estimator.set_params(**{name: usual[name] for name in usual.keys() & estimator.get_params()})
    chosen = {
        "time_limit": forest.time_limit,
        "max_size_mb": forest.max_size_mb,
        "n_estimators": forest.trees,
        "max_depth": forest.max_depth,
        "min_samples_leaf": forest.min_leaf,
        "max_features": _feature_count(forest.max_features),
        "class_weight": _class_weight(forest.class_weight, source.labels),
        "categorical_features": source.categorical or None,
        "random_state": forest.seed,
        "n_jobs": forest.threads,
    }
    return estimator.set_params(**{name: value for name, value in chosen.items() if value is not None})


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
    """NaN if the text is not a number."""
    try:
        return float(Fraction(text) if "/" in text else text)
    except ValueError, ArithmeticError:
        return math.nan


def _class_weight(text: str | None, target: pl.Series) -> str | dict[Any, float] | None:
    if text in (None, "balanced"):
        return text
    classes = target.unique().sort().to_numpy()
    factors = np.ones(len(classes))
    for item in split_list([text]):
        label, _, factor = item.rpartition("=")
        if not label or not 0 <= _number(factor) < math.inf:
            raise ValueError(f"--class-weight must be balanced, or such as yes=5,no=1, not {item!r}.")
        (index,) = label_indices([label.strip()], classes)
        if index == len(classes):
            known = listed(classes.tolist())
            raise ValueError(f"--class-weight names {label!r}, but the classes are {known}.")
        factors[index] = _number(factor)
    return dict(zip(classes.tolist(), factors.tolist(), strict=True))
