"""The methods that explain a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from weald.estimators.fitted import Fitted
from weald.estimators.parameters import root_seed
from weald.estimators.targets import read_labels, read_numbers, read_weights
from weald.insight.dependence import Dependence, partial_dependence
from weald.insight.explanation import Explanation, explain, without_lone_output
from weald.insight.importance import Importance, permutation_importance
from weald.insight.shapley import expected_value
from weald.insight.wording import label_indices
from weald.model.outputs import Outputs
from weald.tables.features import shape_of


class Explaining(Fitted):
    def shap_values(self, X: Any) -> np.ndarray:
        """Exact path-dependent TreeSHAP values: (rows, columns), with a last axis for classes or outputs.

        With `expected_value_`, a row's values add up to its score before the link: the prediction, its
        logarithm for a log target, a plain forest's probability, or AutoForest's log odds or softmax score.
        """
        return self.explain(X).values

    @property
    def expected_value_(self) -> Any:
        """The score when no column is known: a number, or one for each class or output."""
        return without_lone_output(self._model, expected_value(self._model))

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
        model = self._model
        features = model.schema.encode(X)
        n_rows = shape_of(features)[0]
        return permutation_importance(
            model,
            features,
            read_truth(model.outputs, y, n_rows),
            read_weights(sample_weight, n_rows),
            groups=groups,
            scoring=scoring,
            n_repeats=n_repeats,
            max_rows=max_rows,
            seed=root_seed(random_state),
            n_jobs=self.n_jobs,
        )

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
        model = self._model
        return partial_dependence(
            model,
            model.schema.encode(X),
            columns,
            grid=grid,
            n_points=n_points,
            max_rows=max_rows,
            seed=root_seed(random_state),
            n_jobs=self.n_jobs,
        )


def read_truth(outputs: Outputs, y: Any, n_rows: int) -> np.ndarray:
    """(rows, outputs): numbers, or indices among the model's classes, past the last for an unknown label."""
    found, targets = (read_labels if outputs.classes else read_numbers)(y, n_rows)
    if len(found.names) != len(outputs.names):
        raise ValueError(f"y has {len(found.names)} columns, but the model predicts {len(outputs.names)}.")
    if not outputs.classes:
        return targets.values.T
    columns = []
    for classes, labels, indices in zip(outputs.classes, found.classes, targets.values, strict=True):
        places = np.array(label_indices(labels.tolist(), classes))
        if places.min() == len(classes):
            raise ValueError(f"y has labels such as {labels.tolist()[0]!r}, and none of the model's classes.")
        columns.append(places[indices])
    return np.column_stack(columns)
