import numpy as np
import polars as pl
import pytest

import weald

FIT = "fit train.csv --forest random --trees 10 -o m.weald"


@pytest.fixture
def prices(run, sales):
    run(f"{FIT} --target price --id id --ignore dear --log-target")
    return weald.load("m.weald"), weald.read_table("test.csv")


def test_one_row_is_found_by_its_id(run, prices):
    estimator, table = prices
    assert (
        run("explain m.weald test.csv --row 0007 --top 2").out
        == estimator.explain(table[7]).text(top=2) + "\n"
    )
    found = run("explain m.weald test.csv --row 0007 --json").json
    assert found["adds_up_to"] == "log(price)" and found["prediction"] == estimator.predict(table[7])[0]
    total = found["expected_value"] + sum(part["value"] for part in found["contributions"])
    assert np.exp(total) == pytest.approx(found["prediction"])


def test_without_an_id_column_rows_count_from_one(run, refused, prices):
    prices[1].drop("id").write_csv("plain.csv")
    assert run("explain m.weald plain.csv --row 8").out == run("explain m.weald test.csv --row 0007").out
    assert run("explain m.weald plain.csv -o -").table.shape == (400, 6)
    assert "over 400 rows" in run("explain m.weald plain.csv").out
    assert "from 1 to 400" in refused("explain m.weald plain.csv --row 0")


def test_all_rows_are_written_or_summarised(run, prices):
    estimator, table = prices
    outcome = run("explain m.weald test.csv -o -")
    assert outcome.table.columns == ["id", "(expected)", "town", "sold", "area", "noise", "(score)"]
    assert outcome.table["id"][7] == "0007" and "log(price)" in outcome.err
    np.testing.assert_array_equal(outcome.table[:, 2:-1], estimator.shap_values(table))
    sizes = run("explain m.weald test.csv --json").json["mean_sizes"]
    assert sizes["area"] == pytest.approx(outcome.table["area"].abs().mean())


def test_each_class_gets_a_line(run, sales):
    run(f"{FIT} --target town --id id")
    run("explain m.weald test.csv -o all.parquet")
    estimator, written = weald.load("m.weald"), pl.read_parquet("all.parquet")
    shares = estimator.predict_proba(weald.read_table("test.csv"))
    assert written["(output)"][:4].to_list() == estimator.classes_.tolist()
    np.testing.assert_allclose(written["(score)"], shares.ravel(), atol=1e-12)
    np.testing.assert_allclose(
        run("explain m.weald test.csv -o - --class Zürich").table["(score)"], shares[:, 3], atol=1e-12
    )


def test_mistakes_are_named(refused, prices):
    assert "No row has the id '7'" in refused("explain m.weald test.csv --row 7")
    assert "both have the town" in refused("explain m.weald test.csv --id town --row Zürich")
    assert "It has price" in refused("explain m.weald test.csv --class cheap")
    assert "test.csv" in refused("explain m.weald test.csv -o test.csv")
    assert "--json" in refused("explain m.weald test.csv -o out.csv --json")
