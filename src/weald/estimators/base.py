"""What every fitted estimator can do, whichever way its model was made."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import signature
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from weald.atomic import FilePath
from weald.estimators.parameters import RULES, Rule, check_parameters, parameter_to_json, root_seed
from weald.evaluation.dataset import Dataset
from weald.evaluation.new_rows import evaluate
from weald.evaluation.scoring import HeldOut
from weald.evaluation.tracking import update
from weald.insight.dependence import Dependence, partial_dependence
from weald.insight.error_tables import Evaluation
from weald.insight.explanation import Explanation, explain
from weald.insight.importance import Importance, permutation_importance
from weald.insight.shapley import expected_value
from weald.insight.summary import summary_lines
from weald.model.file import save_model
from weald.model.model import Model
from weald.tables.features import Features, shape_of
from weald.tasks.classification import Classification
from weald.tasks.regression import Regression
from weald.tasks.targets import read_weights
from weald.tasks.task import Task
from weald.training.recipe import Fit, Recipe
from weald.training.whole_fit import fit_whole

if TYPE_CHECKING:
    from weald.report.measuring import Report


class Estimator(BaseEstimator):
    """Holds a fitted `Model` as `model_`. Dask and the command line fit through `recipe` and `adopt`."""

    task_type: ClassVar[type[Task]]
    rules: ClassVar[dict[str, tuple[Rule, ...]]] = RULES  # What each parameter may be.
    n_jobs: int | None
    model_: Model
    held_out_: HeldOut

    def recipe(self) -> Recipe:
        """The fit that the parameters ask for, once they have been checked."""
        raise NotImplementedError

    def _checked_options(self: Any) -> dict[str, Any]:
        """Checks the parameters, and gives the fields that every recipe has."""
        check_parameters(self)
        seed, weight = root_seed(self.random_state), getattr(self, "class_weight", None)
        return {"seed": seed, "class_weight": weight, "n_jobs": self.n_jobs, "verbose": bool(self.verbose)}

    def adopt(self, fit: Fit) -> Self:
        """Become the fitted estimator. Nothing is changed before this, so a failed fit loses no model."""
        self.model_ = fit.model
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None) -> Self:
        """Fit on an array, a sparse matrix, or a pandas, polars or Arrow table.

        `groups` names each row's group, and groups are then drawn and held out whole. `time` holds each
        row's date or any rising number: the error is then also measured on later rows, and rows after the
        training period get wider intervals. AutoForest finds both by itself.
        """
        recipe = self.recipe()
        return self.adopt(fit_whole(recipe, *recipe.reader.read(X, y, sample_weight, groups, time)))

    def summary(self) -> str:
        """The error to expect, the checks on the data, the columns, and what a search tried and chose."""
        return "\n".join(summary_lines(self._model, by_impurity=False)).strip()

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The metrics on these rows, with the bias and the coverage at 90%, as a dict that prints as a table.

        It also counts `training_rows`, which the model was fitted on, and `far_rows`, which have a value far
        outside the training range. For several outputs it is a list of such dicts.
        """
        model, data = self._model, self._dataset(X, y, sample_weight)
        targets = range(len(model.task.names))
        return _one_or_all(
            [Evaluation(evaluate(model, [data], at, self.n_jobs), model.task, at) for at in targets]
        )

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Correct the bias and the intervals or sets with true values that have arrived since the fit.

        No tree changes. Give each period's rows once, in order. The state is saved with the model.
        """
        self.model_ = update(self._model, self._dataset(X, y, sample_weight), self.n_jobs)
        return self

    @property
    def _model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. "
                "Call 'fit' with appropriate arguments before using this estimator."
            ) from None

    def _dataset(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        features = self._model.schema.encode(X)
        n_rows = shape_of(features)[0]
        return Dataset(features, self._model.task.encode(y, n_rows), read_weights(sample_weight, n_rows))

    def predict(self, X: Any) -> np.ndarray:
        """A number or a label for each row, with a column for each output if there are several."""
        model = self._model
        return model.predict(self._features(X), self.n_jobs)

    def _features(self, X: Any) -> Features:
        """Of rows to predict."""
        return self._model.schema.encode(X)

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """The prediction for one row given by column name, without the cost of building a table."""
        model = self._model
        return model.predict(model.schema.encode_one(row)).tolist()[0]

    def save(self, path: FilePath) -> None:
        """Write the fitted model to one file, for `weald.load` and the command line."""
        model = self._model
        check_parameters(self)  # Loading would refuse them.
        # A subclass is saved as the class of ours that it derives from.
        kind = next(base for base in type(self).__mro__ if base.__module__.startswith("weald."))
        parameters = {name: parameter_to_json(getattr(self, name)) for name in signature(kind).parameters}
        note = {"class": kind.__name__, "parameters": parameters}
        if hasattr(self, "oob_score_"):
            note["oob_score_"] = parameter_to_json(self.oob_score_)
        save_model(replace(model, notes=model.notes | {"estimator": note}), path)

    def to_onnx(self) -> Any:
        """The model's point predictions as an ONNX `ModelProto`. Needs the extra `onnx`."""
        from weald.export.graph import to_onnx

        return to_onnx(self._model)

    def report(self, X: Any, y: Any, sample_weight: Any = None) -> "Report":
        """Error, intervals, importance and dependence on these rows, out of bag if they are the training set.

        The result displays in a notebook, and `save(path)` writes it as one HTML page. Needs the extra
        `plot`.
        """
        from weald.report.measuring import ReportContext, make_report

        return make_report(self._model, self._dataset(X, y, sample_weight), ReportContext(), self.n_jobs)

    def shap_values(self, X: Any) -> np.ndarray:
        """Exact path-dependent TreeSHAP values: (rows, columns), with a last axis for classes or outputs.

        With `expected_value_`, a row's values add up to its score before the link: the prediction, its
        logarithm for a log target, a plain forest's probability, or AutoForest's log odds or softmax score.
        """
        return self.explain(X).values

    @property
    def expected_value_(self) -> Any:
        """The score when no column is known: a number, or one for each class or output."""
        return self._model.task.squeeze(expected_value(self._model))

    def explain(self, X: Any) -> Explanation:
        """`shap_values` as a result that prints, plots, and converts to `shap.Explanation`.

        X is a table, or one row as a dict.
        """
        schema = self._model.schema
        is_row = isinstance(X, Mapping) and not any(map(np.ndim, X.values()))
        return explain(self._model, schema.encode_one(X) if is_row else schema.encode(X), self.n_jobs)

    def permutation_importance(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        scoring: str = "r2",
        n_repeats: int = 5,
        max_rows: int | None = None,
        random_state: Any = 0,
    ) -> Importance:
        """How much worse the model does when each column is shuffled, with standard errors.

        The training rows, whole and in their order, are recognised and scored out of bag. `groups` maps
        names to lists of columns that are shuffled together. `scoring` is "r2" or "absolute_error", and for
        classes "r2" (of the probabilities), "accuracy" or "log_loss". `max_rows` scores a random sample.
        """
        data, seed = self._dataset(X, y, sample_weight), root_seed(random_state)
        options = {"groups": groups, "scoring": scoring, "n_repeats": n_repeats, "max_rows": max_rows}
        return permutation_importance(self._model, data, **options, seed=seed, n_jobs=self.n_jobs)

    def partial_dependence(
        self,
        X: Any,
        columns: Any,
        *,
        grid: Any = None,
        n_points: int = 20,
        max_rows: int | None = 500,
        random_state: Any = 0,
    ) -> Dependence:
        """The predictions for up to `max_rows` rows as one column, or a pair, is set to each of some values.

        Columns are given by name or position. `grid` lists the values, as a pair of lists for two columns.
        Without it, up to `n_points` are chosen from X. The result has the average and the ICE lines.
        """
        features, seed = self._model.schema.encode(X), root_seed(random_state)
        options = {"grid": grid, "n_points": n_points, "max_rows": max_rows}
        return partial_dependence(self._model, features, columns, **options, seed=seed, n_jobs=self.n_jobs)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the decrease in impurity. It favours columns with many values."""
        return self._model.importances(self.n_jobs)

    @property
    def n_features_in_(self) -> int:
        return self._model.schema.n_columns

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._model.schema.named:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(self._model.schema.names, object)

    @property
    def n_outputs_(self) -> int:
        return len(self._model.task.names)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, Estimator):
    task_type = Regression

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """A lower and an upper bound that hold the target for a share `coverage` of new rows.

        The shape is (rows, 2), or (rows, outputs, 2) for several outputs. Intervals are calibrated on rows
        that the trees did not see, so a plain forest needs `oob_score=True`. They are wider where the data
        are noisier. ValueError if too few rows were held out for this coverage.
        """
        model = self._model
        features = self._features(X)
        return model.intervals(features, model.score(features, self.n_jobs), coverage, self.n_jobs)


class Classifier(ClassifierMixin, Estimator):
    task_type = Classification

    def predict_proba(self, X: Any) -> Any:
        """A column for each of `classes_`. For several outputs, a list of such arrays."""
        return _one_or_all(self._model.estimates(self._features(X), self.n_jobs))

    def predict_log_proba(self, X: Any) -> Any:
        shares = self.predict_proba(X)
        return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)

    def predict_set(self, X: Any, coverage: float = 0.9, *, per_class: bool = False) -> Any:
        """Sets of classes that hold the true one for at least a share `coverage` of new rows.

        The result is a boolean column for each of `classes_`, or a list of such arrays for several
        outputs. Every set holds the predicted class. Sets are calibrated on rows that the trees did not
        see, so a plain forest needs `oob_score=True`. ValueError if those were too few for this coverage.

        With `per_class`, that share of each class's own rows is covered, however rare the class.
        """
        model, features = self._model, self._features(X)
        return _one_or_all(model.sets(features, model.score(features, self.n_jobs), coverage, per_class))

    @property
    def classes_(self) -> Any:
        return _one_or_all(self._model.task.classes)  # type: ignore[attr-defined]

    @property
    def n_classes_(self) -> Any:
        return _one_or_all(self._model.task.n_classes)  # type: ignore[attr-defined]


def _one_or_all(per_output: Any) -> Any:
    return per_output[0] if len(per_output) == 1 else list(per_output)
