"""Applies the seller limit to hits in order of relevance. It reorders them, and removes none."""

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.seller_limit import get_sellers, spread_sellers
from recommender.core.search.selection import select_top
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.grouped_sums import find_first_occurrences
from recommender.core.structures.key_map import MISSING


def spread_order(index: ListingIndex, rows: Ints, order: Ints, seller_share: float) -> Ints:
    """Return `order`, which indexes `rows`, with each seller's excess moved down."""
    return order[spread_sellers(get_sellers(index, rows[order]), len(order), seller_share)[0]]


def include_other_sellers(
    index: ListingIndex,
    top: Ints,
    distinct: Ints,
    rows: Ints,
    values: Floats,
    *,
    head_count: int,
    seller_share: float,
) -> Ints:
    """Return `top`, or a selection with other sellers' hits if one seller floods its head.

    `top` has the best of `distinct` by `values`, and both index `rows`. The first `head_count` of
    the result do not depend on the length of `top`.
    """
    if len(index.sellers) == 0 or len(distinct) <= head_count:
        return top
    seller, slot_count = _find_most_frequent(get_sellers(index, rows[top[:head_count]]))
    if 2 * slot_count <= seller_share * head_count:
        return top
    is_own = index.content.seller[rows[distinct]] == seller
    if is_own.all():
        return top
    keys = index.content.key
    groups = [
        select_top(distinct[mask], rows, values, keys, len(top)) for mask in (is_own, ~is_own)
    ]

    def select_spread(indexes: Ints, count: int) -> Ints:
        indexes = indexes[np.lexsort((keys[rows[indexes]], -values[indexes]))]
        return indexes[spread_sellers(get_sellers(index, rows[indexes]), count, seller_share)[0]]

    head = select_spread(np.concatenate([group[:head_count] for group in groups]), head_count)
    if len(top) == head_count:
        return head
    remaining = np.setdiff1d(np.concatenate(groups), head, assume_unique=True)
    return np.concatenate([head, select_spread(remaining, len(top) - head_count)])


@kernel
def _find_most_frequent(sellers: Ints) -> tuple[int, int]:
    """Return the most frequent known seller and its count, or MISSING and 0."""
    counts = np.zeros(len(sellers), np.int64)
    best_seller, best_count = MISSING, 0
    for first_index in find_first_occurrences(sellers):
        counts[first_index] += sellers[first_index] != MISSING
        if counts[first_index] > best_count:
            best_seller, best_count = sellers[first_index], counts[first_index]
    return best_seller, best_count
