"""A model's summary: first as JSON values, and from those as text."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from weald.model.model import Model
from weald.model.record import Assessment
from weald.tasks.task import METRIC_TITLES, Task, metric_in_words
from weald.wording import aligned, counted, listed

Summary = dict[str, Any]

_TOP_FEATURES = 10
_LEAKS_NAMED = 3
_NAMES_WIDTH = 70
_MOST_NAMES = 100  # Of one kind. The JSON has them all.
_BAR_LENGTH = 24
_AS_RECORDED = (
    *("task_reason", "rows", "rows_without_target", "id", "weight", "group", "time"),
    *("forest", "forest_reason", "search", "row_ids", "leaks", "time_order"),
)


def summarise(model: Model) -> Summary:
    record, schema, task = model.record, model.schema, model.task
    return {
        "task": task.kind,
        "target": list(task.names) if len(task.names) > 1 else task.names[0],
        **task.describe(),
        **{name: getattr(record, name) for name in _AS_RECORDED},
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


def error_summary(error: Assessment, task: Task, target: int = 0) -> dict[str, Any]:
    rare = None if error.rare_class is None else task.label(target, error.rare_class)
    return asdict(error) | {"rare_class": rare}


def summary_lines(model: Model) -> Iterator[str]:
    summary = summarise(model)
    yield from _overview(summary)
    yield from ["", "Columns", *_column_lines(summary)]
    if summary["search"]:
        yield from ["", "Search", *(f"  {line}" for line in str(summary["search"]).split("\n"))]
    for error in summary["errors"]:
        yield from ["", *error_lines(error, model.task)]
    top = [(name, share) for name, share in list(summary["importances"].items())[:_TOP_FEATURES] if share > 0]
    if top:
        bars = [(name, f"{share:.3f}", "#" * round(_BAR_LENGTH * share / top[0][1])) for name, share in top]
        yield from ["", f"Top features, by {summary['importance_measure']}", *aligned(bars, "<><")]
    if doubts := list(_doubts(summary)):
        yield from ["", "Check", *(f"  {doubt}" for doubt in doubts)]


def _doubts(summary: Summary) -> Iterator[str]:
    if ids := summary["row_ids"]:
        verb = "look like row ids" if len(ids) > 1 else "looks like a row id"
        yield f"{listed(ids)} {verb}. An id says nothing about new rows: name it with --id or --ignore."
    for name, share in list(summary["leaks"].items())[:_LEAKS_NAMED]:
        yield (
            f"{name} alone explains {share:.1%} of the target. "
            "If it is not known at the time of prediction, name it with --ignore."
        )
    if others := list(summary["leaks"])[_LEAKS_NAMED:]:
        yield f"The same goes for {listed(others)}."
    if summary["time_order"] is not None:
        name = summary["time_order"]
        yield f"The rows are in the order of {name}. For later dates, expect the error on the latest rows."
        yield f"With --time {shlex.quote(name)}, those rows also guide the search and the intervals."


def error_lines(error: dict[str, Any], task: Task) -> list[str]:
    if not error["model"]:
        return [f"Error, {error['method']}: no row could be scored. Use more rows or more trees."]
    own, guessed = error["model"], error["baseline"]
    rows = [("", "Model", task.baseline_title)]
    for name in (name for name in own if name != "threshold"):
        figures = metric_in_words(name, own[name]), metric_in_words(name, guessed.get(name))
        rows.append((METRIC_TITLES[name], *figures))
    lines = [f"Error, {error['method']}, on {counted(error['rows'], 'row')}", *aligned(rows, "<>>")]
    if "threshold" in error["model"]:
        lines.append(
            f"  PR-AUC and F1 are for the rare class, {error['rare_class']}. "
            f"The best F1 comes with `weald predict --threshold {error['model']['threshold']}`."
        )
    return lines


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
