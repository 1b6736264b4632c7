"""Each check runs in a new process, since a process reads the cache only once."""

import os
import platform
import signal
import subprocess
import sys

import pytest

from weald.jit.native import KernelLibrary

SCRIPT = """
import logging, sys
import numpy as np
from weald.kernels import kernel
from weald.kernels.layouts.nodes import TreeNode
from weald.kernels.layouts.tree_jobs import SubtreeSums

logging.basicConfig(level=logging.INFO)
nodes, columns = np.array([(0, 1, 2), (0, 1, 0), (0, 2, 0)], TreeNode.dtype), np.array([0.0, 3.0, 4.0])
kernel("traversal.add_up")(SubtreeSums(nodes=nodes, columns=columns, width=1))
print(columns.tolist())
"""


def start(cache):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT], env=os.environ | {"WEALD_CACHE_DIR": str(cache)}, **pipes
    )


def compiled_for_the_right_answer(process):
    output, log = process.communicate(timeout=120)
    assert output.strip() == "[7.0, 3.0, 4.0]", log
    return "Compiling" in log


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    """The cache that three processes filled at once, and whether each compiled."""
    cache = tmp_path_factory.mktemp("cache") / "new"
    processes = [start(cache) for _ in range(3)]
    return cache, list(map(compiled_for_the_right_answer, processes))


def test_processes_that_compile_at_once_leave_a_sound_cache(raced):
    cache, compiled = raced
    assert any(compiled)
    assert not compiled_for_the_right_answer(start(cache))


@pytest.mark.parametrize(
    "damage",
    [lambda code: code[: len(code) // 2], lambda code: code[:120] + bytes([code[120] ^ 1]) + code[121:]],
    ids=["truncated", "bit flipped"],
)
def test_a_damaged_cache_heals(raced, damage, tmp_path):
    (sound,) = raced[0].glob("*.o")
    (tmp_path / sound.name).write_bytes(damage(sound.read_bytes()))
    assert compiled_for_the_right_answer(start(tmp_path))
    assert not compiled_for_the_right_answer(start(tmp_path))


def test_a_read_only_cache_is_used_where_it_is_sound(raced, tmp_path):
    (sound,) = raced[0].glob("*.o")
    (tmp_path / sound.name).write_bytes(sound.read_bytes())
    (tmp_path / sound.name).chmod(0o444)
    tmp_path.chmod(0o555)
    assert not compiled_for_the_right_answer(start(tmp_path))


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    # Root ignores permissions, but nobody can make a folder inside a file.
    (tmp_path / "file").touch()
    tmp_path.chmod(0o555)
    cache = tmp_path / "file" / "cache" if os.access(tmp_path, os.W_OK) else tmp_path
    assert compiled_for_the_right_answer(start(cache))
    assert os.listdir(tmp_path) == ["file"]


def test_code_from_sources_that_changed_meanwhile_is_neither_run_nor_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("WEALD_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(KernelLibrary, "_digest", "of-an-older-release")
    with pytest.raises(RuntimeError, match="changed on disk"):
        KernelLibrary("weald.kernels").kernel("traversal.add_up")
    assert os.listdir(tmp_path) == []


def test_the_cache_key_covers_every_module_that_the_kernels_import():
    script = """
import importlib, pkgutil, sys
import weald.jit.compiler, weald.kernels
for module in pkgutil.walk_packages(weald.kernels.__path__, "weald.kernels."):
    importlib.import_module(module.name)
print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("weald.")), sep="\\n")
"""
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert set(imported) == set(map(str, KernelLibrary("weald.kernels").sources()))


def test_an_edit_to_any_file_of_the_package_changes_the_cache_key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    helper = tmp_path / "edited_kernels" / "inner" / "helper.py"
    helper.parent.mkdir(parents=True)
    paths = []
    for source in "SIZE = 1", "SIZE = 2", "SIZE = 1":
        helper.write_text(source)
        paths.append(KernelLibrary("edited_kernels").cache_path("module.function"))
    assert paths[0] == paths[2] != paths[1]


def test_with_bounds_checks_a_read_outside_a_span_aborts(tmp_path):
    script = SCRIPT.replace("columns=columns", "columns=columns[:2]")
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "WEALD_CACHE_DIR": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=tmp_path, capture_output=True
    )
    assert process.returncode == (3 if os.name == "nt" else -signal.SIGABRT)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="Needs an x86 code generator.")
@pytest.mark.parametrize(("processor", "expected"), [("haswell", "True"), ("skylake-avx512", "False")])
def test_the_named_processor_decides_how_lanes_are_packed(processor, expected):
    script = "from weald.jit.cross_lane import _is_plain_avx2; print(_is_plain_avx2())"
    environment = os.environ | {"NUMBA_CPU_NAME": processor}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip()
        == expected
    )
