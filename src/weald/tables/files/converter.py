"""Cells of text to typed columns: which kind each column is, and which spelling it follows."""

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import polars as pl

from weald.limits import MAX_CELL_LENGTH
from weald.tables.cells import MISSING_TEXT, TRUTH_VALUES, show
from weald.tables.file_format import DECIMAL_MARKS, FileFormat, ReadOptions
from weald.tables.files.labels import merge_spellings, needs_no_change, tidy_levels
from weald.tables.files.layout import Cells, too_long
from weald.tables.files.written_dates import looks_like_date, parse_dates, parse_iso_dates
from weald.tables.files.written_numbers import COULD_BE_THOUSANDS, commonest_unit, parse_numbers, without_unit
from weald.tables.inference import STRAY_SHARE

SAMPLE_ROWS = 1000
MAY_BE_NUMBERS = (None, "target", "number")  # Among the kinds that a column is asked to have.

_MISSING_WORDS = MISSING_TEXT | {"?", "-", ".", "NaT", "\\N"}
_MARKERS = sorted({case(word) for word in _MISSING_WORDS for case in (str, str.lower, str.upper, str.title)})
_USUAL_MARKERS = ("NA", "NULL", "\\N", "N/A", "null", "?")
_TRUTH = TRUTH_VALUES | {"1": 1, "0": 0, "1.0": 1, "0.0": 0}
_CODE = r"^(?:0\d+|\d{20,})$"  # As a number, it would lose digits.
_OPTION = {"number": "--decimal", "date": "--date-order"}
_NOUN = {"number": "a number", "date": "a date", "boolean": "true or false"}

# A column's values under each decimal mark or date order still possible; under "" if none matters.
Readings = dict[str, pl.Series]


class _Column(NamedTuple):
    name: str
    kind: str
    text: pl.Series  # null where missing
    readings: Readings
    unit: str | None = None


