"""Files as people publish them, from the fit to the prediction."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import weald

FIT = "fit t --target y --trees 5 -o m"
AREAS = range(100, 300)


def save(rows, name="t"):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")


def test_a_missing_word_is_offered_saved_and_counted(run, refused):
    save(
        [("area", "town", "y"), *(("ask" if n % 20 == 0 else n, "NA" if n % 2 else "Oslo", n) for n in AREAS)]
    )
    assert "--missing 'ask'" in refused(FIT)
    columns = run(f"{FIT} --missing ask --json").json["columns"]
    assert [(column["kind"], column["missing"]) for column in columns] == [("number", 10), ("category", 100)]
    assert "with missing cells  area (10), town (100)" in run("inspect m").out
    save([("area", "town"), ("ask", "Oslo"), ("", "Oslo")], "new")
    assert run("predict m new").table["y"].unique().len() == 1


def test_the_summary_names_every_column(run):
    names = [f"measurement_{n}" for n in range(30)]
    save([(*names, "y"), *([n] * 31 for n in AREAS)])
    listed = run(FIT).out.partition("Columns")[2].partition("\n\n")[0]
    assert listed.replace(",", "").split() == ["30", "number", *names]


@pytest.mark.parametrize("marker", ["unknown", "n.a.", "--", "#N/A"])
def test_markers_in_a_whole_number_target_leave_its_rows_out(run, marker):
    save([("x", "y"), *((n, marker if n < 106 else n % 16) for n in AREAS)])
    summary = run(f"{FIT} --json").json
    assert (summary["task"], summary["rows"], summary["rows_without_target"]) == ("regression", 194, 6)


def test_another_word_in_such_a_target_is_an_error_and_among_labels_a_class(run, refused):
    save([("x", "y"), *((n, "refused" if n < 106 else n % 16) for n in AREAS)])
    assert "--missing 'refused'" in refused(FIT)
    save([("x", "y"), *((n, ["+ve", "-ve", "unknown"][n // 100 - 1 + n % 2]) for n in AREAS)])
    assert run(f"{FIT} --json").json["classes"] == ["+ve", "-ve", "unknown"]
    assert set(run("predict m t").table["y"]) == {"+ve", "-ve", "unknown"}


def test_no_header_is_offered_and_saved(run, refused):
    save((2 * n, "ab"[n % 2], n) for n in AREAS)
    assert "--no-header" in refused("fit t --target y -o m")
    run("fit t --no-header --target column_1 --trees 5 -o m")
    save((("ab"[n % 2], n) for n in AREAS), "new")
    expected = run("predict m t").table
    assert expected.height == 200 and run("predict m new").table.equals(expected)


@pytest.mark.parametrize("row", [(",",), ("",), (" , ",), ('"",""',)])
def test_skipped_lines_are_named_unless_an_id_aligns_the_predictions(run, refused, row):
    save([("a", "b", "y"), *((n, n, n) for n in AREAS)])
    run(FIT)
    save([("a", "b"), (1, 2), row, (3, 4), (5, 6)], "new")
    outcome = run("predict m new")
    assert outcome.table.height == 3 and "No prediction for 1 row" in outcome.err and "line 3" in outcome.err
    assert "line 3" in refused("predict m new --strict -o out") and not Path("out").exists()
    assert run("predict m new --strict --id a").err == ""


def test_four_spellings_of_a_region_are_four_levels(run):
    save([("region", "n", "y"), *((["NA", "EU", "None", ""][n % 4], 1, n % 4 + 0.5) for n in AREAS)])
    for option in ("", "--categorical region"):
        assert run(f"{FIT} --json {option}").json["columns"][0]["levels"] == 4
        assert run("predict m t").table["y"][:4].to_list() == [0.5, 1.5, 2.5, 3.5]


@pytest.mark.parametrize("name", ["^a.*$", "*", "^(", "^ab$"])
@pytest.mark.parametrize("cells", [(1.5, 2.5), ("no", "yes"), (0, 1)])
def test_a_name_is_never_a_pattern(run, name, cells):
    save([("ab", "^.*$", "^i.$", name), *((n % 2, "xy"[n % 2], n, cells[n % 2]) for n in AREAS)])
    run("fit t --trees 5 --id ^i.$ -o m --target", name)
    assert run("predict m t").out.splitlines()[:3] == [f"^i.$,{name}", f"100,{cells[0]}", f"101,{cells[1]}"]
    assert run("evaluate m t --json").json["rows"] == 200
    assert "contributions" in run("explain m t --row 103").out
    run("explain m t -o out.csv")
    assert len(Path("out.csv").read_text().splitlines()) == 201


def test_a_model_from_a_frame_of_text_reads_a_file_in_the_same_notation(run):
    frame = pd.DataFrame({"load": [f"{n},5 kg" for n in AREAS], "day": ["13/01/2024", "02/03/2024"] * 100})
    forest = weald.RandomForestRegressor(5, random_state=0).fit(frame, np.arange(200.0))
    forest.save("m")
    frame[1:2].to_csv("new", index=False)
    assert run("predict m new").table["y"].to_list() == forest.predict(frame[1:2]).tolist()


@pytest.mark.parametrize("spelling", ["BATH", "bath", "bATH", "Bath "])
def test_the_graph_knows_the_spellings_of_the_training_file(run, refused, spelling):
    import onnxruntime

    towns = ["Bath", "Bath", spelling, "York", "Hull"]
    save([("town", "n", "y"), *((towns[n % 5], 1, max(n % 5, 2) + 0.5) for n in AREAS)])
    run(FIT)
    assert "agrees on 200 rows" in run("export m -o m.onnx --verify t").err
    feed = {"town": np.array([spelling, "YORK", " hull"], object), "n": np.ones(3)}
    assert onnxruntime.InferenceSession("m.onnx").run(None, feed)[0].ravel().tolist() == pytest.approx(
        [2.5, 3.5, 4.5]
    )
    pl.DataFrame({"town": ["bAtH", "yORk", "hULl"], "n": 1}).write_csv("new")
    assert "does not know the spelling" in refused("export m -o other.onnx --verify new")
