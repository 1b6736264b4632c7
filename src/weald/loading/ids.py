"""What an `--id` column says of the rows: which belong together, and perhaps their time."""

from collections.abc import Iterable

import polars as pl

from weald.tables.files.parsing import parse_plain

_FEWEST_VALUES, _FEWEST_DATED_ROWS = 3, 30


def id_texts(ids: pl.Series) -> pl.Series:
    """Null where a row has none."""
    return ids.alias("").cast(pl.String).str.strip_chars().replace("", None).alias("id")


def joined_ids(parts: Iterable[pl.Series]) -> pl.Series:
    return pl.concat(list(map(id_texts, parts)))


def id_groups(ids: pl.Series) -> pl.Series | None:
    """If ids repeat, each row's group, as the first row with its id. A row without an id is alone."""
    row = pl.col("index")
    firsts = pl.when(pl.col("id").is_null()).then(row).otherwise(row.min().over("id"))
    groups = id_texts(ids).to_frame().with_row_index().select(firsts)
    return groups.to_series() if _FEWEST_VALUES <= groups.n_unique() < len(ids) else None


def id_dates(ids: pl.Series) -> pl.Series | None:
    """An id that is a date is also the rows' time."""
    dates = ids if ids.dtype.is_temporal() else None
    if ids.dtype == pl.String and (dates := parse_plain(ids.alias(""), "date", [ids[0] or ""])) is not None:
        dates = dates.alias(ids.name)
    is_time = dates is not None and not dates.null_count() and dates.n_unique() >= _FEWEST_VALUES
    return dates if is_time and len(ids) >= _FEWEST_DATED_ROWS else None
