"""Many files as one training table, read by workers under the rules for a single file."""

import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl
from dask.utils import natural_sort_key

from weald.cli.console import notify
from weald.cli.options import split_list
from weald.cli.targets import Task, as_labels, check_numbers, infer_task, plain_target
from weald.cli.training import Columns, among, asked_task, feature_columns, read_columns
from weald.dask.partitions import Chunk, Partitions
from weald.dask.tasks import Tasks, until_cancelled
from weald.limits import MAX_CLASSES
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
        found += [
            path,
            *(os.path.join(path, name) for name in inside if all(map(_is_data, name.split(os.sep)))),
        ]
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
        kinds = {name: self.kinds[name] or "number" for name in names}
        for table in read_batches(path, kinds, self.file_format, self.options):
            yield pl.DataFrame(list(map(self.as_at_fit, table.iter_columns())))

    def as_at_fit(self, column: pl.Series) -> pl.Series:
        if column.name in self.categorical and column.dtype.is_numeric():
            return column.cast(pl.String)
        changes = (self.spellings or {}).get(column.name)
        return column.cast(pl.String).replace(changes) if changes else column

    def chunks(self, path: str) -> Iterator[Chunk]:
        first_row = 0
        for table in self.tables(path, list(self.kinds)):
            target, weights = plain_target(table[self.roles["target"]]), None
            used = target.is_not_null()
            try:
                if not self.label_types and used.any():
                    role = "a log target" if self.log_target else "a regression target"
                    check_numbers(target, used, role, not self.log_target, first_row)
                if "weight" in self.roles and used.any():
                    check_numbers(table[self.roles["weight"]], used, "a weight", False, first_row)
                    weights = table[self.roles["weight"]].filter(used).cast(pl.Float64).to_numpy()
            except ValueError as error:
                raise ValueError(f"{path}: {error}") from None
            if used.any():
                features = pl.DataFrame([table[name] for name in self.features]).filter(used)
                target = target.filter(used)
                for dtype in self.label_types or [pl.Float64]:
                    target = target.cast(dtype)
                yield Chunk(f"{path}, from row {first_row + 1:,}", features, target, weights)
            first_row += table.height


class FolderTraining(NamedTuple):
    folder: Folder
    partitions: Partitions
    task: Task
    task_reason: str
    examples: pl.Series  # Of the target, with every class.
    n_rows: int
    rows_without_target: int


def read_folder(
    tasks: Tasks, files: list[str], columns: Columns, options: ReadOptions, implied: dict[str, Task]
) -> FolderTraining:
    asked = asked_task(columns, implied)
    heads = tasks.gather([tasks.submit(_head, path, columns, options) for path in files], "Reading headers")
    folder = _merged(dict(zip(files, heads, strict=True)))
    shared, name = tasks.send(folder, "folder"), folder.roles["target"]
    counted = tasks.gather([tasks.submit(_census, shared, path) for path in files], "Counting labels")
    counts = {column: _summed([own.counts[column] for own in counted]) for column in counted[0].counts}
    spellings = {
        column: usual_spellings(dict(found.rows()), column)
        for column, found in counts.items()
        if found["label"].dtype == pl.String and column not in folder.categorical
    }
    folder = replace(folder, spellings=spellings, log_target=columns.log_target)

    n_rows = sum(own.n_rows for own in counted)
    if not n_rows:
        raise ValueError(f"No file has a row with a value for {name!r}.")
    found = counts[name].head(MAX_CLASSES + 1)
    repeated = found.select(
        pl.col("label").repeat_by(pl.col("count").clip(upper_bound=_MOST_REPEATS)).explode()
    )
    examples = folder.as_at_fit(repeated.to_series().alias(name))
    is_quantity = len(found) > MAX_CLASSES and examples.dtype.is_numeric()
    many: tuple[Task, str] = "regression", f"the target holds over {MAX_CLASSES:,} distinct numbers"
    task, reason = asked or (many if is_quantity else infer_task(examples))
    if task == "classification":
        if len(found) > MAX_CLASSES:
            raise ValueError(
                f"The target {name!r} has over {MAX_CLASSES:,} classes. Check --target and --task."
            )
        common_type, examples = examples.dtype, as_labels(examples)
        folder = replace(folder, label_types=(common_type, examples.dtype))
    shared = tasks.send(folder, "folder")
    partitions = Partitions(Folder.chunks, [(shared, path) for path in files], {})
    return FolderTraining(
        folder, partitions, task, reason, examples, n_rows, sum(own.n_without for own in counted)
    )


