"""Fitting one forest, whose trees are averaged."""

from dataclasses import fields, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from weald.estimators.base import Classifier, FitOptions, Regressor
from weald.estimators.ensemble import Ensemble
from weald.estimators.job import Job
from weald.estimators.out_of_bag import OUT_OF_BAG, attributes_of, score_unseen
from weald.estimators.parameters import FORMS, check_columns, one_of, root_seed, sampling_of, settings_of
from weald.estimators.targets import (
    check_counts,
    read_labels,
    read_numbers,
    read_weights,
    take_logs,
    with_class_weights,
)
from weald.estimators.warning import warn
from weald.forest.forest import Forest, summarise_trees, trimmed_mean
from weald.forest.settings import Sampling, Settings, Targets, tree_seeds
from weald.forest.tree import Tree
from weald.model.conformal import calibrate
from weald.model.held_out import HeldOut
from weald.model.lineage import Lineage
from weald.model.model import Model
from weald.model.outputs import Identity, Link, Outputs
from weald.tables.features import Features, shape_of
from weald.tables.schema import Schema


class PlainForest(Ensemble):
    _random_cuts: ClassVar[bool] = False
    n_estimators: int
    oob_score: Any
    random_state: Any
    verbose: int
    categorical_features: Any
    bootstrap: bool
    class_weight: Any
    held_out_: HeldOut

    def _fit(self, options: FitOptions, X: Any, y: Any, sample_weight: Any) -> None:
        """Three steps, which `weald.dask` runs in different processes. Subclasses override their parts."""
        job = self._prepare(options, *self._encode(X), y, sample_weight)
        self._finish(job, job.grow(self.n_jobs, bool(self.verbose)))

    @property
    def _earlier_model(self) -> Model | None:
        """The model that a warm start extends."""
        return vars(self).get("model_") if getattr(self, "warm_start", False) else None

    def _encode(self, X: Any) -> tuple[Schema, Features]:
        if earlier := self._earlier_model:
            return earlier.schema, earlier.schema.encode(X)
        return Schema.learn(X, self.categorical_features)

    def _prepare(
        self, options: FitOptions, schema: Schema, features: Features, y: Any, sample_weight: Any
    ) -> Job:
        check_columns(schema)
        n_rows = shape_of(features)[0]
        outputs, observed = self._read_targets(y, n_rows)
        link: Link
        link, targets = take_logs(observed) if options.log_target else (Identity(), observed)
        settings = self._settings(schema, targets)
        weights = read_weights(sample_weight, n_rows)
        observed = replace(observed, weights=weights)
        if outputs.classes and not settings.balance_bags:
            weights = with_class_weights(self.class_weight, outputs, targets, weights)
        if settings.criterion == "poisson":
            check_counts(targets)
        sampling, weights = self._sampling(n_rows, weights, options)
        if earlier := self._earlier_model:
            self._check_warm_start(earlier, outputs, settings)
        seeds = tree_seeds(root_seed(self.random_state), self.n_estimators)[len(self._kept_trees()) :]
        targets = replace(targets, weights=weights)
        return Job(schema, features, outputs, link, observed, targets, settings, sampling, seeds)

    def _finish(self, job: Job, new_trees: list[Tree]) -> None:
        kept, features, sampling = self._kept_trees(), job.features, job.sampling
        n_untraced = len(kept) if kept and not _grown_alike(self.model_, features, sampling) else 0
        forest = Forest(
            kept + new_trees, job.schema.level_counts, job.settings.criterion, len(job.outputs.names)
        )
        lineage = Lineage.of(features, [forest], [] if n_untraced else [sampling])
        model = Model(job.schema, job.outputs, (forest,), link=job.link, lineage=lineage)
        targets, out_of_bag = replace(job.targets, weights=job.observed.weights), {}
        if self.oob_score:
            held_out = score_unseen(forest, n_untraced, features, sampling, self.n_jobs)
            out_of_bag = attributes_of(model, held_out, job.observed, sampling, self.oob_score)
            model = calibrate(model, held_out, features, targets, groups=sampling.groups, n_jobs=self.n_jobs)
        model = self._complete(model, features, targets)

        # Nothing is changed until all has worked, so a failed or interrupted fit loses no model.
        for name in OUT_OF_BAG:
            self.__dict__.pop(name, None)
        self.__dict__.update(out_of_bag, model_=model)

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Outputs, Targets]:
        raise NotImplementedError

    def _settings(self, schema: Schema, targets: Targets) -> Settings:
        return settings_of(self, schema, targets, self._random_cuts)

    def _sampling(self, n_rows: int, weights: Any, options: FitOptions) -> tuple[Sampling, np.ndarray | None]:
        """How rows are drawn, and the weights left for the sums: scikit-learn's bootstrap leaves none."""
        chances = weights if self.bootstrap and not options.weigh_sums else None
        return sampling_of(self, n_rows, chances, options.groups), weights if chances is None else None

    def _kept_trees(self) -> list[Tree]:
        earlier = self._earlier_model
        return earlier.forests[0].trees if earlier else []

    def _check_warm_start(self, earlier: Model, outputs: Outputs, settings: Settings) -> None:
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
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        if isinstance(getattr(self, "class_weight", None), str):
            warn(
                "With warm_start, the class_weight presets balance the latest rows alone. If those differ "
                "from the earlier ones, pass the weights of the whole data as a dict.",
            )

    def _complete(self, model: Model, features: Features, targets: Targets) -> Model:
        """A subclass's chance to add to the model what it needs from the training rows."""
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class PlainRegressor(Regressor, PlainForest):
    _forms = FORMS | {"criterion": (one_of("squared_error", "absolute_error", "poisson", "friedman_mse"),)}

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Outputs, Targets]:
        return read_numbers(y, n_rows)

    def predict(self, X: Any, *, trim: float = 0.0) -> np.ndarray:
        """The trees' mean for each row, with a column for each output if there are several.

        `trim` is the share of the trees to leave out at each end, rounded down: with 0.1 and 20 trees, a
        row's two lowest and two highest predictions.
        """
        if not (isinstance(trim, Real) and 0 <= trim < 0.5):
            raise ValueError(f"trim must be a number of at least 0 and below 0.5. Got {trim!r} instead.")
        if not trim:
            return super().predict(X)
        model = self._model
        means = summarise_trees(
            model.forests[0], model.schema.encode(X), lambda votes: trimmed_mean(votes, trim), self.n_jobs
        )
        return model.outputs.decide(model.link(means))

    def predict_std(self, X: Any) -> np.ndarray:
        """The standard deviation of the trees' predictions for each row, in the target's units.

        It shows where the trees disagree. For a range that holds the true value, use `predict_interval`.
        """
        model = self._model
        spreads = summarise_trees(
            model.forests[0],
            model.schema.encode(X),
            lambda votes: model.link(votes).std(axis=-1),
            self.n_jobs,
        )
        return model.outputs.decide(spreads)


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


def _grown_alike(model: Model, features: Features, sampling: Sampling) -> bool:
    """Whether the model's trees were grown on these rows, in the bags that their seeds would draw now."""
    if not (model.samplings and model.was_fitted_on(features)):
        return False
    names = [field.name for field in fields(sampling)]
    return all(np.array_equal(getattr(model.samplings[0], name), getattr(sampling, name)) for name in names)
