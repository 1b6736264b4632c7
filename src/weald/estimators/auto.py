"""Forests that choose their own settings."""

from typing import Any, Self

import numpy as np

from weald.estimators.base import Classifier, Estimator, Regressor
from weald.estimators.parameters import DICT, NONE, RULES, number, one_of, with_parameters
from weald.training.auto.auto_recipe import AutoRecipe
from weald.training.recipe import DataReader, Fit


@with_parameters
class AutoForest(Estimator):
    time_limit: float | None = None
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0
    categorical_features: Any = None

    rules = RULES | {"time_limit": (number(0), NONE), "class_weight": (one_of("balanced"), DICT, NONE)}

    def recipe(self) -> AutoRecipe:
        reader = DataReader(self.task_type, self.categorical_features, fits_one_target=type(self).__name__)
        return AutoRecipe(**self._checked_options(), reader=reader, time_limit=self.time_limit)

    def adopt(self, fit: Fit) -> Self:
        self.__dict__.update(model_=fit.model, held_out_=fit.held_out)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None) -> Self:
        """Search for a good blend of forests.

        `groups` names each row's group, and groups are then held out whole. `time` holds each row's date
        or any rising number: the search is then judged on the latest rows, and its choice refitted on all.
        """
        recipe = self.recipe()
        return self.adopt(recipe.fit(*recipe.reader.read(X, y, sample_weight, groups, time)))

    def summary(self) -> str:
        """What the search tried, what it chose, and the error to expect."""
        return self._model.record.search or ""


class AutoForestRegressor(Regressor, AutoForest):
    """A blend of forests, and perhaps a linear term, each kept only if it lowers the held-out error.

    `time_limit` is in seconds. Without one, a seed always gives the same model. After fitting, `held_out_`
    has honest predictions for the training rows, and `summary()` says what was tried and chosen.
    `verbose=1` shows a progress bar.
    """


@with_parameters
class AutoForestClassifier(Classifier, AutoForest):
    """The same for classes, with calibrated probabilities. See `AutoForestRegressor`.

    With `class_weight`, the probabilities are calibrated for the weighted classes.
    """

    class_weight: Any = None
