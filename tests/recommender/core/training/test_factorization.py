import numpy as np
import pytest
from scipy import sparse

from recommender.core.training.factorization import compute_right_singular_vectors


@pytest.mark.parametrize(("row_count", "matrix_rank"), [(60, 40), (60, 3), (2, 2)])
def test_the_singular_vectors_match_an_exact_svd(row_count, matrix_rank):
    rng = np.random.default_rng(0)
    left = rng.normal(size=(row_count, matrix_rank)) * 0.8 ** np.arange(matrix_rank)
    matrix = (left @ rng.normal(size=(matrix_rank, 200))).astype(np.float32)
    vectors = compute_right_singular_vectors(sparse.csr_matrix(matrix), 5, seed=0)
    expected = np.linalg.svd(matrix)[2][: min(5, matrix_rank)]
    assert np.abs(expected @ vectors) == pytest.approx(np.eye(len(expected)), abs=1e-3)
