import numpy as np
import pytest
from scipy import sparse

from weald.tables.features import column_of, shape_of, take_rows

MATRIX = np.arange(12.0).reshape(4, 3)


@pytest.mark.parametrize(
    "layout", [np.asfortranarray, lambda X: list(X.T), sparse.csr_array, sparse.csc_matrix, sparse.coo_matrix]
)
def test_every_layout_gives_the_same_shape_rows_and_columns(layout):
    features = layout(MATRIX)
    assert shape_of(features) == (4, 3)
    assert column_of(features, 1).tolist() == [1, 4, 7, 10]
    for rows in (np.array([1, 2]), np.array([False, True, True, False]), slice(1, 3)):
        assert column_of(take_rows(features, rows), 2).tolist() == [5, 8]
