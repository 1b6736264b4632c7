"""Loads a kernel's machine code by name, from the archive that was built for this machine."""

import ctypes
import io
import os
import threading
import zipfile
from functools import cached_property
from importlib.resources import files

import llvmlite.binding as llvm

from weald.jit.platforms import Target, host_target
from weald.jit.structs import Struct

BUILT_FOLDER = "machine_code"  # In a wheel's package of kernels. A checkout has none.


class LoadedKernel:
    """A loaded kernel. Calling it releases the GIL."""

    def __init__(self, name: str, code: bytes, target: Target) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address = self._engine.get_function_address(name)
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.address)

    def __call__(self, argument: Struct) -> None:
        self._function(argument.address)


class KernelLibrary:
    """The kernels of one package, each named `module.function`. They may import only it and `weald.jit`."""

    def __init__(self, package: str) -> None:
        self._built = files(package) / BUILT_FOLDER
        self._checkout = None
        if not self._built.is_dir():
            from weald.jit.checkout import Checkout

            self._checkout = Checkout(package)
        self._loaded: dict[str, LoadedKernel] = {}
        self._loading = lock = threading.Lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
            )

    def kernel(self, name: str) -> LoadedKernel:
        if name not in self._loaded:
            with self._loading:
                self._loaded.setdefault(name, LoadedKernel(name, self._object_code(name), self._target))
        return self._loaded[name]

    @cached_property
    def _target(self) -> Target:
        return host_target()

    @cached_property
    def _archive(self) -> bytes:
        """Read once, so that an upgrade on disk cannot mix two releases' kernels in one process."""
        if self._checkout:
            return self._checkout.built(self._target).read_bytes()
        return (self._built / f"{self._target.name}.zip").read_bytes()

    def _object_code(self, name: str) -> bytes:
        if self._checkout:
            self._checkout.refuse_changes()
        try:
            return zipfile.ZipFile(io.BytesIO(self._archive)).read(f"{name}.o")
        except zipfile.BadZipFile as error:  # A wrong checksum, too.
            raise RuntimeError(f"weald's machine code is damaged ({error}). Install it again.") from None
