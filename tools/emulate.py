"""Tests the wheel on ARM Linux, with and without SVE, and on Windows, all under emulation.

    python tools/emulate.py [--only NAME] [-- PYTEST_ARGUMENTS]

It needs x86-64 Debian and micromamba. Everything is unpacked into build/emulation; nothing is installed.
"""

import argparse
import compileall
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build" / "emulation"
PYTHON = (ROOT / ".python-version").read_text().strip()
TESTS = ["tests/kernels", "tests/forest", "tests/model", "tests/cli", "tests/test_atomic.py"]
TEST_PACKAGES = ["pandas", "pyarrow", "pytest", "xlsxwriter"]

Interpreter = tuple[list[Any], dict[str, Any]]  # A command, and what it needs in the environment.


def run(*command: Any) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def tool(name: str) -> Path:
    return Path(sys.executable).with_name(name)


def made_once(name: str, make: Callable[[Path], Any]) -> Path:
    folder, stamp = FOLDER / name, FOLDER / f"{name}.done"
    if not stamp.exists():
        shutil.rmtree(folder, ignore_errors=True)
        make(folder)
        stamp.touch()
    return folder


def unpack_debian(suite: str, architecture: str, packages: list[str], folder: Path) -> None:
    """From the machine's own mirror, with an apt state of its own."""
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        sys.exit("apt knows no Debian mirror. Run apt-get update first.")
    state = folder / "apt"
    for part in ("lists", "archives"):
        (state / part / "partial").mkdir(parents=True)
    (state / "status").touch()
    keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (state / "sources.list").write_text(f"deb [signed-by={keys}] {mirrors[0]} {suite} main\n")
    settings = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": state / "lists",
        "Dir::State::Status": state / "status",
        "Dir::Cache": state,
        "Dir::Cache::Archives": state / "archives",
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "Debug::NoLocking": 1,
    }
    apt = ["apt-get", "-qq", *(f"-o={name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
    for package in (state / "archives").glob("*.deb"):
        run("dpkg", "-x", package, folder)
    shutil.rmtree(state)


def unpack_emulators(folder: Path) -> None:
    unpack_debian("trixie", "amd64", ["qemu-user", "wine64"], folder)
    # Wine needs its own release's C library, and a few things that installing it would have done.
    libraries, programs = folder / "usr/lib/x86_64-linux-gnu", folder / "usr/lib/wine"
    loader = [
        "--set-interpreter",
        libraries / "ld-linux-x86-64.so.2",
        "--force-rpath",
        "--set-rpath",
        libraries,
    ]
    for name in ("wine64", "wineserver64"):
        run(tool("patchelf"), *loader, programs / name)
    shutil.copy(programs / "wineserver64", programs / "wineserver")
    shutil.copy(folder / "usr/x86_64-w64-mingw32/lib/zlib1.dll", libraries / "wine/x86_64-windows")
    (folder / "usr/share/wine/wine").symlink_to(".")


@cache
def wheel() -> Path:
    run(tool("uv"), "build", "--quiet", "--wheel", "--clear", "--out-dir", FOLDER / "wheel", ROOT)
    return next((FOLDER / "wheel").glob("*.whl"))


@cache
def installed(platform: str) -> Path:
    """A folder with the wheel as it is now, and what its tests need. Numba is not among that."""
    site = FOLDER / platform
    options = ["--python-platform", platform, "--python-version", PYTHON, "--python", sys.executable]
    options += ["--only-binary", ":all:", "--compile-bytecode", "--reinstall-package", "weald"]
    run(
        tool("uv"), "pip", "install", "--quiet", "--target", site, *options, f"{wheel()}[all]", *TEST_PACKAGES
    )
    return site


def create_python(platform: str, folder: Path) -> None:
    options = ["-qy", "-c", "conda-forge", "--platform", platform, "--prefix", folder]
    run("env", "CONDA_OVERRIDE_GLIBC=2.36", "micromamba", "create", *options, f"python={PYTHON}")


def arm_linux(processor: str) -> Interpreter:
    qemu = made_once("emulators", unpack_emulators) / "usr/bin/qemu-aarch64"
    root = made_once("arm", partial(unpack_debian, "bookworm", "arm64", ["libstdc++6"]))
    home = made_once("arm-python", partial(create_python, "linux-aarch64"))
    compileall.compile_dir(home / f"lib/python{PYTHON}", quiet=2)  # It is slow under emulation.
    # Tests start sys.executable, so that must be this script.
    script = FOLDER / f"python-{processor}"
    command = [qemu, "-cpu", processor, "-L", root, "-0", script, home / f"bin/python{PYTHON}"]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    return [script], {
        "PYTHONHOME": home,
        "PYTHONPATH": installed("aarch64-manylinux_2_36"),
        "WEALD_SLOWDOWN": 6,
    }


def windows() -> Interpreter:
    wine = made_once("emulators", unpack_emulators) / "usr/lib/wine/wine64"
    python = made_once("windows", partial(create_python, "win-64")) / "python.exe"
    site = installed("x86_64-pc-windows-msvc")
    # Dask waits until it has seen the clock stand still, as Windows' own does and Wine's never does.
    (site / "sitecustomize.py").write_text("import time\ntime.time = lambda: time.time_ns() // 10**7 / 100\n")
    return [wine, python], {
        "PYTHONPATH": f"Z:{site}",  # Tests move to another drive.
        "WINEPREFIX": FOLDER / "wine",
        "WINEDEBUG": "-all",
        # Microsoft's own C library, and no dialog or debugger that would wait for ever.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winedbg.exe=d",
        "OPENBLAS_CORETYPE": "Nehalem",  # With any other, NumPy crashes under Wine.
    }


MACHINES: dict[str, Callable[[], Interpreter]] = {
    "arm-sve": partial(arm_linux, "neoverse-v1"),
    "arm": partial(arm_linux, "neoverse-n1"),
    "windows": windows,
}


def passes(name: str, interpreter: Interpreter, arguments: list[str]) -> bool:
    (python, settings), log = interpreter, FOLDER / f"{name}.log"
    settings |= {"WEALD_EXPECTED_DIGESTS": FOLDER / "digests.json", "PYTHONDONTWRITEBYTECODE": 1}
    with log.open("w") as output:
        ended = subprocess.run(
            [*python, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider", *arguments],
            env=os.environ | {key: str(value) for key, value in settings.items()},
            cwd=ROOT,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    print(f"{name}: {''.join(log.read_text(errors='replace').splitlines()[-1:])} ({log})", flush=True)
    return ended.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=MACHINES)
    parser.add_argument("pytest_arguments", nargs="*", default=TESTS)
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "digests.json").write_text(run(sys.executable, ROOT / "tests/digests.py"))
    interpreters = {name: MACHINES[name]() for name in options.only or MACHINES}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        test = partial(passes, arguments=options.pytest_arguments)
        return 0 if all(list(pool.map(test, interpreters, interpreters.values()))) else 1


if __name__ == "__main__":
    sys.exit(main())
