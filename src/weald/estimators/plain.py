"""Fitting one forest, and what only such a forest can do."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score

from weald.estimators.base import Classifier, Estimator, FitOptions, Regressor
from weald.estimators.parameters import FORMS, one_of, root_seed, same_bags, sampling_of, settings_of
from weald.estimators.structure import path_matrix
from weald.estimators.targets import (
    check_counts,
    read_labels,
    read_numbers,
    read_weights,
    take_logs,
    with_class_weights,
)
from weald.estimators.trees import FittedTree, trees_of, with_trees
from weald.forest.forest import Forest
from weald.forest.growth import grow_trees
from weald.forest.paths import leaves_in_preorder
from weald.forest.ranks import rank_table
from weald.forest.settings import Sampling, Settings, Targets, draw_bag, tree_seeds
from weald.forest.threads import thread_count
from weald.forest.tree import Tree
from weald.model.model import Model
from weald.model.outputs import Identity, Link, Outputs
from weald.progress import progress_bar
from weald.tables.features import Features, shape_of
from weald.tables.schema import Schema

OUT_OF_BAG = ("oob_score_", "oob_prediction_", "oob_decision_function_")


class PlainForest(Estimator):
    _random_cuts: ClassVar[bool] = False
    n_estimators: int
    oob_score: Any
    random_state: Any
    verbose: int
    categorical_features: Any
    bootstrap: bool
    class_weight: Any

    def _fit(self, options: FitOptions, X: Any, y: Any, sample_weight: Any) -> None:
        earlier = self.model_ if getattr(self, "warm_start", False) and hasattr(self, "model_") else None
        schema, features = (
            (earlier.schema, earlier.schema.encode(X))
            if earlier
            else Schema.learn(X, self.categorical_features)
        )
        n_rows = shape_of(features)[0]
        outputs, observed = self._read_targets(y, n_rows)
        link: Link
        link, targets = take_logs(observed) if options.log_target else (Identity(), observed)
        settings = self._settings(schema, targets)
        weights = read_weights(sample_weight, n_rows)
        if outputs.classes and not settings.balance_bags:
            weights = with_class_weights(self.class_weight, outputs, targets, weights)
        if settings.criterion == "poisson":
            check_counts(targets)
        sampling, weights = self._sampling(n_rows, weights, options)

        trees = self._trees_to_keep(earlier, outputs, settings) if earlier else []
        n_untraced = 0 if same_bags(vars(self).get("_sampling_used"), sampling) else len(trees)
        seeds = tree_seeds(root_seed(self.random_state), self.n_estimators)[len(trees) :]
        if len(seeds):
            trees += self._grow(
                features, schema, replace(targets, weights=weights), settings, sampling, seeds
            )
        forest = Forest(trees, schema.level_counts, settings.criterion, len(outputs.names))
        model = Model(schema, outputs, (forest,), link=link)
        out_of_bag = {}
        if self.oob_score:
            out_of_bag = self._out_of_bag(_without_first(model, n_untraced), features, observed, sampling)

        # Nothing is changed until all has worked, so a failed or interrupted fit loses no model.
        for name in OUT_OF_BAG:
            self.__dict__.pop(name, None)
        self.__dict__.update(out_of_bag, model_=model, _sampling_used=None if n_untraced else sampling)

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Outputs, Targets]:
        raise NotImplementedError

    def _settings(self, schema: Schema, targets: Targets) -> Settings:
        return settings_of(self, schema, targets, self._random_cuts)

    def _sampling(self, n_rows: int, weights: Any, options: FitOptions) -> tuple[Sampling, np.ndarray | None]:
        """How rows are drawn, and the weights left for the sums: scikit-learn's bootstrap leaves none."""
        chances = weights if self.bootstrap and not options.weigh_sums else None
        return sampling_of(self, n_rows, chances, options.groups), weights if chances is None else None

    def _trees_to_keep(self, earlier: Model, outputs: Outputs, settings: Settings) -> list[Tree]:
        forest, classes = earlier.forests[0], earlier.outputs.classes
        if self.n_estimators < len(forest.trees):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(forest.trees)} when warm_start==True"
            )
        same_outputs = len(outputs.names) == forest.n_outputs and all(
            map(np.array_equal, outputs.classes, classes)
        )
        if not same_outputs or settings.criterion != forest.criterion:
            raise ValueError("warm_start needs the criterion, outputs and classes of the earlier fit.")
        if self.n_estimators == len(forest.trees):
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=5
            )
        if isinstance(getattr(self, "class_weight", None), str):
            warnings.warn(
                "With warm_start, the class_weight presets balance the latest rows alone. If those differ "
                "from the earlier ones, pass the weights of the whole data as a dict.",
                stacklevel=5,
            )
        return list(forest.trees)

    def _grow(
        self,
        features: Features,
        schema: Schema,
        targets: Targets,
        settings: Settings,
        sampling: Sampling,
        seeds: np.ndarray,
    ) -> list[Tree]:
        threads = thread_count(self.n_jobs)
        table = rank_table(features, schema.level_counts, threads)
        with progress_bar("Growing trees", len(seeds), shown=bool(self.verbose)) as advance:
            return grow_trees(table, targets, settings, sampling, seeds, threads, advance)

    def _out_of_bag(
        self, model: Model, features: Features, observed: Targets, sampling: Sampling
    ) -> dict[str, Any]:
        """The `oob_` attributes. A row that every tree saw is NaN, and is left out of the score."""
        linked = model.link(model.forests[0].predict_out_of_bag(features, sampling, self.n_jobs))
        scored = ~np.isnan(linked[:, 0])
        if sampling.chances is not None:
            _require_every_class(model.outputs, observed, scored)
        if not scored.all():
            message = f"Some inputs do not have OOB scores: every tree saw {(~scored).sum()} rows."
            warnings.warn(
                f"{message} They are left out of oob_score_. Grow more trees to score all.", stacklevel=5
            )
        truth = observed.values.T[scored]
        if model.outputs.classes:
            name, metric, predictions = (
                "oob_decision_function_",
                accuracy_score,
                _stacked_shares(model.outputs, linked),
            )
            guesses = predictions[scored].argmax(axis=1)
        else:
            name, metric, predictions = "oob_prediction_", r2_score, model.outputs.decide(linked)
            guesses = predictions[scored]
        metric = self.oob_score if callable(self.oob_score) else metric
        score = metric(truth.reshape(guesses.shape), guesses) if scored.any() else np.nan
        return {name: predictions, "oob_score_": score}

    def predict_trees(self, X: Any) -> np.ndarray:
        """Each tree's own prediction, as (rows, trees), with a last axis if there are several outputs."""
        model = self._model
        return model.outputs.decide(
            model.link(model.forests[0].predict_trees(model.schema.encode(X), self.n_jobs))
        )

    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf that each row reaches in each tree: (rows, trees)."""
        model = self._model
        return leaves_in_preorder(model.forests[0], model.schema.encode(X), self.n_jobs)

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """A sparse matrix marking the nodes that each row passes, and the column where each tree starts."""
        forest = self._model.forests[0]
        paths = [
            path_matrix(ends, forest.outline(index).rights) for index, ends in enumerate(self.apply(X).T)
        ]
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    @property
    def estimators_(self) -> list[FittedTree]:
        """The trees. Assigning a list of trees replaces them."""
        return trees_of(self._model)

    @estimators_.setter
    def estimators_(self, trees: list[FittedTree]) -> None:
        own = {id(tree.nodes) for tree in self._model.forests[0].trees}
        self.model_ = with_trees(self._model, trees)
        all_own = all(id(tree.nodes) in own for tree in self.model_.forests[0].trees)
        for name in OUT_OF_BAG if all_own else (*OUT_OF_BAG, "_sampling_used"):
            self.__dict__.pop(name, None)

    def __len__(self) -> int:
        return len(self._model.forests[0].trees)

    def __bool__(self) -> bool:
        return True  # Otherwise Python would ask for the length, which an unfitted forest lacks.

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[FittedTree]:
        return iter(self.estimators_)

    @property
    def estimator_(self) -> Self:
        """An unfitted forest that grows one tree like these, on all the rows that it is given."""
        if not self.__sklearn_is_fitted__():
            raise AttributeError("estimator_ is only there once the forest is fitted.")
        single = {"n_estimators": 1, "bootstrap": False, "max_samples": None, "oob_score": False}
        return clone(self).set_params(**{name: single[name] for name in single.keys() & self.get_params()})

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """Which columns are categories. None if there is none."""
        schema = self._model.schema
        categorical = np.bincount(schema.sources, schema.level_counts) > 0
        return categorical if categorical.any() else None

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree was grown on, ascending, with repeats."""
        trees, sampling = self._model.forests[0].trees, vars(self).get("_sampling_used")
        if sampling is None:
            raise AttributeError(
                "estimators_samples_ is known only if this estimator grew all its trees on the same rows, "
                "and not once they are loaded, converted or merged."
            )
        bag, rows = sampling.new_bag(), np.arange(sampling.n_rows, dtype=np.int32)
        return [np.repeat(rows, draw_bag(bag, tree.seed)) for tree in trees]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class PlainRegressor(Regressor, PlainForest):
    _forms = FORMS | {"criterion": (one_of("squared_error", "absolute_error", "poisson", "friedman_mse"),)}

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Outputs, Targets]:
        return read_numbers(y, n_rows)


