"""Measures a model on rows whose answers are known."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from weald.atomic import FilePath, replacing
from weald.insight.dependence import Dependence, partial_dependence
from weald.insight.importance import Importance, permutation_importance
from weald.insight.metrics import Assessment
from weald.insight.report import plots
from weald.insight.report.coverage import USUAL_COVERAGE, Coverage, measure_coverages
from weald.insight.report.outcomes import Outcomes
from weald.insight.report.scoring import Method, Scored, Scorer
from weald.insight.report.tables import Table, by_importance, column_cells, column_table, worst_rows
from weald.insight.wording import output_index
from weald.model.model import Model
from weald.tables.features import Features

_DEPENDENCES, _IMPORTANCE_ROWS, _SHUFFLES = 7, 10_000, 3


@dataclass(frozen=True)
class Context:
    """What a front door knows beyond the model and the rows."""

    source: str | None = None  # Where the rows came from.
    ids: tuple[str, np.ndarray] | None = None  # A heading, and a name for each row. Default: its position.
    baseline: Sequence[float] = ()  # The training rows' mean, or their classes' shares. Default: these rows'.
    errors_at_fit: Sequence[Assessment] = ()
    remarks: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Findings:
    """What was measured for one target."""

    outcomes: Outcomes
    error: Assessment
    coverages: dict[float, Coverage]  # By stated rate.
    worst_rows: Table
    losses: dict[int, float] = field(default_factory=dict)  # By number of trees.


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Displays in a notebook, and `save` writes it as one page.

    Each `plot_` method draws on the given matplotlib axes, or on new ones, and returns them. Of several
    targets, `target` names one. `importance` and each of `dependences` have a `plot` of their own.
    """

    model: Model
    context: Context
    method: Method
    n_rows: int  # Given. Those of weight 0, and training rows that every tree saw, are not scored.
    findings: list[Findings]  # One for each target.
    importance: Importance
    dependences: dict[str, Dependence]  # On the most important columns.
    columns: Table

    @cached_property
    def html(self) -> str:
        """The whole page, which makes no requests and has no scripts."""
        from weald.insight.report.page import render  # That module builds on this one.

        return render(self)

    def save(self, path: FilePath) -> None:
        """Write the page to an HTML file."""
        content = self.html.encode(errors="backslashreplace")
        with replacing(path) as file:
            file.write(content)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 800px; border: 0"
        return f'<iframe sandbox title="Report" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return f"<Report on {self.n_rows:,} rows ({self.method}). Call save('report.html') to see it.>"

    def plot_predictions(self, ax: Any = None, target: str | None = None) -> Any:
        """Predicted against actual: points for numbers, and the confusion matrix for classes."""
        outcomes = self._about(target).outcomes
        return (plots.plot_confusion if outcomes.labels else plots.plot_predictions)(outcomes, ax)

    def plot_calibration(self, ax: Any = None, target: str | None = None) -> Any:
        """Errors against predictions for numbers, and frequencies against probabilities for classes."""
        outcomes = self._about(target).outcomes
        return (plots.plot_calibration if outcomes.labels else plots.plot_errors)(outcomes, ax)

    def plot_growth(self, ax: Any = None, target: str | None = None) -> Any:
        """The error against the number of trees."""
        findings = self._about(target)
        return plots.plot_growth(findings.losses, findings.outcomes.loss_name, ax)

    def plot_coverage(self, ax: Any = None, target: str | None = None) -> Any:
        """How often the 90% intervals or sets hold the truth, by fifth of the prediction or by class."""
        findings = self._about(target)
        if USUAL_COVERAGE not in findings.coverages:
            raise ValueError(self.why_no_coverage)
        return plots.plot_coverage(findings.outcomes, findings.coverages[USUAL_COVERAGE], ax)

    @property
    def why_no_coverage(self) -> str:
        if self.model.uncertainty is None:
            return "This model has no intervals or sets. Fit it with oob_score=True, or use an AutoForest."
        return "Too few rows were held out to test a coverage of 90%."

    def _about(self, target: str | None) -> Findings:
        return self.findings[0 if target is None else output_index(self.model.outputs.names, target)]


def make_report(
    model: Model,
    features: Features,
    truth: np.ndarray,
    weights: np.ndarray | None,
    context: Context,
    n_jobs: int | None,
) -> Report:
    """`truth` is (rows, outputs): numbers in the target's own units, or class indices."""
    scorer = Scorer(model, features, n_jobs)
    rows = Scored.of(features, truth, weights, scorer.whole.scores)
    if len(rows.truth) < 2:
        raise ValueError(
            f"A report needs at least 2 rows that can be scored, and there are {len(rows.truth)}. "
            "Rows of weight 0, and training rows that every tree saw, do not count."
        )
    importance = permutation_importance(
        model, features, truth, weights, n_repeats=_SHUFFLES, max_rows=_IMPORTANCE_ROWS, n_jobs=n_jobs
    )
    heading, ids = context.ids or ("Row", np.arange(len(truth)))
    findings = []
    for output, coverages in enumerate(measure_coverages(model, rows, scorer.method == "out of bag", n_jobs)):
        outcomes = Outcomes.of(model, output, rows)
        error = outcomes.assess(scorer.method, context.baseline)
        worst = worst_rows(outcomes, model.schema, rows.features, importance, (heading, ids[rows.positions]))
        findings.append(Findings(outcomes, error, coverages, worst))
    for n_trees, scores in scorer.stages():
        rows = Scored.of(features, truth, weights, scores)
        for output, found in enumerate(findings if len(rows.truth) else []):
            found.losses[n_trees] = Outcomes.of(model, output, rows).loss()
    dependences = _dependences(model, features, importance, n_jobs)
    columns = column_table(model.schema, features, importance)
    return Report(model, context, scorer.method, len(truth), findings, importance, dependences, columns)


def _dependences(
    model: Model, features: Features, importance: Importance, n_jobs: int | None
) -> dict[str, Dependence]:
    schema = model.schema
    return {
        schema.names[index]: partial_dependence(model, features, index, n_jobs=n_jobs)
        for index in by_importance(importance)[:_DEPENDENCES]
        if importance.values[index] > 0 and np.isfinite(column_cells(schema, features, index)).any()
    }
