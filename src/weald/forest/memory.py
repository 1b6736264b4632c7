"""Many arrays from few allocations. NumPy asks for huge pages for large ones, which fault far less often."""

import numpy as np

_ALIGNMENT = 64
_LARGEST_SLAB = 2**24


class Slabs:
    """Keeps copies of arrays next to each other."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)

    def copy(self, array: np.ndarray, more_to_come: int) -> np.ndarray:
        """A copy of a contiguous array, in a slab with room for about so many more like it."""
        source = array.reshape(-1).view(np.uint8)  # Bytes copy many times faster than structs.
        if len(source) > len(self._free):
            self._free = _aligned(len(source) * (1 + min(more_to_come, _LARGEST_SLAB // len(source))))
        copy, self._free = self._free[: len(source)], self._free[len(source) + -len(source) % _ALIGNMENT :]
        copy[:] = source
        return copy.view(array.dtype).reshape(array.shape)


def side_by_side(**lengths_and_types: tuple[int, type | np.dtype]) -> dict[str, np.ndarray]:
    """Uninitialised arrays in one allocation."""
    sizes = [length * np.dtype(dtype).itemsize for length, dtype in lengths_and_types.values()]
    slab, arrays = _aligned(sum(sizes) + _ALIGNMENT * len(sizes)), {}
    for (name, (_, dtype)), size in zip(lengths_and_types.items(), sizes, strict=True):
        arrays[name], slab = slab[:size].view(dtype), slab[size + -size % _ALIGNMENT :]
    return arrays


def _aligned(n_bytes: int) -> np.ndarray:
    slab = np.empty(n_bytes + _ALIGNMENT, np.uint8)
    return slab[-slab.ctypes.data % _ALIGNMENT :]
