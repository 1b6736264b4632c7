"""Compiles a package's kernels to an archive of objects for each target. `checkout.build` runs it."""

import gc
import importlib
import multiprocessing
import os
import pkgutil
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import llvmlite.binding as llvm
from numba import cfunc, types
from numba.core import codegen

from weald.jit.lowering import EXPORTED, FLAGS, StructType
from weald.jit.packing import packing_functions
from weald.jit.platforms import TARGETS, Target

_MOST_PROCESSES = 4  # Each takes a few hundred megabytes.


def _only_translate() -> None:
    """Numba would optimise each helper again for every caller, and make code for this very machine."""
    gc.set_threshold(200_000)  # Numba makes millions of objects, and frequent collections slow it by a tenth.
    library = codegen.JITCodeLibrary
    library._optimize_functions = library._optimize_final_module = lambda *_: None
    library._finalize_final_module = lambda self: setattr(self, "_finalized", True)
    library.get_pointer_to_function = lambda self, _: self._ensure_finalized() or 1
    codegen.JITCPUCodegen.set_env = lambda *_: None
    # Where a kernel chooses without a branch, the choice is hard to predict.
    llvm.set_option("", "-x86-cmov-converter=false")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def kernel_names(package: str) -> list[str]:
    names = []
    for _, module_name, _ in pkgutil.iter_modules(importlib.import_module(package).__path__):
        module = importlib.import_module(f"{package}.{module_name}")
        own = [each for each in EXPORTED if each.py_func.__module__ == module.__name__]
        names += [f"{module_name}.{name}" for name, each in vars(module).items() if each in own]
    return names


def _translated(package: str, name: str) -> llvm.ModuleRef:
    """The kernel in LLVM's language, the same for every target."""
    module_name, function_name = name.rsplit(".", 1)
    function = getattr(importlib.import_module(f"{package}.{module_name}"), function_name).py_func
    argument = next(iter(function.__annotations__.values()))
    translated = cfunc(types.void(StructType(argument)), **FLAGS)(function)
    module = llvm.parse_assembly(translated.inspect_llvm())
    module.get_function(translated.native_name).name = name
    return module


_machine = cache(Target.machine)


def _aimed_at(module: llvm.ModuleRef, target: Target) -> llvm.ModuleRef:
    module = module.clone()
    module.triple, module.data_layout = _machine(target).triple, str(_machine(target).target_data)
    return module


def _optimised(translated: llvm.ModuleRef, name: str, processor: str) -> llvm.ModuleRef:
    """The optimiser's work depends on the processor alone, so it is shared between the systems."""
    target = Target("linux", processor)
    module = _aimed_at(translated, target)
    module.link_in(_aimed_at(packing_functions(processor), target))
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name != name and not symbol.is_declaration:
            symbol.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    # Most loops run a few times, and the long ones are written in lanes already.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(_machine(target), options)
    builder.getModulePassManager().run(module, builder)
    if any(symbol.name.startswith(("numba_", "PyErr_")) for symbol in module.functions):
        raise RuntimeError(
            f"{name} can raise an exception, which needs Numba at run time. Is a range's step variable?"
        )
    return module


def _objects(package: str, targets: list[Target], name: str) -> list[bytes]:
    optimised = cache(partial(_optimised, _translated(package, name), name))
    return [_machine(each).emit_object(_aimed_at(optimised(each.processor), each)) for each in targets]


def main() -> None:
    """The arguments are the package, the folder to write to, and the names of the targets."""
    package, folder, *chosen = sys.argv[1:]
    targets = [target for target in TARGETS if target.name in chosen]
    names, n_processes = kernel_names(package), min(os.cpu_count() or 1, _MOST_PROCESSES)
    with ProcessPoolExecutor(n_processes, multiprocessing.get_context("spawn"), _only_translate) as pool:
        by_kernel = list(pool.map(partial(_objects, package, targets), names))
    for target, objects in zip(targets, zip(*by_kernel, strict=True), strict=True):
        with zipfile.ZipFile(Path(folder, f"{target.name}.zip"), "w") as archive:
            for name, code in zip(names, objects, strict=True):
                archive.writestr(zipfile.ZipInfo(f"{name}.o"), code)  # With no time, so that builds repeat.
