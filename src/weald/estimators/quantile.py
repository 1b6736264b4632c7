"""Meinshausen's quantile regression forest."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from weald.estimators.plain import PlainRegressor
from weald.forest.leaf_rows import place_rows
from weald.forest.settings import Targets
from weald.model.model import Model
from weald.model.outputs import Outputs
from weald.tables.features import Features


class QuantileForestRegressor(PlainRegressor):
    """A random forest that keeps the training targets in its leaves, and so predicts any quantile.

    Parameters are those of `RandomForestRegressor`. Leaves are larger by default, since a quantile in the
    tail needs many rows. `predict` gives the mean, and there can be only one target.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 5,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        categorical_features: Any = None,
        max_bins: int | None = 256,
    ) -> None:
        self._keep(locals())

    monotonic_cst = None  # It would bind the means, and not the quantiles.

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Quantiles of each row's target: (rows, quantiles), or (rows,) if `quantiles` is one number.

        Each tree shares one vote among the training rows in the row's leaf, in proportion to their sample
        weights. A quantile is the least training target at which the votes add up to that share.
        """
        model, shares = self._model, np.asarray(quantiles)
        are_numbers = shares.dtype.kind in "fiu" and shares.ndim <= 1 and shares.size
        if not (are_numbers and ((shares >= 0) & (shares <= 1)).all()):
            raise ValueError(
                f"quantiles must be one or more numbers from 0 to 1, such as [0.05, 0.95], "
                f"but is {quantiles!r}."
            )
        found = model.quantiles(model.schema.encode(X), shares.astype(np.float64).ravel(), self.n_jobs)
        return found if shares.ndim else found[:, 0]

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Outputs, Targets]:
        outputs, targets = super()._read_targets(y, n_rows)
        if len(outputs.names) > 1:
            raise ValueError(
                f"{type(self).__name__} fits one target, but y has {len(outputs.names)} columns. "
                "Fit a model for each."
            )
        return outputs, targets

    def _complete(self, model: Model, features: Features, targets: Targets) -> Model:
        return replace(model, leaf_rows=place_rows(model.forests[0], features, targets, self.n_jobs))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
