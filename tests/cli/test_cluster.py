"""`--scheduler`, on a real cluster of worker processes."""

import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from clusters import two_workers

from weald.dask.folders import list_files


@pytest.fixture(scope="module")
def on_cluster():
    with two_workers() as client:
        yield f"--scheduler {client.scheduler.address}"


def save_parts(table, folder, suffix="csv", n_parts=3, **options):
    Path(folder).mkdir()
    for index, part in enumerate(table.iter_slices(len(table) // n_parts), 9):
        getattr(part, f"write_{suffix}")(f"{folder}/part-{index}.{suffix}", **options)
    Path(folder, "_SUCCESS").write_text("done")


@pytest.mark.parametrize(
    ("suffix", "options", "answers"),
    [
        ("csv", "--target price --log-target --ignore dear --weight area", "--interval 0.8"),
        ("parquet", "--target dear --ignore price --class-weight yes=3 --categorical noise", "--proba"),
    ],
)
def test_a_folder_gives_what_one_file_gives(run, sales, on_cluster, suffix, options, answers):
    target = options.split()[1]
    sales = sales.with_columns(
        pl.when(pl.col("id") != "0007").then(target),
        town=pl.when(pl.col("id") > "0220").then(pl.col("town").str.to_uppercase()).otherwise("town"),
    )
    getattr(sales, f"write_{suffix}")("whole")
    save_parts(sales, "parts", suffix)
    local = run(f"fit whole {options} --id id --forest random --trees 20 -o local --json").json
    assert (
        run(f"fit parts {options} --id id --forest random --trees 20 -o spread --json {on_cluster}").json
        == local
    )
    assert run(f"predict spread parts/*.{suffix} {answers} {on_cluster}") == run(
        f"predict local whole {answers}"
    )


def test_samples_are_announced_and_scored_on_held_out_rows(run, sales, on_cluster):
    save_parts(sales.sort("price"), "parts", "parquet")
    line = (
        "fit parts --target price --log-target --ignore id,dear --trees 8 --max-rows-per-tree 150 -o m --json"
    )
    outcome = run(f"{line} {on_cluster}")
    (error,) = outcome.json["errors"]
    assert "Each tree draws 150 of the 300 rows. 15 rows are held out." in outcome.err
    assert (outcome.json["rows_per_tree"], error["method"], error["rows"]) == (150, "holdout", 15)
    assert run("evaluate m test.csv --json").json["errors"][0]["model"]["r2"] > 0.8


@pytest.mark.parametrize("limit", ["", "--max-rows-per-tree 2000"])
def test_rows_that_share_an_id_are_held_out_together(run, on_cluster, limit):
    random, patient = np.random.default_rng(0), np.tile(np.arange(500), 6)
    height, outcome = random.normal(size=(2, 500))
    save_parts(pl.DataFrame({"patient": patient, "height": height[patient], "y": outcome[patient]}), "visits")
    summary = run(f"fit visits --target y --id patient --trees 20 {limit} -o m --json {on_cluster}").json
    assert summary["together"] == "groups"
    assert summary["errors"][0]["model"]["rmse"] > 0.8  # Height tells nothing of a new patient.


def test_files_settle_what_one_of_them_leaves_open(run, on_cluster):
    Path("days").mkdir()
    Path("days/1.csv").write_text(
        "day;size;late;paid\n" + "03/04/2025;1,234;;TRUE\n" * 5 + "03/04/2025;1,234;;NA\n"
    )
    Path("days/2.csv").write_text("Size;Day;late;paid\n" + "2,5;31/01/2025;7;FALSE\n" * 5)
    Path("days/3.csv").write_text("day;size;late;paid\n")
    summary = run(f"fit days --target paid -o m --json {on_cluster}").json
    assert {column["name"].lower(): column["kind"] for column in summary["columns"]} == {
        "day": "date",
        "size": "number",
        "late": "number",
    }
    assert (summary["forest"], summary["classes"], summary["rows_without_target"]) == (
        "random",
        ["FALSE", "TRUE"],
        1,
    )
    assert run(f"predict m days {on_cluster}").out.split() == ["paid", *["TRUE"] * 6, *["FALSE"] * 5]


def test_mistakes_name_their_file(run, refused, sales, on_cluster):
    save_parts(sales, "parts")
    fit = f"fit parts --target price --id id {on_cluster} -o"
    run(f"{fit} m --trees 2")
    assert "is also an input" in refused(f"{fit} parts/part-9.csv")
    for option in "--forest auto", "--holdout 0.2", "--group town", "--time sold":
        assert "needs all rows on one machine" in refused(f"{fit} m {option}")
    for change, words in [
        (sales.with_columns(area=pl.lit("large")), "'area' is a number in"),
        (sales.drop("town"), "'town'"),
        (sales.with_columns(more=1), "'more' is not in"),
        (sales.with_columns(price=float("inf")), "row 1 of the data"),
    ]:
        change.write_csv("parts/part-12.csv")
        message = refused(f"{fit} m")
        assert words in message and "part-12.csv" in message

    sales.drop("id").write_csv("parts/part-12.csv")
    assert "id column 'id' must be alike" in refused(f"predict m parts -o out.csv {on_cluster}")
    assert not Path("out.csv").exists()
    sales.with_columns(town=pl.lit("Oslo")).write_csv("parts/part-12.csv")
    assert "town (300)" in run(f"predict m parts {on_cluster}").err
    assert "--strict" in refused(f"predict m parts --strict -o out.csv {on_cluster}")


@patch.dict(os.environ)
def test_local_starts_and_stops_a_cluster_of_its_own(run, sales):
    run("fit train.csv --target price --id id --trees 3 -o m")
    assert run("predict m test.csv --scheduler local --threads 1") == run("predict m test.csv")


def test_files_are_listed_in_natural_order_without_notes(run):
    for name in "d/p10.csv", "d/p2.csv", "d/x/p1.csv", "d/_SUCCESS", "d/.p2.crc", "d/_temporary/p3.csv":
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    expected = [str(Path(name).absolute()) for name in ("d/p2.csv", "d/p10.csv", "d/x/p1.csv")]
    assert list_files("d") == list_files("d/*") == expected
    assert list_files("d/p*") == expected[:2]
    for data, message in ("e/*", "no file in or matching"), ("-", "standard input"):
        with pytest.raises(ValueError, match=message):
            list_files(data)
