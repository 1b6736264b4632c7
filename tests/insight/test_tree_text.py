import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from weald import RandomForestClassifier, RandomForestRegressor
from weald.insight.tree_text import tree_text

DAYS = pd.DataFrame(
    {
        "raining": ["yes", "yes", "no", "no"],
        "umbrella": ["yes", "no", "yes", "no"],
        "wet": ["no", "yes", "no", "no"],
    }
)


def grow(X, y, kind=RandomForestRegressor, **parameters):
    forest = kind(1, bootstrap=False, max_features=None, random_state=0, **parameters)
    return forest.fit(X, y).estimators_[0]


def conditions(column, y):
    return [node.condition for node in grow(pd.DataFrame({"x": column}), y).nodes[1:]]


@pytest.fixture(scope="module")
def deep():
    """Alternating labels make each split take off one row."""
    return grow(np.arange(3000.0)[:, None], np.arange(3000) % 2, RandomForestClassifier, max_bins=None)


def test_a_yes_no_table_reads_in_its_own_words():
    tree = grow(DAYS[["raining", "umbrella"]], DAYS.wet, RandomForestClassifier)
    lines = [line.lstrip("| ").replace(" (or unseen)", "") for line in tree.to_text().splitlines()]
    assert len(lines) == 5 and lines[0] == "all rows  [4 rows]"
    wet = [line for line in lines if "wet = yes" in line]
    assert wet in (
        ["umbrella is no: wet = yes (100%)  [1 row]"],
        ["raining is yes: wet = yes (100%)  [1 row]"],
    )


@pytest.mark.parametrize(
    "column, y, expected",
    [
        ([20180131, 20180132], [0, 1], ["x <= 20180131.5", "x > 20180131.5"]),
        ([False, True], [0, 1], ["x is false", "x is true"]),
        ([1, np.nan], [0, 1], ["x is present", "x is missing"]),
        ([1, 2, 2, 2, np.nan], [0, 1, 1, 1, 0], ["x <= 1.5 (or missing)", "x > 1.5"]),
        (
            pd.to_datetime(["2020-01-01", "2020-01-02", "2048-01-01", "2048-01-02"]),
            [0, 0, 1, 1],
            ["x <= 2034-01-01 00:00:00", "x > 2034-01-01 00:00:00"],
        ),
    ],
)
def test_cuts_are_worded_by_the_kind_of_column(column, y, expected):
    assert conditions(column, y) == expected


def test_calendar_parts_are_named():
    days = pd.date_range("2020-01-01", periods=800)
    assert conditions(days, days.month > 5) == ["x (month) <= May", "x (month) > May"]
    assert conditions(days, days.day_of_week > 4) == ["x (weekday) <= Friday", "x (weekday) > Friday"]
    hours = pd.date_range("2020-01-01", periods=99, freq="h")
    assert conditions(hours, hours.hour > 8)[0] == "x (time of day) <= 08:30:00"


def test_the_sets_of_levels_are_those_that_rows_follow():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.choice([f"{name}{k}" for k in range(40)], 120) for name in "ab"})
    tree = RandomForestRegressor(1, random_state=0).fit(frame, random.random(120)).estimators_[0]
    rows = pd.concat([frame, frame.assign(a="new")])
    for row, leaf in zip(rows.to_dict("records"), tree.apply(rows), strict=True):
        node = tree.nodes[0]
        while node.left is not None:
            left, right = row[node.feature] in node.left_levels, row[node.feature] in node.right_levels
            assert left + right == (row[node.feature] != "new")
            node = tree.nodes[node.left if left or (not right and node.missing_goes_left) else node.right]
        assert node.number == leaf
    assert " more}" in tree.to_text()


def test_control_characters_and_dollars_stay_text():
    tree = grow(pd.DataFrame({"$\\bad{$": ["a\x1b[2Jb", "c\nd"]}), [0, 1])
    assert len(tree.to_text().splitlines()) == 3 and "\x1b" not in tree.to_text()
    axes = tree.plot(ax=Figure().subplots())
    axes.figure.draw_without_rendering()
    assert "$\\bad{$" in axes.texts[1].get_text()


def test_several_outputs_are_each_named():
    tree = grow([[0], [1]], pd.DataFrame({"u": ["a", "b"], "v": ["c", "d"]}), RandomForestClassifier)
    assert "u = b (100%), v = d (100%)" in tree.to_text()
    assert len(tree.plot(ax=Figure().subplots()).texts) == 3


def test_a_very_deep_tree_gives_short_lines(deep):
    lines = deep.to_text().splitlines()
    assert deep.get_depth() > 1000 and len(lines) == 5999 and max(map(len, lines)) < 200
    assert len(deep.to_text(max_depth=1).splitlines()) == 3


def test_a_plot_stops_where_it_would_be_unreadable(deep):
    boxes = deep.plot(ax=Figure().subplots()).texts
    assert len(boxes) == 13 and [box.get_bbox_patch().get_linestyle() for box in boxes].count("--") == 1
    with pytest.raises(ValueError, match="max_depth=24"):
        deep.plot(max_depth=500)


def test_a_tree_without_splits_is_one_line_and_one_box():
    tree = grow([[0], [1]], [3.0, 3.0])
    assert tree.to_text() == "all rows: y = 3  [2 rows]"
    assert len(tree.plot(max_depth=99, ax=Figure().subplots()).texts) == 1
    with pytest.raises(ValueError, match=r"no tree 1: .* 0 to 0"):
        tree_text(tree.model_, 1)


def test_text_does_not_import_scikit_learn():
    script = "import sys, weald.insight.tree_text; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
