"""Printing. Results go to standard output and all else to standard error, always as plain text."""

import json
import logging
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

# What a terminal would obey: control characters, and those that reorder a line.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def show(lines: Iterable[str], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def show_json(value: Any, stream: TextIO | None = None) -> None:
    print(json.dumps(value, indent=2, allow_nan=False), file=stream or sys.stdout)


def notify(message: str) -> None:
    show([message], sys.stderr)


def is_watched() -> bool:
    """Whether someone would see a progress bar."""
    return sys.stderr.isatty()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def listed(names: Sequence[Any], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """An indented table. `sides` has < or > for each column."""
    from rich.cells import cell_len

    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        padding = " " * (width - cell_len(cell))
        return cell + padding if side == "<" else padding + cell

    return [("  " + "  ".join(map(padded, row, widths, sides))).rstrip() for row in rows]


class _Relay(logging.Handler):
    """Shows each message once."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._shown:
            self._shown.add(message)
            notify(message)


@contextmanager
def relayed_messages() -> Iterator[None]:
    """Show the library's log lines and warnings as single lines."""
    logger, relay = logging.getLogger("weald"), _Relay()
    level = logger.level
    logger.addHandler(relay)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: notify(f"Warning: {message}")
            yield
    finally:
        logger.removeHandler(relay)
        logger.setLevel(level)
