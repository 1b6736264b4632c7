"""What stands between a text file's cells: one character, or the spaces that align them."""

import re
from collections.abc import Callable
from itertools import pairwise

from weald.tables.files.layout import SEARCH_ROWS
from weald.tables.notation import Notation
from weald.tables.text_kinds import notation_of

_WORD = re.compile(r'"(?:[^"]|"")*"(?!\S)|\S+')


def detect_separator(start: bytes) -> str:
    lines = _first_lines(start, SEARCH_ROWS)
    present = [separator for separator in ",;\t|" if any(separator in line for line in lines)]
    if not present or not re.search(r"[,;|]|^(?!.*\S  +\S).*\t", lines[0]):
        rows = list(map(splitter_of_spaces(start), lines))
        is_even = len({len(row) for row in rows[1:]}) == 1 and len(rows[1]) - len(rows[0]) in (0, 1)
        # One column of names or timestamps has spaces too.
        has_values = any(notation_of(cell) for row in rows[1:3] for cell in row)
        is_one_value = (whole := {*map(notation_of, lines[1:])}) - {None, Notation("number")} and len(
            whole
        ) == 1
        if is_even and has_values and len(rows[0]) > 1 and not is_one_value:
            return " "
    if len(present) > 1:
        import clevercsv

        dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=present)
        present = [dialect.delimiter] if dialect and dialect.delimiter else present
    return present[0] if present else ","


def splitter_of_spaces(start: bytes) -> Callable[[str], list[str]]:
    """From a line to its cells: its words or, if their number varies from line to line, its aligned parts."""
    lines = _first_lines(start, 1000)
    if len({len(_WORD.findall(line)) for line in lines}) < 2:
        return _WORD.findall
    # A column ends where all lines have a space, unless no name, or no value, stands in the next one.
    used = {at for line in lines for at, character in enumerate(line) if character != " "}
    ends = [at + 1 for at in sorted(used) if at + 1 not in used]
    parts = [[line[a:b].strip() for line in lines] for a, b in pairwise(ends)]
    cuts = [end for end, part in zip(ends, parts, strict=False) if part[0] and any(part[1:])]

    def split(line: str) -> list[str]:
        if not cuts or not line.strip() or any(line[cut : cut + 1].strip() for cut in cuts):
            return _WORD.findall(line)
        return [line[a:b].strip() for a, b in pairwise([0, *cuts, None])]

    return split


def _first_lines(start: bytes, n_lines: int) -> list[str]:
    lines = start[: 1 << 15].splitlines()
    whole = lines if len(start) < 1 << 15 else lines[: max(len(lines) - 1, 2)]
    return [line.decode(errors="ignore") for line in whole[:n_lines] if line.strip()]
