"""`weald explain`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer

from weald.atomic import check_output
from weald.cli.console import is_watched, notify, show, show_json
from weald.cli.options import AsJson, DataPath, ModelPath, Reading, Strict, Threads, by_name, to_file
from weald.evaluation.dataset import concatenate_features
from weald.insight import explanation as explaining
from weald.insight.explanation import Explanation
from weald.loading.model_batches import Batch, model_batches
from weald.model.file import load_model
from weald.model.model import Model
from weald.progress import progress_bar
from weald.tables.features import Features, shape_of, take_rows
from weald.tables.files import write_table

_ROW_HELP = "One row: its id, or without an id column its number, from 1."
_SUMMARISED_ROWS = 500
_STEP_ROWS, _STEP_CELLS = 1024, 2**22


@dataclass(frozen=True)
class Question:
    """Which rows and which score to explain."""

    row: Annotated[str | None, typer.Option(metavar="ID", help=_ROW_HELP)] = None
    id: Annotated[str | None, by_name("The id column. Default: the one given at fit.")] = None
    score: Annotated[str | None, by_name("The class or target to explain.", "--class", "--target")] = None
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many columns to print.")] = 10


def explain(
    model_path: ModelPath,
    data: DataPath,
    question: Question,
    reading: Reading,
    output: Annotated[str | None, to_file("Write every contribution: CSV, TSV, Parquet or -.")] = None,
    strict: Strict = False,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Show how much each column adds to one row's prediction, or to all rows' (SHAP values)."""
    if output is not None:
        check_output(output, [model_path, data])
        if as_json:
            raise ValueError("--json is for what is printed, so it cannot be used with --output.")
    model = load_model(model_path)
    task, score = model.task, question.score
    outputs = task.usual_outputs if score is None else [task.output_index(score)]
    id_name = model.record.id if question.id is None else question.id
    extra = {} if id_name is None else {id_name: "text"}
    batches = model_batches(model, data, reading.options, strict, extra, extra if question.id is None else ())
    if question.row is not None:
        batches = iter([_find_row(batches, id_name, question.row)])
    if output is not None:
        write_table(_tables(model, batches, id_name, outputs, threads, is_watched(output)), output)
        name = task.score_names[outputs[0]] if len(outputs) == 1 else "the score of its (output)"
        notify(f"In each line, (expected) and the columns add up to (score), which is {name}.")
        return
    explanation = explaining.explain(model, _sample(batches), threads)
    if as_json:
        show_json(_as_json(explanation, explanation.output_to_show(score)))
    else:
        show(explanation.text(score, question.top).split("\n"))


def _find_row(batches: Iterator[Batch], id_name: str | None, wanted: str) -> Batch:
    found, n_rows, has_ids = [], 0, False
    for table, features, first_row in batches:
        n_rows, has_ids = first_row + shape_of(features)[0], id_name in table.columns
        ids = table[id_name].alias("") if id_name and has_ids else pl.Series(np.arange(first_row, n_rows) + 1)
        rows = (ids.cast(pl.String).str.strip_chars() == wanted.strip()).arg_true().to_numpy()
        for row in rows[:2].tolist():
            found.append(Batch(table.slice(row, 1), take_rows(features, np.array([row])), first_row + row))
        if len(found) > 1:
            raise ValueError(
                f"Rows {found[0].first_row + 1:,} and {found[1].first_row + 1:,} both have the {id_name} "
                f"{wanted!r}. Name a column of distinct ids with --id."
            )
    if not found and has_ids:
        raise ValueError(f"No row has the {id_name} {wanted!r}.")
    if not found:
        raise ValueError(
            f"Without an id column, --row takes a number from 1 to {n_rows}, not {wanted!r}. "
            "Or name the id column with --id."
        )
    if id_name is not None and not has_ids:
        notify(f"There is no id column {id_name!r}, so this is row {wanted} of the data.")
    return found[0]


def _sample(batches: Iterator[Batch]) -> Features:
    """The features of rows drawn evenly from all the batches: those with the lowest random keys."""
    # A common seed might be the one that made the data, and the keys would then repeat a column.
    random, keys, kept = np.random.default_rng(list(b"explain")), np.empty(0), []
    for _, features, _ in batches:
        drawn = random.random(shape_of(features)[0])
        rows = np.argsort(drawn)[:_SUMMARISED_ROWS]
        kept.append(take_rows(features, rows))
        keys = np.append(keys, drawn[rows])
        lowest = np.argsort(keys)[:_SUMMARISED_ROWS]
        keys, kept = keys[lowest], [take_rows(concatenate_features(kept), lowest)]
    return kept[0]


def _tables(
    model: Model,
    batches: Iterator[Batch],
    id_name: str | None,
    outputs: list[int],
    threads: int | None,
    shown: bool,
) -> Iterator[pl.DataFrame]:
    """A line for each row and output."""
    labels, names = pl.Series(map(str, model.task.outputs)), model.schema.names
    if clashes := {"(output)", "(expected)", "(score)"}.intersection([*names, id_name]):
        raise ValueError(f"Column {clashes.pop()!r} has the name of one that explain writes. Rename it.")
    step = max(1, min(_STEP_ROWS, _STEP_CELLS // (len(names) * len(labels))))
    with progress_bar("Explaining rows", None, shown) as advance:
        for table, features, _ in batches:
            for first in range(0, shape_of(features)[0], step):
                found = explaining.explain(model, take_rows(features, slice(first, first + step)), threads)
                rows, places = np.arange(len(found)).repeat(len(outputs)), np.tile(outputs, len(found))
                columns = []
                if id_name and id_name in table.columns:
                    title = f"{id_name} (id)" if id_name in names else id_name
                    columns.append(table[id_name].alias("").gather(first + rows).alias(title))
                if len(outputs) > 1:
                    columns.append(labels.gather(places).alias("(output)"))
                columns.append(pl.Series("(expected)", found.expected[places]))
                columns += map(pl.Series, names, found.contributions[rows, :, places].T, strict=True)
                yield pl.DataFrame([*columns, pl.Series("(score)", found.scores[rows, places])])
                if advance:
                    advance(len(found))


def _as_json(explanation: Explanation, output: int) -> dict[str, Any]:
    """Every column, the strongest first."""
    names = explanation.names
    common = {"adds_up_to": explanation.score_names[output], "rows": len(explanation)}
    if len(explanation) > 1:
        ranked = zip(*explanation.ranking(output, len(names)), strict=True)
        return common | {"mean_sizes": {names[index]: size for index, size in ranked}}
    return common | {
        "prediction": explanation.predictions[0, output],
        "score": explanation.scores[0, output],
        "expected_value": explanation.expected[output],
        "contributions": [part._asdict() for part in explanation.strongest(output, len(names))],
    }
