"""Loads a kernel's machine code by name, compiling it on first use.

Numba's own cache is not used: it misses edits to callees, cannot tell a damaged file from a sound one,
and needs Numba imported, which would double the run time of a short command.
"""

import ctypes
import hashlib
import logging
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from platformdirs import user_cache_path

from weald.kernels.structs import Struct

_FOLDER = Path(__file__).parent
_IMPORT = re.compile(rb"^from weald\.kernels\.([\w.]+) import", re.MULTILINE)
_DIGEST_BYTES = 32
_MOST_COMPILERS = 4  # Each takes a few hundred megabytes.


class Native:
    """A loaded kernel. Calling it releases the GIL."""

    def __init__(self, name: str, code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address = self._engine.get_function_address(name)
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.address)

    def __call__(self, argument: Struct) -> None:
        self._function(argument.address)


_loaded: dict[str, Native] = {}
_foreseen: dict[str, None] = {}
_loading = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


def kernel(name: str) -> Native:
    """The kernel `module.function` of this package."""
    if name not in _loaded:
        prepare([name])
    return _loaded[name]


def foresee(*names: str) -> None:
    """Name kernels that will soon be needed, so that all are compiled side by side if any has to be."""
    _foreseen.update(dict.fromkeys(names))


def prepare(names: list[str], processes: int = 1) -> None:
    """Load several kernels, compiling those that the cache lacks."""
    with _loading:
        codes = {name: _read_cached(name) for name in names if name not in _loaded}
        if not all(codes.values()):
            logging.getLogger("weald").info("Compiling kernels for this machine. This happens once.")
            codes = {name: _read_cached(name) for name in list(_foreseen) if name not in _loaded} | codes
            codes |= _compile([name for name, code in codes.items() if not code], processes)
        for name, code in codes.items():
            _loaded[name] = Native(name, code)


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


@cache
def _source_digest(module: str) -> bytes:
    """Changes whenever the module, or a kernel module that it imports, does."""
    source = (_FOLDER / f"{module.replace('.', '/')}.py").read_bytes()
    imported = (_source_digest(name.decode()) for name in _IMPORT.findall(source))
    return hashlib.sha256(source + b"".join(imported)).digest()


def cache_path(name: str) -> Path:
    build = (llvmlite.__version__, sys.platform, _processor(), os.environ.get("NUMBA_BOUNDSCHECK"))
    sources = _source_digest(name.rpartition(".")[0]) + _source_digest("compiler")
    digest = hashlib.sha256(repr(build).encode() + sources).hexdigest()[:20]
    return Path(os.environ.get("WEALD_CACHE_DIR") or user_cache_path("weald")) / f"{name}-{digest}.o"


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read_cached(name: str) -> bytes:
    """The cached code, or nothing if it is absent or damaged."""
    path = cache_path(name)
    with suppress(OSError):
        content = path.read_bytes()
        if content[:_DIGEST_BYTES] == _checksum(path, content[_DIGEST_BYTES:]):
            return content[_DIGEST_BYTES:]
    return b""


def _start_compiler() -> "subprocess.Popen[str]":
    # Numba only translates. Its optimiser would go over each helper again for every caller.
    settings = {"NUMBA_OPT": "0", "NUMBA_DISABLE_JIT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "weald.kernels.compiler"],
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )


def _ask(compiler: Any, name: str) -> bytes:
    print(name, file=compiler.stdin, flush=True)
    other_output = []
    for line in compiler.stdout:
        if line.startswith(f"{name} "):
            _, file_name, code = line.split()
            if file_name != cache_path(name).name:
                raise RuntimeError(
                    "weald was changed on disk while this program was running. Start it again."
                )
            return bytes.fromhex(code)
        other_output.append(line)
    raise RuntimeError(f"Could not compile {name}:\n{''.join(other_output)}")


def _compile(names: list[str], processes: int) -> dict[str, bytes]:
    """Compile in other processes, which keeps Numba's settings, and its memory, out of this one."""
    waiting, n_compilers = iter(names), min(processes, len(names), _MOST_COMPILERS)
    with ThreadPoolExecutor(n_compilers) as pool, ExitStack() as running:
        compilers = [running.enter_context(_start_compiler()) for _ in range(n_compilers)]
        for compiler in compilers:
            running.callback(compiler.kill)
        shares = pool.map(lambda compiler: {name: _ask(compiler, name) for name in waiting}, compilers)
        codes = {name: code for share in shares for name, code in share.items()}
    for name, code in codes.items():
        path = cache_path(name)
        with suppress(OSError):  # Without a writable cache, each process compiles for itself.
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_checksum(path, code) + code)  # A reader refuses a half-written file.
    return codes
