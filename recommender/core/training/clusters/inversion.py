"""Builds an inverted index from a forward index."""

import numpy as np

from recommender.core.structures.ragged_array import RaggedArray


def invert_ragged_array(array: RaggedArray, code_count: int) -> RaggedArray:
    """Return, for each code below `code_count`, the ascending rows of `array` that contain it."""
    offsets = np.concatenate([[0], np.cumsum(np.bincount(array.codes, minlength=code_count))])
    rows = array.row_indexes[np.argsort(array.codes, kind="stable")]
    return RaggedArray(offsets, rows.astype(np.int32))
