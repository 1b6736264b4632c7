import llvmlite.binding as llvm
import pytest

from weald.jit.packing import packing_functions
from weald.jit.platforms import PROCESSORS, Target, host_target

AVX2, AVX512 = PROCESSORS["avx2"].needs, PROCESSORS["avx512"].needs


@pytest.fixture
def machine(monkeypatch):
    def pretend(triple, features=()):
        monkeypatch.setattr(llvm, "get_process_triple", lambda: triple)
        monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: dict.fromkeys(features, True))

    monkeypatch.delenv("WEALD_PROCESSOR", raising=False)
    return pretend


@pytest.mark.parametrize(
    ("triple", "features", "name"),
    [
        ("x86_64-unknown-linux-gnu", AVX512, "linux-avx512"),
        ("x86_64-conda-linux-gnu", AVX2 | {"avx512f", "avx512cd"}, "linux-avx2"),
        ("x86_64-pc-windows-msvc", AVX2, "windows-avx2"),
        ("x86_64-apple-darwin23.1.0", AVX512 - {"bmi2"}, "macos-sse2"),
        ("arm64-apple-darwin24.0.0", (), "macos-neon"),
        ("aarch64-unknown-linux-gnu", ["sve"], "linux-neon"),
        ("aarch64-pc-windows-msvc", (), "windows-neon"),
    ],
)
def test_the_best_build_that_a_machine_can_run_is_chosen(machine, triple, features, name):
    machine(triple, features)
    assert host_target().name == name


def test_a_machine_without_a_build_is_named(machine):
    machine("riscv64-unknown-linux-gnu")
    with pytest.raises(RuntimeError, match="This is riscv64"):
        host_target()


def test_only_a_build_that_the_machine_can_run_may_be_asked_for(machine, monkeypatch):
    machine("x86_64-unknown-linux-gnu", AVX2)
    monkeypatch.setenv("WEALD_PROCESSOR", "sse2")
    assert host_target().processor == "sse2"
    monkeypatch.setenv("WEALD_PROCESSOR", "avx512")
    with pytest.raises(ValueError, match="this machine runs avx2, sse2"):
        host_target()


@pytest.mark.parametrize(("processor", "word"), [("avx512", "compress"), ("avx2", "vperm"), ("neon", "tbl")])
def test_lanes_are_packed_by_the_processors_own_instruction(processor, word):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    assert word in Target("linux", processor).machine().emit_assembly(packing_functions(processor).clone())
