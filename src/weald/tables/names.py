"""Finding columns by name or position."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from weald.tables.cells import fold, show

_LISTED = 5


class MissingColumns(ValueError):
    """A table lacks columns that are needed."""


def refuse_duplicates(names: Sequence[str]) -> None:
    """Refuse names that occur more than once."""
    if len(set(names)) < len(names):
        _refuse_repeated([name for name, count in Counter(names).items() if count > 1])


def _refuse_repeated(repeated: list[str]) -> None:
    listed = ", ".join(map(repr, repeated[:_LISTED]))
    raise ValueError(f"X has more than one column named {listed}. Rename or drop the duplicates.")


def match_names(wanted: Sequence[str], given: Sequence[str]) -> list[int]:
    """The position in `given` of each wanted name: an exact match, else one in all but case and spacing."""
    position_of = dict(zip(given, range(len(given)), strict=True))
    if len(position_of) < len(given):
        counts = Counter(given)
        if repeated := [name for name in wanted if counts[name] > 1]:
            _refuse_repeated(repeated)
    try:
        return list(map(position_of.__getitem__, wanted))
    except KeyError:
        position_of |= _match_loosely(wanted, given)
    return list(map(position_of.__getitem__, wanted))


def _match_loosely(wanted: Sequence[str], given: Sequence[str]) -> dict[str, int]:
    taken = set(wanted).intersection(given)
    spare: dict[str, list[int]] = {}
    for position, name in enumerate(given):
        if name not in taken:
            spare.setdefault(fold(name), []).append(position)
    unmatched = [name for name in wanted if name not in taken]
    claims = Counter(map(fold, unmatched))
    found = {}
    for name in unmatched:
        positions = spare.get(fold(name), [])
        if len(positions) > 1:
            rivals = " and ".join(repr(given[position]) for position in positions[:_LISTED])
            raise ValueError(f"Columns {rivals} could each be {name!r}. Rename or drop all but one.")
        if positions and claims[fold(name)] == 1:
            found[name] = positions[0]
    if missing := [name for name in unmatched if name not in found]:
        used = set(found.values())
        others = [name for position, name in enumerate(given) if name not in taken and position not in used]
        raise MissingColumns(f"{_describe_missing(missing, others)} {_describe_found(given)}")
    return found


def _describe_missing(missing: list[str], others: list[str]) -> str:
    described = []
    for name in missing[:_LISTED]:
        close = get_close_matches(name, others, n=1)
        described.append(f"{name!r} (did you mean {close[0]!r}?)" if close else repr(name))
    more = f" and {len(missing) - _LISTED:,} more" if len(missing) > _LISTED else ""
    return (
        f"The table is missing {'column' if len(missing) == 1 else 'columns'} {', '.join(described)}{more}."
    )


def _describe_found(given: Sequence[str]) -> str:
    more = f" and {len(given) - 2 * _LISTED:,} more" if len(given) > 2 * _LISTED else ""
    return f"It has {'only ' if len(given) == 1 else ''}{', '.join(map(show, given[: 2 * _LISTED]))}{more}."


def categorical_positions(categorical: Any, names: list[str] | None, n_columns: int) -> set[int]:
    """The columns that a `categorical_features` argument chooses."""
    if categorical is None or (isinstance(categorical, str) and categorical == "from_dtype"):
        return set()
    chosen = np.asarray(list(categorical) if isinstance(categorical, set | frozenset) else categorical)
    if chosen.ndim == 1 and chosen.size == 0:
        return set()
    if chosen.ndim == 1 and chosen.dtype.kind == "b":
        if len(chosen) != n_columns:
            raise ValueError(
                f"categorical_features set as a boolean mask must have shape ({n_columns},), one entry "
                f"per column, but has shape {chosen.shape}."
            )
        return set(np.flatnonzero(chosen).tolist())
    if chosen.ndim == 1 and chosen.dtype.kind in "iu":
        if chosen.min() < 0 or chosen.max() >= n_columns:
            raise ValueError(f"categorical_features set as integer indices must be in [0, {n_columns - 1}].")
        return set(chosen.tolist())
    if chosen.ndim != 1 or not all(isinstance(name, str) for name in categorical):
        raise ValueError(
            "categorical_features must be a list of column names, a list of indices, a boolean mask, "
            f"'from_dtype' or None, not {categorical!r}."
        )
    if names is None:
        raise ValueError("categorical_features holds names, but X has no column names. Pass indices instead.")
    try:
        return set(match_names(list(dict.fromkeys(chosen.tolist())), names))
    except ValueError as error:
        raise ValueError(f"categorical_features names a column that cannot be found. {error}") from None
