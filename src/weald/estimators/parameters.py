"""Checks constructor parameters, and turns them into the engine's settings."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NamedTuple, dataclass_transform

import numpy as np
from sklearn.utils import check_random_state

from weald.forest.settings import Sampling, Settings
from weald.model.model import Model
from weald.tables.names import match_names
from weald.validation import Entry
from weald.warning import warn


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def with_parameters[Kind: type](kind: Kind) -> Kind:
    """Writes a constructor that stores the class's fields unchanged, as scikit-learn requires."""
    return dataclass(eq=False, repr=False, kw_only=True)(kind)  # type: ignore[return-value]


class Rule(NamedTuple):
    """One thing that a parameter may be."""

    words: str
    accepts: Callable[[Any], bool]


def whole(least: int, most: float = math.inf) -> Rule:
    words = f"an int from {least} to {most:,}" if most < math.inf else f"an int of at least {least}"
    return Rule(words, lambda value: isinstance(value, Integral) and least <= int(value) <= most)


def share(words: str, within: Callable[[Any], bool]) -> Rule:
    return Rule(f"a float {words}", lambda value: isinstance(value, float | np.floating) and within(value))


def number(least: float, most: float = math.inf) -> Rule:
    words = f"a number from {least} to {most}" if most < math.inf else f"a number of at least {least}"
    return Rule(words, lambda value: isinstance(value, Real) and least <= float(value) <= most)


def one_of(*choices: str) -> Rule:
    return Rule(" or ".join(map(repr, choices)), lambda value: isinstance(value, str) and value in choices)


CRITERION_ALIASES = {"log_loss": "entropy", "friedman_mse": "squared_error"}

NONE = Rule("None", lambda value: value is None)
BOOL = Rule("a bool", lambda value: isinstance(value, bool | np.bool_))
DICT = Rule("a dict", lambda value: isinstance(value, dict))
_GENERATOR = Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState))
FRACTION = share("above 0 and at most 1", lambda value: 0 < value <= 1)
_LIST = Rule("a list", lambda value: hasattr(value, "__len__") and not isinstance(value, str))

RULES: dict[str, tuple[Rule, ...]] = {
    "n_estimators": (whole(1),),
    "max_depth": (whole(1), NONE),
    "min_samples_split": (whole(2), FRACTION),
    "min_samples_leaf": (whole(1), share("between 0 and 1", lambda value: 0 < value < 1)),
    "min_weight_fraction_leaf": (number(0, 0.5),),
    "max_features": (whole(1), FRACTION, one_of("sqrt", "log2"), NONE),
    "max_leaf_nodes": (whole(2), NONE),
    "min_impurity_decrease": (number(0),),
    "bootstrap": (BOOL,),
    "oob_score": (BOOL, Rule("a function", callable)),
    "n_jobs": (Rule("an int other than 0", lambda value: isinstance(value, Integral) and value != 0), NONE),
    "random_state": (whole(0), _GENERATOR, NONE),
    "verbose": (whole(0), BOOL),
    "warm_start": (BOOL,),
    "log_target": (BOOL,),
    "class_weight": (one_of("balanced", "balanced_subsample"), DICT, _LIST, NONE),
    "ccp_alpha": (number(0),),
    "max_samples": (whole(1), share("above 0", lambda value: 0 < value < math.inf), NONE),
    "monotonic_cst": (_LIST, NONE),
    "categorical_features": (_LIST, one_of("from_dtype"), NONE),
    "max_bins": (whole(2), one_of("auto"), NONE),
}


def check_parameters(estimator: Any) -> None:
    rules = estimator.rules
    for name, value in vars(estimator).items():
        if name in rules and not any(rule.accepts(value) for rule in rules[name]):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{' or '.join(rule.words for rule in rules[name])}. Got {value!r} instead."
            )


def parameter_to_json(value: Any) -> Any:
    """A function becomes True, and any other object that is not data, such as a RandomState, None."""
    if isinstance(value, dict):  # JSON would turn the keys into text.
        return {"pairs": [[parameter_to_json(key), parameter_to_json(item)] for key, item in value.items()]}
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int | float):
        return value
    if hasattr(value, "__len__") and not isinstance(value, bytes):
        return [parameter_to_json(item) for item in value]
    return True if callable(value) else None


def parameter_from_json(entry: Entry) -> Any:
    if isinstance(entry.value, list):
        return list(map(parameter_from_json, entry.items()))
    if not isinstance(entry.value, dict):
        return entry.value
    pairs = [pair.items(2, 2) for pair in entry["pairs"].items()]
    entry.require(not any(isinstance(key.value, list | dict) for key, _ in pairs), "is not readable")
    return {key.value: parameter_from_json(item) for key, item in pairs}


