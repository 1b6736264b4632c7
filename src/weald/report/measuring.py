"""Measures a model on rows whose answers are known."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from weald.atomic import FilePath, replacing
from weald.evaluation.coverage import USUAL_COVERAGE, Coverage, measure_coverages
from weald.evaluation.dataset import Dataset
from weald.evaluation.new_rows import count_training_rows
from weald.evaluation.scoring import Method, assess, how_to_score, score_rows
from weald.insight.dependence import Dependence, partial_dependence
from weald.insight.error_tables import training_rows_remark
from weald.insight.importance import Importance, permutation_importance
from weald.model.model import Model
from weald.model.record import Assessment
from weald.report.listings import Listing, by_importance, column_cells, column_table, worst_rows
from weald.report.outcomes import Outcomes, outcomes_of, plot_growth
from weald.tables.features import take_rows
from weald.wording import listed

_DEPENDENCES, _MOST_ROWS, _SHUFFLES, _STAGES = 7, 10_000, 3, 10


@dataclass(frozen=True)
class ReportContext:
    """What a front door knows beyond the model and the rows."""

    source: str | None = None  # Where the rows came from.
    ids: tuple[str, np.ndarray] | None = None  # A heading, and a name for each row. Default: its position.
    remarks: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class TargetFindings:
    """What was measured for one target."""

    outcomes: Outcomes
    error: Assessment
    coverages: dict[float, Coverage]  # By stated rate.
    worst_rows: Listing
    losses: dict[int, float] = field(default_factory=dict)  # By number of trees.


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Displays in a notebook, and `save` writes it as one page.

    Each `plot_` method draws on the given matplotlib axes, or on new ones, and returns them. Of several
    targets, `target` names one. `importance` and each of `dependences` have a `plot` of their own.
    """

    model: Model
    context: ReportContext
    method: Method
    n_scored: int
    n_rows: int  # Given. Those of weight 0, and training rows that every tree saw, are not scored.
    findings: list[TargetFindings]  # One for each target.
    importance: Importance
    dependences: dict[str, Dependence]  # On the most important columns.
    columns: Listing

    @cached_property
    def html(self) -> str:
        """The whole page, which makes no requests and has no scripts."""
        from weald.report.page import render  # An optional extra.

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
        return self._about(target).outcomes.plot_predictions(ax)

    def plot_calibration(self, ax: Any = None, target: str | None = None) -> Any:
        """Errors against predictions for numbers, and frequencies against probabilities for classes."""
        return self._about(target).outcomes.plot_calibration(ax)

    def plot_growth(self, ax: Any = None, target: str | None = None) -> Any:
        """The error against the number of trees."""
        return plot_growth(self._about(target).losses, self.model.task.error_titles[0], ax)

    def plot_coverage(self, ax: Any = None, target: str | None = None) -> Any:
        """How often the 90% intervals or sets hold the truth, by fifth of the prediction or by class."""
        findings = self._about(target)
        if USUAL_COVERAGE not in findings.coverages:
            raise ValueError(self.why_no_coverage)
        return findings.outcomes.plot_coverage(findings.coverages[USUAL_COVERAGE], ax)

    @property
    def why_no_coverage(self) -> str:
        if self.model.uncertainty is None:
            return "This model has no intervals or sets. Fit it with oob_score=True, or use an AutoForest."
        return "Too few rows were held out to test a coverage of 90%."

    def _about(self, target: str | None) -> TargetFindings:
        names = self.model.task.names
        if target not in (None, *names):
            raise ValueError(f"The model has no target {target!r}. It has {listed(names)}.")
        return self.findings[0 if target is None else names.index(target)]


def make_report(model: Model, data: Dataset, context: ReportContext, n_jobs: int | None) -> Report:
    task, method = model.task, how_to_score(model, data, n_jobs)[0]
    scored = score_rows(model, data, method, n_jobs)
    if len(scored.rows) < 2:
        raise ValueError(
            f"A report needs at least 2 rows that can be scored, and there are {len(scored.rows)}. "
            "Rows of weight 0, and training rows that every tree saw, do not count."
        )
    importance = permutation_importance(model, data, n_repeats=_SHUFFLES, max_rows=_MOST_ROWS, n_jobs=n_jobs)
    if method == "given rows" and model.fingerprint:
        n_seen = count_training_rows(model, model.fingerprint.matching_rows(data.features, data.truth))
        context = replace(context, remarks=[*context.remarks, *training_rows_remark(n_seen, data.n_rows)])
    heading, ids = context.ids or ("Row", np.arange(data.n_rows))
    findings, features = [], take_rows(data.features, scored.rows)
    for target, coverages in enumerate(measure_coverages(model, data, scored, n_jobs)):
        outcomes = outcomes_of(task, target, data, scored)
        error = assess(task, scored, data.truth, data.weights, target, model.record.baseline)
        if method != "given rows" and not target:  # Out of bag would flatter a model of rows in time.
            error = next((own for own in model.record.errors if own.method == "latest rows"), error)
        worst = worst_rows(outcomes, model.schema, features, importance, (heading, ids[scored.rows]))
        findings.append(TargetFindings(outcomes, error, coverages, worst))
    largest = max(len(term.forest.trees) for term in model.terms)
    for count in np.unique(np.geomspace(1, largest, _STAGES).round()):
        younger = model.first(count / largest)
        stage = scored if count == largest else score_rows(younger, data, method, n_jobs)
        for target, found in enumerate(findings if len(stage.rows) else []):
            found.losses[younger.n_trees] = outcomes_of(task, target, data, stage).error()
    schema, dependences = model.schema, {}
    for index in by_importance(importance)[:_DEPENDENCES]:
        if importance.values[index] > 0 and np.isfinite(column_cells(schema, data.features, index)).any():
            dependences[schema.names[index]] = partial_dependence(model, data.features, index, n_jobs=n_jobs)
    columns = column_table(model.schema, data.features, importance)
    return Report(
        model, context, method, len(scored.rows), data.n_rows, findings, importance, dependences, columns
    )
