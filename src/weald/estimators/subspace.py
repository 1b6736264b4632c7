"""A forest whose trees each see a few columns and some of the rows."""

from dataclasses import field, replace
from numbers import Integral
from typing import Any

import numpy as np

from weald.estimators.parameters import FRACTION, RULES, count_units, feature_count, whole, with_parameters
from weald.estimators.plain import PlainRegressor
from weald.forest.settings import Sampling, Settings
from weald.model.model import Model


@with_parameters
class SubspaceForestRegressor(PlainRegressor):
    """The method of the OpenSourc.ES post "Random Forest Regression from scratch" (2019), for teaching.

    Each tree sees `max_samples` of the rows and `features_per_tree` features, both drawn without
    replacement. A node draws `max_features` of those, and draws on if none can split. In each it tries
    `n_cuts` evenly spaced cuts, and keeps the one with the least sum of the two sides' sample standard
    deviations. A tree whose root cannot split is drawn again, up to `max_attempts` times in all.
    The other parameters are those of `RandomForestRegressor`. It fits one target.
    """

    n_estimators: int = field(default=20, kw_only=False)
    max_samples: float = 0.5
    max_features: float | str | None = 1
    features_per_tree: float | str | None = 5
    n_cuts: int = 200
    max_attempts: int = 100
    criterion: str = field(default="deviations", init=False)
    min_samples_split: float = field(default=2, init=False)
    min_weight_fraction_leaf: float = field(default=0.0, init=False)
    max_leaf_nodes: int | None = field(default=None, init=False)
    min_impurity_decrease: float = field(default=0.0, init=False)
    bootstrap: bool = field(default=False, init=False)
    warm_start: bool = field(default=False, init=False)
    ccp_alpha: float = field(default=0.0, init=False)
    monotonic_cst: Any = field(default=None, init=False)

    rules = RULES | {
        "max_samples": (whole(1), FRACTION),
        "features_per_tree": RULES["max_features"],
        "n_cuts": (whole(1, 10**6),),
        "max_attempts": (whole(1, 10**6),),
    }
    _one_tree = PlainRegressor._one_tree | {"max_samples": 1.0}
    _fits_one_target = True

    def _settings(self, blank: Model, n_rows: int) -> Settings:
        n_features = blank.schema.n_features
        tree_features = min(feature_count(self.features_per_tree, n_features), n_features)
        return replace(
            super()._settings(blank, n_rows),
            tree_features=tree_features,
            max_features=feature_count(self.max_features, tree_features),
            grid_cuts=int(self.n_cuts),
            attempts=int(self.max_attempts),
        )

    def _sampling(self, n_rows: int, chances: np.ndarray | None, groups: np.ndarray | None) -> Sampling:
        n_units, wanted = count_units(n_rows, groups), self.max_samples
        draws = int(wanted) if isinstance(wanted, Integral) else max(int(wanted * n_units), 1)
        if draws > n_units:
            raise ValueError(
                f"max_samples={draws:,} cannot be drawn from {n_units:,} without replacement. "
                "Pass a smaller int, or a share such as 0.5."
            )
        if draws == n_units and self.oob_score:
            raise ValueError("Every tree would see every row, so none is out of bag. Lower max_samples.")
        return Sampling(n_rows, draws, replace=False, groups=groups)