def root_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


def feature_count(wanted: Any, n_features: int) -> int:
    if isinstance(wanted, str):
        return max(1, int(math.sqrt(n_features) if wanted == "sqrt" else math.log2(n_features)))
    if isinstance(wanted, Integral):
        return int(wanted)
    return n_features if wanted is None else max(1, int(wanted * n_features))


def row_count(wanted: Any, n_rows: int) -> int:
    return int(wanted) if isinstance(wanted, Integral) else math.ceil(wanted * n_rows)


def _directions(constraints: Any, blank: Model) -> tuple[int, ...] | None:
    """One direction per feature, from one per column or from a dict by column name."""
    if constraints is None:
        return None
    schema = blank.schema
    if len(blank.task.names) > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if blank.task.width > 1:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification.")
    if isinstance(constraints, Mapping):
        positions = match_names(list(constraints), schema.names)
        by_position = dict(zip(positions, constraints.values(), strict=True))
        constraints = [by_position.get(index, 0) for index in range(schema.n_columns)]
    directions = np.asarray(constraints)
    if directions.shape != (schema.n_columns,):
        raise ValueError(
            f"monotonic_cst has shape {len(directions)} but the input data X has {schema.n_columns} features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        found = np.unique(directions)
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {found}")
    for column in map(schema.column, np.flatnonzero(directions).tolist()):
        name = repr(column.name)
        if column.kind == "category":
            raise ValueError(f"Categorical features cannot have monotonic constraints, and {name} is one.")
        if len(column.parts) > 1:
            raise ValueError(
                f"The date column {name} cannot have a monotonic constraint. Pass it as a number."
            )
    return tuple(directions.astype(int)[schema.sources].tolist())


def settings_of(forest: Any, blank: Model, n_rows: int, random_cuts: bool) -> Settings:
    """The settings that scikit-learn's parameters ask for."""
    if forest.criterion == "friedman_mse":
        message = 'Value `"friedman_mse"` for `criterion` is deprecated. It is the same as `"squared_error"`.'
        warn(message, FutureWarning)
    bins = getattr(forest, "max_bins", None)
    return Settings(
        criterion=CRITERION_ALIASES.get(forest.criterion, forest.criterion),
        max_features=feature_count(forest.max_features, blank.schema.n_features),
        max_depth=forest.max_depth and int(forest.max_depth),
        min_split=row_count(forest.min_samples_split, n_rows),
        min_leaf=row_count(forest.min_samples_leaf, n_rows),
        min_weight_share=forest.min_weight_fraction_leaf,
        min_decrease=forest.min_impurity_decrease,
        max_leaves=forest.max_leaf_nodes and int(forest.max_leaf_nodes),
        ccp_alpha=forest.ccp_alpha,
        max_bins=Settings.max_bins if bins == "auto" else bins and int(bins),
        quick=bins == "auto",
        random_cuts=random_cuts,
        directions=_directions(forest.monotonic_cst, blank),
        balance_bags=forest.bootstrap and getattr(forest, "class_weight", None) == "balanced_subsample",
    )


def count_units(n_rows: int, groups: np.ndarray | None) -> int:
    """How many things a bag is drawn from: rows, or whole groups."""
    return n_rows if groups is None else int(groups.max()) + 1


def sampling_of(forest: Any, n_rows: int, chances: np.ndarray | None, groups: np.ndarray | None) -> Sampling:
    """The bags that scikit-learn's parameters ask for."""
    if not forest.bootstrap:
        if forest.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. "
                "Either switch to `bootstrap=True` or set `max_sample=None`."
            )
        if forest.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        return Sampling(n_rows)
    n_units = count_units(n_rows, groups)
    draws = forest.max_samples or n_units
    if not isinstance(draws, Integral):
        draws = max(int(draws * (n_units if chances is None else chances.sum())), 1)
        if draws < max(10, n_units ** (1 / 3)):
            message = f"max_samples={forest.max_samples} results in a low number ({draws})"
            warn(f"{message} of bootstrap samples. Pass an int to be sure of the number.")
    if int(draws) >= 2**31:
        raise ValueError(
            f"max_samples asks for {draws:,} rows a tree, and the limit is 2**31 - 1. Pass a smaller int."
        )
    uniform = chances is None or chances.min() == chances.max()
    return Sampling(n_rows, int(draws), chances=None if uniform else chances, groups=groups)
