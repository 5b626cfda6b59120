"""Fancy indexing for use inside kernels."""

import numpy as np

from recommender.core.structures.arrays import Array, Ints
from recommender.core.structures.compiled import jit_helper


@jit_helper
def gather_values(column: Array, rows: Ints) -> Array:
    """Return `column[rows]`, which numba is slow to compile. Row -1 gives 0."""
    values = np.zeros(len(rows), column.dtype)
    for index, row in enumerate(rows):
        if row >= 0:
            values[index] = column[row]
    return values
