"""A file's rows as a fitted model needs them, a batch at a time."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from weald.model.model import Model
from weald.tables.features import Features
from weald.tables.files import ReadOptions, read_batches
from weald.wording import counted, listed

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

    def add(self, other: "FileSurprises") -> None:
        self.absent_id = self.absent_id or other.absent_id
        if other.n_rows:
            still_empty = set(other.empty)
            self.empty = [name for name in self.empty if name in still_empty] if self.n_rows else other.empty
            self.unseen.update(other.unseen)
            self.n_rows += other.n_rows

    def report(self, path: str, strict: bool) -> None:
        if not self.n_rows:
            raise ValueError(f"{'Standard input' if path == '-' else path} has a header but no rows.")
        if self.absent_id is not None:
            notify(f"There is no id column {self.absent_id!r}. Predictions are in the order of the rows.")
        findings = []
        if self.unseen:
            places = [f"{name} ({count:,})" for name, count in self.unseen.most_common()]
            cells = counted(self.unseen.total(), "cell")
            findings.append(f"Levels or missing cells not seen at fit, in {cells}: {listed(places)}.")
        if self.empty:
            columns = counted(len(self.empty), "column")
            findings.append(f"{columns} with values at fit but none here: {listed(self.empty)}.")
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
        model.record.file_format,
        options,
        optional=[keys[name] for name in optional],
        by_position=() if schema.named else schema.names,
        copies={key: name for name, key in keys.items()},
    )
    for table in tables:
        if not table.height:
            continue
        features = schema.encode(table if schema.named else table[:, : schema.n_columns])
        unseen, empty = schema.surprises(features)
        if strict and unseen:
            FileSurprises(table.height, Counter(unseen)).report(path, strict)
        others = [table.get_column(key).alias(name) for name, key in keys.items() if key in table]
        yield Batch(pl.DataFrame(others), features, own.n_rows)
        own.add(FileSurprises(table.height, Counter(unseen), empty))
    if surprises is None:
        own.report(path, strict)
    else:
        surprises.add(own)
