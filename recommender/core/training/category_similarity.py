"""Trains category similarities from co-occurrence in sessions."""

import numpy as np
from sklearn.preprocessing import normalize

from recommender.core.index.taxonomy import NEIGHBOR_COUNT, CategorySimilarity
from recommender.core.structures.arrays import Ints, Keys
from recommender.core.structures.hashing import NO_KEY
from recommender.core.training.sparse_products import build_incidence_matrix, compute_top_neighbors

_MAX_CATEGORIES_PER_SESSION = 500  # more indicates a crawler, and the cost is quadratic


def train_category_similarity(event_sessions: Ints, event_categories: Keys) -> CategorySimilarity:
    """Return each category's nearest neighbors, by cosine in the category-by-session matrix.

    Both arrays have one entry per event. Categories at every level of the taxonomy take part.
    """
    has_category = event_categories != NO_KEY
    if not has_category.any():
        return CategorySimilarity()
    keys, rows = np.unique(event_categories[has_category], return_inverse=True)
    shape = len(keys), int(event_sessions.max()) + 1
    matrix = build_incidence_matrix(rows, event_sessions[has_category], shape)
    matrix.data *= (matrix.getnnz(axis=0) <= _MAX_CATEGORIES_PER_SESSION)[matrix.indices]
    matrix = normalize(matrix)
    neighbors = compute_top_neighbors(matrix, matrix.T, NEIGHBOR_COUNT)
    neighbor_keys = np.append(keys, NO_KEY)[neighbors.codes[:-1]]
    return CategorySimilarity(keys, neighbor_keys, neighbors.weights[:-1])
