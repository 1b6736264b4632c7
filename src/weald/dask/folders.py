"""Many files as one table, read by workers under the rules for a single file."""

import glob
import os
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import polars as pl
from dask.utils import natural_sort_key

from weald.dask.capacity import workers_of
from weald.dask.partitions import Chunk, Partitions, naming
from weald.dask.scheduling import ClusterWork, until_cancelled
from weald.limits import MAX_CLASSES
from weald.loading.model_batches import FileSurprises, notify
from weald.loading.target_cells import has_value, numbers_in, plain_target, task_of_counts, weights_in
from weald.loading.training_file import (
    ColumnChoice,
    TrainingSource,
    count_missing,
    file_record,
    missing_spellings,
    read_columns,
)
from weald.model.model import Model
from weald.tables.cells import TRUTH_VALUES
from weald.tables.files import FileFormat, ReadOptions, read_batches
from weald.tables.files.labels import usual_spellings
from weald.tables.names import match_names
from weald.tables.schema import Schema

_HEAD_BYTES = 4_000_000
_NO_TEXT = pl.Series(dtype=pl.String)
_MOST_REPEATS = 50  # More copies of a value would not change what is inferred from the target.


def list_files(data: str) -> list[str]:
    """A file, a glob's matches, or all that lies under a folder, with part-2 before part-10."""
    if data == "-":
        raise ValueError("Workers cannot read standard input. With --scheduler, name a file, folder or glob.")
    found = []
    for path in [data] if os.path.exists(data) else filter(_is_data, glob.glob(data, recursive=True)):
        inside = glob.glob("**", root_dir=path, recursive=True) if os.path.isdir(path) else []
        wanted = [name for name in inside if all(map(_is_data, name.split(os.sep)))]
        found += [path, *(os.path.join(path, name) for name in wanted)]
    files = sorted({os.path.abspath(path) for path in found if os.path.isfile(path)}, key=natural_sort_key)
    if not files:
        raise ValueError(f"There is no file in or matching {data}.")
    if "=" in os.path.dirname(files[0]).removeprefix(os.path.commonpath(files)):
        notify("Folder names such as year=2024 are not read as columns.")
    return files


def _is_data(path: str) -> bool:
    """Spark and Dask keep their own notes under names such as _SUCCESS and _temporary."""
    return not os.path.basename(path).startswith("_")


@dataclass(frozen=True)
class Folder:
    """What all files share. Columns have the names that the first file gives them."""

    options: ReadOptions
    file_format: FileFormat
    roles: dict[str, str]
    features: list[str]
    kinds: dict[str, str | None]  # Of the features, the target and the weight. None while no cell shows it.
    categorical: list[str]
    # Known once the targets have been counted.
    spellings: dict[str, dict[str, str]] | None = None
    label_types: tuple[Any, ...] = ()  # Casts that give every file's labels one type. None for regression.
    log_target: bool = False

    def tables(self, path: str, names: list[str]) -> Iterator[pl.DataFrame]:
        kinds = {name: self.kinds.get(name, "text") or "number" for name in names}
        for table in read_batches(path, kinds, self.file_format, self.options):
            yield pl.DataFrame(list(map(self.as_at_fit, table.iter_columns())))

    def as_at_fit(self, column: pl.Series) -> pl.Series:
        if column.name in self.categorical and column.dtype.is_numeric():
            return column.cast(pl.String)
        changes = (self.spellings or {}).get(column.name)
        return column.alias("").cast(pl.String).replace(changes).alias(column.name) if changes else column

    def chunks(self, path: str) -> Iterator[Chunk]:
        first_row, weight, id_name = 0, self.roles.get("weight"), self.roles.get("id")
        for table in self.tables(path, [*self.kinds, *filter(None, [id_name])]):
            target = plain_target(table[self.roles["target"]])
            if (used := has_value(target)).any():
                with naming(path):
                    y = target.filter(used)
                    if not self.label_types:
                        y = numbers_in(target, used, self.log_target, first_row)
                    weights = None if weight is None else weights_in(table[weight], used, first_row)
                for dtype in self.label_types:
                    y = y.cast(dtype)
                features = pl.DataFrame([table[name] for name in self.features]).filter(used)
                ids = None if id_name is None else table[id_name].filter(used)
                yield Chunk(f"{path}, from row {first_row + 1:,}", features, y, weights, ids)
            first_row += table.height


