import math

import numpy as np
import pytest

from weald import arithmetic


@pytest.mark.parametrize("seed", range(12))
def test_a_product_is_numpys_however_the_matrices_lie(seed):
    random = np.random.default_rng(seed)
    n_rows, n_terms, n_columns = random.integers(1, [30, 400, 30])
    # Sums of whole numbers are exact in any order.
    left, right = (
        random.integers(-99, 99, shape) * 1.0 for shape in [(n_rows, n_terms), (n_terms, n_columns)]
    )
    for lay in (np.ascontiguousarray, np.asfortranarray, lambda matrix: matrix.repeat(2, axis=1)[:, ::2]):
        np.testing.assert_array_equal(arithmetic.product(lay(left), lay(right)), left @ right)
    upper = arithmetic.product(right.T, right, upper_only=True)
    np.testing.assert_array_equal(np.triu(upper), np.triu(right.T @ right))


@pytest.mark.parametrize(("size", "width"), [(1, 1), (3, 9), (4, 8), (8, 1), (13, 2), (70, 17)])
def test_a_system_is_solved_from_its_upper_half(size, width):
    random = np.random.default_rng(size)
    rows, right = random.normal(size=(2 * size, size)), random.normal(size=(size, width))
    matrix = rows.T @ rows + np.eye(size)
    spoiled = np.triu(matrix) + np.tril(np.full_like(matrix, 1e9), -1)
    np.testing.assert_allclose(arithmetic.solve(spoiled, right), np.linalg.solve(matrix, right), atol=1e-12)


def test_a_matrix_that_is_not_positive_definite_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        arithmetic.solve(np.array([[1.0, 2.0], [2.0, 1.0]]), np.ones((2, 1)))


def test_orthonormal_rows_project_onto_the_span_of_rows_that_repeat():
    rows = np.random.default_rng(0).normal(size=(11, 40))[[*range(11), 3, 3]]
    basis = arithmetic.orthonormal_rows(rows)
    np.testing.assert_allclose(basis.T @ basis, np.linalg.pinv(rows) @ rows, atol=1e-8)


def test_log_and_exp_are_right_to_the_last_bits():
    random = np.random.default_rng(0)
    numbers = np.array([5e-324, 1e-310, 1.0, 1 + 2**-52, 1.7e308, *10 ** random.uniform(-300, 300, 500)])
    numbers = np.append(numbers, random.uniform(0.5, 2, 500))
    np.testing.assert_array_max_ulp(arithmetic.log(numbers), np.array(list(map(math.log, numbers))), 3)
    np.testing.assert_array_equal(
        arithmetic.log(np.array([[0, -1], [np.inf, np.nan]])), [[-np.inf, np.nan], [np.inf, np.nan]]
    )
    powers = np.array([0.0, *random.uniform(-699, 699, 500), *random.normal(size=500)])
    np.testing.assert_array_max_ulp(arithmetic.exp(powers), np.array(list(map(math.exp, powers))), 3)
