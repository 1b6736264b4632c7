import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import weald

N = 400
RNG = np.random.default_rng(0)
Y = RNG.normal(size=N)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N) // 3, "D")


def found(target=Y, **columns):
    table = pd.DataFrame({"noise": np.random.default_rng(1).normal(size=len(target)), **columns})
    return check(table, target)


def check(table, target):
    kind = weald.RandomForestRegressor if target.dtype.kind == "f" else weald.RandomForestClassifier
    return kind(30, oob_score=True, random_state=0).fit(table, target).model_.record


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


@pytest.mark.parametrize("none", [np.nan, 0.0])
@pytest.mark.parametrize("are_classes", [True, False])
def test_a_column_that_is_filled_in_only_after_the_outcome_is_named(none, are_classes):
    loss = np.maximum(Y - 1, 0)
    fee = np.where((loss > 0) & (np.arange(N) % 10 > 0), 10 + RNG.random(N), none)
    sometimes = np.where(np.arange(N) % 5 == 0, RNG.random(N), none)
    assert list(found(loss > 0 if are_classes else loss, fee=fee, sometimes=sometimes).late_columns) == [
        "fee"
    ]


def test_a_wide_table_has_its_leak_and_its_id_found():
    others = {f"x{index}": RNG.random(N) for index in range(80)}
    findings = found(**others, copy=2 * Y, number=RNG.permutation(N))
    assert (list(findings.leaks), findings.row_ids) == (["copy"], ["number"])


def test_a_sparse_matrix_is_checked_too():
    matrix = csr_array(np.column_stack([RNG.random(N) < 0.1, Y]))
    assert list(check(matrix, Y).leaks) == ["x1"]
