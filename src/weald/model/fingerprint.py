"""Enough about a model's training rows to know them again."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from weald.model.linear import cells_of
from weald.tables.features import Features, column_of, compressed, shape_of, take_rows

# Saved models hold digests and hashes, so these must not change.
_SAMPLED_ROWS, _SAMPLED_FEATURES = 64, 128
_OF_SPARSE = "sparse "
_HASHED_FEATURES = 12
_FEW_ROWS = 100  # The range of so few rows says little, so the margin around it is twice as wide.
_FEWEST_HASHES, _NODES_PER_HASH = 2048, 32
_BLOCK_CELLS, _MOST_RANGES = 2**14, 100_000


@dataclass(frozen=True, eq=False)
class Fingerprint:
    n_rows: int
    digest: str
    hashes: np.ndarray  # Sorted uint32, of all the rows or of evenly spaced ones. Format 1 has none.
    ranges: np.ndarray  # As `feature_ranges`.

    @classmethod
    def of(
        cls, features: Features, truth: np.ndarray, n_nodes: int, ranges: np.ndarray | None
    ) -> Fingerprint:
        """The hashes add little to a model of so many nodes, in size and in the time to fit it."""
        n_rows, is_sparse = len(truth), not isinstance(features, list | np.ndarray)
        rows = _spaced(n_rows, max(_FEWEST_HASHES, n_nodes // _NODES_PER_HASH))
        hashes = np.sort(_short_hashes(features, truth, is_sparse, rows if len(rows) < n_rows else None))
        ranges = feature_ranges(features) if ranges is None or ranges.shape[1] > _MOST_RANGES else ranges
        return cls(n_rows, _digest_rows(features, is_sparse), hashes, ranges)

    def matching_rows(self, features: Features, truth: np.ndarray) -> np.ndarray:
        """For each row, whether a hashed training row is the same."""
        return np.isin(_short_hashes(features, truth, self.digest.startswith(_OF_SPARSE)), self.hashes)

    def far_cells(self, features: Features) -> Iterator[tuple[int, np.ndarray]]:
        """Each feature that strays from its training range by more than that range's width, and the rows."""
        if not self.ranges.size:
            return
        lows, highs = self._far_limits
        if type(features) is np.ndarray and features.size <= _BLOCK_CELLS:
            is_far = (features < lows) | (features > highs)
            suspects = np.flatnonzero(is_far.any(axis=0)).tolist() if np.count_nonzero(is_far) else []
        elif (given := feature_ranges(features)).size:
            suspects = np.flatnonzero((given[0] < lows) | (given[1] > highs)).tolist()
        else:
            return
        for feature in suspects:
            cells = column_of(features, feature)
            yield feature, np.flatnonzero((cells < lows[feature]) | (cells > highs[feature]))

    @cached_property
    def _far_limits(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(over="ignore", invalid="ignore"):
            lows, highs = self.ranges
            widths = np.where(highs > lows, highs - lows, np.inf)  # No tree reads a constant.
            widths *= 1 + _FEW_ROWS / self.n_rows
            return lows - widths, highs + widths

    def matches(self, features: Features) -> bool:
        """Whether these are the training rows, in their order.

        Only evenly spaced cells are compared. Mistaking other rows for them is safe: such rows would be
        scored by some of the trees instead of all.
        """
        if shape_of(features)[0] != self.n_rows:
            return False
        return _digest_rows(features, self.digest.startswith(_OF_SPARSE)) == self.digest


def feature_ranges(features: Features) -> np.ndarray:
    """The least and the greatest value of each: (2, features). Nothing for a sparse or very wide table."""
    n_rows, n_features = shape_of(features)
    if not isinstance(features, list | np.ndarray) or n_features > _MOST_RANGES:
        return np.empty((2, 0))
    ends = np.fmin, np.fmax
    if isinstance(features, list):
        return np.array([[end.reduce(values) for values in features] for end in ends], np.float64)
    if features.flags.c_contiguous and n_rows >= 256 > n_features:  # NumPy is slow on short rows.
        long_rows = features[: n_rows // 64 * 64].reshape(-1, 64 * n_features)
        features = np.vstack([*(end.reduce(long_rows).reshape(64, -1) for end in ends), features[-64:]])
    return np.array([end.reduce(features) for end in ends], np.float64)


def _short_hashes(
    features: Features, truth: np.ndarray, by_entries: bool, rows: np.ndarray | None = None
) -> np.ndarray:
    """Several targets are left out, since a file may hold only one of them."""
    if not by_entries and (n_features := shape_of(features)[1]) > _HASHED_FEATURES:
        features = compressed(features, "csc")
        features = [column_of(features, index) for index in _spaced(n_features, _HASHED_FEATURES).tolist()]
    if rows is not None:
        features, truth = take_rows(features, rows), truth[rows]
    return (row_hashes(features, truth[:, : truth.shape[1] == 1]) >> np.uint64(32)).astype(np.uint32)


def row_hashes(features: Features, truth: np.ndarray, precision: type = np.float32) -> np.ndarray:
    """A uint64 for each row and its target, the same in every layout. Saved models hold these too."""
    n_rows, n_features = shape_of(features)
    factors = np.random.PCG64(0).random_raw(n_features + truth.shape[1]) | np.uint64(1)
    hashes = _bits(truth, precision) @ factors[n_features:]
    if isinstance(features, list):
        for values, factor in zip(features, factors, strict=False):
            hashes += _bits(values, precision) * factor
    elif isinstance(features, np.ndarray):
        step = 1 + _BLOCK_CELLS // n_features
        for first in range(0, n_rows, step):
            hashes[first : first + step] += (
                _bits(features[first : first + step], precision) @ factors[:n_features]
            )
    else:  # A zero adds nothing, so the entries are enough.
        matrix: Any = compressed(features, "csr")
        sums = np.append(np.uint64(0), np.cumsum(_bits(matrix.data, precision) * factors[matrix.indices]))
        hashes += np.diff(sums[matrix.indptr])
    return hashes


def _bits(cells: np.ndarray, precision: type) -> np.ndarray:
    with np.errstate(over="ignore"):
        numbers: np.ndarray = cells.astype(precision)
    numbers += 0  # Without negative zeros.
    numbers[np.isnan(numbers)] = -np.pi
    bits = numbers.view(f"u{numbers.itemsize}").astype(np.uint64, copy=False)
    return bits ^ (bits >> np.uint64(29))  # Round numbers have only high bits, which a product would lose.


def _digest_rows(features: Features, by_entries: bool) -> str:
    """The same for every layout, and in single precision, so that it survives a trip through a file.

    A grid of sparse cells could be all zeros, so `by_entries` takes whatever else the sampled rows hold.
    """
    n_rows, n_features = shape_of(features)
    rows, chosen = _spaced(n_rows, _SAMPLED_ROWS), _spaced(n_features, _SAMPLED_FEATURES)
    places = np.empty(0, "<i8")
    if by_entries:
        from scipy.sparse import csr_array

        sample = take_rows(features, rows)
        sample = np.column_stack(sample) if isinstance(sample, list) else sample
        matrix: Any = compressed(csr_array(sample), "csr")
        matrix.eliminate_zeros()
        places, cells = np.append(matrix.indptr, matrix.indices).astype("<i8"), matrix.data
    elif isinstance(features, list):
        cells = np.array([features[index][rows] for index in chosen.tolist()], np.float64).T
    elif isinstance(features, np.ndarray):
        cells = features[rows[:, None], chosen]
    else:
        cells = cells_of(take_rows(features, rows), slice(None), chosen)
    with np.errstate(over="ignore"):
        cells = cells.astype("<f4") + np.float32(0)  # Without negative zeros.
    cells[np.isnan(cells)] = -np.pi
    digest = hashlib.sha256(places.tobytes() + cells.tobytes()).hexdigest()[:32]
    return _OF_SPARSE + digest if by_entries else digest


def _spaced(length: int, most: int) -> np.ndarray:
    count = min(length, most)
    return np.arange(count) * (length - 1) // max(count - 1, 1)
