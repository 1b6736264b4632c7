"""Printing. Results go to standard output and all else to standard error, always as plain text."""

import json
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from weald.wording import escaped


def show(lines: Iterable[str], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(escaped(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def show_json(value: Any, stream: TextIO | None = None) -> None:
    print(json.dumps(value, indent=2, allow_nan=False), file=stream or sys.stdout)


def notify(message: str) -> None:
    show([message], sys.stderr)


def is_watched(output: str | None = None) -> bool:
    """Whether someone would see a progress bar, and no `output` would be printed through it."""
    return sys.stderr.isatty() and not (output == "-" and sys.stdout.isatty())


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
