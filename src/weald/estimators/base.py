"""What every fitted estimator can do, whichever way its model was made."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from weald.atomic import FilePath
from weald.estimators.explaining import Explaining
from weald.estimators.parameters import FORMS, Form, check_parameters

if TYPE_CHECKING:
    from weald.insight.report.report import Report


@dataclass(frozen=True)
class FitOptions:
    """Choices that the command line offers and scikit-learn's `fit` has no place for."""

    log_target: bool = False
    weigh_sums: bool = False  # Draw rows uniformly, so that heavy ones are sometimes out of bag too.
    groups: np.ndarray | None = None  # Each row's group, numbered from 0. Needs `weigh_sums`.
    time: Any = None  # Each row's date or rising number. Only AutoForest takes it.


class Estimator(Explaining):
    _forms: ClassVar[dict[str, tuple[Form, ...]]] = FORMS

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments unchanged, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if value is not self})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest on an array, a sparse matrix, or a pandas, polars or Arrow table."""
        return self.fit_with(FitOptions(), X, y, sample_weight)

    def fit_with(self, options: FitOptions, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_parameters(self, self._forms)
        self._fit(options, X, y, sample_weight)
        return self

    def _fit(self, options: FitOptions, X: Any, y: Any, sample_weight: Any) -> None:
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        """A number or a label for each row, with a column for each output if there are several."""
        model = self._model
        return model.predict(model.schema.encode(X), self.n_jobs)

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """The prediction for one row given by column name, without the cost of building a table."""
        model = self._model
        return model.predict(model.schema.encode_one(row)).tolist()[0]

    def save(self, path: FilePath) -> None:
        """Write the fitted model to one file, for `weald.load` and the command line."""
        from weald.estimators.saving import save  # That module builds on this one.

        save(self, path)

    def to_onnx(self) -> Any:
        """The model's point predictions as an ONNX `ModelProto`. Needs the extra `onnx`."""
        from weald.export.graph import to_onnx

        return to_onnx(self._model)

    def report(self, X: Any, y: Any, sample_weight: Any = None) -> "Report":
        """Error, intervals, importance and dependence on these rows, out of bag if they are the training set.

        The result displays in a notebook, and `save(path)` writes it as one HTML page. Needs the extra
        `plot`.
        """
        from weald.estimators.reporting import report_on

        return report_on(self, X, y, sample_weight)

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
        return len(self._model.outputs.names)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, Estimator):
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """A lower and an upper bound that hold the target for a share `coverage` of new rows.

        The shape is (rows, 2), or (rows, outputs, 2) for several outputs. Intervals are calibrated on rows
        that the trees did not see, so a plain forest needs `oob_score=True`. They are wider where the data
        are noisier. ValueError if too few rows were held out for this coverage.
        """
        model = self._model
        features = model.schema.encode(X)
        return model.intervals(features, model.score(features, self.n_jobs), coverage, self.n_jobs)


class Classifier(ClassifierMixin, Estimator):
    def predict_proba(self, X: Any) -> Any:
        """A column for each of `classes_`. For several outputs, a list of such arrays."""
        model = self._model
        return _one_or_all(model.probabilities(model.schema.encode(X), self.n_jobs))

    def predict_log_proba(self, X: Any) -> Any:
        shares = self.predict_proba(X)
        return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)

    def predict_set(self, X: Any, coverage: float = 0.9) -> Any:
        """Sets of classes that hold the true one for at least a share `coverage` of new rows.

        The result is a boolean column for each of `classes_`, or a list of such arrays for several
        outputs. Every set holds the predicted class. Sets are calibrated on rows that the trees did not
        see, so a plain forest needs `oob_score=True`. ValueError if those were too few for this coverage.
        """
        model = self._model
        return _one_or_all(model.sets(model.score(model.schema.encode(X), self.n_jobs), coverage))

    @property
    def classes_(self) -> Any:
        return _one_or_all(self._model.outputs.classes)

    @property
    def n_classes_(self) -> Any:
        return _one_or_all(self._model.outputs.n_classes)


def _one_or_all(per_output: Any) -> Any:
    return per_output[0] if len(per_output) == 1 else list(per_output)
