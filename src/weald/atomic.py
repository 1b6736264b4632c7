"""Writing a file so that a failure, a kill or Ctrl-C leaves the earlier one whole."""

import errno
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

FilePath = str | os.PathLike[str]
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` once the block ends without an error.

    A symbolic link is followed, and an existing file keeps its permissions. `-` is standard output.
    Pipes, devices and open descriptors such as /dev/stdout cannot be replaced, so are written directly.
    """
    name = os.fspath(path)
    if name == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif _is_stream(name):
        with open(name, "ab") as stream:  # Appending respects the shell's `>>`.
            yield stream
    else:
        check_output(name)
        try:
            with _renamed_over(os.path.realpath(name)) as file:
                yield file
        except OSError as error:
            # A failed write names no file, and a failed renaming names the draft first.
            if error.errno in _NO_ROOM or error.filename2:
                error.filename, error.filename2 = name, None
            raise


def check_output(output: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse, before any work is done, an output that is one of `inputs` or that cannot be written."""
    name = os.fspath(output)
    if name == "-" or _is_stream(name):
        return
    if any(_is_same_file(name, os.fspath(source)) for source in inputs):
        raise ValueError(f"{name} is also an input, and writing would destroy it. Choose another output.")
    folder = os.path.dirname(os.path.realpath(name))
    if os.path.isdir(name) or not os.path.basename(name):
        raise ValueError(f"Cannot write '{name}': give the name of a file, not of a folder.")
    if not os.path.isdir(folder):
        raise ValueError(f"Cannot write {name}: the folder {folder} does not exist.")
    if not os.access(folder, os.W_OK) or (os.path.exists(name) and not os.access(name, os.W_OK)):
        raise ValueError(f"Cannot write {name}: the file or its folder is read-only.")
    if os.name == "nt" and os.path.exists(name):
        try:
            open(name, "r+b").close()
            os.rename(name, name)  # This needs the same access as replacing the file.
        except PermissionError:
            holder = "another program, such as Excel,"
            raise ValueError(f"Cannot write {name}: {holder} has it open. Close it there.") from None


def _is_stream(name: str) -> bool:
    if name in ("/dev/stdout", "/dev/stderr") or name.startswith(("/dev/fd/", "/proc/self/fd/")):
        return True
    return os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name)


def _is_same_file(output: str, source: str) -> bool:
    try:
        return os.path.samestat(os.stat(output), os.stat(0 if source == "-" else source))
    except OSError:
        return False


@contextmanager
def _renamed_over(target: str) -> Iterator[BinaryIO]:
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError, PermissionError):  # A new file, or a disk without modes.
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
