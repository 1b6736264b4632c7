"""Arithmetic with the same bits on every machine, for whatever a tree may be grown on.

The last bits of BLAS and of NumPy's exp and log depend on the processor. They would break a tie between
two splits in another way, and the trees below that split would then differ altogether.
"""

from typing import Any

import numpy as np

from weald.jit.structs import aligned_bytes
from weald.kernels import kernel
from weald.kernels.layouts.arithmetic_jobs import (
    BLOCK_ROWS,
    STRIP_COLUMNS,
    STRIP_TERMS,
    Elementwise,
    Elimination,
    MatrixProduct,
)


def _fields(matrix: np.ndarray) -> dict[str, Any]:
    """Those of a `Matrix`. One that lies by rows or by columns is not copied."""
    (n_rows, n_columns), by_columns = matrix.shape, matrix.flags.f_contiguous
    row_step, column_step = (1, n_rows) if by_columns else (n_columns, 1)
    cells = np.ascontiguousarray(matrix.T if by_columns else matrix, np.float64)
    return dict(cells=cells, n_rows=n_rows, n_columns=n_columns, row_step=row_step, column_step=column_step)  # noqa: C408


def _padded_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    shape = n_rows + -n_rows % BLOCK_ROWS, n_columns + -n_columns % STRIP_COLUMNS
    return np.ndarray(shape, np.float64, aligned_bytes(8 * shape[0] * shape[1], zeroed=True))


def product(left: np.ndarray, right: np.ndarray, upper_only: bool = False) -> np.ndarray:
    """`left @ right` for matrices. With `upper_only`, the cells below the diagonal mean nothing."""
    assert left.shape[1] == len(right)
    job, out = MatrixProduct(upper_only=upper_only), _padded_zeros(len(left), right.shape[1])
    job.reserve({"strip": STRIP_TERMS * STRIP_COLUMNS}, zeroed=True)
    job.left.set(**_fields(left))
    job.right.set(**_fields(right))
    job.out.set(cells=out, row_step=out.shape[1])
    kernel("fixed_order.multiply")(job)
    return out[: len(left), : right.shape[1]]


def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """X with `matrix @ X = right`, from the upper half of a positive definite matrix."""
    return _eliminated(matrix, right, solves=True)


def orthonormal_rows(rows: np.ndarray) -> np.ndarray:
    """As many rows, with the same span. One that depends on those before it becomes almost zero."""
    gram = product(rows, rows.T, upper_only=True)
    return _eliminated(gram + np.eye(len(rows)) * (1e-11 * gram.trace() or 1.0), rows, solves=False)


def _eliminated(matrix: np.ndarray, right: np.ndarray, solves: bool) -> np.ndarray:
    size, n_columns = len(matrix), len(matrix) + right.shape[1]
    job, system = Elimination(solves=solves), _padded_zeros(size, n_columns + STRIP_COLUMNS)
    system[:size, :size], system[:size, size:n_columns] = matrix, right
    job.system.set(cells=system, n_rows=size, n_columns=n_columns, row_step=system.shape[1])
    kernel("fixed_order.eliminate")(job)
    if not (system.diagonal()[:size] > 0).all():
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return system[:size, size:n_columns].copy()


def log(numbers: np.ndarray) -> np.ndarray:
    return _elementwise("fixed_order.logarithms", numbers)


def exp(numbers: np.ndarray) -> np.ndarray:
    """For numbers between -700 and 700."""
    return _elementwise("fixed_order.exponentials", numbers)


def _elementwise(name: str, numbers: np.ndarray) -> np.ndarray:
    padded = np.append(numbers, np.ones(-numbers.size % STRIP_COLUMNS))
    kernel(name)(Elementwise(numbers=padded))
    return padded[: numbers.size].reshape(numbers.shape)


def power_of_two_below(number: float) -> float:
    return float(np.ldexp(0.5, np.frexp(number)[1]))


def nearest_multiples(numbers: np.ndarray, grain: float | np.ndarray) -> np.ndarray:
    return np.round(numbers / grain) * grain + 0.0  # Minus zero is zero.
