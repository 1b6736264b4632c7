import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

import weald

PRICE = "fit train.csv --target price --id id --ignore dear -o m"
DEAR = "fit train.csv --target dear --id id --ignore price -o m"


def rmse(summary):
    return {error["method"]: error["model"]["rmse"] for error in summary["errors"]}


def test_the_default_is_auto_and_says_what_it_did(run, sales):
    text = run(PRICE).out
    for words in ("regression", "Forest:  auto", "town (4 levels)", "Error, out of bag", "Saved m"):
        assert words in text
    assert text.startswith("Error, ") and text.index("Check") < text.index("Task:")
    assert "Search" not in text and len(text.splitlines()) <= 32
    assert isinstance(weald.load("m"), weald.AutoForestRegressor)
    details = run("inspect m").out
    assert details.startswith(text[: text.index("Error, out of bag")]) and "Search" in details


def test_the_reported_error_is_that_of_fresh_rows_and_features_rank_by_permutation(run, sales):
    summary = run(f"{PRICE} --log-target --json").json
    (error, _), (fresh,) = summary["errors"], run("evaluate m test.csv --json").json["errors"]
    assert error["model"]["rmsle"] == pytest.approx(fresh["model"]["rmsle"], rel=0.25)
    assert error["baseline"]["rmse"] == pytest.approx(sales["price"].std(ddof=0))
    assert list(summary["importances"])[:2] == ["area", "town"]
    assert abs(summary["importances"]["noise"]) < 0.01
    assert summary["importance_measure"].endswith("when shuffled, out of bag")


@pytest.mark.parametrize(
    ("option", "parameter", "value"),
    [
        ("--trees 7", "n_estimators", 7),
        ("--max-depth 3", "max_depth", 3),
        ("--min-leaf 9", "min_samples_leaf", 9),
        ("--max-features 1/2", "max_features", 0.5),
    ],
)
def test_an_option_that_fixes_the_shape_chooses_the_random_forest(
    run, refused, sales, option, parameter, value
):
    name = option.split()[0]
    assert f"not auto, because {name} was given" in run(f"{PRICE} {option}").out
    assert weald.load("m").get_params()[parameter] == value
    assert f"auto chooses {name} itself" in refused(f"{PRICE} {option} --forest auto")


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ("--forest random", weald.RandomForestRegressor(random_state=0)),
        ("--forest extra --seed 4", weald.ExtraTreesRegressor(bootstrap=True, random_state=4)),
        ("--forest subspace", weald.SubspaceForestRegressor(random_state=0)),
        ("--threads 1", weald.AutoForestRegressor(random_state=0)),
    ],
)
def test_each_forest_is_the_librarys(run, sales, options, estimator):
    run(f"{PRICE} {options}")
    expected = estimator.fit(sales.drop("id", "price", "dear"), sales["price"]).predict(sales)
    np.testing.assert_array_equal(run("predict m train.csv").table["price"], expected)


def test_the_file_keeps_to_its_size(run, sales):
    run(f"{PRICE} --max-size-mb 0.1")
    assert weald.load("m").max_size_mb == 0.1
    assert Path("m").stat().st_size <= 100_000


def test_a_time_limit_cuts_the_search_short(run, sales):
    assert "time limit cut the search short" in run(f"{PRICE} --time-limit 1e-6").out


@pytest.mark.parametrize("forest", ["auto", "random"])
def test_groups_are_held_out_whole(run, forest):
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 5)
    height, outcome = random.normal(size=(2, 60))
    pl.DataFrame({"patient": patient, "height": height[patient], "y": outcome[patient]}).write_csv("t")
    line = f"fit t --target y --forest {forest} -o m --json"
    for unasked in "--ignore patient", "--id patient":
        assert rmse(run(f"{line} {unasked}").json)["out of group"] > 0.7
    summary = run(f"{line} --group patient --holdout 0.4").json
    assert min(rmse(summary)["out of group"], rmse(summary)["holdout"]) > 0.7
    assert [column["name"] for column in summary["columns"]] == ["height"]
    assert len(run(f"{line} --group patient --features patient,height").json["columns"]) == 2


