"""Removes the seed, its duplicates and mutual duplicates from candidate rows."""

import numpy as np

from recommender.core.alternatives.analysis.seed import Seed
from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Ints, Keys, Mask
from recommender.core.structures.compiled import kernel
from recommender.core.structures.grouped_sums import find_first_occurrences


def find_distinct_indexes(index: ListingIndex, seed: Seed, rows: Ints) -> Ints:
    """Return the indexes of the `rows` that duplicate neither `seed` nor an earlier row."""
    return _find_distinct_indexes(
        rows, index.content.key, index.get_duplicate_keys(rows), seed.key, seed.duplicate_key
    )


def exclude_duplicates(index: ListingIndex, seed: Seed, rows: Ints, allowed: Mask) -> Mask:
    """Return a copy of `allowed` without any further duplicate of `rows`.

    This reads every allowed row. It is for sellers who post thousands of copies of a listing.
    """
    allowed_rows = np.flatnonzero(allowed)
    is_duplicate = np.isin(index.get_duplicate_keys(allowed_rows), index.get_duplicate_keys(rows))
    allowed = allowed.copy()
    allowed[allowed_rows[is_duplicate]] = False
    allowed[rows[find_distinct_indexes(index, seed, rows)]] = True
    return allowed


@kernel
def _find_distinct_indexes(
    rows: Ints, listing_keys: Keys, duplicate_keys: Keys, seed_key: int, seed_duplicate_key: int
) -> Ints:
    """`listing_keys` is by index row. `duplicate_keys` is parallel to `rows`, and is modified."""
    for candidate, row in enumerate(rows):
        if listing_keys[row] == seed_key:
            duplicate_keys[candidate] = seed_duplicate_key
    distinct = np.empty(len(rows), np.int64)
    size = 0
    for candidate, first_occurrence in enumerate(find_first_occurrences(duplicate_keys)):
        distinct[size] = candidate
        size += first_occurrence == candidate and duplicate_keys[candidate] != seed_duplicate_key
    return distinct[:size]
