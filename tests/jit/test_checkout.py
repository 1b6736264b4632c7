"""An editable checkout builds what has changed. A small package of kernels stands in for weald's."""

import os
import signal
import subprocess
import sys

import pytest

from weald.jit.checkout import Checkout

FILES = {
    "__init__.py": "from weald.jit.native import KernelLibrary\nkernel = KernelLibrary(__name__).kernel",
    "layout.py": "from weald.jit.structs import Floats, Struct\nclass Job(Struct):\n    cells: Floats",
    "inner/constants.py": "FACTOR = 2",
    "loops.py": """
from toy.inner.constants import FACTOR
from toy.layout import Job
from weald.jit.lowering import exported

@exported
def scale(job: Job):
    job.cells[1] *= FACTOR
""",
}
SCRIPT = """
import logging, pathlib, sys, numpy
sys.path.append(pathlib.Path("no text"))
logging.basicConfig(level=logging.INFO)
import toy.layout
{before}
cells = numpy.ones(2)
toy.kernel("loops.scale")(toy.layout.Job(cells=cells[:{length}]))
print(cells[1])
"""


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "toy/inner").mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / "toy" / name).write_text(text)
    return tmp_path / "toy"


def start(toy, before="", length=2, **settings):
    command = [sys.executable, "-c", SCRIPT.format(before=before, length=length)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    settings["PYTHONDONTWRITEBYTECODE"] = ""
    return subprocess.Popen(command, cwd=toy.parent, env=os.environ | settings, **pipes)


def outcome(process):
    output, log = process.communicate(timeout=120)
    assert process.returncode == 0, log
    return float(output), "Compiling" in log


def test_a_changed_helper_is_built_again_and_the_stale_code_removed(toy):
    racing = list(map(outcome, [start(toy), start(toy)]))
    assert (2, True) in racing and {number for number, _ in racing} == {2}
    assert outcome(start(toy)) == (2, False)
    # Python's own cache goes by the size and the second of a change, so it would miss this one.
    helper = toy / "inner/constants.py"
    times = helper.stat()
    helper.write_text("FACTOR = 3")
    os.utime(helper, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert outcome(start(toy, NUMBA_DISABLE_JIT="1")) == (3, True)
    assert len(list(toy.glob("__pycache__/*.zip"))) == 1


def test_sources_that_change_while_a_program_runs_are_neither_run_nor_kept(toy):
    _, log = start(toy, before="pathlib.Path('toy/layout.py').write_text('')").communicate()
    assert "changed on disk" in log
    assert not list(toy.glob("__pycache__/*.zip"))


def test_a_kernel_that_does_not_compile_is_reported(toy):
    (toy / "inner/constants.py").write_text("FACTOR = 'two'")
    assert "Could not compile the kernels" in start(toy).communicate()[1]


def test_with_bounds_checks_an_access_outside_a_span_aborts(toy):
    process = start(toy, length=1, WEALD_BOUNDS_CHECKS="1")
    process.communicate()
    assert process.returncode == (3 if os.name == "nt" else -signal.SIGABRT)


def test_the_digest_covers_every_module_that_the_compiler_imports():
    script = """
import sys, weald.jit.compiler
weald.jit.compiler.kernel_names("weald.kernels")
print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("weald.")), sep="\\n")
"""
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert set(imported) == set(map(str, Checkout("weald.kernels").sources()))
