"""Array type aliases, time units and small NumPy helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Keys = NDArray[np.int64]  # 64-bit hashes; see `hashing`
Objects = NDArray[np.object_]
Times = NDArray[np.float64]  # seconds since the epoch

HOUR = 3600.0
DAY = 24 * HOUR


def to_object_array(values: list[Any]) -> Objects:
    """Return `values` as a one-dimensional array, even if its elements are sequences."""
    return np.fromiter(values, dtype=object, count=len(values))


def find_unique_values(values: Array) -> Array:
    """Return the sorted distinct elements of `values`."""
    # Without `return_counts`, np.unique hashes instead of sorting, and is many times slower.
    return np.unique(values, return_counts=True)[0]
