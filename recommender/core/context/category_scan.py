"""Exhaustive scoring of the few thousand listings in a user's top categories."""

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.search_scope import SearchScope
from recommender.core.structures.arrays import Array, Floats, Ints, Keys, Mask, Times
from recommender.core.structures.compiled import jit_helper, kernel
from recommender.core.structures.gather import gather_values
from recommender.core.structures.postings import Postings, get_base_rows, get_tail_rows
from recommender.core.structures.top_k import find_kth_largest, insert_top_k
from recommender.core.vectors.dense import QuantizedVectors, quantize_vectors

_MIN_SCORE = 1e-30  # excludes zero and negative scores


def get_newest_rows(index: ListingIndex, scope: SearchScope, limit: int) -> Ints:
    """Return the allowed rows of `scope`: the newest `limit` per category, and any ties."""
    return _get_newest_rows(
        index.category_postings, scope.categories, scope.allowed, index.mutable.listed_at, limit
    )


def compute_factor_cosines(
    listing_factors: QuantizedVectors, rows: Ints, user_factors: Floats
) -> Floats:
    """Return approximate cosines of shape (2, len(rows)).

    `user_factors` holds two unit vectors, with shape (2, dimensions).
    """
    return _compute_factor_cosines(
        listing_factors.values, listing_factors.scale, rows, user_factors
    )


@kernel
def select_top_scored_rows(rows: Ints, scores: Floats, keys: Keys, count: int) -> Ints:
    """Return up to `count` of `rows` with the highest positive `scores`, best first.

    `scores` is parallel to `rows`. Ties go to the smaller `keys[row]`.
    """
    top_rows = np.full(count, -1, np.int64)
    top_scores = np.zeros(count)
    threshold = _MIN_SCORE
    for index, row in enumerate(rows):
        if scores[index] >= threshold:
            kth_score = insert_top_k(top_rows, top_scores, keys, row, np.float64(scores[index]))
            threshold = max(threshold, kth_score)
    return top_rows[top_rows >= 0]


@kernel
def _get_newest_rows(
    postings: Postings, categories: Ints, allowed: Mask, listed_at: Times, limit: int
) -> Ints:
    capacity = 1  # each row is written before it is known to be allowed
    for category in categories:
        capacity += len(get_base_rows(postings, category)) + len(get_tail_rows(postings, category))
    rows = np.empty(capacity, np.int64)
    count = 0
    for category in categories:
        start = count
        for row in get_base_rows(postings, category)[::-1]:  # newest first
            if count - start >= limit and listed_at[row] < listed_at[rows[count - 1]]:
                break
            rows[count] = row
            count += allowed[row]
        tail_rows = get_tail_rows(postings, category)  # not sorted by time
        for row in tail_rows:
            rows[count] = row
            count += allowed[row]
        excess_count = count - start - limit
        if excess_count > 0 and len(tail_rows):
            count = start + _keep_newest(rows[start:count], listed_at, limit)
    return rows[:count]


@jit_helper
def _keep_newest(rows: Ints, listed_at: Times, limit: int) -> int:
    """Move the `limit` newest of `rows` and any ties to the front, in order. Return their count."""
    threshold = find_kth_largest(gather_values(listed_at, rows), limit)
    count = 0
    for row in rows:
        rows[count] = row
        count += listed_at[row] >= threshold
    return count


@kernel
def _compute_factor_cosines(
    listing_values: Array, listing_scales: Floats, rows: Ints, user_factors: Floats
) -> Floats:
    user_values, user_scales = quantize_vectors(user_factors)
    cosines = np.empty((2, len(rows)), np.float32)
    for index in range(len(rows)):
        row = np.uint64(rows[index])
        first_dot = np.int32(0)
        second_dot = np.int32(0)
        for dimension in range(listing_values.shape[1]):
            value = np.int32(listing_values[row, dimension])
            first_dot = np.int32(first_dot + value * np.int32(user_values[0, dimension]))
            second_dot = np.int32(second_dot + value * np.int32(user_values[1, dimension]))
        cosines[0, index] = first_dot * listing_scales[row] * user_scales[0]
        cosines[1, index] = second_dot * listing_scales[row] * user_scales[1]
    return cosines