class PlainClassifier(Classifier, PlainForest):
    _forms = FORMS | {"criterion": (one_of("gini", "entropy", "log_loss"),)}

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Outputs, Targets]:
        outputs, targets = read_labels(y, n_rows)
        if self.oob_score and len(outputs.classes) > 1 and set(outputs.n_classes) != {2}:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several outputs, "
                "each must have two classes. Set oob_score=False."
            )
        return outputs, targets

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _without_first(model: Model, n_trees: int) -> Model:
    """Leaves out the trees whose bags cannot be drawn again: they would score rows that they saw."""
    if not n_trees:
        return model
    forest = model.forests[0]
    problem = f"The first {n_trees} trees were grown on other rows, or elsewhere, so"
    if n_trees == len(forest.trees):
        raise ValueError(f"{problem} no row is known to be out of bag. Add trees, or set oob_score=False.")
    warnings.warn(f"{problem} the out-of-bag figures describe the new trees alone.", stacklevel=5)
    return replace(model, forests=(forest.with_trees(forest.trees[n_trees:]),))


def _stacked_shares(outputs: Outputs, linked: np.ndarray) -> np.ndarray:
    shares = outputs.probabilities(linked)
    return shares[0] if len(shares) == 1 else np.stack(shares, axis=-1)


def _require_every_class(outputs: Outputs, observed: Targets, scored: np.ndarray) -> None:
    for classes, indices in zip(outputs.classes, observed.values, strict=False):
        unscored = classes[np.bincount(indices[scored], minlength=len(classes)) == 0].tolist()
        if unscored:
            raise ValueError(
                f"No row of class {unscored[0]!r} is ever out of bag, because rows are drawn in proportion "
                "to their weights, so an out-of-bag score would mislead. Use "
                "class_weight='balanced_subsample', a smaller max_samples, or cross-validation."
            )
