"""The wheel holds code for every target, and works as it is."""

import os
import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import lief
import pytest

from weald.jit.platforms import PROCESSORS, TARGETS

# Once weald is imported, nothing but the model may be written, and no program may be started.
SCRIPT = """
import os, sys, joblib
sys.modules["numba"] = None
import weald.cli, weald.cli.app
assert weald.__file__.startswith(os.environ["PYTHONPATH"])
joblib.cpu_count()

def watch(event, arguments):
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and "model" not in arguments[0]
    if is_write or event in ("subprocess.Popen", "os.mkdir"):
        os._exit(print(event, arguments, file=sys.stderr, flush=True) or 9)

sys.addaudithook(watch)
for line in ("fit t.csv --target y -o model", "predict model t.csv"):
    assert weald.cli.main(line.split()) == 0
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    (wheel,) = folder.glob("*-py3-none-any.whl")
    shutil.unpack_archive(wheel, folder / "site", "zip")
    return folder / "site"


def fit_and_predict(site, folder):
    (folder / "t.csv").write_text("x,y\n" + "".join(f"{x},{2.5 * x}\n" for x in range(200)))
    environment = os.environ | {"PYTHONPATH": str(site)}
    command = [sys.executable, "-B", "-c", SCRIPT]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def check_objects(site, target):
    with zipfile.ZipFile(site / "weald/kernels/machine_code" / f"{target.name}.zip") as archive:
        objects = {name.removesuffix(".o"): lief.parse(archive.read(name)) for name in archive.namelist()}
    is_mac, is_arm = target.system == "macos", PROCESSORS[target.processor].architecture == "aarch64"
    assert {"grower.grow_trees", "tile_routing.route", "splitter.best", "criteria.gini"} < set(objects)
    for name, code in objects.items():
        assert code.format.name == ("MACHO" if is_mac else "ELF")
        assert code.abstract.header.architecture.name == ("ARM64" if is_arm else "X86_64")
        is_defined = {
            each.name: bool(each.numberof_sections if is_mac else each.shndx) for each in code.symbols
        }
        assert is_defined["_" * is_mac + name]
        needed = {symbol.lstrip("_") for symbol, defined in is_defined.items() if symbol and not defined}
        assert needed <= {"memset", "bzero"}, (target, name)


def test_the_wheel(site, tmp_path):
    """One test, so that parallel workers do not each build it."""
    metadata = message_from_bytes(next(site.glob("*.dist-info/METADATA")).read_bytes())
    assert not any("numba" in requirement for requirement in metadata.get_all("Requires-Dist"))
    assert len(TARGETS) == 12
    for target in TARGETS:
        check_objects(site, target)

    ended = fit_and_predict(site, tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert float(ended.stdout.splitlines()[-100]) == pytest.approx(250, abs=5)

    for archive in site.glob("weald/kernels/machine_code/*.zip"):
        archive.write_bytes(archive.read_bytes().replace(b"\0" * 16, b"\1" * 16))
    assert "machine code is damaged" in fit_and_predict(site, tmp_path).stderr
