"""Turns kernels into self-contained object code. `native` runs this as a program fed with names."""

import gc
import importlib
import sys

import llvmlite.binding as llvm
from numba import cfunc, types

from weald.jit.lowering import FLAGS, StructType
from weald.jit.native import KernelLibrary, target_machine


def object_code(package: str, name: str) -> bytes:
    module_name, function_name = name.rsplit(".", 1)
    function = getattr(importlib.import_module(f"{package}.{module_name}"), function_name).py_func
    argument = next(iter(function.__annotations__.values()))
    translated = cfunc(types.void(StructType(argument)), **FLAGS)(function)

    module = llvm.parse_assembly(translated.inspect_llvm())
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == translated.native_name:
            symbol.name = name
        elif not symbol.is_declaration:
            symbol.linkage = "internal"

    machine = target_machine()
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    # Most loops run a few times, and the long ones are written in lanes already.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    if any(symbol.name == "numba_do_raise" for symbol in module.functions):
        raise RuntimeError(
            f"{name} can raise an exception, which needs Numba at run time. Is a range's step variable?"
        )
    return machine.emit_object(module)


if __name__ == "__main__":
    gc.set_threshold(200_000)  # Numba makes millions of objects, and frequent collections slow it by a tenth.
    library = KernelLibrary(sys.argv[1])
    for name in map(str.strip, sys.stdin):
        print(name, library.cache_path(name).name, object_code(library.package, name).hex(), flush=True)
