"""Measured errors as JSON values and as text."""

from dataclasses import asdict
from typing import Any

from weald.evaluation.new_rows import Verdict
from weald.model.record import Assessment
from weald.tasks.task import METRIC_TITLES, Task, metric_in_words
from weald.wording import aligned, counted


def error_summary(error: Assessment, task: Task, target: int = 0) -> dict[str, Any]:
    rare = None if error.rare_class is None else task.label(target, error.rare_class)
    return asdict(error) | {"rare_class": rare}


def error_title(error: Assessment) -> str:
    origins = f" from {counted(error.origins, 'origin')}" if error.origins else ""
    return f"Error, {error.method}, on {counted(error.rows, 'row')}{origins}"


def error_rows(error: Assessment, task: Task) -> list[list[str]]:
    """A header, then a row for each metric."""
    names = [name for name in error.model if name != "threshold"]

    def words(figures: dict[str, float]) -> list[str]:
        return [metric_in_words(name, figures.get(name)) for name in names]

    columns = [["", *(METRIC_TITLES[name] for name in names)], ["Model", *words(error.model)]]
    if error.ranges:
        ends = ([metric_in_words(name, end) for end in error.ranges.get(name, ())] for name in names)
        columns.append(["Expect next", *map(" to ".join, ends)])
    if error.naive_title:
        columns.append([error.naive_title, *words(error.naive)])
    return list(map(list, zip(*columns, [task.baseline_title, *words(error.baseline)], strict=True)))


def error_lines(error: Assessment, task: Task, target: int = 0) -> list[str]:
    if not error.model:
        return [f"Error, {error.method}: no row could be scored. Use more rows or more trees."]
    rows = error_rows(error, task)
    lines = [error_title(error), *aligned(rows, "<" + ">" * (len(rows[0]) - 1))]
    if error.rare_class is not None:
        lines.append(
            f"  PR-AUC and F1 are for the rare class, {task.label(target, error.rare_class)}. "
            f"The best F1 comes with `weald predict --threshold {error.model['threshold']}`."
        )
    return lines


def training_rows_remark(n_seen: int, n_rows: int) -> list[str]:
    if n_seen == n_rows:
        return [f"These are the training rows, which flatter a forest: it was fitted on all {n_rows:,}."]
    return (
        [f"The model was fitted on {n_seen:,} of these {n_rows:,} rows, which flatter it."] if n_seen else []
    )


class Evaluation(dict):
    """One target's metrics by name, with `rows`, `training_rows`, `far_rows` and `baseline`.

    If the model was fitted on some of the rows, `new_rows` has the others' metrics. It prints as a table.
    """

    def __init__(self, verdict: Verdict, task: Task, target: int) -> None:
        first, *others = verdict.errors
        super().__init__(first.model, rows=first.rows, baseline=first.baseline)
        self.update(training_rows=verdict.training_rows, far_rows=verdict.far_rows)
        if others:
            self["new_rows"] = others[0].model
        self.lines = [line for error in verdict.errors for line in error_lines(error, task, target)]
        self.remarks = training_rows_remark(verdict.training_rows, verdict.n_rows)

    def __repr__(self) -> str:
        far = (
            [f"{counted(self['far_rows'], 'row')} far outside the training range."]
            if self["far_rows"]
            else []
        )
        return "\n".join([*self.lines, *self.remarks, *far])
