"""Forests that choose their own settings."""

from typing import Any, Self

import numpy as np

from weald.estimators.base import Classifier, Estimator, Regressor
from weald.estimators.parameters import DICT, NONE, RULES, number, one_of, with_parameters
from weald.tables.features import Features, shape_of
from weald.training.auto.auto_recipe import AutoRecipe
from weald.training.recipe import DataReader, Fit
from weald.warning import warn
from weald.wording import far_in_words

_STRAY_SHARE = 0.002  # Of the rows. A long tail alone puts so many far outside the training range.


@with_parameters
class AutoForest(Estimator):
    time_limit: float | None = None
    max_size_mb: float | None = 20
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0
    categorical_features: Any = None

    rules = RULES | {
        "time_limit": (number(0), NONE),
        "max_size_mb": (number(0.1), NONE),
        "class_weight": (one_of("balanced"), DICT, NONE),
    }

    def recipe(self) -> AutoRecipe:
        log_target, name = getattr(self, "log_target", False), type(self).__name__
        reader = DataReader(self.task_type, self.categorical_features, log_target, fits_one_target=name)
        return AutoRecipe(
            **self._checked_options(), reader=reader, time_limit=self.time_limit, max_size_mb=self.max_size_mb
        )

    def adopt(self, fit: Fit) -> Self:
        self.__dict__.update(model_=fit.model, held_out_=fit.held_out)
        return self

    def _features(self, X: Any) -> Features:
        features = super()._features(X)
        n_rows, by_column = self._model.far_values(features)
        if n_rows > _STRAY_SHARE * shape_of(features)[0]:
            warn(far_in_words(n_rows, by_column))
        return features


@with_parameters
class AutoForestRegressor(Regressor, AutoForest):
    """A blend of forests, and perhaps a linear term, each kept only if it lowers the held-out error.

    `time_limit` is in seconds. Without one, a seed always gives the same model. After fitting, `held_out_`
    has honest predictions for the training rows, and `summary()` says what was tried and chosen.
    `max_size_mb` limits the saved file, and None lifts the limit.
    `verbose=1` shows a progress bar. `log_target` fits log(y), or log(1 + y) if y has zeros, and predicts
    typical values in the target's own units.
    """

    log_target: bool = False


@with_parameters
class AutoForestClassifier(Classifier, AutoForest):
    """The same for classes, with calibrated probabilities. See `AutoForestRegressor`.

    With `class_weight`, the probabilities are calibrated for the weighted classes.
    """

    class_weight: Any = None
