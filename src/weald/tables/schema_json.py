"""Columns as JSON values. Reading checks everything, since a model file may be damaged."""

import math
from typing import Any

import numpy as np

from weald.limits import MAX_CELL_LENGTH, MAX_LEVELS
from weald.tables.cells import MISSING_TEXT
from weald.tables.column import Column, date_column
from weald.tables.dates import CALENDAR_PARTS, zone_named


def require(condition: bool, what: str) -> None:
    """Refuse a saved schema unless the condition holds."""
    if not condition:
        raise ValueError(f"The saved schema is damaged: {what}.")


def is_list_of(value: Any, item_type: type) -> bool:
    """Whether a value is a list of exactly that type."""
    return type(value) is list and set(map(type, value)) <= {item_type}


def positions_from_json(value: Any, n_columns: int) -> np.ndarray:
    """A list of column positions."""
    valid = is_list_of(value, int) and (not value or (min(value) >= 0 and max(value) < n_columns))
    require(valid, "a column position is out of range")
    return np.array(value, dtype=np.int64)


def column_to_json(position: int, column: Column) -> dict[str, Any]:
    """A category or date column. A date's parts are those that are not constant."""
    if column.kind == "category":
        return {"position": position, "kind": "category", "levels": list(column.levels)}
    constants = dict(column.constant_parts)
    return {"position": position, "kind": "date", "time_zone": column.time_zone, "constant_parts": constants}


def column_from_json(name: str, saved: dict[str, Any]) -> Column:
    """The inverse of `column_to_json`."""
    if saved.get("kind") == "category":
        require(saved.keys() == {"position", "kind", "levels"}, "a category has the wrong fields")
        return _category_from_json(name, saved["levels"])
    require(saved.get("kind") == "date", "a column has an unknown kind")
    require(
        saved.keys() == {"position", "kind", "time_zone", "constant_parts"}, "a date has the wrong fields"
    )
    return _date_from_json(name, saved["time_zone"], saved["constant_parts"])


def _category_from_json(name: str, levels: Any) -> Column:
    require(type(levels) is list and 0 < len(levels) <= MAX_LEVELS, "a category has no levels, or too many")
    texts = levels[:-1] if levels[-1] is None else levels
    require(is_list_of(texts, str), "a level is not text")
    require(max(map(len, texts), default=0) <= MAX_CELL_LENGTH, "a level is too long")
    require(list(map(str.strip, texts)) == texts, "a level is padded")
    require(len(set(texts) - MISSING_TEXT) == len(texts), "a level is repeated")
    return Column(name, "category", tuple(levels), empty=not texts)


def _date_from_json(name: str, zone: Any, constants: Any) -> Column:
    require(zone is None or type(zone) is str, "a time zone is not text")
    zone_named(zone)
    require(type(constants) is dict and constants.keys() <= set(CALENDAR_PARTS), "a date part is unknown")
    numeric = all(type(value) is float and math.isfinite(value) for value in constants.values())
    require(numeric, "a date part's value is not a number")
    return date_column(name, zone, constants)
