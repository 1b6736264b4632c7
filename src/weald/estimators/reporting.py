"""An estimator's report."""

from typing import Any

import numpy as np

from weald.estimators.explaining import read_truth
from weald.estimators.fitted import Fitted
from weald.estimators.targets import read_weights
from weald.insight.report.outcomes import Outcomes
from weald.insight.report.report import Context, Report, make_report
from weald.insight.report.scoring import Scored
from weald.tables.features import shape_of


def report_on(estimator: Fitted, X: Any, y: Any, sample_weight: Any) -> Report:
    model = estimator._model
    features = model.schema.encode(X)
    n_rows, errors = shape_of(features)[0], []
    truth, weights = read_truth(model.outputs, y, n_rows), read_weights(sample_weight, n_rows)
    held_out = getattr(estimator, "held_out_", None)
    # An AutoForest's own error also holds rows out from the blend's weights, and follows `time`.
    if held_out and model.was_fitted_on(features):
        scores = np.full((n_rows, model.outputs.width), np.nan)
        scores[held_out.rows] = held_out.scores
        errors.append(
            Outcomes.of(model, 0, Scored.of(features, truth, weights, scores)).assess(held_out.kind)
        )
    return make_report(model, features, truth, weights, Context(errors_at_fit=errors), estimator.n_jobs)
