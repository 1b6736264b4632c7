import io
import logging
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import weald
from weald.cli.console import relayed_messages
from weald.model.file import load_model, save_model
from weald.tables.files import reading

PRICE = "fit train.csv --target price --id id --ignore dear -o m"
DEAR = "fit train.csv --target dear --id id --features town,area -o m"


def test_the_id_is_verbatim_and_the_target_is_in_its_own_units(run, sales):
    run(f"{PRICE} --log-target --trees 20")
    assert run("predict m train.csv -o out.parquet") == ("", "")
    written = pl.read_parquet("out.parquet")
    assert written.columns == ["id", "price"] and written["id"].equals(sales["id"])
    np.testing.assert_allclose(written["price"], sales["price"], rtol=0.3)


def test_a_feature_can_be_the_id(run, sales):
    run(f"{PRICE} --trees 5")
    expected = run("predict m train.csv").table["price"]
    sales.write_csv("t", separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    for name, first in (
        ("sold", f"{sales['sold'][0]:%d.%m.%Y}"),
        ("area", str(sales["area"][0]).replace(".", ",")),
    ):
        written = run(f"predict m t --id {name}").table
        assert written[name][0] == first and written["price"].equals(expected)


def test_batches_and_standard_input_change_nothing(run, sales, monkeypatch):
    run(PRICE)
    whole = run("predict m test.csv --interval 0.8")
    monkeypatch.setattr(reading, "BATCH_BYTES", 3000)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("test.csv").read_bytes())))
    assert run("predict m - --interval 0.8") == whole


@pytest.mark.parametrize(
    "options",
    ["", "--log-target --holdout 0.2", "--forest extra", "--forest subspace", "--trees 50 --time sold"],
)
def test_every_fitted_model_gives_intervals_that_cover_fresh_rows(run, sales, options):
    run(f"{PRICE} {options}")
    written, truth = run("predict m test.csv --interval 0.9").table, pl.read_csv("test.csv")["price"]
    assert written.columns == ["id", "price", "price_lower", "price_upper"]
    assert 0.8 < truth.is_between(written["price_lower"], written["price_upper"]).mean() < 0.995


@pytest.mark.parametrize("options", ["", "--forest random --holdout 0.2"])
def test_classes_come_with_probabilities_and_sets(run, sales, options):
    run(f"{DEAR} {options}")
    written = run("predict m test.csv --proba --interval 0.99").table
    assert written.columns == ["id", "dear", "dear_no", "dear_yes", "dear_set"]
    estimator, rows = weald.load("m"), weald.read_table("test.csv")
    np.testing.assert_array_equal(written["dear_no", "dear_yes"], estimator.predict_proba(rows))
    assert written["dear"].to_list() == estimator.predict(rows).tolist()
    members = [[label in (text or "").split("|") for label in ("no", "yes")] for text in written["dear_set"]]
    np.testing.assert_array_equal(members, estimator.predict_set(rows, coverage=0.99))
    assert "no|yes" in written["dear_set"]


def test_surprises_are_counted_and_strict_refuses_them(run, refused, sales, monkeypatch):
    run(f"{PRICE} --trees 3")
    monkeypatch.setattr(reading, "BATCH_BYTES", 3000)
    sales.with_columns(sales["town"].clone().scatter([1, 299], "Oslo"), noise=None).write_csv("t")
    messages = run("predict m t -o out.csv").err
    assert "in 2 cells: town (2)" in messages and "none here: noise" in messages
    earlier = Path("out.csv").read_bytes()
    assert "town" in refused("predict m t --strict -o out.csv")
    sales.with_columns(noise=None).write_csv("t")
    assert "noise" in refused("predict m t --strict -o out.csv")
    assert Path("out.csv").read_bytes() == earlier


def test_a_model_saved_from_python_serves_every_command(run, refused, sales):
    numbers = sales.select("area", "noise")
    estimator = weald.RandomForestRegressor(5).fit(numbers.to_numpy(), sales["price"].to_numpy())
    estimator.save("m")
    numbers.with_columns(y=sales["price"]).write_csv("labelled")
    numbers.write_csv("t")
    np.testing.assert_array_equal(run("predict m t").table["y"], estimator.predict(numbers.to_numpy()))
    assert "Error, training rows, on 300 rows" in run("evaluate m labelled").out
    assert "decrease in impurity" in run("inspect m").out
    assert "oob_score=True" in refused("predict m t --interval 0.9")


def test_other_rows_with_the_same_labels_are_not_taken_for_the_training_rows(run, sales):
    run(f"{DEAR} --trees 5")
    sales.with_columns(pl.col("area") + 1).write_csv("t")
    assert run("evaluate m t --json").json["errors"][0]["method"] == "given rows"


def test_a_tree_prints_in_the_users_names(run, refused, sales):
    run(f"{PRICE} --trees 2 --max-depth 2")
    assert run("inspect m --tree 1").out.strip() == weald.load("m").estimators_[1].to_text().strip()
    assert "from 0 to 1" in refused("inspect m --tree 2")
    run(PRICE)
    assert "area" in run("inspect m --tree 0").out


def test_a_repeated_message_is_shown_once(capsys):
    with relayed_messages():
        for _ in range(3):
            logging.getLogger("weald").info("Working.")
    assert capsys.readouterr().err == "Working.\n"


def test_users_text_cannot_steer_a_terminal_or_a_spreadsheet(run):
    pl.DataFrame({"\x1b[2Jx": range(20), "y": ["=1+1", "b"] * 10}).write_csv("t")
    assert "\x1b" not in run("fit t --target y --trees 3 -o m").out
    assert set(run("predict m t").table["y"]) == {"'=1+1", "b"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict m test.csv --proba", "classification model"),
        ("predict m test.csv --threshold 0.3", "two classes"),
        ("predict m test.csv --interval 90", "such as 0.9"),
        ("predict m test.csv --id key", "missing column 'key'"),
        ("predict m test.csv --id price", "would be named 'price'"),
        ("predict m test.csv -o m", "also an input"),
        ("predict m test.csv -o ./test.csv", "also an input"),
        ("predict m test.csv -o absent/out.csv", "does not exist"),
        ("predict test.csv m", "test.csv"),
        ("evaluate m test.csv --target town", "not a number"),
    ],
)
def test_a_mistake_gets_one_message(run, refused, sales, line, message):
    run(f"{PRICE} --trees 2")
    assert message in refused(line)


@pytest.mark.parametrize(
    "damage", [{"id": 3}, {"baseline": [1.0, 2.0]}, {"errors": [{}]}, {"leaks": {"a": "b"}}, {"row_ids": [1]}]
)
def test_a_damaged_record_is_refused(run, refused, sales, damage):
    run(f"{PRICE} --trees 2")
    model = load_model("m")
    save_model(model.with_record(**damage), "m")
    assert "damaged" in refused("inspect m")