@pytest.fixture
def drifting(run):
    random = np.random.default_rng(0)
    days = [dt.date(2024, 1, 1) + dt.timedelta(day) for day in range(300)]
    table = pl.DataFrame(
        {"day": days, "x": random.random(300), "y": np.arange(300) / 10 + random.normal(size=300) / 3}
    )
    table.write_csv("t")
    return table


@pytest.mark.parametrize("forest", ["auto", "random"])
def test_rows_in_time_order_get_the_later_error_unasked(run, drifting, forest):
    for table in drifting, drifting.sample(fraction=1, shuffle=True, seed=0):
        table.write_csv("t")
        errors = rmse(run(f"fit t --target y --forest {forest} -o m --json").json)
        # Only AutoForest continues the trend.
        assert (
            errors["latest rows"] < 0.4
            if forest == "auto"
            else errors["latest rows"] > 5 * errors["out of bag"]
        )
        assert "The time is day" in run("inspect m").out


def test_time_decides_the_error_and_the_intervals_in_any_row_order(run, drifting):
    drifting.sample(fraction=1, shuffle=True, seed=0).with_columns(pl.col("day").cast(str)).write_parquet("t")
    later, inside = run("fit t --target y --forest random --time day -o m --json").json["errors"]
    assert (later["method"], later["origins"], inside["method"]) == ("latest rows", 4, "out of bag")
    y = drifting["y"]
    by_origin = [(y[end : end + 60] - y[:end].mean()).abs().mean() for end in (132, 168, 204, 240)]
    assert later["baseline"]["mae"] == pytest.approx(np.mean(by_origin))
    drifting.with_columns(pl.col("day") + dt.timedelta(30)).write_csv("shifted")
    bounds = run("predict m shifted --interval 0.9").table
    widths = bounds["y_upper"] - bounds["y_lower"]
    assert widths[-10:].mean() > 3 * widths[:270].mean()


def test_an_id_that_is_a_date_is_the_time_too(run, drifting):
    assert "latest rows" in rmse(run("fit t --target y --id day --trees 9 -o m --json").json)


def test_the_time_can_be_the_id_or_no_feature(run, drifting):
    for option in ("--id day", "--ignore day", "--features x"):
        summary = run(f"fit t --target y --trees 5 --time day {option} -o m --json").json
        assert [column["name"] for column in summary["columns"]] == ["x"]


def test_a_class_that_first_appears_in_the_latest_rows_counts_as_missed(run):
    pl.DataFrame({"t": range(100), "y": ["b", "c"] * 45 + ["a"] * 10, "x": [0, 1] * 50}).write_csv("t")
    summary = run("fit t --target y --time t --features x --trees 9 -o m --json").json
    assert summary["errors"][0]["ranges"]["accuracy"][0] < 0.5


def test_row_ids_and_leaks_are_named(run, sales):
    sales.with_columns(tax=pl.col("price") * 0.2).write_csv("train.csv")
    summary = run("fit train.csv --target price --trees 5 -o m --json").json
    assert (summary["row_ids"], list(summary["leaks"])) == (["id"], ["tax"])
    text = run("inspect m").out
    assert "id looks like a row id" in text and "tax alone explains" in text


@pytest.mark.parametrize("rare", ["yes", "maybe"])  # The second class, or the first.
def test_the_threshold_for_a_rare_class_gives_the_reported_f1(run, rare):
    x, noise = np.random.default_rng(0).normal(size=(2, 1200))
    table = pl.DataFrame({"x": x, "y": np.where(x + noise > 1.8, rare, "no")})
    table[:600].write_csv("train")
    table[600:].write_csv("test")
    assert f"for the rare class, {rare}." in run("fit train --target y --min-leaf 10 -o m").out
    figures = run("evaluate m test --json").json["errors"][0]["model"]
    chosen = run(f"predict m test --threshold {figures['threshold']}").table["y"]
    assert f1_score(table["y"][600:], chosen, pos_label=rare) == pytest.approx(figures["best_f1"])
    assert figures["best_f1"] > f1_score(table["y"][600:], run("predict m test").table["y"], pos_label=rare)