def read_folder(
    work: ClusterWork, files: list[str], choice: ColumnChoice, options: ReadOptions
) -> tuple[TrainingSource, Partitions]:
    heads = work.gather([work.submit(_head, path, choice, options) for path in files], "Reading headers")
    folder = _merged(dict(zip(files, heads, strict=True)))
    shared, name = work.send(folder, "folder"), folder.roles["target"]
    counted = work.gather([work.submit(_census, shared, path) for path in files], "Counting labels")
    counts = {column: _summed([own.counts[column] for own in counted]) for column in counted[0].counts}
    spellings = {
        column: usual_spellings(dict(found.rows()), column)
        for column, found in counts.items()
        if found["label"].dtype == pl.String and column not in folder.categorical
    }
    folder = replace(folder, spellings=spellings, log_target=choice.log_target)

    n_rows = sum(own.n_rows for own in counted)
    if not n_rows:
        raise ValueError(f"No file has a row with a value for {name!r}.")
    found = counts[name].head(MAX_CLASSES + 1)
    copies = pl.col("label").repeat_by(pl.col("count").clip(upper_bound=_MOST_REPEATS)).explode()
    examples = folder.as_at_fit(found.select(copies).to_series().alias(name))
    task, reason, labels = task_of_counts(examples, len(found), choice.task)
    if labels is not None:
        folder, examples = replace(folder, label_types=(examples.dtype, labels.dtype)), labels
    shared = work.send(folder, "folder")
    partitions = Partitions(Folder.chunks, [(shared, path) for path in files], {})
    n_without = sum(own.n_without for own in counted)
    record = file_record(folder.roles, reason, n_rows, n_without, folder.file_format)
    record["file_format"].spellings = {
        column: list(changes) for column, changes in spellings.items() if changes
    }
    missing = {name: sum((own.missing[name] for own in counted), Counter[str]()) for name in folder.features}
    record["missing_cells"] = count_missing(missing)
    # A chunk of postcodes may be all digits.
    categorical = [name for name in folder.features if folder.kinds[name] == "category"]
    return TrainingSource(task, examples, categorical, record), partitions


def _head(path: str, choice: ColumnChoice, options: ReadOptions) -> Folder | ValueError:
    """An error waits: other files may settle what this one leaves open. If not, it comes again."""
    try:
        features, roles, categorical, file_format = read_columns(path, choice, options, _HEAD_BYTES)
    except ValueError as error:
        return error
    target = roles["target"]
    kinds: dict[str, str | None] = dict.fromkeys([*features.columns, target.name])
    if features.height:
        schema = Schema.learn(features, [name for name in categorical if name in features.columns])[0]
        kinds |= {c.name: c.kind for c in map(schema.column, range(schema.n_columns)) if not c.empty}
    if target.count():
        kinds[target.name] = _target_kind(target)
    kinds |= {name: "category" for name in categorical if name in kinds}
    kinds |= {roles["weight"].name: "number"} if "weight" in roles else {}
    names = {role: column.name for role, column in roles.items()}
    return Folder(options, file_format, names, features.columns, kinds, categorical)


def _target_kind(target: pl.Series) -> str:
    if target.dtype != pl.String:
        return "boolean" if target.dtype == pl.Boolean else "number"
    is_truth = target.alias("").str.to_lowercase().is_in(list(TRUTH_VALUES)).all()
    return "target" if is_truth else "category"  # Among true and false, NA is missing and not a class.


def _merged(heads: dict[str, Folder | ValueError]) -> Folder:
    read = {path: head for path, head in heads.items() if isinstance(head, Folder)}
    if not read:
        raise next(iter(heads.values()))  # type: ignore[misc]
    first_path, first = next(iter(read.items()))
    shown: dict[str, dict[str, str]] = {name: {} for name in first.kinds}  # A file for each kind.
    for path, head in read.items():
        with naming(path):
            positions = match_names(list(shown), list(head.kinds))
            if len(head.kinds) > len(shown):
                extra = next(name for i, name in enumerate(head.kinds) if i not in positions)
                raise ValueError(f"Column {extra!r} is not in {first_path}. Leave it out with --features.")
        own = list(head.kinds.values())
        for files, kind in zip(shown.values(), (own[i] for i in positions), strict=True):
            if kind:
                files.setdefault(kind, path)
    kinds = {name: _one_kind(name, files) for name, files in shown.items()}
    return replace(first, kinds=kinds, file_format=_agreed([head.file_format for head in read.values()]))


