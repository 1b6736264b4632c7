import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from weald.evaluation.checks import check_data
from weald.evaluation.dataset import Dataset
from weald.tables.schema import Schema
from weald.tasks.classification import Classification
from weald.tasks.regression import Regression

N = 400
RNG = np.random.default_rng(0)
Y = RNG.normal(size=N)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N) // 3, "D")


def found(target=Y, **columns):
    table = pd.DataFrame({"noise": np.random.default_rng(1).normal(size=len(target)), **columns})
    return check(table, target)


def check(table, target):
    schema, features = Schema.learn(table)
    task, truth = (Regression if target.dtype.kind == "f" else Classification).learn(target, len(target))
    return check_data(schema, task, Dataset(features, truth))


def test_row_ids_are_dense_whole_numbers_or_text_that_never_repeat():
    ids = {"number": RNG.permutation(N) + 1000, "text": [f"r{row}" for row in range(N)]}
    others = {"price": RNG.choice(10**6, N, replace=False), "pair": np.arange(N) // 2, "day": DAYS}
    findings = found(**ids, **others)
    assert (findings.row_ids, findings.leaks) == (["number", "text"], {})


def test_a_column_that_all_but_determines_a_number_is_named():
    leaks = found(
        near=np.exp(Y + 0.03 * RNG.normal(size=N)), strong=Y + 0.4 * RNG.normal(size=N), copy=-Y
    ).leaks
    assert list(leaks) == ["copy", "near"]
    assert 0.98 < leaks["near"] < leaks["copy"] <= 1


def test_a_number_a_level_or_a_missing_cell_can_give_a_class_away():
    labels = np.where(Y > 1.5, "rare", "common")
    columns = {
        "score": Y,
        "word": np.where(Y > 1.5, "a", "b"),
        "partly missing": np.where(Y > 1.5, np.nan, RNG.random(N)),
    }
    assert set(found(labels, **columns).leaks) == set(columns)


@pytest.mark.parametrize("target", [np.sort(Y), np.sort(Y) > 0, np.zeros(N)])
def test_a_sorted_or_constant_target_makes_no_leak_of_ties_or_names(target):
    assert found(target, same=np.ones(N), name=[f"r{row:04}" for row in range(N)]).leaks == {}


def test_only_a_date_in_the_rows_order_shows_time():
    shuffled, partial = RNG.permutation(DAYS), DAYS.where(np.arange(N) != 7)
    assert found(born=shuffled, sold=DAYS).time_order == "sold"
    assert found(sold=DAYS[::-1]).time_order == "sold"
    assert (
        found(born=shuffled, partial=partial, count=np.arange(N), one=DAYS[:1].repeat(N)).time_order is None
    )


def test_a_sparse_matrix_is_checked_too():
    matrix = csr_array(np.column_stack([RNG.random(N) < 0.1, Y]))
    assert list(check(matrix, Y).leaks) == ["x1"]