def _head(path: str, columns: Columns, options: ReadOptions) -> Folder | ValueError:
    """An error waits: other files may settle what this one leaves open. If not, it comes again."""
    try:
        table, file_format = read_columns(path, columns, options, _HEAD_BYTES)
    except ValueError as error:
        return error
    roles = {
        role: table.to_series(*match_names([name], table.columns)) for role, name in columns.roles.items()
    }
    features, target = feature_columns(table, roles, columns), plain_target(roles["target"])
    if not features.width:
        raise ValueError(f"{path} has no column left to predict {columns.target!r} from.")
    categorical = among(split_list(columns.categorical), table.columns)
    kinds: dict[str, str | None] = dict.fromkeys([*features.columns, target.name])
    if table.height:
        schema = Schema.learn(features, [name for name in categorical if name in features.columns])[0]
        kinds |= {c.name: c.kind for c in map(schema.column, range(schema.n_columns)) if not c.empty}
    if target.count():
        kinds[target.name] = _target_kind(target, file_format)
    kinds |= {name: "category" for name in categorical if name in kinds}
    kinds |= {roles["weight"].name: "number"} if "weight" in roles else {}
    names = {role: column.name for role, column in roles.items()}
    return Folder(options, file_format, names, features.columns, kinds, categorical)


def _target_kind(target: pl.Series, file_format: FileFormat) -> str:
    if target.dtype != pl.String:
        return "boolean" if target.dtype == pl.Boolean else "number"
    is_truth = file_format.separator and target.str.to_lowercase().is_in(list(TRUTH_VALUES)).all()
    return "target" if is_truth else "category"  # Among true and false, NA is a gap and not a class.


def _merged(heads: dict[str, Folder | ValueError]) -> Folder:
    read = {path: head for path, head in heads.items() if isinstance(head, Folder)}
    if not read:
        raise next(iter(heads.values()))  # type: ignore[misc]
    first_path, first = next(iter(read.items()))
    shown: dict[str, dict[str, str]] = {name: {} for name in first.kinds}  # A file for each kind.
    for path, head in read.items():
        try:
            positions = match_names(list(shown), list(head.kinds))
            if len(head.kinds) > len(shown):
                extra = next(name for i, name in enumerate(head.kinds) if i not in positions)
                raise ValueError(f"Column {extra!r} is not in {first_path}. Leave it out with --features.")
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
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
        places = " but ".join(
            f"a {kind.replace('target', 'boolean')} in {path}" for kind, path in files.items()
        )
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


def _census(folder: Folder, path: str) -> _Census:
    name = folder.roles["target"]
    texts = [name for name in folder.features if folder.kinds[name] == "category"]
    parts: dict[str, list[pl.DataFrame]] = {column: [] for column in [name, *texts]}
    n_rows = n_without = 0
    for table in until_cancelled(folder.tables(path, list(parts))):
        target = plain_target(table[name])
        n_rows, n_without = n_rows + target.count(), n_without + target.null_count()
        parts[name] = [_summed([*parts[name], _counts(target)]).head(MAX_CLASSES + 1)]
        for column in texts:
            parts[column].append(_counts(table[column] if table[column].dtype == pl.String else _NO_TEXT))
    return _Census(n_rows, n_without, {column: _summed(found) for column, found in parts.items()})


def _counts(column: pl.Series) -> pl.DataFrame:
    return column.drop_nulls().alias("label").value_counts().cast({"count": pl.Int64})


def _summed(counts: list[pl.DataFrame]) -> pl.DataFrame:
    filled = [part for part in counts if part.height] or counts[:1]  # An empty one may have any type.
    return pl.concat(filled, how="vertical_relaxed").group_by("label").sum()
