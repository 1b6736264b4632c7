"""`weald fit`."""

import sys
import warnings
from dataclasses import dataclass, replace
from typing import Annotated, Any

import typer

from weald.atomic import check_output
from weald.cli.console import is_watched, notify, show, show_json
from weald.cli.forest_options import ForestOptions, new_estimator
from weald.cli.options import AsJson, DataPath, Reading, Scheduler, option, split_list
from weald.insight.summary import summarise, summary_lines
from weald.loading.target_cells import TaskKind
from weald.loading.training_file import ColumnChoice, read_training

_Name = str | None
_Names = list[str] | None


@dataclass(frozen=True)
class ColumnOptions:
    target: Annotated[str, option("Columns", "NAME", "The column to predict.")]
    id: Annotated[_Name, option("Columns", "NAME", "Not a feature: `predict` copies it out.")] = None
    features: Annotated[_Names, option("Columns", "A,B", "Use only these. Default: all others.")] = None
    ignore: Annotated[_Names, option("Columns", "A,B", "Leave these out.")] = None
    categorical: Annotated[_Names, option("Columns", "A,B", "Read these as labels, as written.")] = None
    weight: Annotated[_Name, option("Columns", "NAME", "How much each row counts.")] = None
    group: Annotated[
        _Name, option("Columns", "NAME", "Rows with the same value are held out together. Not a feature.")
    ] = None
    time: Annotated[
        _Name, option("Columns", "NAME", "Dates or rising numbers: judge the forest on the latest rows.")
    ] = None
    task: Annotated[TaskKind | None, option("Columns", "TASK", "regression or classification.")] = None
    log_target: Annotated[bool, option("Columns", None, "Fit the target's logarithm.", "--log-target")] = (
        False
    )

    def choice(self, implied: dict[str, TaskKind]) -> ColumnChoice:
        """`implied` has the task that each other option given would need."""
        asked: dict[str, TaskKind] = {f"--task {self.task}": self.task} if self.task else {}
        asked |= {"--log-target": "regression"} if self.log_target else {}
        by_task = {task: option for option, task in reversed((asked | implied).items())}
        if len(by_task) > 1:
            raise ValueError(
                " cannot be used with ".join(by_task[task] for task in sorted(by_task)[::-1]) + "."
            )
        roles = {
            "target": self.target,
            "id": self.id,
            "weight": self.weight,
            "group": self.group,
            "time": self.time,
        }
        return ColumnChoice(
            {role: name for role, name in roles.items() if name is not None},
            None if self.features is None else split_list(self.features),
            split_list(self.ignore),
            split_list(self.categorical),
            next(((task, f"from {option}") for task, option in by_task.items()), None),
            self.log_target,
        )


def fit(
    data: DataPath,
    output: Annotated[str, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    columns: ColumnOptions,
    forest_options: ForestOptions,
    reading: Reading,
    holdout: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Also measure the error of a fit without this share of the rows."),
    ] = None,
    as_json: AsJson = False,
    scheduler: Scheduler = None,
    max_rows_per_tree: Annotated[
        int | None, option("Cluster", "N", "Default: what a worker can hold.", min=2)
    ] = None,
) -> None:
    """Fit a forest to a table, report its error and save it."""
    check_output(output, [data])
    if holdout is not None and not 0 < holdout < 1:
        raise ValueError(f"--holdout must be a share between 0 and 1, such as 0.2, not {holdout:g}.")
    choice = columns.choice(forest_options.implied_tasks)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB")  # The summary counts the rows.
        if scheduler is not None:
            _refuse_on_cluster(forest_options, columns, holdout)
            forest_options = replace(forest_options, forest=forest_options.forest or "random")
            estimator, record = _fit_on_cluster(
                scheduler, data, output, choice, forest_options, reading, max_rows_per_tree
            )
        elif max_rows_per_tree is not None:
            raise ValueError("--max-rows-per-tree needs --scheduler.")
        else:
            from weald.training.refits import fit_and_review  # Other commands must start quickly.

            source, rows = read_training(data, choice, reading.options)
            estimator, record = new_estimator(forest_options, source), source.record
            recipe = estimator.recipe().for_summary(choice.log_target)
            blank, dataset = recipe.reader.read(*rows)
            estimator.adopt(fit_and_review(recipe, blank, dataset, holdout))
    row_ids = [name for name in estimator.model_.record.row_ids if name != record.get("time")]
    model = estimator.model_ = estimator.model_.with_record(
        **record, row_ids=row_ids, forest=forest_options.kind, forest_reason=forest_options.reason
    )
    estimator.save(output)
    stream = sys.stderr if output == "-" else sys.stdout
    if as_json:
        show_json(summarise(model), stream)
    else:
        show([*summary_lines(model), "", f"Saved {output}"], stream)


def _refuse_on_cluster(forest: ForestOptions, columns: ColumnOptions, holdout: float | None) -> None:
    given = {"--forest auto": forest.forest == "auto" or None, "--time-limit": forest.time_limit}
    for name, value in (
        given | {"--holdout": holdout, "--group": columns.group, "--time": columns.time}
    ).items():
        if value is not None:
            raise ValueError(f"{name} needs all rows on one machine. Leave it out, or leave out --scheduler.")


def _fit_on_cluster(
    scheduler: str,
    data: str,
    output: str,
    choice: ColumnChoice,
    forest: ForestOptions,
    reading: Reading,
    most_rows: int | None,
) -> tuple[Any, dict[str, Any]]:
    """The estimator, and fields for its record."""
    from weald.dask import fitting, folders, local, scheduling  # An optional extra.

    check_output(output, files := folders.list_files(data))
    with (
        local.connected(scheduler, forest.threads) as client,
        scheduling.ClusterWork(client, is_watched()) as work,
    ):
        source, partitions = folders.read_folder(work, files, choice, reading.options)
        estimator = new_estimator(forest, source)
        recipe = estimator.recipe().for_summary(choice.log_target)
        fitting.adopt(
            estimator, fitting.fit_partitions(work, recipe, partitions, "weight" in choice.roles, most_rows)
        )
    if (name := estimator.model_.record.time_order) is not None:
        notify(f"The rows follow the dates in {name!r}. Expect a larger error on later rows.")
    return estimator, source.record | {"time_order": None}
