"""`weald update`, and what `predict` and `evaluate` notice in new rows."""

import polars as pl
import pytest
from numpy.testing import assert_allclose

import weald

PRICE = "fit train.csv --target price --id id --ignore dear --trees 30 -o m"


def test_a_model_is_updated_in_place_as_in_python(run, sales):
    run(PRICE)
    dearer = pl.read_csv("test.csv", try_parse_dates=True).with_columns(pl.col("price") + 50_000)
    dearer.write_csv("dearer.csv")
    expected = weald.load("m").update(dearer, dearer["price"])
    assert f"Updated with {len(dearer)} rows" in run("update m dearer.csv -o m").err
    found = run("predict m dearer.csv --interval 0.9").table
    assert_allclose(found["price_lower", "price_upper"], expected.predict_interval(dearer))
    assert abs(run("evaluate m dearer.csv --json").json["errors"][0]["model"]["bias"]) < 1


def test_values_in_other_units_are_counted_or_refused(run, refused, sales):
    run(PRICE)
    sales.head(20).with_columns(pl.col("area") * 100).write_csv("feet.csv")
    assert "far outside the training range, in 20 rows: area (20)" in run("predict m feet.csv").err
    assert run("evaluate m feet.csv --json").json["far_rows"] == 20
    assert "far outside" in refused("predict m feet.csv --strict")


def test_part_of_the_training_rows_is_known_in_another_order(run, sales):
    run(PRICE)
    pl.concat([pl.read_csv("train.csv").sort("price").head(70), pl.read_csv("test.csv").head(30)]).write_csv(
        "some.csv"
    )
    assert "fitted on 70 of these 100 rows" in run("evaluate m some.csv").err


def test_sets_for_each_class_are_those_of_python(run, refused, sales):
    run("fit train.csv --target dear --id id --features noise -o m")
    sets = run("predict m train.csv --interval 0.9 --per-class").table["dear_set"]
    assert sets.str.contains("yes").mean() == pytest.approx(
        weald.load("m").predict_set(sales, per_class=True)[:, 1].mean()
    )
    assert "--per-class needs --interval" in refused("predict m train.csv --per-class")
