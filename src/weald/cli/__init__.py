"""The `weald` command."""

import errno
import os
import signal
import sys
from collections.abc import Sequence

from weald.cli.console import notify, relayed_messages

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # What a shell reports for SIGINT and SIGPIPE.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status. Every failure ends as one message."""
    usual = signal.signal(signal.SIGTERM, _exit_tidily)
    try:
        from weald.cli.app import run  # Here, so that Ctrl-C during the imports is caught too.

        with relayed_messages():
            status = run(arguments)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if _is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit.
            return _PIPE_CLOSED
        if os.environ.get("WEALD_TRACEBACK"):
            raise
        notify(f"Error: {_explain(error)}")
        return 1
    finally:
        signal.signal(signal.SIGTERM, usual)


def _is_closed_pipe(error: Exception) -> bool:
    """Windows calls it an invalid argument, as it does a bad file name."""
    if os.name == "nt" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None
    return isinstance(error, BrokenPipeError)


def _exit_tidily(number: int, _: object) -> None:
    """By an exception, so that an unfinished output is removed."""
    sys.exit(128 + number)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows, fewer --trees or a larger --min-leaf."
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error} (WEALD_TRACEBACK=1 shows where.)"
