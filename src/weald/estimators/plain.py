"""A single forest whose trees are averaged: its parameters, its fit, and its trees one by one."""

from collections.abc import Callable, Iterator
from dataclasses import field
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score

from weald.estimators.base import Classifier, Estimator, Regressor
from weald.estimators.parameters import RULES, one_of, sampling_of, settings_of, with_parameters
from weald.estimators.trees import (
    ClassificationTree,
    FittedTree,
    RegressionTree,
    categorical_columns,
    path_matrix,
    trees_of,
    with_trees,
)
from weald.forest.forest import leaves_in_preorder, summarise_trees, trimmed_mean
from weald.forest.settings import Sampling, Settings, draw_bag
from weald.model.model import Model
from weald.training.bagging_recipe import BaggingRecipe
from weald.training.recipe import DataReader, Fit
from weald.warning import warn

# The attributes that `oob_score` adds. They describe one set of trees, and go when those change.
OUT_OF_BAG = ("oob_score_", "oob_prediction_", "oob_decision_function_", "held_out_")


@with_parameters
class PlainForest(Estimator):
    """The parameters are scikit-learn's. A subclass fixes one by `field(init=False)`."""

    n_estimators: int = field(default=100, kw_only=False)
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = 1.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: bool | Callable[..., float] = False
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0
    warm_start: bool = False
    ccp_alpha: float = 0.0
    max_samples: float | None = None
    monotonic_cst: Any = None
    categorical_features: Any = None

    _random_cuts: ClassVar[bool] = False
    _fits_one_target: ClassVar[bool] = False
    _tree_class: ClassVar[type[FittedTree]]
    _oob_name: ClassVar[str]
    _one_tree: ClassVar[dict[str, Any]] = {
        "n_estimators": 1,
        "bootstrap": False,
        "max_samples": None,
        "class_weight": None,
        "oob_score": False,
        "warm_start": False,
    }

    def recipe(self) -> BaggingRecipe:
        options = self._checked_options()
        earlier = vars(self).get("model_") if self.warm_start else None
        reader = DataReader(
            self.task_type,
            self.categorical_features,
            counts=self.criterion == "poisson",
            fits_one_target=type(self).__name__ if self._fits_one_target else None,
            schema=earlier.schema if earlier else None,
        )
        return BaggingRecipe(
            **options,
            reader=reader,
            n_trees=self.n_estimators,
            settings_for=self._settings,
            sampling_for=self._sampling,
            draws_by_weight=self.bootstrap,
            scores_out_of_bag=bool(self.oob_score),
            earlier=earlier,
        )

    def _settings(self, blank: Model, n_rows: int) -> Settings:
        return settings_of(self, blank, n_rows, self._random_cuts)

    def _sampling(self, n_rows: int, chances: np.ndarray | None, groups: np.ndarray | None) -> Sampling:
        return sampling_of(self, n_rows, chances, groups)

    def adopt(self, fit: Fit) -> Self:
        attributes = self._out_of_bag_attributes(fit) if self.oob_score else {}
        attributes |= {"held_out_": fit.held_out} if fit.held_out else {}
        for name in OUT_OF_BAG:
            self.__dict__.pop(name, None)
        self.__dict__.update(attributes, model_=fit.model)
        return self

    def _out_of_bag_attributes(self, fit: Fit) -> dict[str, Any]:
        """A row that every tree saw is NaN, and is left out of the score."""
        model, held_out = fit.model, fit.held_out
        assert held_out
        attributes = {"oob_score_": self.held_out_score(fit)}
        if model.fingerprint is None:  # The rows were too many for one machine.
            return attributes
        if n_unscored := model.fingerprint.n_rows - len(held_out.rows):
            warn(
                f"Some inputs do not have OOB scores: every tree saw {n_unscored} rows. "
                "They are left out of oob_score_. Grow more trees to score all.",
            )
        scores = np.full((model.fingerprint.n_rows, model.task.width), np.nan)
        scores[held_out.rows] = held_out.scores
        return attributes | {self._oob_name: _stacked_estimates(model, scores)}

    def held_out_score(self, fit: Fit) -> float:
        """R² or accuracy, unless `oob_score` is a function."""
        raise NotImplementedError

    def predict_trees(self, X: Any) -> np.ndarray:
        """Each tree's own prediction, as (rows, trees), with a last axis if there are several outputs."""
        model = self._model
        return model.task.predict(
            model.with_bias(model.forest.predict_trees(model.schema.encode(X), self.n_jobs))
        )

    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf that each row reaches in each tree: (rows, trees)."""
        model = self._model
        return leaves_in_preorder(model.forest, model.schema.encode(X), self.n_jobs)

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """A sparse matrix marking the nodes that each row passes, and the column where each tree starts."""
        return path_matrix(self._model, X, self.n_jobs)

    @property
    def estimators_(self) -> list[FittedTree]:
        """The trees. Assigning a list of trees replaces them."""
        return trees_of(self._model, lambda: self.estimator)

    @estimators_.setter
    def estimators_(self, trees: list[FittedTree]) -> None:
        self.model_ = with_trees(self._model, trees)
        for name in OUT_OF_BAG:
            self.__dict__.pop(name, None)

    def __len__(self) -> int:
        return self._model.n_trees

    def __bool__(self) -> bool:
        return True  # Otherwise Python would ask for the length, which an unfitted forest lacks.

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[FittedTree]:
        return iter(self.estimators_)

    @property
    def estimator(self) -> FittedTree:
        """An unfitted tree with this forest's parameters, which grows on all the rows that it is given."""
        changes = {name: value for name, value in self._one_tree.items() if name in vars(self)}
        return self._tree_class(clone(self).set_params(**changes))

    @property
    def estimator_(self) -> FittedTree:
        """`estimator`, once the forest is fitted."""
        if not self.__sklearn_is_fitted__():
            raise AttributeError("estimator_ is only there once the forest is fitted.")
        return self.estimator

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """Which columns are categories. None if there is none."""
        return categorical_columns(self._model.schema)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree was grown on, ascending, with repeats."""
        if not (sampling := getattr(self._model.terms[0], "sampling", None)):
            raise AttributeError(
                "estimators_samples_ is known only if all the trees were grown on the same rows, "
                "and not for converted or merged forests."
            )
        bag, rows = sampling.new_bag(), np.arange(sampling.n_rows, dtype=np.int32)
        return [np.repeat(rows, draw_bag(bag, tree.seed)) for tree in self._model.forest.trees]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = not self._fits_one_target
        return tags


class PlainRegressor(Regressor, PlainForest):
    rules = RULES | {"criterion": (one_of("squared_error", "absolute_error", "poisson", "friedman_mse"),)}
    _tree_class, _oob_name = RegressionTree, "oob_prediction_"

    def held_out_score(self, fit: Fit) -> float:
        return _score(self.oob_score if callable(self.oob_score) else r2_score, fit, lambda numbers: numbers)

    def predict(self, X: Any, *, trim: float = 0.0) -> np.ndarray:
        """The trees' mean for each row, with a column for each output if there are several.

        `trim` is the share of the trees to leave out at each end, rounded down: with 0.1 and 20 trees, a
        row's two lowest and two highest predictions.
        """
        if not (isinstance(trim, Real) and 0 <= trim < 0.5):
            raise ValueError(f"trim must be a number of at least 0 and below 0.5. Got {trim!r} instead.")
        if not trim:
            return super().predict(X)
        means = self._across_trees(X, lambda votes: trimmed_mean(votes, trim))
        return self._model.task.predict(self._model.with_bias(means))

    def predict_std(self, X: Any) -> np.ndarray:
        """The standard deviation of the trees' predictions for each row, in the target's units.

        It shows where the trees disagree. For a range that holds the true value, use `predict_interval`.
        """
        task = self._model.task
        return task.squeeze(self._across_trees(X, lambda votes: task.link(votes).std(axis=-1)))

    def _across_trees(self, X: Any, statistic: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return summarise_trees(self._model.forest, self._model.schema.encode(X), statistic, self.n_jobs)


@with_parameters
class PlainClassifier(Classifier, PlainForest):
    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None

    rules = RULES | {"criterion": (one_of("gini", "entropy", "log_loss"),)}
    _tree_class, _oob_name = ClassificationTree, "oob_decision_function_"

    def _settings(self, blank: Any, n_rows: int) -> Settings:
        if self.oob_score and len(blank.task.names) > 1 and set(blank.task.n_classes) != {2}:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several outputs, "
                "each must have two classes. Set oob_score=False."
            )
        return super()._settings(blank, n_rows)

    def held_out_score(self, fit: Any) -> float:
        sampling = fit.model.terms[0].sampling
        for classes, indices in zip(fit.model.task.classes, fit.truth.T, strict=True):
            unscored = classes[np.bincount(indices, minlength=len(classes)) == 0].tolist()
            if unscored and sampling and sampling.chances is not None:
                raise ValueError(
                    f"No row of class {unscored[0]!r} is ever out of bag, because rows are drawn in "
                    "proportion to their weights, so an out-of-bag score would mislead. Use "
                    "class_weight='balanced_subsample', a smaller max_samples, or cross-validation."
                )
        metric = self.oob_score if callable(self.oob_score) else accuracy_score
        return _score(metric, fit, lambda shares: shares.argmax(axis=1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _stacked_estimates(model: Model, scores: np.ndarray) -> np.ndarray:
    """With a last axis for the targets, if there are several."""
    estimates = model.task.estimates(scores)
    return np.stack(estimates, axis=-1) if len(estimates) > 1 else estimates[0]


def _score(metric: Callable[..., float], fit: Any, decide: Callable[[np.ndarray], np.ndarray]) -> float:
    guesses = decide(_stacked_estimates(fit.model, fit.held_out.scores))
    return metric(fit.truth.reshape(guesses.shape), guesses) if len(guesses) else np.nan
