"""A file's cells to typed columns, and what settles a column that could be read in two ways."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from weald.limits import MAX_CELL_LENGTH
from weald.tables import text_kinds
from weald.tables.cells import show
from weald.tables.file_format import FileFormat, ReadOptions
from weald.tables.files.labels import tidy_labels
from weald.tables.files.layout import Cells, SkippedRows, Totals, too_long
from weald.tables.files.parsing import parse, parse_plain
from weald.tables.levels import NUMERAL
from weald.tables.notation import WAYS, Notation, is_marker
from weald.tables.text_kinds import SAMPLE_ROWS, UNREAD, read_all

_OPTION = {"number": "--decimal", "date": "--date-order"}
_NOUN = {"number": "a number", "date": "a date", "boolean": "true or false"}

_Problem = tuple[int, str] | None  # The first row that cannot be read, and why.


class _Unread(NamedTuple):
    """A column whose kind is known, with cells that show each of its spellings."""

    text: pl.Series
    notation: Notation
    examples: list[str]
    ways: dict[str, list[Any]]  # As from `possible_ways`, if the way is still to be settled.


class Converter:
    """Types one file's cells, a batch at a time. A spelling, once settled, holds for the rest of the file."""

    def __init__(self, options: ReadOptions, separator: str | None, saved: FileFormat | None) -> None:
        self._is_fit, self._saved = saved is None, saved or FileFormat()
        missing = list(dict.fromkeys([*self._saved.missing, *options.missing]))
        self.format = FileFormat(separator, missing=missing, header=options.header)
        self._given = {"number": options.decimal, "date": options.date_order}
        self._settled: dict[str, Any] = {"number": self.format.decimals, "date": self.format.date_orders}
        self._markers: dict[str, Counter[str]] = defaultdict(Counter)
        self._totals = Totals()

    def convert(self, cells: Cells, kinds: Mapping[str, str | None], skipped: SkippedRows) -> pl.DataFrame:
        """Give each text column its kind; where that is None, the kind that its cells show."""
        frame, place = cells.frame.clone(), cells.place
        dtypes = dict(zip(kinds, frame.dtypes, strict=True))
        if self.format.separator:
            self.format.decimals |= {name: "." for name, dtype in dtypes.items() if dtype == pl.Float64}
        # Unnamed, because polars takes a name such as ^a$ for a pattern.
        raw = {
            name: frame[name].alias("") for name in kinds if dtypes[name] == pl.String or self.format.missing
        }
        # With spare threads, a slow column that comes last is not left to run alone.
        with ThreadPoolExecutor(pl.thread_pool_size() + 3) as pool:
            columns = dict(
                zip(raw, pool.map(lambda n: self._examine(n, raw[n], kinds[n], place), raw), strict=True)
            )
            # All columns show their spelling before any borrows from the others.
            shown = {kind: set(ways.values()) for kind, ways in self._settled.items()}
            unread = [name for name, column in columns.items() if isinstance(column, _Unread)]
            read = list(pool.map(lambda name: self._read(name, columns[name], shown), unread))
        columns |= {name: values for name, (values, _) in zip(unread, read, strict=True)}
        for position, name in enumerate(kinds):
            if name in raw and columns[name] is not raw[name]:
                frame.replace_column(position, columns[name].alias(name))
        if self._totals.is_last_row(frame, cells.is_last):
            logging.getLogger("weald").warning(f"{place(frame.height - 1)}: a row of totals is left out.")
            skipped.add([frame.height - 1], place)
            frame = frame.head(-1)
        elif cells.is_last:
            _refuse_labelled_totals(cells)
        for name, (_, problem) in zip(unread, read, strict=True):
            if problem and problem[0] < frame.height:
                escape = " To read the column as labels, name it with --categorical." if self._is_fit else ""
                raise ValueError(f"{place(problem[0])}, column {name!r}: {problem[1]}{escape}")
        for name in kinds if cells.is_last and self._markers else ():
            text_kinds.report_markers(name, self._markers[name])
        return frame

    def _examine(self, name: str, raw: pl.Series, kind: str | None, place: Callable[[int], str]) -> Any:
        """The finished column, or an `_Unread` one."""
        raw = raw if kind == "text" else self._without_missing(raw)
        if raw.dtype != pl.String:
            return raw
        if (raw.str.len_bytes().max() or 0) > MAX_CELL_LENGTH:  # type: ignore[operator]
            for row in (raw.str.len_chars() > MAX_CELL_LENGTH).arg_true():
                raise too_long(f"{place(row)}, column {name!r}")
        if kind == "text":
            return raw.str.strip_chars().replace("", None)
        if kind == "category":
            return tidy_labels(raw, name, merge=False)[0]
        sample = text_kinds.sample_of(
            len(raw),
            lambda rows: _texts(raw[rows]),
            lambda: _texts(raw.unique(maintain_order=True)[:SAMPLE_ROWS]),
        )
        notation = (
            self._expected(name, kind, sample) if kind in WAYS else text_kinds.infer_notation(name, sample)
        )
        if notation == Notation("boolean") and kind == "target":  # Predictions will have its spelling.
            markers = [cell for cell in raw.unique().drop_nulls() if is_marker(cell.strip())]
            raw, notation = raw.replace(markers, None), None
        if notation is None:
            labels, changes = tidy_labels(raw, name, merge=True)
            if changes:
                self.format.spellings[name] = list(changes)
            return labels
        if (plain := parse_plain(raw, notation.kind, sample)) is not None:
            return plain
        return self._with_way(name, raw.str.strip_chars(), notation, list(dict.fromkeys(sample)))

    def _expected(self, name: str, kind: Any, sample: list[str]) -> Notation:
        """A number must have the unit seen at fit. If there was none, it may have a currency."""
        if kind != "number":
            return Notation(kind)
        unit = self._saved.units.get(name) or self.format.units.get(name)
        return Notation(kind, unit or text_kinds.currency_in(sample))

    def _without_missing(self, raw: pl.Series) -> pl.Series:
        """With null for the words and numbers that --missing names."""
        words = [word.lower() for word in self.format.missing]
        if words and raw.dtype.is_numeric():
            is_missing = raw.cast(pl.Float64).is_in(list(map(float, filter(NUMERAL.fullmatch, words))))
        elif words and raw.dtype in (pl.String, pl.Categorical, pl.Enum):
            is_missing = raw.cast(pl.String).str.strip_chars().str.to_lowercase().is_in(words)
        else:
            return raw
        return pl.select(pl.when(~is_missing).then(raw)).to_series()

    def _with_way(self, name: str, text: pl.Series, notation: Notation, examples: list[str]) -> _Unread:
        if notation.unit:
            self.format.units[name] = notation.unit
        if notation.kind == "boolean":
            return _Unread(text, notation, examples, {})
        way, ways = self._given[notation.kind] or self._settled[notation.kind].get(name), {}
        if not way and len(ways := text_kinds.possible_ways(notation, examples)) != 1:
            # A row outside the sample may settle it: a number by its shape, and a date by its day.
            shapes = text.str.replace_all(*(("[1-9]", "1") if notation.kind == "number" else (r"\d+:.*", "")))
            examples = _texts(text.filter(shapes.is_first_distinct()))
            ways = text_kinds.possible_ways(notation, examples)
        if len(ways) == 1:
            way = ways.popitem()[0]
        if way:
            self._settled[notation.kind][name] = way
        return _Unread(text, replace(notation, way=way or ""), examples, ways)

    def _read(self, name: str, column: _Unread, shown: dict[str, set[str]]) -> tuple[pl.Series, _Problem]:
        text, notation, examples, ways = column
        if ways and not (way := self._borrowed_way(name, column, shown[notation.kind])):
            cell, readings = text_kinds.first_doubt(examples, ways)
            choices = " or ".join(f"{_OPTION[notation.kind]} {way!r} for {v}" for way, v in readings.items())
            doubt = f"{show(cell)} is ambiguous, and nothing in the file settles it. Give {choices}."
            return text, (text.index_of(cell) or 0, doubt)
        if ways:
            notation = replace(notation, way=way)
            self._settled[notation.kind][name] = way
        values, markers, strays = parse(text, notation)
        self._markers[name].update(markers)
        if not strays:
            return self._without_missing(values), None
        rows = text.is_in(strays).arg_true()
        return values, (rows[0], self._why_unread(name, text, rows, notation))

    def _why_unread(self, name: str, text: pl.Series, rows: pl.Series, notation: Notation) -> str:
        cells = text[rows].unique(maintain_order=True)[:4].to_list()
        kind, first = notation.kind, show(cells[0])
        if any(read_all(replace(notation, way=way), cells[:1]) != [UNREAD] for way in WAYS[kind]):
            return (
                f"{first} contradicts {_OPTION[kind]} {notation.way!r}, which the column is read with. "
                f"Spell it as the other rows do, or give the right {_OPTION[kind]}."
            )
        where = "the rest of the column" if self._is_fit else "the column that the model was fitted on"
        unit = f" in {notation.unit}" if notation.unit else ""
        others = (
            f" That holds for {len(rows):,} cells: {', '.join(map(show, cells))}." if rows[1:].len() else ""
        )
        if cells == [name] or (self._is_fit and rows.to_list() == [0]):
            others = " If this row repeats the header or holds its units, delete it."
        return (
            f"{first} is not {_NOUN[kind]}{unit} like {where}.{others} Correct the cell or, if it means that "
            f"there is no value, give --missing {first}."
        ) + ("" if self._is_fit else " If the column holds labels, fit with --categorical.")

    def _borrowed_way(self, name: str, column: _Unread, shown: set[str]) -> str:
        """For a column that reads two ways: the file's other columns, the training file, or what is usual."""
        _, notation, examples, _ = column
        kind, separator = notation.kind, self.format.separator
        saved: dict[str, Any] = self._saved.decimals if kind == "number" else self._saved.date_orders
        if kind == "number" and separator == "," and self._saved.separator == ";":
            saved = {}  # Commas between cells show that this file comes from another locale.
        # Scraped tables have prices such as 1.710 beside coordinates such as 45.46.
        in_doubt = {"."} if kind == "number" and text_kinds.groups_with_points(examples, separator) else set()
        for ways in (shown - in_doubt, {saved[name]} if name in saved else {*saved.values()} - in_doubt):
            if len(ways) == 1:
                return ways.pop()
        return text_kinds.usual_way(notation, examples, separator)


def _refuse_labelled_totals(cells: Cells) -> None:
    """A row of totals whose sums are off, as after rows were deleted, or that has a row of means below it."""
    labels = cells.frame.to_series(0).alias("")
    if labels.dtype != pl.String or len(labels) < 3:
        return
    for row, label in enumerate(labels[-2:], len(labels) - 2):
        if re.fullmatch(r"(?i)\s*(?:grand )?totals?[ :]*", label or "") and (labels == label).sum() == 1:
            raise ValueError(f"{cells.place(row)}: {label!r} starts a row of totals. Delete that row.")


def _texts(cells: pl.Series) -> list[str]:
    return [cell.strip() for cell in cells.to_list() if cell is not None]
