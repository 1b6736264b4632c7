"""Time installing the last commit, and its first fit: python -m benchmarks.installing --data HOUSE_PRICES."""

import argparse
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from benchmarks.startup import run

ROOT = Path(__file__).resolve().parents[1]


def time_install(label: str, requirement: object, data: Path, folder: Path) -> None:
    """In a fresh environment, with no cache of pip's, and a home that is read-only."""
    home, programs = folder / "home", folder / "bin"
    venv.create(folder, with_pip=True)
    home.mkdir(0o555)
    install, _ = run(programs / "pip", "install", "--no-cache-dir", requirement)
    assert subprocess.run([programs / "python", "-c", "import numba"], stderr=subprocess.DEVNULL).returncode
    options = "--target", "SalePrice", "--id", "Id", "--log-target", "-o", folder / "model"
    first, second = (
        run(programs / "weald", "fit", data / "train.csv", *options, HOME=str(home))[0] for _ in "12"
    )
    assert not any(home.iterdir())
    print(
        f"| {label} | {install:.0f} s | {first:.2f} s | {second:.2f} s | {first / second:.2f} |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with Kaggle's train.csv")
    data = parser.parse_args().data
    print("| From | `pip install` | First `weald fit` | Second | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder, url = Path(name), f"git+{ROOT.as_uri()}"
        time_install("A git URL", url, data, folder / "git")
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, url)
        time_install("The wheel", next(folder.glob("*.whl")), data, folder / "wheel")


if __name__ == "__main__":
    main()
