"""A model's summary: first as JSON values, and from those as text."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from weald.insight.error_tables import error_lines, error_summary, error_title
from weald.model.model import Model
from weald.tasks.task import METRIC_TITLES, metric_in_words
from weald.wording import aligned, counted, listed

Summary = dict[str, Any]

_TOP_FEATURES, _BRIEF_FEATURES = 10, 5
_LEAST_TOTAL = 0.9
_LEAKS_NAMED = 3
_NAMES_WIDTH = 70
_MOST_NAMES = 100  # Of one kind. The JSON has them all.
_BAR_LENGTH = 24
_AS_RECORDED = (
    *("task_reason", "rows", "rows_without_target", "id", "weight", "group", "time"),
    *("forest", "forest_reason", "search", "row_ids", "leaks", "late_columns", "time_order"),
    *("trend", "together", "n_groups", "has_loose_copies"),
)


def summarise(model: Model) -> Summary:
    record, schema, task = model.record, model.schema, model.task
    return {
        "task": task.kind,
        "target": list(task.names) if len(task.names) > 1 else task.names[0],
        **task.describe(),
        **{name: getattr(record, name) for name in _AS_RECORDED},
        "updated_rows": model.drift.n_rows if model.drift else 0,
        "trees": model.n_trees,
        "rows_per_tree": _rows_per_tree(model.notes.get("dask")),
        "errors": [error_summary(error, task) for error in record.errors],
        "columns": [
            {
                "name": column.name,
                "kind": "empty" if column.empty else column.kind,
                "levels": len(column.levels),
                "missing": None if record.missing_cells is None else record.missing_cells.get(column.name, 0),
            }
            for column in map(schema.column, range(schema.n_columns))
        ],
        "importance_measure": record.importance_measure or "share of the decrease in impurity",
        "importances": record.importances or _impurity_shares(model),
    }


def _rows_per_tree(note: Any) -> int | None:
    """Of a fit on a cluster."""
    count = note.get("rows_per_tree") if isinstance(note, dict) else None
    return count if isinstance(count, int) else None


def _impurity_shares(model: Model) -> dict[str, float]:
    """All that a model saved from Python can tell without its rows."""
    shares = model.importances()
    return {model.schema.names[i]: float(shares[i]) for i in np.argsort(-shares, kind="stable").tolist()}


def summary_lines(model: Model, is_brief: bool = False, by_impurity: bool = True) -> Iterator[str]:
    """The error and the checks come first. A brief summary fits a screen.

    Without `by_impurity`, features are ranked only if the fit shuffled them.
    """
    summary, task = summarise(model), model.task
    errors = sorted(model.record.errors, key=lambda error: error.method != "latest rows")
    if errors:
        yield from error_lines(errors[0], task)
    elif not summary["search"]:
        yield "No error was measured. Fit with oob_score=True, groups or time, or evaluate on other rows."
    for error in errors[1:]:
        if is_brief and error.model and error.method != "holdout":
            figures = (
                f"{METRIC_TITLES[name]} {metric_in_words(name, value)}" for name, value in error.model.items()
            )
            yield f"{error_title(error)}: {', '.join(list(figures)[:3])}"
        else:
            yield from ["", *error_lines(error, task)]
    if doubts := [*_structure_lines(model), *_doubts(model)]:
        yield from ["", "Check", *(f"  {doubt}" for doubt in doubts)]
    yield from ["", *_overview(summary), "", "Columns", *_column_lines(summary)]
    shown = list(summary["importances"].items())[: _BRIEF_FEATURES if is_brief else _TOP_FEATURES]
    if not (by_impurity or model.record.importances):
        shown = []
    if top := [(name, share) for name, share in shown if share > 0]:
        bars = [(name, f"{share:.3f}", "#" * round(_BAR_LENGTH * share / top[0][1])) for name, share in top]
        yield from ["", f"Top features, by {summary['importance_measure']}", *aligned(bars, "<><")]
    if summary["search"] and not is_brief:
        yield from ["", "Search", *(f"  {line}" for line in str(summary["search"]).split("\n"))]


def drift_in_words(model: Model) -> str:
    if not model.drift:
        return "No row had any weight."
    bias = model.drift.bias
    shift = (
        f", which add {bias[0]:+.4g} to {model.task.score_names[-1]}" if len(bias) == 1 and bias.any() else ""
    )
    return f"Updated with {counted(model.drift.n_rows, 'row')} since the fit{shift}."


def _structure_lines(model: Model) -> Iterator[str]:
    record, held = model.record, "Each group was held out together, so the error is that of new ones."
    if record.together == "groups":
        source = f", by {name}" if (name := record.group or record.id) else ""
        groups = f"{record.n_groups:,} groups" if record.n_groups else "groups"  # A sample cannot count them.
        yield f"The rows come in {groups}{source}. {held}"
    elif record.together:
        yield f"Many rows are {record.together} of others, in {record.n_groups:,} groups. {held}"
    if record.has_loose_copies:
        yield "Many rows are copies of others, which flatters the error. Pass groups, or use an AutoForest."
    is_measured = any(error.method == "latest rows" for error in record.errors)
    if (name := record.time or record.time_order) and is_measured:
        yield f"The time is {name}. For later dates, expect the error on the latest rows."
    elif name:
        yield f"The time seems to be {name}. The error is for its period: later rows can be far worse."
    if record.trend is not None:
        rise = f"{record.trend:+.4g} over the period"
        yield f"The trend of {model.task.score_names[0]}, {rise}, continues: that helped on later rows."
    if record.cut_short:
        yield "The time limit cut the search short."
    if model.drift:
        yield drift_in_words(model)


def _doubts(model: Model) -> Iterator[str]:
    record = model.record
    drop = "name it with --ignore" if record.forest else "leave it out"  # Only the command names a forest.
    if ids := record.row_ids:
        verb = "look like row ids" if len(ids) > 1 else "looks like a row id"
        advice = "name it with --id or --ignore" if record.forest else drop
        yield f"{listed(ids)} {verb}. An id says nothing about new rows: {advice}."
    advice = f"If it is not known at the time of prediction, {drop}."
    for name, share in list(record.leaks.items())[:_LEAKS_NAMED]:
        yield f"{name} alone explains {share:.1%} of the target. {advice}"
    if others := list(record.leaks)[_LEAKS_NAMED:]:
        yield f"The same goes for {listed(others)}."
    if late := list(record.late_columns):
        yield f"A likely leak: {listed(late)} is filled in for one outcome only. {advice}"
    totals = [error.model.get("total", 1.0) for error in record.errors if error.method != "latest rows"]
    if totals and totals[0] < _LEAST_TOTAL:
        yield (
            f"The predictions are biased low: they add up to {totals[0]:.0%} of the true total, "
            "since a log target gives typical values. For totals, fit the plain target, under squared error."
        )


def _overview(summary: Summary) -> Iterator[str]:
    target, reason = summary["target"], summary["task_reason"]
    yield f"Task:    {summary['task']}" + (f" ({reason})" if reason else "")
    logged = ", fitted as its logarithm and predicted in its own units" if summary["log_target"] else ""
    yield f"Target:  {target if isinstance(target, str) else listed(target)}{logged}"
    if summary["classes"]:
        yield f"Classes: {listed(summary['classes'])}"
    if summary["rows"] is not None:
        lacking = summary["rows_without_target"]
        left_out = f" ({counted(lacking, 'row')} with no target left out)" if lacking else ""
        yield f"Rows:    {summary['rows']:,}{left_out}"
    forest = ", ".join(filter(None, [summary["forest"], counted(summary["trees"], "tree")]))
    forest += f", {summary['rows_per_tree']:,} rows each" if summary["rows_per_tree"] else ""
    yield f"Forest:  {forest}" + (f" ({summary['forest_reason']})" if summary["forest_reason"] else "")


def _lines_of_names(names: list[str]) -> list[str]:
    """Names with commas between them, and none split between lines."""
    lines = [""]
    for name in names[:_MOST_NAMES]:
        if lines[-1] and len(lines[-1] + name) > _NAMES_WIDTH:
            lines.append("")
        lines[-1] += f"{name}, "
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return [*map(str.rstrip, lines[:-1]), lines[-1].removesuffix(", ") + more]


def _column_lines(summary: Summary) -> list[str]:
    by_kind: dict[str, list[str]] = {}
    for column in summary["columns"]:
        levels = f" ({counted(column['levels'], 'level')})" if column["kind"] == "category" else ""
        by_kind.setdefault(column["kind"], []).append(column["name"] + levels)
    by_kind |= {
        role: [summary[role]] for role in ("id", "weight", "group", "time") if summary[role] is not None
    }
    if missing := [f"{each['name']} ({each['missing']:,})" for each in summary["columns"] if each["missing"]]:
        by_kind["with missing cells"] = missing
    rows = [
        ("", "", line) if at else (f"{len(names):,}", kind, line)
        for kind, names in by_kind.items()
        for at, line in enumerate(_lines_of_names(names))
    ]
    return aligned(rows, "><<")
