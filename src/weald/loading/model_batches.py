"""A file's rows as a fitted model needs them, a batch at a time, with or without the true values."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from weald.evaluation.dataset import Dataset
from weald.loading.target_cells import has_value, numbers_in, plain_target, weights_in
from weald.model.model import Model
from weald.tables.features import Features, take_rows
from weald.tables.files import FileFormat, ReadOptions, SkippedRows, read_batches
from weald.tasks.classification import Classification, label_indices
from weald.wording import counted, far_in_words, listed

notify = logging.getLogger("weald").info


class Batch(NamedTuple):
    table: pl.DataFrame  # The extra columns that the file has.
    features: Features
    first_row: int


@dataclass
class FileSurprises:
    """How the rows read so far differ from those at fit."""

    n_rows: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    empty: list[str] = field(default_factory=list)
    absent_id: str | None = None
    n_far: int = 0
    far: Counter[str] = field(default_factory=Counter)
    skipped: SkippedRows = field(default_factory=SkippedRows)
    by_order: bool = False  # Only their order ties the answers to the file's rows.

    def add(self, other: FileSurprises) -> None:
        self.absent_id = self.absent_id or other.absent_id
        self.by_order |= other.by_order
        self.skipped.count += other.skipped.count
        self.skipped.places = self.skipped.places or other.skipped.places
        if other.n_rows:
            still_empty = set(other.empty)
            self.empty = [name for name in self.empty if name in still_empty] if self.n_rows else other.empty
            self.unseen.update(other.unseen)
            self.far.update(other.far)
            self.n_rows, self.n_far = self.n_rows + other.n_rows, self.n_far + other.n_far

    def report(self, path: str, strict: bool) -> None:
        if not self.n_rows:
            raise ValueError(f"{'Standard input' if path == '-' else path} has a header but no rows.")
        if self.absent_id is not None:
            notify(f"There is no id column {self.absent_id!r}. Predictions are in the order of the rows.")
        findings = []
        if self.skipped.count and self.by_order:
            more = " and others" if self.skipped.count > len(self.skipped.places) else ""
            findings.append(
                f"No prediction for {counted(self.skipped.count, 'row')} without data, so later ones "
                f"move up: {'; '.join(self.skipped.places)}{more}."
            )
        if self.unseen:
            places = [f"{name} ({count:,})" for name, count in self.unseen.most_common()]
            cells = counted(self.unseen.total(), "cell")
            findings.append(f"Levels or missing cells not seen at fit, in {cells}: {listed(places)}.")
        if self.empty:
            columns = counted(len(self.empty), "column")
            findings.append(f"{columns} with values at fit but none here: {listed(self.empty)}.")
        if self.n_far:
            findings.append(far_in_words(self.n_far, self.far))
        for finding in findings:
            if strict:
                raise ValueError(f"{finding} Correct the file, or leave out --strict.")
            notify(finding)


def model_batches(
    model: Model,
    path: str,
    options: ReadOptions,
    strict: bool,
    extra: Mapping[str, str],
    optional: Collection[str] = (),
    surprises: FileSurprises | None = None,
) -> Iterator[Batch]:
    """`extra` has the kinds of other columns to read, which may be features too.

    Surprises are reported after the last batch, unless the caller takes them in `surprises`.
    """
    schema, own = model.schema, FileSurprises()
    columns = map(schema.column, range(schema.n_columns))
    kinds = {column.name: "text" if column.empty else column.kind for column in columns}
    keys = {name: f"{name} (as given)" if name in kinds else name for name in extra}
    tables = read_batches(
        path,
        kinds | {keys[name]: kind for name, kind in extra.items()},
        _file_format(model),
        options,
        optional=[keys[name] for name in optional],
        by_position=() if schema.named else schema.names,
        copies={key: name for name, key in keys.items()},
        skipped=own.skipped,
    )
    for table in tables:
        if not table.height:
            continue
        features = schema.encode(table if schema.named else table[:, : schema.n_columns])
        unseen, empty = schema.surprises(features)
        n_far, far = model.far_values(features)
        found = FileSurprises(table.height, Counter(unseen), empty, None, n_far, Counter(far))
        if strict:  # A column may yet get values in a later batch.
            replace(found, empty=[]).report(path, strict)
        others = [table.get_column(key).alias(name) for name, key in keys.items() if key in table]
        yield Batch(pl.DataFrame(others), features, own.n_rows)
        own.add(found)
    if surprises is None:
        own.report(path, strict)
    else:
        surprises.add(own)


def _file_format(model: Model) -> FileFormat:
    """A model that was fitted on a frame of text has the units, marks and orders in its schema."""
    saved: Any = deepcopy(model.record.file_format)
    for name, notation in model.schema.notations.items():
        if notation.unit:
            saved.units[name] = notation.unit
        if notation.way:
            (saved.date_orders if notation.kind == "date" else saved.decimals)[name] = notation.way
    return saved


@dataclass
class LabelledFile:
    """A `weight` or `id` that is named here must be in the file. Those named at fit need not be."""

    model: Model
    path: str
    options: ReadOptions
    strict: bool
    targets: dict[int, str]  # The columns for some of the model's targets. The others' truth is left at 0.
    weight: str | None = None
    id: str | None = None
    # Filled in as the file is read.
    n_rows: int = 0
    n_without_target: int = 0
    ids: list[pl.Series] = field(default_factory=list)  # Of the rows that have a target, or their numbers.

    def batches(self, with_ids: bool = False) -> Iterator[Dataset]:
        """The rows that have every target."""
        record, task, unknown = self.model.record, self.model.task, Counter[Any]()
        weight = record.weight if self.weight is None else self.weight
        id_name = (record.id if self.id is None else self.id) if with_ids else None
        extra = {name: kind for name, kind in [(id_name, "text"), (weight, "number")] if name is not None}
        extra |= {name: self._cell_kind(target) for target, name in self.targets.items()}
        optional = extra.keys() - {self.id, self.weight, *self.targets.values()}
        batches = model_batches(self.model, self.path, self.options, self.strict, extra, optional)
        for table, features, first_row in batches:
            cells = {target: plain_target(table[name]) for target, name in self.targets.items()}
            used = pl.Series(np.all([has_value(column).to_numpy() for column in cells.values()], axis=0))
            rows = used.arg_true().to_numpy()
            self.n_rows += len(rows)
            self.n_without_target += len(used) - len(rows)
            if not len(rows):
                continue
            truth = {at: self._truth(at, column, used, first_row, unknown) for at, column in cells.items()}
            blank = np.zeros_like(next(iter(truth.values())))
            if with_ids:
                numbers = pl.Series("Row", rows + first_row + 1)
                self.ids.append(table[id_name][rows] if id_name and id_name in table else numbers)
            weights = None
            if weight is not None and weight in table:
                weights = weights_in(table[weight], used, first_row)
            elif weight is not None:
                notify(f"There is no weight column {weight!r}, so all rows count alike.")
            columns = [truth.get(target, blank) for target in range(len(task.names))]
            yield Dataset(take_rows(features, rows), np.column_stack(columns), weights)
        if not self.n_rows:
            names = listed(list(map(repr, self.targets.values())))
            raise ValueError(f"{self.path} has no row with a value for {names}.")
        if unknown:
            count = counted(unknown.total(), "row")
            notify(f"Labels not seen at fit count as wrong, in {count}: {listed(list(unknown))}.")
        for remark in self.remarks:
            notify(remark)

    @property
    def remarks(self) -> list[str]:
        count = self.n_without_target
        return [f"{counted(count, 'row')} with no target left out."] if count else []

    def _cell_kind(self, target: int) -> str:
        task = self.model.task
        kind = task.classes[target].dtype.kind if isinstance(task, Classification) else "f"
        return "boolean" if kind == "b" else "number" if kind in "iuf" else "category"

    def _truth(
        self, target: int, cells: pl.Series, used: pl.Series, first_row: int, unknown: Counter
    ) -> np.ndarray:
        if not isinstance(task := self.model.task, Classification):
            return numbers_in(cells, used, False, first_row).to_numpy()
        labels, classes = cells.alias("").filter(used), task.classes[target]
        distinct = labels.unique()
        places = label_indices(distinct, classes)
        indices = labels.replace_strict(distinct, places, return_dtype=pl.Int64).to_numpy()
        unknown.update(labels.filter(indices == len(classes)))
        return indices
