import numpy as np
import pandas as pd
import polars as pl
import pytest

from weald.evaluation.holdout import latest_rows, read_groups, read_times


@pytest.mark.parametrize("wrap", [list, pd.Series, pl.Series])
def test_groups_and_times_come_in_any_container(wrap):
    groups = read_groups(wrap(["b", None, "a", "b", None]), 5)
    assert groups[0] == groups[3] and groups[1] == groups[4] and set(groups) == {0, 1, 2}
    assert read_times(wrap(["2024-03-01", "2023-12-31", "2024-01-02"]), 3).argsort().tolist() == [1, 2, 0]


def test_the_latest_fifth_keeps_equal_times_together():
    times = np.random.default_rng(0).permutation(np.arange(100) // 7)
    assert latest_rows(times).sum() == 23
    assert times[latest_rows(times)].min() > times[~latest_rows(times)].max()


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ("sold", "value for each row"),
        ([1, 2], "each of 3 rows"),
        (["spring", "summer", "autumn"], "'spring'.*2024-01-31"),
        ([1.0, np.nan, 3.0], "Row 1"),
        ([4, 4, 4], "same time"),
    ],
)
def test_unusable_times_are_refused(times, message):
    with pytest.raises((TypeError, ValueError), match=message):
        latest_rows(read_times(times, 3))