def _one_kind(name: str, files: dict[str, str]) -> str | None:
    if files.keys() == {"target", "category"}:
        return "category"
    if len(files) > 1:
        found = (f"a {kind.replace('target', 'boolean')} in {path}" for kind, path in files.items())
        places = " but ".join(found)
        raise ValueError(f"Column {name!r} is {places}. To read it as labels, name it with --categorical.")
    return next(iter(files), None)


def _agreed(formats: list[FileFormat]) -> FileFormat:
    """The spellings that some file shows, and that none contradicts."""
    merged = replace(next((own for own in formats if own.separator), formats[0]))
    merged.code_page = next((own.code_page for own in formats if own.code_page), None)
    for field in ("decimals", "date_orders", "units"):
        ways: dict[str, set[str]] = {}
        for own in formats:
            for name, way in getattr(own, field).items():
                ways.setdefault(name, set()).add(way)
        setattr(merged, field, {name: found.pop() for name, found in ways.items() if len(found) == 1})
    return merged


class _Census(NamedTuple):
    n_rows: int
    n_without: int
    counts: dict[str, pl.DataFrame]  # The target's values, and the labels of each text column.
    missing: dict[str, Counter[str]]  # By feature, as from `missing_spellings`.


def _census(folder: Folder, path: str) -> _Census:
    name = folder.roles["target"]
    texts = [name for name in folder.features if folder.kinds[name] == "category"]
    parts: dict[str, list[pl.DataFrame]] = {column: [] for column in [name, *texts]}
    missing: dict[str, Counter[str]] = {column: Counter() for column in folder.features}
    n_rows = n_without = 0
    for table in until_cancelled(folder.tables(path, [name, *folder.features])):
        target = plain_target(table[name])
        used = has_value(target)
        for column in folder.features:
            missing[column] += missing_spellings(table[column].filter(used))
        n_rows, n_without = n_rows + target.count(), n_without + target.null_count()
        parts[name] = [_summed([*parts[name], _counts(target)]).head(MAX_CLASSES + 1)]
        for column in texts:
            parts[column].append(_counts(table[column] if table[column].dtype == pl.String else _NO_TEXT))
    return _Census(n_rows, n_without, {column: _summed(found) for column, found in parts.items()}, missing)


def _counts(column: pl.Series) -> pl.DataFrame:
    return column.alias("label").drop_nulls().value_counts().cast({"count": pl.Int64})


def _summed(counts: list[pl.DataFrame]) -> pl.DataFrame:
    filled = [part for part in counts if part.height] or counts[:1]  # An empty one may have any type.
    return pl.concat(filled, how="vertical_relaxed").group_by("label").sum()


# From a model, a path and a number of threads, to the tables to write.
FilePredictor = Callable[[Model, str, int | None, FileSurprises], Iterator[pl.DataFrame]]


def predict_files(
    work: ClusterWork,
    model: Model,
    files: list[str],
    predictor: FilePredictor,
    id_name: str | None,
    surprises: FileSurprises,
) -> Iterator[pl.DataFrame]:
    """What to write, in the order of the files. Workers run only a few files ahead of the writer."""
    # CSV has text where Parquet has numbers.
    are_mixed = len({os.path.splitext(path)[1] for path in files}) > 1
    shared, first = work.send(model, "model"), None
    starting = (work.submit(_predict_file, predictor, shared, path) for path in files)
    running = deque(islice(starting, 3 * sum(workers_of(work.client).threads.values())))
    for path in files:
        tables, own = running.popleft().result()
        running.extend(islice(starting, 1))
        surprises.add(own)
        for table in tables:
            if are_mixed and id_name in table.columns:
                table = table.with_columns(table[id_name].cast(pl.String))
            first = first or (path, table.schema)
            if table.schema != first[1]:
                raise ValueError(
                    f"The id column {id_name!r} must be alike in {first[0]} and {path}, or in neither."
                )
            yield table


def _predict_file(predict: FilePredictor, model: Model, path: str) -> tuple[list, FileSurprises]:
    surprises = FileSurprises()
    return list(until_cancelled(predict(model, path, 1, surprises))), surprises
