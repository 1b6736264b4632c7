"""`weald fit`."""

import sys
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import typer

from weald.atomic import check_output
from weald.cli.console import is_watched, show, show_json
from weald.cli.forest_options import ForestOptions, new_estimator
from weald.cli.options import AsJson, DataPath, Reading, Scheduler, option, split_list, to_file
from weald.insight.summary import summarise, summary_lines
from weald.loading.target_cells import TaskKind
from weald.loading.training_file import ColumnChoice, read_training

_ROLES = "target", "id", "weight", "group", "time"
_Name = str | None
_Names = list[str] | None
_RowLimit = Annotated[int | None, option("Cluster", "N", "Default: what a worker can hold.", min=2)]
_column = partial(option, "Columns")


@dataclass(frozen=True)
class ColumnOptions:
    target: Annotated[str, _column("NAME", "The column to predict.")]
    id: Annotated[
        _Name, _column("NAME", "Not a feature: `predict` copies it out. Rows that share one are a group.")
    ] = None
    features: Annotated[_Names, _column("A,B", "Use only these. Default: all others.")] = None
    ignore: Annotated[_Names, _column("A,B", "Leave these out.")] = None
    categorical: Annotated[_Names, _column("A,B", "Read these as labels, as written.")] = None
    weight: Annotated[_Name, _column("NAME", "How much each row counts.")] = None
    group: Annotated[
        _Name, _column("NAME", "Rows with the same value are held out together. Not a feature.")
    ] = None
    time: Annotated[
        _Name, _column("NAME", "Dates or rising numbers: choose the forest on the latest rows.")
    ] = None
    task: Annotated[TaskKind | None, _column("TASK", "regression or classification.")] = None
    log_target: Annotated[bool, _column(None, "Fit the target's logarithm.", "--log-target")] = False

    def choice(self, implied: dict[str, TaskKind]) -> ColumnChoice:
        """`implied` has the task that each other option given would need."""
        asked: dict[str, TaskKind] = {f"--task {self.task}": self.task} if self.task else {}
        asked |= {"--log-target": "regression"} if self.log_target else {}
        by_task = {task: option for option, task in reversed((asked | implied).items())}
        if len(by_task) > 1:
            rivals = [by_task[task] for task in sorted(by_task, reverse=True)]
            raise ValueError(f"{rivals[0]} cannot be used with {rivals[1]}.")
        roles = {role: name for role in _ROLES if (name := getattr(self, role)) is not None}
        features = None if self.features is None else split_list(self.features)
        ignore, categorical = split_list(self.ignore), split_list(self.categorical)
        task = next(((task, f"from {option}") for task, option in by_task.items()), None)
        return ColumnChoice(roles, features, ignore, categorical, task, self.log_target)


def fit(
    data: DataPath,
    output: Annotated[str, to_file("Where to save the model.", "MODEL")],
    columns: ColumnOptions,
    forest: ForestOptions,
    reading: Reading,
    holdout: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Also measure the error of a fit without this share of the rows."),
    ] = None,
    as_json: AsJson = False,
    scheduler: Scheduler = None,
    max_rows_per_tree: _RowLimit = None,
) -> None:
    """Fit a forest to a table, report its error and save it."""
    check_output(output, [data])
    if holdout is not None and not 0 < holdout < 1:
        raise ValueError(f"--holdout must be a share between 0 and 1, such as 0.2, not {holdout:g}.")
    choice = columns.choice(forest.implied_tasks)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB")  # The summary counts the rows.
        if scheduler is not None:
            _refuse_on_cluster(forest, columns, holdout)
            forest = replace(forest, forest=forest.forest or "random")
            from weald.dask import fitting, folders, scheduling  # An optional extra.

            check_output(output, files := folders.list_files(data))
            with scheduling.connected(scheduler, forest.threads, is_watched()) as work:
                source, partitions = folders.read_folder(work, files, choice, reading.options)
                estimator = new_estimator(forest, source, choice.log_target)
                recipe = estimator.recipe().for_summary(choice.log_target)
                weighted = columns.weight is not None
                fitted = fitting.fit_partitions(work, recipe, partitions, weighted, max_rows_per_tree)
                fitting.adopt(estimator, fitted)
        elif max_rows_per_tree is not None:
            raise ValueError("--max-rows-per-tree needs --scheduler.")
        else:
            from weald.training.whole_fit import fit_whole  # Other commands must start quickly.

            source, rows = read_training(data, choice, reading.options)
            estimator = new_estimator(forest, source, choice.log_target)
            recipe = estimator.recipe().for_summary(choice.log_target)
            blank, dataset = recipe.reader.read(*rows)
            estimator.adopt(fit_whole(recipe, blank, dataset, holdout))
    model = estimator.model_ = estimator.model_.with_record(
        **source.record, forest=forest.kind, forest_reason=forest.reason
    )
    estimator.save(output)
    stream = sys.stderr if output == "-" else sys.stdout
    if as_json:
        show_json(summarise(model), stream)
    else:
        show([*summary_lines(model, is_brief=True), "", f"Saved {output}"], stream)


def _refuse_on_cluster(forest: ForestOptions, columns: ColumnOptions, holdout: float | None) -> None:
    auto = forest.forest == "auto" or None
    given: dict[str, object] = {"--forest auto": auto, "--time-limit": forest.time_limit}
    given |= {"--max-size-mb": forest.max_size_mb}
    given |= {"--holdout": holdout, "--group": columns.group, "--time": columns.time}
    for name, value in given.items():
        if value is not None:
            raise ValueError(f"{name} needs all rows on one machine. Leave it out, or leave out --scheduler.")
