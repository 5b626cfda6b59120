"""Incidence matrices, and the top entries of a sparse product that is never materialized."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from recommender.core.model.collaborative_model import NeighborTable
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.top_k import insert_top_k


class _CsrArrays(NamedTuple):
    """A CSR matrix with fixed dtypes, so that the kernel is compiled once."""

    offsets: Ints
    columns: Ints
    values: Floats


def build_incidence_matrix(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_matrix:
    """Return a binary matrix of `shape`, with 1 at each (row, column) pair that occurs."""
    matrix = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape)
    matrix.data[:] = 1
    return matrix


def compute_top_neighbors(
    left: sparse.csr_matrix, right: sparse.csr_matrix, count: int
) -> NeighborTable:
    """Return the `count` largest off-diagonal entries in each row of `left @ right`.

    The product must be square, and neither factor may have a negative entry.
    """
    codes, weights = _compute_top_neighbors(_to_csr_arrays(left), _to_csr_arrays(right), count)
    return NeighborTable(codes, weights)


def _to_csr_arrays(matrix: sparse.csr_matrix) -> _CsrArrays:
    matrix = matrix.tocsr()
    return _CsrArrays(
        offsets=matrix.indptr.astype(np.int64),
        columns=matrix.indices.astype(np.int32),
        values=matrix.data.astype(np.float32),
    )


@kernel
def _compute_top_neighbors(left: _CsrArrays, right: _CsrArrays, count: int) -> tuple[Ints, Floats]:
    left_offsets, left_columns, left_values = left
    right_offsets, right_columns, right_values = right
    row_count = len(left_offsets) - 1
    codes = np.full((row_count + 1, count), -1, np.int32)
    weights = np.zeros((row_count + 1, count), np.float32)
    sums = np.zeros(row_count, np.float32)  # the current row of the product
    nonzero_columns = np.empty(row_count + 1, np.int32)
    tie_breakers = np.arange(row_count)
    top_columns = np.empty(count, np.int64)
    top_sums = np.empty(count)
    for row in range(row_count):
        nonzero_count = 0
        for left_index in range(left_offsets[row], left_offsets[row + 1]):
            right_row = left_columns[left_index]
            for right_index in range(right_offsets[right_row], right_offsets[right_row + 1]):
                column = right_columns[right_index]
                product = left_values[left_index] * right_values[right_index]
                nonzero_columns[nonzero_count] = column
                nonzero_count += sums[column] == 0 and product > 0
                sums[column] += product
        top_columns[:] = -1
        top_sums[:] = 0
        threshold = 0.0
        for column in nonzero_columns[:nonzero_count]:
            if column != row and sums[column] >= threshold:
                value = np.float64(sums[column])
                threshold = insert_top_k(top_columns, top_sums, tie_breakers, int(column), value)
            sums[column] = 0
        for rank in range(count):
            codes[row, rank] = top_columns[rank]
            weights[row, rank] = top_sums[rank]
    return codes, weights
