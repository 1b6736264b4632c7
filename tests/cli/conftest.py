import datetime as dt
import io
import json
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from weald.cli import main


class Outcome(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def table(self):
        return pl.read_csv(io.StringIO(self.out), schema_overrides={"id": pl.String})


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line, split at spaces, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        capsys.readouterr()
        found = main([*line.split(), *more])
        outcome = Outcome(*capsys.readouterr())
        assert found == status, outcome.err
        return outcome

    return run


@pytest.fixture
def refused(run):
    """The one line with which a command fails."""

    def refused(line, *more):
        out, err = run(line, *more, status=1)
        assert not out and err.count("Error: ") == 1 and "TRACEBACK" not in err
        return err.splitlines()[-1]

    return refused


def make_sales(n_rows, seed):
    random = np.random.default_rng(seed)
    towns, days = random.integers(0, 4, n_rows), random.integers(0, 700, n_rows)
    area = random.uniform(300, 3000, n_rows).round(2)
    price = (100 * area + 40_000 * towns + 30 * days) * random.lognormal(0, 0.05, n_rows)
    return pl.DataFrame(
        {
            "id": [f"{row:04d}" for row in range(n_rows)],
            "town": np.array(["Zürich", "São Paulo", "Orléans", "New York"])[towns],
            "sold": [dt.date(2023, 1, 1) + dt.timedelta(int(day)) for day in days],
            "area": area,
            "noise": random.normal(size=n_rows).round(4),
            "price": price.round(2),
            "dear": np.where(price > 330_000, "yes", "no"),
        }
    )


@pytest.fixture
def sales(run):
    """The table in train.csv. test.csv has more rows like it."""
    make_sales(400, 1).write_csv("test.csv")
    table = make_sales(300, 0)
    table.write_csv("train.csv")
    return table
