"""What Windows does differently. A test runs on every system where it can."""

import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

WEALD = [sys.executable, "-m", "weald"]
FIT = "fit train.csv --target price --id id --ignore dear --trees 3 -o m"


def test_a_quoted_glob_is_not_expanded(run, sales):
    ended = subprocess.run([*WEALD, *FIT.replace("train", "t*").split()], capture_output=True, text=True)
    assert ended.stderr.startswith("Error: t*.csv: ")


@pytest.mark.parametrize("line", ["predict m test.csv", "inspect m"])
def test_a_closed_pipe_ends_quietly(run, sales, line):
    run(FIT)
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([*WEALD, *line.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")


@pytest.mark.parametrize("kind", ["parquet", "ipc"])
def test_polars_is_given_the_path_of_a_columnar_file_and_never_a_pattern(run, sales, monkeypatch, kind):
    """It would read an open file whole."""
    run(FIT)
    path, scan, given = Path("area=1", "[a].bin"), getattr(pl, f"scan_{kind}"), []
    path.parent.mkdir()
    getattr(pl.read_csv("test.csv", schema_overrides={"id": pl.String}), f"write_{kind}")(path)
    monkeypatch.setattr(pl, f"scan_{kind}", lambda file, **more: given.append(file) or scan(file, **more))
    assert run(f"predict m {path}").out == run("predict m test.csv").out
    assert given == [os.path.abspath(path)]


@pytest.mark.skipif(os.name != "nt", reason="Only Windows keeps an open file from being replaced.")
def test_an_output_that_another_program_holds_is_found_before_the_work(refused):
    with open("out.csv", "w"):
        message = refused("predict absent.weald absent.csv -o out.csv")
    assert "out.csv: another program, such as Excel, has it open" in message
