"""A forest whose trees each see a few columns and some of the rows."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from weald.estimators.base import FitOptions
from weald.estimators.parameters import FORMS, FRACTION, count_units, feature_count, row_count, whole
from weald.estimators.plain import PlainRegressor
from weald.forest.settings import Sampling, Settings, Targets
from weald.tables.schema import Schema


class SubspaceForestRegressor(PlainRegressor):
    """The method of the OpenSourc.ES post "Random Forest Regression from scratch" (2019), for teaching.

    Each tree sees `max_samples` of the rows and `features_per_tree` features, both drawn without
    replacement. A node draws `max_features` of those, and draws on if none can split. In each it tries
    `n_cuts` evenly spaced cuts, and keeps the one with the least sum of the two sides' sample standard
    deviations. A tree whose root cannot split is drawn again, up to `max_attempts` times in all.
    The other parameters are those of `RandomForestRegressor`. It fits one target.
    """

    _forms = FORMS | {
        "max_samples": (whole(1), FRACTION),
        "features_per_tree": FORMS["max_features"],
        "n_cuts": (whole(1, 10**6),),
        "max_attempts": (whole(1, 10**6),),
    }
    _one_tree = PlainRegressor._one_tree | {"max_samples": 1.0}
    max_samples: float
    features_per_tree: float | str | None
    max_features: float | str | None
    n_cuts: int
    max_attempts: int
    max_depth: int | None
    min_samples_leaf: float

    def __init__(
        self,
        n_estimators: int = 20,
        *,
        max_samples: float = 0.5,
        features_per_tree: float | str | None = 5,
        max_features: float | str | None = 1,
        n_cuts: int = 200,
        max_attempts: int = 100,
        max_depth: int | None = None,
        min_samples_leaf: float = 1,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        categorical_features: Any = None,
    ) -> None:
        self._keep(locals())

    def _settings(self, schema: Schema, targets: Targets) -> Settings:
        n_outputs, n_rows = targets.values.shape
        if n_outputs > 1:
            raise ValueError(
                f"A subspace forest fits one target, but y has {n_outputs} columns. Fit a forest for each."
            )
        tree_features = min(feature_count(self.features_per_tree, schema.n_features), schema.n_features)
        return Settings(
            criterion="deviations",
            tree_features=tree_features,
            max_features=feature_count(self.max_features, tree_features),
            grid_cuts=int(self.n_cuts),
            attempts=int(self.max_attempts),
            max_depth=self.max_depth and int(self.max_depth),
            min_leaf=row_count(self.min_samples_leaf, n_rows),
            max_bins=None,
        )

    def _sampling(self, n_rows: int, weights: Any, options: FitOptions) -> tuple[Sampling, np.ndarray | None]:
        n_units, wanted = count_units(n_rows, options.groups), self.max_samples
        draws = int(wanted) if isinstance(wanted, Integral) else max(int(wanted * n_units), 1)
        if draws > n_units:
            raise ValueError(
                f"max_samples={draws:,} cannot be drawn from {n_units:,} without replacement. "
                "Pass a smaller int, or a share such as 0.5."
            )
        if draws == n_units and self.oob_score:
            raise ValueError("Every tree would see every row, so none is out of bag. Lower max_samples.")
        return Sampling(n_rows, draws, replace=False, groups=options.groups), weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