@pytest.mark.parametrize("forest", ["--forest auto", "--min-leaf 30"])
def test_weights_and_class_weights_move_the_probabilities(run, sales, forest):
    def share_of_yes(options):
        run(f"fit train.csv --target dear --features noise {forest} {options} -o m")
        return run("predict m test.csv --proba").table["dear_yes"].mean()

    sales.with_columns(w=1 + 8 * (pl.col("dear") == "yes")).write_csv("train.csv")
    assert share_of_yes("") < 0.3 < share_of_yes("--class-weight balanced") < 0.55
    assert min(share_of_yes("--weight w"), share_of_yes("--class-weight yes=9")) > 0.55


@pytest.mark.parametrize(
    ("values", "options", "task"),
    [
        ([0, 1, 2], "", "classification"),
        ([0, 1, 2], "--task regression", "regression"),
        (range(1000, 1300), "", "regression"),
        ([0.5, 1.5], "", "regression"),
        (["True", "False"], "", "classification"),
    ],
)
def test_the_task_follows_the_target(run, values, options, task):
    pl.DataFrame({"x": range(300), "y": (list(values) * 300)[:300]}).write_csv("t")
    assert f"Task:    {task}" in run(f"fit t --target y --trees 3 {options} -o m").out


def test_rows_without_a_target_are_left_out_and_counted(run, sales):
    sales.with_columns(sales["price"].clone().scatter([3, 9], None)).write_csv("train.csv")
    assert "298 (2 rows with no target left out)" in run(f"{PRICE} --trees 3").out
    assert "These are the training rows" in run("evaluate m train.csv").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit train.csv --target prise -o m", "did you mean 'price'"),
        ("fit absent.csv --target price -o m", "absent.csv: No such file"),
        ("fit train.csv --target price -o train.csv", "also an input"),
        ("fit train.csv --target id -o m", "looks like an id"),
        ("fit train.csv --target sold -o m", "must be numbers or labels"),
        ("fit train.csv --target noise --log-target -o m", "in row"),
        (f"{PRICE} --time-limit 5 --trees 9", "--time-limit is for --forest auto"),
        (f"{PRICE} --max-size-mb 5 --forest extra", "--max-size-mb is for --forest auto"),
        (f"{PRICE} --time-limit -1", "seconds above 0"),
        (f"{PRICE} --time town", "--time needs dates or numbers"),
        (f"{PRICE} --group price", "both --group and --target"),
        (f"{PRICE} --weight noise", "not negative"),
        (f"{PRICE} --holdout 20", "such as 0.2"),
        (f"{PRICE} --holdout 0.001", "leaves none"),
        (f"{PRICE} --max-features most", "--max-features must be"),
        (f"{PRICE} --trees 1000001", "the limit is"),
        (f"{DEAR} --forest subspace", "regression target"),
        (f"{DEAR} --class-weight ja=2", "the classes are no, yes"),
        (f"{DEAR} --class-weight balanced --log-target", "cannot be used with"),
    ],
)
def test_a_mistake_gets_one_message_and_no_model(refused, sales, tmp_path, line, message):
    assert message in refused(line)
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize("options", ["--target high", "--target grade", "--target y --log-target --trees 10"])
def test_a_holdout_error_is_that_of_a_fit_that_never_saw_the_rows(run, options):
    """Only the latest rows have some of the towns."""
    day, x = np.arange(300), np.random.default_rng(0).normal(size=300)
    noisy = x + np.random.default_rng(1).normal(size=300) / 2
    table = pl.DataFrame({"day": day, "x": x, "town": [f"t{number // 12}" for number in day]}).with_columns(
        high=noisy > 0,
        grade=np.where(x > 1, "a", np.where(noisy > 0, "b", "c")),
        y=np.exp(noisy),
    )
    for name, rows in {"all": table, "earlier": table[:240], "later": table[240:]}.items():
        rows.write_csv(f"{name}.csv")
    options += " --features x,town --time day"
    found = run(f"fit all.csv {options} --holdout 0.2 -o whole --json").json["errors"][0]
    run(f"fit earlier.csv {options} -o part")
    expected = run("evaluate part later.csv --json").json["errors"][0]
    assert (found["method"], found["rows"]) == ("holdout", 60)
    for name in expected["model"].keys() & {"accuracy", "log_loss", "rmse"}:
        assert found["model"][name] == pytest.approx(expected["model"][name], rel=0.1)
