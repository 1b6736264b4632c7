"""Matrix products, Cholesky's method, exp and log, each with one order of operations."""

import math

import numpy as np

from weald.jit.lanes import LANES, LOG_TWO, Lanes, exp_of, load, log_lanes, splat, store, where
from weald.jit.lowering import exported, inlined
from weald.jit.structs import Floats
from weald.kernels.layouts.arithmetic_jobs import (
    BLOCK_ROWS,
    STRIP_TERMS,
    Elementwise,
    Elimination,
    MatrixProduct,
)

_LEAST_NORMAL, _NORMALISER_BITS = 2.0**-1022, 54


@inlined
def _block_sums(
    left: Floats, row_step: int, term_step: int, n_rows: int, strip: Floats, strip_step: int, n_terms: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """A block of the left matrix's rows times a strip. Past `n_rows`, the last row is repeated."""
    last = (n_rows - 1) * row_step
    second, third, fourth = min(row_step, last), min(2 * row_step, last), min(3 * row_step, last)
    a = b = c = d = splat(0.0)
    for term in range(n_terms):
        at, right = term * term_step, load(strip, term * strip_step)
        a, b = a + right * left[at], b + right * left[at + second]
        c, d = c + right * left[at + third], d + right * left[at + fourth]
    return a, b, c, d


@inlined
def _add(cells: Floats, at: int, addends: Lanes) -> None:
    store(cells, at, load(cells, at) + addends)


@inlined
def _add_block(cells: Floats, row_step: int, sums: tuple[Lanes, Lanes, Lanes, Lanes], sign: float) -> None:
    a, b, c, d = sums
    _add(cells, 0, a * sign)
    _add(cells, row_step, b * sign)
    _add(cells, 2 * row_step, c * sign)
    _add(cells, 3 * row_step, d * sign)


@exported
def multiply(job: MatrixProduct) -> None:
    left, right, out, strip = job.left, job.right, job.out, job.strip
    term_step = left.column_step
    for first in range(0, right.n_rows, STRIP_TERMS):
        n_terms = min(STRIP_TERMS, right.n_rows - first)
        for column in range(0, right.n_columns, LANES):
            for offset in range(min(LANES, right.n_columns - column)):
                start, step = first * right.row_step + (column + offset) * right.column_step, right.row_step
                for term in range(n_terms):
                    strip[term * LANES + offset] = right.cells[start + term * step]
            n_rows = min(left.n_rows, column + LANES) if job.upper_only else left.n_rows
            for row in range(0, n_rows, BLOCK_ROWS):
                block = left.cells[row * left.row_step + first * term_step :]
                sums = _block_sums(block, left.row_step, term_step, n_rows - row, strip, LANES, n_terms)
                _add_block(out.cells[row * out.row_step + column :], out.row_step, sums, 1.0)


@inlined
def _finish_row(cells: Floats, step: int, row: int, first: int, n_columns: int) -> None:
    """Take away the rows of its own block, which starts at `first`, and divide by the pivot's root."""
    own, start = cells[row * step :], first - first % LANES
    for above in range(first, row):
        factor = cells[above * step + row]
        for column in range(start, n_columns, LANES):
            _add(own, column, load(cells, above * step + column) * -factor)
    scale = 1.0 / math.sqrt(own[row])
    for column in range(start, n_columns, LANES):
        store(own, column, load(own, column) * scale)


@exported
def eliminate(job: Elimination) -> None:
    system = job.system
    cells, size, n_columns, step = system.cells, system.n_rows, system.n_columns, system.row_step
    for first in range(0, size, BLOCK_ROWS):
        for column in range(first - first % LANES, n_columns, LANES):
            sums = _block_sums(cells[first:], 1, step, size - first, cells[column:], step, first)
            _add_block(cells[first * step + column :], step, sums, -1.0)
        for row in range(first, min(first + BLOCK_ROWS, size)):
            _finish_row(cells, step, row, first, n_columns)
    if job.solves:
        for column in range(size, n_columns, LANES):
            for row in range(size - 1, -1, -1):
                rest = load(cells, row * step + column)
                for below in range(row + 1, size):
                    rest -= load(cells, below * step + column) * cells[row * step + below]
                store(cells, row * step + column, rest / cells[row * step + row])


@exported
def logarithms(job: Elementwise) -> None:
    for at in range(0, len(job.numbers), LANES):
        x = load(job.numbers, at)
        is_tiny = x < _LEAST_NORMAL
        logs = log_lanes(where(is_tiny, x * 2.0**_NORMALISER_BITS, x))
        logs -= where(is_tiny, _NORMALISER_BITS * LOG_TWO, 0.0)
        unusual = where(x == 0.0, -np.inf, where(x < 0.0, np.nan, x))
        store(job.numbers, at, where((x > 0.0) & (x < np.inf), logs, unusual))


@exported
def exponentials(job: Elementwise) -> None:
    for at in range(len(job.numbers)):
        job.numbers[at] = exp_of(job.numbers[at])
