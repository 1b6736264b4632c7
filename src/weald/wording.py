"""Names, numbers, lists and tables as plain text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

# What a terminal would obey: control characters, and those that reorder a line.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_LONGEST_NAME = 60


def escaped(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def printable(name: Any) -> str:
    """A name, level or label on one short line, with control characters spelled out."""
    text = "(missing)" if name is None else str(name)
    text = text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."
    return text if text.isprintable() else repr(text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def listed(names: Sequence[Any], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def far_in_words(n_rows: int, by_column: Mapping[str, int]) -> str:
    places = listed([f"{name} ({count:,})" for name, count in by_column.items()])
    return f"Values far outside the training range, in {counted(n_rows, 'row')}: {places}. Check their units."


def number_in_words(number: float, digits: int = 5) -> str:
    """Ordinary numbers are never rounded to tens or more, nor given an exponent."""
    return f"{number:.0f}" if 10 ** (digits - 1) <= abs(number) < 1e15 else f"{number:.{digits}g}"


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """The indented lines of a table. `sides` has < or > for each column."""
    from rich.cells import cell_len

    rows = [list(map(escaped, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        padding = " " * (width - cell_len(cell))
        return cell + padding if side == "<" else padding + cell

    return [("  " + "  ".join(map(padded, row, widths, sides, strict=True))).rstrip() for row in rows]
