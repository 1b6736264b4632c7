"""Loads a kernel's machine code by name, compiling it on first use.

Numba's own cache is not used: it misses edits to callees, cannot tell a damaged file from a sound one,
and needs Numba imported, which would double the run time of a short command.
"""

import ctypes
import hashlib
import logging
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from platformdirs import user_cache_path

from weald.jit.structs import Struct

_DIGEST_BYTES = 32
_MOST_COMPILERS = 4  # Each takes a few hundred megabytes.


class LoadedKernel:
    """A loaded kernel. Calling it releases the GIL."""

    def __init__(self, name: str, code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address = self._engine.get_function_address(name)
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.address)

    def __call__(self, argument: Struct) -> None:
        self._function(argument.address)


@cache
def _processor() -> tuple[str, str]:
    name = os.environ.get("NUMBA_CPU_NAME")
    features = "" if name else llvm.get_host_cpu_features().flatten()
    return name or llvm.get_host_cpu_name(), os.environ.get("NUMBA_CPU_FEATURES", features)


def target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=3, codemodel="jitdefault", jit=True)


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read_code(path: Path) -> bytes:
    """The cached code, or nothing if it is absent or damaged."""
    with suppress(OSError):
        content = path.read_bytes()
        if content[:_DIGEST_BYTES] == _checksum(path, content[_DIGEST_BYTES:]):
            return content[_DIGEST_BYTES:]
    return b""


def _start_compiler(package: str) -> "subprocess.Popen[str]":
    # Numba only translates. Its optimiser would go over each helper again for every caller.
    settings = {"NUMBA_OPT": "0", "NUMBA_DISABLE_JIT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "weald.jit.compiler", package],
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )


class KernelLibrary:
    """The kernels of one package, each named `module.function`. They may import only it and `weald.jit`."""

    def __init__(self, package: str) -> None:
        self.package = package
        self._loaded: dict[str, LoadedKernel] = {}
        self._foreseen: dict[str, None] = {}
        self._loading = lock = threading.Lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
            )

    def kernel(self, name: str) -> LoadedKernel:
        if name not in self._loaded:
            self.prepare([name])
        return self._loaded[name]

    def foresee(self, *names: str) -> None:
        """Name kernels that will soon be needed, so that all are compiled side by side if any has to be."""
        self._foreseen.update(dict.fromkeys(names))

    def prepare(self, names: list[str], processes: int = 1) -> None:
        """Load several kernels, compiling those that the cache lacks."""
        with self._loading:
            codes = self._read_cached(names)
            if not all(codes.values()):
                logging.getLogger("weald").info("Compiling kernels for this machine. This happens once.")
                codes = self._read_cached(list(self._foreseen)) | codes
                codes |= self._compile([name for name, code in codes.items() if not code], processes)
            for name, code in codes.items():
                self._loaded[name] = LoadedKernel(name, code)

    def sources(self) -> list[Path]:
        """Every file that a kernel's code can depend on."""
        folders = (import_module(package).__path__[0] for package in ("weald.jit", self.package))
        return [path for folder in folders for path in sorted(Path(folder).rglob("*.py"))]

    @cached_property
    def _digest(self) -> str:
        build = (llvmlite.__version__, sys.platform, _processor(), os.environ.get("NUMBA_BOUNDSCHECK"))
        sources = b"".join(path.read_bytes() for path in self.sources())
        return hashlib.sha256(repr(build).encode() + sources).hexdigest()[:20]

    def cache_path(self, name: str) -> Path:
        folder = os.environ.get("WEALD_CACHE_DIR") or user_cache_path("weald")
        return Path(folder, f"{name}-{self._digest}.o")

    def _read_cached(self, names: list[str]) -> dict[str, bytes]:
        return {name: _read_code(self.cache_path(name)) for name in names if name not in self._loaded}

    def _ask(self, compiler: Any, name: str) -> bytes:
        print(name, file=compiler.stdin, flush=True)
        other_output = []
        for line in compiler.stdout:
            if line.startswith(f"{name} "):
                _, file_name, code = line.split()
                if file_name != self.cache_path(name).name:
                    raise RuntimeError(
                        "weald was changed on disk while this program was running. Start it again."
                    )
                return bytes.fromhex(code)
            other_output.append(line)
        raise RuntimeError(f"Could not compile {name}:\n{''.join(other_output)}")

    def _compile(self, names: list[str], processes: int) -> dict[str, bytes]:
        """Compile in other processes, which keeps Numba's settings, and its memory, out of this one."""
        waiting, n_compilers = iter(names), min(processes, len(names), _MOST_COMPILERS)
        with ThreadPoolExecutor(n_compilers) as pool, ExitStack() as running:
            compilers = [running.enter_context(_start_compiler(self.package)) for _ in range(n_compilers)]
            for compiler in compilers:
                running.callback(compiler.kill)
            shares = pool.map(lambda process: {name: self._ask(process, name) for name in waiting}, compilers)
            codes = {name: code for share in shares for name, code in share.items()}
        for name, code in codes.items():
            path = self.cache_path(name)
            with suppress(OSError):  # Without a writable cache, each process compiles for itself.
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(_checksum(path, code) + code)  # A reader refuses a half-written file.
        return codes
