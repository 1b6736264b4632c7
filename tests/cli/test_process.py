"""What only a real process shows."""

import gzip
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals, limits and /dev/full")
WEALD = [sys.executable, "-m", "weald"]
FIT = "fit train.csv --target price --id id --ignore dear -o m"


@pytest.fixture
def model(run, sales):
    run(f"{FIT} --trees 3")
    Path("out.csv").write_text("earlier")


def test_predict_imports_no_slow_library(run, sales):
    run(FIT)
    script = "import sys, weald.cli; sys.exit(weald.cli.main(sys.argv[1:]) or print(*sys.modules))"
    arguments = ["predict", "m", "test.csv", "--interval", "0.9", "-o", "out.csv"]
    imported = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split()
    assert "polars" in imported
    assert not {"sklearn", "scipy", "numba", "pandas", "pyarrow", "matplotlib", "dask", "onnx"} & set(
        imported
    )


@pytest.mark.parametrize(("how", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_signal_halfway_leaves_the_earlier_output(model, how, status):
    header, rows = Path("test.csv").read_bytes().split(b"\n", 1)
    command = [*WEALD, "predict", "m", "-", "-o", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(header + b"\n" + rows * 300)  # More than a batch, and the input stays open.
        process.stdin.flush()
        while not any(draft.stat().st_size for draft in Path().glob(".out.csv.*")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.Signals[how])
        assert (process.communicate()[1], process.returncode) == (b"", status)
    assert Path("out.csv").read_text() == "earlier"
    assert how == "SIGKILL" or not list(Path().glob(".out.csv.*"))


@pytest.mark.parametrize(
    "line", [f"{FIT} --trees 9", "predict m test.csv -o out.csv", "predict m test.csv -o p.pq"]
)
def test_a_full_disk_leaves_the_earlier_file(run, refused, model, line):
    import resource

    run(line)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
    try:
        message = refused(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert f"{line.split('-o ')[1].split()[0]}: File too large" in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_endless_row_is_refused_under_a_cap_on_memory_and_time(run):
    Path("t").write_bytes(gzip.compress(b'a,y\n"') + gzip.compress(b"1,2\n" * 2**22, 1) * 250)  # 4 GB
    seconds = 10 * int(os.environ.get("WEALD_SLOWDOWN", 1))  # Under emulation, starting takes about as long.
    capped = ["sh", "-c", f'ulimit -d 1500000; ulimit -t {seconds}; exec "$@"', "sh", *WEALD]
    few_threads = os.environ | {
        "OPENBLAS_NUM_THREADS": "1",
        "POLARS_MAX_THREADS": "2",
    }  # Each reserves memory.
    ended = subprocess.run([*capped, "fit", "t", "--target=y", "-om"], capture_output=True, env=few_threads)
    assert b"t, line 2: the row is over the limit of 32 MB" in ended.stderr


def test_a_terminal_gets_a_progress_bar(run, sales, monkeypatch):
    assert run(f"{FIT} --trees 3").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Growing trees" in run(f"{FIT} --trees 3").err
    assert run(FIT).err
    assert "Predicting rows" in run("predict m test.csv -o out.csv").err
