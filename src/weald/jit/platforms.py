"""The systems and processors that kernels are built for, and the best of them for this machine."""

import os
from typing import NamedTuple

import llvmlite.binding as llvm


class Processor(NamedTuple):
    architecture: str
    model: str  # As LLVM names it.
    needs: frozenset[str] = frozenset()  # Features of the model that not every such machine has.


_AVX2 = frozenset({"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "popcnt", "sse4.2"})
_AVX512 = _AVX2 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}
# Best first. None has SVE, for which LLVM 22 miscompiles the packing of doubles.
PROCESSORS = {
    "avx512": Processor("x86_64", "x86-64-v4", _AVX512),
    "avx2": Processor("x86_64", "x86-64-v3", _AVX2),
    "sse2": Processor("x86_64", "x86-64"),
    "neon": Processor("aarch64", "generic"),
}
# The ends of LLVM's triples. On Windows, its loader takes only ELF objects.
SYSTEMS = {"linux": "unknown-linux-gnu", "macos": "apple-macosx11.0", "windows": "pc-windows-msvc-elf"}


class Target(NamedTuple):
    system: str
    processor: str

    @property
    def name(self) -> str:
        return f"{self.system}-{self.processor}"

    def machine(self) -> llvm.TargetMachine:
        """The large code model lets code and constants be loaded anywhere."""
        processor = PROCESSORS[self.processor]
        target = llvm.Target.from_triple(f"{processor.architecture}-{SYSTEMS[self.system]}")
        return target.create_target_machine(processor.model, opt=3, codemodel="large", jit=True)


TARGETS = [Target(system, processor) for system in SYSTEMS for processor in PROCESSORS]


def host_processors() -> list[str]:
    """Those whose code this machine can run, best first."""
    architecture = llvm.get_process_triple().split("-")[0].replace("arm64", "aarch64")
    own = {name: each for name, each in PROCESSORS.items() if each.architecture == architecture}
    # LLVM cannot list the features of every ARM machine, and none is needed there.
    features = llvm.get_host_cpu_features() if any(each.needs for each in own.values()) else {}
    return [name for name, each in own.items() if all(map(features.get, each.needs))]


def host_target() -> Target:
    """The best for this machine, unless WEALD_PROCESSOR names a lesser one."""
    triple, usable = llvm.get_process_triple(), host_processors()
    system = next((name for name in SYSTEMS if name in triple.replace("apple", "macos")), None)
    if not system or not usable:
        raise RuntimeError(f"weald runs on Linux, macOS and Windows, on x86-64 and ARM64. This is {triple}.")
    processor = os.environ.get("WEALD_PROCESSOR") or usable[0]
    if processor not in usable:
        raise ValueError(f"WEALD_PROCESSOR is {processor!r}, but this machine runs {', '.join(usable)}.")
    return Target(system, processor)
