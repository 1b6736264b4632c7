"""The four forests of scikit-learn, with its parameters and defaults, and Meinshausen's quantile forest."""

from dataclasses import field, replace
from typing import Any

import numpy as np

from weald.estimators.parameters import with_parameters
from weald.estimators.plain import PlainClassifier, PlainRegressor
from weald.training.bagging_recipe import BaggingRecipe


@with_parameters
class RandomForestRegressor(PlainRegressor):
    """The mean of regression trees, each grown on a bootstrap sample.

    Parameters are those of scikit-learn's class of this name, except that `n_jobs=None` uses every core
    and text columns need no `categorical_features`. In addition, `max_bins` sets the search for cuts. None
    tries all. A number is the most that a node tries in a column with more distinct values than that, before
    the winner is refined. "auto" is 256, or a quicker search where bagged trees are grown to full depth.
    """

    max_bins: int | str | None = "auto"


@with_parameters
class RandomForestClassifier(PlainClassifier):
    """The mean class shares of trees grown on bootstrap samples. See `RandomForestRegressor`."""

    max_bins: int | str | None = "auto"


@with_parameters
class ExtraTreesRegressor(PlainRegressor):
    """The mean of regression trees whose nodes try one random cut in each column that they draw."""

    bootstrap: bool = False

    _random_cuts = True


@with_parameters
class ExtraTreesClassifier(PlainClassifier):
    """The mean class shares of trees whose nodes try one random cut in each column that they draw."""

    bootstrap: bool = False

    _random_cuts = True


@with_parameters
class QuantileForestRegressor(PlainRegressor):
    """A random forest that keeps the training targets in its leaves, and so predicts any quantile.

    Parameters are those of `RandomForestRegressor`. Leaves are larger by default, since a quantile in the
    tail needs many rows. `predict` gives the mean, and there can be only one target.
    """

    min_samples_leaf: float = 5
    max_bins: int | str | None = "auto"
    warm_start: bool = field(default=False, init=False)
    monotonic_cst: Any = field(default=None, init=False)  # It would bind the means, and not the quantiles.

    _fits_one_target = True

    def recipe(self) -> BaggingRecipe:
        return replace(super().recipe(), keeps_leaf_rows=True)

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


COUNTERPARTS = RandomForestRegressor, RandomForestClassifier, ExtraTreesRegressor, ExtraTreesClassifier
