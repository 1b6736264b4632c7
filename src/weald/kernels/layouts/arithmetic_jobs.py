"""The jobs of the arithmetic that must give the same bits on every machine."""

from weald.jit.structs import Embedded, Floats, Struct

BLOCK_ROWS = 4  # Rows of a product that are summed side by side.
STRIP_TERMS = 128  # Terms that are summed before the next part of the matrices is read.
STRIP_COLUMNS = 8  # One vector.


class Matrix(Struct):
    cells: Floats
    n_rows: int
    n_columns: int
    row_step: int
    column_step: int


class MatrixProduct(Struct):
    left: Embedded[Matrix]
    right: Embedded[Matrix]
    upper_only: bool  # What lies below the diagonal is not needed.
    strip: Floats  # Scratch: some rows of one vector of the right matrix's columns.
    out: Embedded[Matrix]  # Result. It starts as zeros, and is padded to whole blocks and strips.


class Elimination(Struct):
    """Cholesky's method on a positive definite matrix A = U'U, beside which stand the columns of B."""

    system: Embedded[Matrix]  # Padded as a product is, and by one more strip. A's lower half is not read.
    solves: bool  # B becomes the inverse of A times B. Otherwise, the inverse of U' times B.


class Elementwise(Struct):
    numbers: Floats  # A whole number of vectors, replaced by the results.
