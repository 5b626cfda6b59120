"""Trains eBay's latent factors: a truncated SVD of users by items, categories and terms."""

import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import normalize

from recommender.core.index.listing_index import ListingIndex
from recommender.core.model.collaborative_model import (
    LatentFactors,
)
from recommender.core.structures.arrays import Floats, Keys
from recommender.core.structures.hashing import NO_KEY
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.training.interactions import Interactions, encode_keys
from recommender.core.training.sparse_products import build_incidence_matrix

_MAX_USERS = 50_000  # those with the most distinct chains
_MAX_DIMENSIONS = 64
_MIN_DIMENSIONS = 2
_MIN_ROWS_PER_DIMENSION = 3
_OVERSAMPLE_COUNT = 10
_POWER_ITERATION_COUNT = 4
_COLUMN_NORM_SMOOTHING = 0.1
_MIN_SINGULAR_VALUE_RATIO = 1e-3  # to the largest; components past the matrix's rank are noise


def train_latent_factors(
    index: ListingIndex, interactions: Interactions, term_matrix: sparse.csr_matrix, seed: int
) -> LatentFactors | None:
    """Return the factors, or None if no user interacted with two relist chains.

    `term_matrix` has shape (index rows, vocabulary terms).
    """
    if (result := _build_user_matrix(index, interactions, term_matrix)) is None:
        return None
    matrix, category_keys = result
    del result  # the SVD needs the memory
    # Without this, the first components would only separate popular from unpopular.
    squared_norms = np.asarray(matrix.power(2).sum(axis=0)).ravel()
    damping = (squared_norms + _COLUMN_NORM_SMOOTHING) ** -0.25
    matrix = (matrix @ sparse.diags(damping)).astype(np.float32)
    rank = min(_MAX_DIMENSIONS, max(_MIN_DIMENSIONS, min(matrix.shape) // _MIN_ROWS_PER_DIMENSION))
    components = compute_right_singular_vectors(matrix, rank, seed)
    components *= damping[:, None]

    block_ends = [interactions.item_count, interactions.item_count + len(category_keys)]
    item_factors, category_factors, term_factors = (
        np.pad(block, ((0, 1), (0, 0))).astype(np.float32, order="C")
        for block in np.split(components, block_ends)
    )
    term_factors *= index.vocabulary.idf[:, None]
    category_codes = KeyMap.from_arrays(category_keys, np.arange(len(category_keys)))
    return LatentFactors(item_factors, term_factors, category_factors, category_codes)


def compute_right_singular_vectors(matrix: sparse.csr_matrix, rank: int, seed: int) -> Floats:
    """Return up to `rank` leading vectors, as the columns of the result, by a randomized SVD.

    Unlike scikit-learn's, it factorizes no dense matrix with a row for each column of `matrix`.
    """
    columns = matrix.T.tocsr()  # so that random accesses go to the smaller operand, `basis`
    shape = matrix.shape[0], rank + _OVERSAMPLE_COUNT
    basis = np.random.default_rng(seed).standard_normal(shape, np.float32)
    for _ in range(_POWER_ITERATION_COUNT):
        basis = linalg.qr(columns.T @ (columns @ basis), mode="economic")[0]
    projection = columns @ basis
    eigenvalues, eigenvectors = linalg.eigh((projection.T @ projection).astype(np.float64))
    is_significant = eigenvalues > _MIN_SINGULAR_VALUE_RATIO**2 * eigenvalues[-1]
    kept = np.flatnonzero(is_significant)[::-1][:rank]
    rotation = eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])
    vectors: Floats = projection @ rotation.astype(np.float32)
    return vectors


def _build_user_matrix(
    index: ListingIndex, interactions: Interactions, term_matrix: sparse.csr_matrix
) -> tuple[sparse.csr_matrix, Keys] | None:
    """Return unit rows of shape (users, items + categories + terms), and the categories' keys."""
    events = interactions.last_events
    chain_counts = np.bincount(interactions.user[events])
    user_count = min(_MAX_USERS, int((chain_counts > 1).sum()))
    selected_users = np.argsort(-chain_counts, kind="stable")[:user_count]
    events = events[np.isin(interactions.user[events], selected_users)]
    if not len(events):
        return None
    users = encode_keys(interactions.user[events])
    rows = interactions.row[events]
    items = interactions.item_index[events]
    category_keys, categories = np.unique(index.get_category_keys(rows), return_inverse=True)
    has_item = items != MISSING
    has_category = category_keys[categories] != NO_KEY

    item_shape = user_count, interactions.item_count
    category_shape = user_count, len(category_keys)
    listing_matrix = build_incidence_matrix(users, rows, (user_count, len(index)))
    listing_matrix = listing_matrix @ sparse.diags(index.content.inverse_norm)
    blocks = [
        build_incidence_matrix(users[has_item], items[has_item], item_shape),
        build_incidence_matrix(users[has_category], categories[has_category], category_shape),
        (listing_matrix @ term_matrix @ sparse.diags(index.vocabulary.idf[:-1])).sqrt(),
    ]
    return normalize(sparse.hstack(blocks, format="csr", dtype=np.float32)), category_keys
