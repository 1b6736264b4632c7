"""Ranking, against np.unique."""

import ctypes

import numpy as np
import pytest
from scipy.sparse import csr_array

from weald.forest.ranks import rank_table

ODD_VALUES = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, -5e-324, 1e308, 1.0, 1 + 2**-52]


def read(span, dtype, count):
    return np.frombuffer(ctypes.string_at(int(span["address"]), count * np.dtype(dtype).itemsize), dtype)


def ranks_and_values(column, count):
    ranks = read(column["ranks"], f"u{1 << column['size_shift']}", count)
    return ranks, read(column["values"], float, int(column["values"]["length"]))


def check_column(column, given):
    missing = np.isnan(given)
    distinct = np.unique(given[~missing])
    ranks, values = ranks_and_values(column, len(given))
    assert column["has_missing"] == missing.any()
    np.testing.assert_array_equal(values[int(missing.any()) :], distinct)
    np.testing.assert_array_equal(
        ranks, np.where(missing, 0, np.searchsorted(distinct, given) + missing.any())
    )


@pytest.mark.parametrize("n_rows", [1, 2, 3, 17, 256, 257, 5000, 65_537])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda X: list(X.T)])
def test_ranks_are_places_among_the_distinct_values(n_rows, layout):
    random = np.random.default_rng(n_rows)
    few = [random.integers(-5, count, n_rows) for count in (-3, 252, n_rows // 8, n_rows // 4)]
    X = np.column_stack(
        [*few, random.normal(size=n_rows), random.choice(ODD_VALUES, n_rows), [np.nan] * n_rows]
    )
    before = X.tobytes()
    table = rank_table(layout(X), np.zeros(X.shape[1], int), 2)
    assert X.tobytes() == before
    for column, given in zip(table.columns, X.T, strict=True):
        check_column(column, given)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int64, np.float16, np.float32])
def test_any_numeric_type_is_ranked(dtype):
    X = np.random.default_rng(0).integers(0, 100, (300, 1)).astype(dtype)
    table = rank_table(X, np.zeros(1, int), 1)
    check_column(table.columns[0], X[:, 0].astype(float))


@pytest.mark.parametrize("n_rows", [300, 3000])
def test_values_that_differ_only_in_their_last_bits_are_told_apart(n_rows):
    random = np.random.default_rng(0)
    close = 1 + random.integers(0, 4 * n_rows, n_rows) * 2.0**-52
    X = np.column_stack([close, close * random.choice([-1, 1, 1e300, np.nan], n_rows)])
    table = rank_table(X, np.zeros(2, int), 1)
    for column, given in zip(table.columns, X.T, strict=True):
        check_column(column, given)


def test_single_precision_rows_are_ranked_in_place_around_a_category():
    random = np.random.default_rng(0)
    X = random.normal(size=(9000, 40)).astype(np.float32)
    X[:, ::3], X[:, 1::6], X[:, 20] = X[:, ::3].round(), X[:, 1::6].round(2), np.arange(9000) % 3
    X[5, :9] = np.nan
    table = rank_table(X, np.where(np.arange(40) == 20, 3, 0), 2)
    for index in set(range(40)) - {20}:
        check_column(table.columns[index], X[:, index].astype(float))


def test_a_sparse_matrix_can_be_rebuilt_from_its_ranks():
    random = np.random.default_rng(0)
    X = random.choice([*ODD_VALUES, *random.normal(size=400)], (500, 6))
    X[random.random(X.shape) < [0, 0.5, 0.9, 0.99, 1, 0.5]] = 0.0
    table = rank_table(csr_array(X), np.zeros(6, int), 1)
    for column, given in zip(table.columns, X.T, strict=True):
        rows = read(column["rows"], np.int32, int(column["rows"]["length"]))
        ranks, values = ranks_and_values(column, len(rows))
        rebuilt = np.full(500, values[column["zero_rank"]])
        rebuilt[rows] = values[ranks]
        np.testing.assert_array_equal(rebuilt, given)


@pytest.mark.parametrize("n_rows", [30, 700, 3000])
def test_the_ranges_are_those_of_the_values(n_rows):
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=(n_rows, 2)), random.integers(3, 9, (n_rows, 3))])
    X[::3, [1, 3]] = X[:, 4] = np.nan
    ranges = rank_table(X, np.zeros(5, np.int64), 2).ranges
    assert np.array_equal(ranges, [np.fmin.reduce(X), np.fmax.reduce(X)], equal_nan=True)
