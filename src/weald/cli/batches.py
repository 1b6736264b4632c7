"""A file's rows as a fitted model needs them, a batch at a time."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import polars as pl

from weald.cli.console import counted, listed, notify
from weald.cli.options import Reading
from weald.cli.record import Record
from weald.model.model import Model
from weald.tables.features import Features
from weald.tables.files import read_batches


class Batch(NamedTuple):
    table: pl.DataFrame
    features: Features
    first_row: int


def model_batches(
    model: Model,
    path: str,
    reading: Reading,
    strict: bool,
    extra: Mapping[str, str],
    optional: Collection[str] = (),
) -> Iterator[Batch]:
    """`extra` has the kinds of other columns to read. Surprises are reported after the last batch."""
    schema = model.schema
    columns = map(schema.column, range(schema.n_columns))
    kinds = {column.name: "text" if column.empty else column.kind for column in columns}
    tables = read_batches(
        path,
        kinds | dict(extra),
        Record.of(model).file_format,
        reading.options,
        optional=optional,
        by_position=() if schema.named else schema.names,
    )
    unseen: Counter[str] = Counter()
    n_rows, empty = 0, schema.names
    for table in tables:
        if not table.height:
            continue
        features = schema.encode(table if schema.named else table[:, : schema.n_columns])
        surprises = schema.surprises(features)
        unseen.update(surprises.unseen)
        empty = list(filter(set(surprises.empty).__contains__, empty))
        if strict and unseen:
            _report(unseen, [], strict)
        yield Batch(table, features, n_rows)
        n_rows += table.height
    if not n_rows:
        raise ValueError(f"{'Standard input' if path == '-' else path} has a header but no rows.")
    _report(unseen, empty, strict)


def _report(unseen: Counter[str], empty: list[str], strict: bool) -> None:
    findings = []
    if unseen:
        places = [f"{name} ({count:,})" for name, count in unseen.most_common()]
        findings.append(
            f"Levels or gaps not seen at fit, in {counted(unseen.total(), 'cell')}: {listed(places)}."
        )
    if empty:
        findings.append(f"{counted(len(empty), 'column')} with values at fit but none here: {listed(empty)}.")
    for finding in findings:
        if strict:
            raise ValueError(f"{finding} Correct the file, or leave out --strict.")
        notify(finding)