class Converter:
    """Types one file's cells, a block at a time. A spelling, once settled, holds for the rest of the file."""

    def __init__(self, options: ReadOptions, separator: str | None, saved: FileFormat | None = None) -> None:
        self.format = FileFormat(separator)
        self._is_fit = saved is None
        self._saved = saved or FileFormat()
        self._given = {"number": options.decimal, "date": options.date_order}
        self._settled = {"number": self.format.decimals, "date": self.format.date_orders}

    def plain_dtypes(self, head: Mapping[str, Sequence[str]]) -> tuple[dict[str, pl.DataType], str]:
        """The columns whose first rows are numbers that read only one way, which the CSV parser can type.

        Then the word that they have for a missing value, if any.
        """
        # One long column, because each call to polars has a fixed cost.
        cells = pl.Series(list(chain.from_iterable(head.values())), dtype=pl.String)
        if cells.is_empty():
            return {}, ""
        marker = next((word for word in _USUAL_MARKERS if (cells == word).any()), "")
        blank, whole, real, thousands = (
            cells.str.contains(f"^(?:{re.escape(marker)})?$|{pattern}").reshape((len(head), -1)).arr.all()
            for pattern in (
                "^$",
                r"^-?(?:0|[1-9][0-9]{0,17})$",
                r"^-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?$",
                rf"{COULD_BE_THOUSANDS}|^[^.]*$",
            )
        )
        dtypes: dict[str, pl.DataType] = {}
        for name, is_blank, is_whole, is_real, is_open in zip(
            head, blank, whole, real, thousands, strict=True
        ):
            if is_whole and not is_blank:
                dtypes[name] = pl.Int64()
            elif is_real and not is_open and self._given["number"] != ",":
                dtypes[name] = pl.Float64()
                self.format.decimals[name] = "."
        return dtypes, marker

    def convert(self, cells: Cells, kinds: Mapping[str, str | None]) -> pl.DataFrame:
        """Give each text column its kind; where that is None, the kind that its cells show."""
        # Unnamed, because polars takes a name such as ^a$ for a pattern.
        names = [name for name, dtype in cells.frame.schema.items() if dtype == pl.String]
        texts = {name: cells.frame.get_column(name).alias("") for name in names}
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            read = pool.map(lambda name: self._read(name, texts[name], kinds[name], cells.place), texts)
            columns = dict(zip(texts, read, strict=True))
        # All columns show their spelling before any borrows from the others.
        for name, column in columns.items():
            if isinstance(column, _Column) and len(column.readings) == 1 and "" not in column.readings:
                self._settled[column.kind][name] = next(iter(column.readings))
        frame = cells.frame.clone()
        for name, column in columns.items():
            values = self._values(column, cells.place) if isinstance(column, _Column) else column
            frame.replace_column(frame.get_column_index(name), values.alias(name))
        return frame

    def _read(
        self, name: str, raw: pl.Series, kind: str | None, place: Callable[[int], str]
    ) -> _Column | pl.Series:
        if kind in (None, "category") and needs_no_change(raw, is_guess=kind is None):
            return raw
        if (raw.str.len_bytes().max() or 0) > MAX_CELL_LENGTH:  # type: ignore[operator]
            for row in (raw.str.len_chars() > MAX_CELL_LENGTH).arg_true():
                raise too_long(f"{place(row)}, column {name!r}")
        is_guess, is_target = kind in (None, "target"), kind == "target"
        kind = self._likely_kind(raw) if kind is None or is_target else kind
        if is_target and kind == "boolean":
            return merge_spellings(tidy_levels(_with_missing(raw.str.strip_chars())), name)
        if kind == "text":
            return raw.str.strip_chars().replace("", None)
        if kind == "category":
            return merge_spellings(tidy_levels(raw), name) if is_guess else tidy_levels(raw)
        text = _with_missing(raw)
        if (plain := _read_plainly(text, kind)) is not None:
            return _Column(name, kind, text, {"": plain})
        text = _with_missing(raw.str.strip_chars())
        unit = self._unit(name, text) if kind == "number" else None
        readings = self._readings(name, without_unit(text, unit), kind)
        if is_guess and not _is_mostly_read(text, kind, unit, readings):
            return merge_spellings(tidy_levels(raw), name)
        return _Column(name, kind, text, readings, unit)

    def _likely_kind(self, raw: pl.Series) -> str:
        sample = _filled(raw.gather_every(len(raw) // SAMPLE_ROWS + 1))
        if len(sample) < 20 and len(raw) > SAMPLE_ROWS:
            sample = _filled(raw).head(SAMPLE_ROWS)
        if sample.is_empty():
            return "category"
        if sample.str.to_lowercase().is_in(list(TRUTH_VALUES)).all():
            return "boolean"
        if 2 * sample.str.contains(r"\d|(?i:^-?inf$)").sum() <= len(sample):
            return "category"
        head = _filled(raw.head(SAMPLE_ROWS))
        if head.str.contains(_CODE).any() and head.str.contains(r"^\d+$").all():
            return "category"
        if 2 * looks_like_date(sample).sum() > len(sample):
            return "date"
        return "number" if 2 * _is_number(sample, commonest_unit(sample)).sum() > len(sample) else "category"

    def _unit(self, name: str, text: pl.Series) -> str | None:
        if not self._is_fit and name in self._saved.units:
            return self._saved.units[name]
        odd = text.filter(text.cast(pl.Float64, strict=False).is_null()).drop_nulls()
        unit = commonest_unit(odd.head(SAMPLE_ROWS))
        if unit and pl.Series([unit]).str.contains(r"\p{Sc}").item():
            return unit
        # Any other unit may change the scale, so it counts only where the training column mostly has it.
        is_usual = unit and self._is_fit and 2 * text.str.ends_with(unit).sum() > text.count()
        return unit if is_usual else None

    def _readings(self, name: str, text: pl.Series, kind: str) -> Readings:
        """The readings that leave the fewest cells unread."""
        if kind == "boolean":
            return {"": text.str.to_lowercase().replace_strict(_TRUTH, default=None).cast(pl.Boolean)}
        known = self._given[kind] or self._settled[kind].get(name)
        readings = {way: _PARSE[kind](text, way) for way in ([known] if known else _WAYS[kind])}
        fewest = min(values.null_count() for values in readings.values())
        return {way: values for way, values in readings.items() if values.null_count() == fewest}

    def _values(self, column: _Column, place: Callable[[int], str]) -> pl.Series:
        name, kind, text, readings, unit = column
        if unit:
            self.format.units[name] = unit

        def problem(rows: pl.Series, words: str) -> ValueError:
            row = rows.arg_true()[0]
            escape = " To read the column as labels, name it with --categorical." if self._is_fit else ""
            return ValueError(f"{place(row)}, column {name!r}: {show(text[row])} {words}{escape}")

        values, *others = readings.values()
        if values.null_count() > text.null_count():
            stray = values.is_null() & text.is_not_null()
            raise problem(stray, self._why_unread(text.filter(stray).head(1), kind, next(iter(readings))))
        if others and (differs := values != others[0]).any():
            way = self._borrowed_way(name, kind) or self._standard_way(text)
            if way not in readings:
                row = differs.arg_true()[0]
                choices = " or ".join(f"{_OPTION[kind]} {w!r} for {v[row]}" for w, v in readings.items())
                raise problem(differs, f"is ambiguous, and nothing in the file settles it. Give {choices}.")
            self._settled[kind][name] = way
            return readings[way]
        return values

    def _why_unread(self, cell: pl.Series, kind: str, way: str) -> str:
        if way and any(_PARSE[kind](cell, other).count() for other in _WAYS[kind]):
            return (
                f"contradicts {_OPTION[kind]} {way!r}, which the column is read with. "
                f"Spell it as the other rows do, or give the right {_OPTION[kind]}."
            )
        where = "the rest of the column" if self._is_fit else "the column that the model was fitted on"
        return f"is not {_NOUN[kind]} like {where}. Correct the cell or empty it." + (
            "" if self._is_fit else " If the column holds labels, fit with --categorical."
        )

    def _borrowed_way(self, name: str, kind: str) -> str | None:
        """For a column that reads two ways: what the other columns do, then what the training file did."""
        shown = set(self._settled[kind].values())
        if len(shown) == 1:
            return shown.pop()
        saved = self._saved.decimals if kind == "number" else self._saved.date_orders
        separator = self.format.separator
        if kind == "number" and separator == "," and self._saved.separator == ";":
            saved = {}  # Commas between cells show that this file comes from another locale.
        remembered = {saved[name]} if name in saved else set(saved.values())
        return remembered.pop() if len(remembered) == 1 else None

    def _standard_way(self, text: pl.Series) -> str | None:
        """1.234 means what it says, unless semicolons between cells hint at another locale."""
        return "." if self.format.separator != ";" and not text.str.contains(",").any() else None


_PARSE = {"number": parse_numbers, "date": parse_dates}
_WAYS = {"number": DECIMAL_MARKS, "date": ("dmy", "mdy")}


def _read_plainly(text: pl.Series, kind: str) -> pl.Series | None:
    """The fast way, for a column that is all whole numbers or all ISO dates."""
    if kind == "date":
        return parse_iso_dates(text)
    wholes = text.cast(pl.Int64, strict=False) if kind == "number" else None
    return wholes if wholes is not None and wholes.null_count() == text.null_count() else None


def _is_mostly_read(text: pl.Series, kind: str, unit: str | None, readings: Readings) -> bool:
    """Whether the cells that are not of this kind, in any spelling, are few enough to be slips."""
    unread = text.filter(next(iter(readings.values())).is_null()).drop_nulls()
    if kind == "boolean":
        return unread.is_empty()
    readings = {way: _PARSE[kind](without_unit(unread, unit), way).is_null() for way in _WAYS[kind]}
    n_strays = pl.DataFrame(readings).select(pl.all_horizontal(pl.all()).sum()).item()
    return n_strays <= 1 or n_strays < STRAY_SHARE * text.count()


def _is_number(text: pl.Series, unit: str | None) -> pl.Series:
    point, comma = (parse_numbers(without_unit(text, unit), mark) for mark in DECIMAL_MARKS)
    return point.is_not_null() | comma.is_not_null()


def _with_missing(text: pl.Series) -> pl.Series:
    is_missing = text.is_in(_MARKERS).fill_null(False)
    return text.set(is_missing, None) if is_missing.any() else text


def _filled(raw: pl.Series) -> pl.Series:
    return _with_missing(raw.str.strip_chars()).drop_nulls()
