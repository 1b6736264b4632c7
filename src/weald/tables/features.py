"""Encoded data, in whichever of three layouts needed no copy."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import sparray, spmatrix

# A 2-D numeric array of any dtype and order, one 1-D numeric array per feature, or a sparse matrix.
type Features = "np.ndarray | list[np.ndarray] | sparray | spmatrix"


def shape_of(features: Features) -> tuple[int, int]:
    """The number of rows and of features."""
    if isinstance(features, list):
        return len(features[0]), len(features)
    return features.shape


def take_rows(features: Features, rows: np.ndarray | slice) -> Features:
    """The rows chosen by indices, a mask or a slice, in the same layout (sparse ones as CSR)."""
    if isinstance(features, list):
        return [values[rows] for values in features]
    if isinstance(features, np.ndarray):
        return features[rows]
    return features.tocsr()[rows]


def column_of(features: Features, index: int) -> np.ndarray:
    """One feature as a dense 1-D array, which may be a view of the user's data."""
    if isinstance(features, list):
        return features[index]
    if isinstance(features, np.ndarray):
        return features[:, index]
    indexable = features if features.format in ("csr", "csc") else features.tocsc()
    return indexable[:, [index]].toarray().ravel()


def compressed(features: Features, layout: str) -> Features:
    """A sparse matrix as "csr" or "csc", sorted and without duplicate entries. Other features as they are."""
    if isinstance(features, list | np.ndarray):
        return features
    matrix = features.asformat(layout)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
