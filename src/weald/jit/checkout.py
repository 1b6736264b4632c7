"""Keeps an editable checkout's machine code in step with its sources."""

import hashlib
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from importlib.util import cache_from_source, find_spec
from pathlib import Path

import llvmlite

from weald.jit.platforms import Target


def build(package: str, targets: Sequence[Target], folder: Path, checks_bounds: bool = False) -> None:
    """Write an archive for each target. Another process keeps Numba's settings and memory out of this one."""
    if not find_spec("numba"):
        raise RuntimeError(
            "This copy of weald has no machine code, nor Numba to build it. Install it with pip. To freeze "
            "it into a program, include its data files."
        )
    settings = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    settings["NUMBA_BOUNDSCHECK"] = str(int(checks_bounds))
    program = f"import sys; sys.path = {list(map(str, sys.path))}; import weald.jit.compiler as c; c.main()"
    command = [sys.executable, "-c", program, package, str(folder), *(target.name for target in targets)]
    ended = subprocess.run(
        command, env=settings, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if ended.returncode:
        raise RuntimeError(f"Could not compile the kernels:\n{ended.stderr}")


class Checkout:
    """Archives are named by a digest of the sources, so that stale code is never found."""

    def __init__(self, package: str) -> None:
        self.package = package
        self._digest = self._current_digest()

    def sources(self) -> list[Path]:
        """Every file that a kernel's code can depend on."""
        folders = (Path(str(files(package))) for package in ("weald.jit", self.package))
        return [path for folder in folders for path in sorted(folder.rglob("*.py"))]

    def _current_digest(self) -> str:
        sources = b"".join(path.read_bytes() for path in self.sources())
        return hashlib.sha256(llvmlite.__version__.encode() + sources).hexdigest()[:20]

    def refuse_changes(self) -> None:
        """Python may hold older or newer layouts of the structs than the machine code has."""
        if self._current_digest() != self._digest:
            raise RuntimeError("weald was changed on disk while this program was running. Start it again.")

    def built(self, target: Target) -> Path:
        """The archive for the sources as they are. It is built if it is absent."""
        checks_bounds = os.environ.get("WEALD_BOUNDS_CHECKS") == "1"
        kind = f"{target.name}-checked" if checks_bounds else target.name
        path = Path(str(files(self.package)), "__pycache__", f"{kind}.{self._digest}.zip")
        if not path.exists():
            logging.getLogger("weald").info("Compiling the kernels, whose sources have changed.")
            path.parent.mkdir(exist_ok=True)
            for source in self.sources():  # Python's cache misses an edit of equal length within a second.
                Path(cache_from_source(str(source))).unlink(missing_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                build(self.package, [target], Path(folder), checks_bounds)
                self.refuse_changes()
                os.replace(Path(folder, f"{target.name}.zip"), path)
            for stale in set(path.parent.glob(f"{kind}.*.zip")) - {path}:
                with suppress(OSError):  # Another process may have been quicker.
                    stale.unlink()
        return path
