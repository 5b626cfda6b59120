"""Limits one seller's share of a ranked list, and shows each group of duplicates once."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.grouped_sums import find_first_occurrences
from recommender.core.structures.hashing import NO_KEY

PAGE_SIZE = 20  # a longer list is a sequence of such pages, so it starts as a shorter one does
_MIN_SELLER_SLOTS = 2  # at the top of a page, unless its whole share is smaller
_MAX_EXTRA_ROUNDS = 32  # bounds the scans of one list

# Returns up to a number of the rows in a mask, best first, and their scores.
type RowSource = Callable[[Mask, int], tuple[Ints, Floats]]


@kernel
def compute_seller_cap(page_length: int, seller_share: float) -> int:
    """Return the number of slots that one seller may fill on a page of `page_length`."""
    return max(1, int(page_length * seller_share))


def compute_unpersonalized_share(seller_share: float) -> float:
    """Return the lower share for unpersonalized lists: 0.5 gives 0.25, and 1 gives 1."""
    return seller_share**2


@jit_inline
def _compute_prefix_cap(position: int, seller_share: float) -> int:
    """Return the slots that one seller may fill up to `position` of a page, which counts from 0."""
    min_slots = min(_MIN_SELLER_SLOTS, compute_seller_cap(PAGE_SIZE, seller_share))
    return max(min_slots, compute_seller_cap(position + 1, seller_share))


@kernel
def spread_sellers(sellers: Ints, count: int, seller_share: float) -> tuple[Ints, int]:
    """Select `count` indexes of `sellers`, in order but within the cap on each prefix of a page.

    A negative seller is unknown, and not capped. When all remaining sellers are at their cap, the
    one with the fewest slots on the page exceeds it. Also return the position at which that first
    happened, or else the length of the selection.
    """
    count = min(count, len(sellers))
    seller_ids = find_first_occurrences(sellers)
    slot_counts = np.zeros(len(sellers), np.int64)  # by seller id, on the current page
    is_selected = np.zeros(len(sellers), np.bool_)
    selection = np.empty(count, np.int64)
    valid_count = count
    first_unselected = 0
    for position in range(count):
        if position % PAGE_SIZE == 0:
            slot_counts[:] = 0
        cap = _compute_prefix_cap(position % PAGE_SIZE, seller_share)
        while is_selected[first_unselected]:
            first_unselected += 1
        best = first_unselected
        for index in range(first_unselected, len(sellers)):
            if not is_selected[index]:
                if slot_counts[seller_ids[index]] < slot_counts[seller_ids[best]]:
                    best = index
                if slot_counts[seller_ids[best]] < cap:
                    break
        if slot_counts[seller_ids[best]] >= cap:
            valid_count = min(valid_count, position)
        selection[position] = best
        is_selected[best] = True
        slot_counts[seller_ids[best]] += sellers[best] >= 0
    return selection, valid_count


def get_sellers(index: ListingIndex, rows: Ints) -> Ints:
    """Return the seller codes of `rows`, as `spread_sellers` takes them."""
    return index.content.seller[rows].astype(np.int64)


def find_sellers_over_cap(index: ListingIndex, rows: Ints, seller_share: float) -> list[int]:
    """Return the keys of the sellers that have more than `seller_share` of `rows`."""
    counts = Counter(index.get_seller_keys(rows).tolist())
    cap = compute_seller_cap(len(rows), seller_share)
    return [key for key, count in counts.items() if count > cap and key != NO_KEY]


def select_within_limits(
    index: ListingIndex, source: RowSource, allowed: Mask, count: int, seller_share: float
) -> tuple[Ints, Floats]:
    """Return the best `count` rows of `source` within the limits, and their scores.

    Sellers who fill the top of `source` are excluded from it in turn, to reach the others. Only if
    those run out does a seller exceed `seller_share`. No two rows are duplicates.
    """
    depth = 2 * count
    rows, scores = source(allowed, depth)
    is_exhausted = len(rows) < depth
    selection, valid_count = apply_limits(index, rows, count, seller_share)
    for _ in range(_MAX_EXTRA_ROUNDS):
        if valid_count == count or is_exhausted:
            break
        allowed = _exclude_redundant_rows(index, allowed, rows, count)
        extra_rows, extra_scores = source(allowed, depth)
        is_exhausted = len(extra_rows) < depth
        rows = np.concatenate([rows, extra_rows])
        scores = np.concatenate([scores, extra_scores])
        selection, valid_count = apply_limits(index, rows, count, seller_share)
    return rows[selection], scores[selection]


def apply_limits(
    index: ListingIndex, rows: Ints, count: int, seller_share: float
) -> tuple[Ints, int]:
    """Like `spread_sellers`, for `rows`. A duplicate of an earlier row is never selected."""
    distinct = _find_distinct(index.get_duplicate_keys(rows))
    selection, valid_count = spread_sellers(get_sellers(index, rows[distinct]), count, seller_share)
    return distinct[selection], valid_count


def _find_distinct(keys: Keys) -> Ints:
    """Return the index of the first occurrence of each of `keys`."""
    indexes: Ints = (find_first_occurrences(keys) == np.arange(len(keys))).nonzero()[0]
    return indexes


def _exclude_redundant_rows(
    index: ListingIndex, allowed: Mask, pool_rows: Ints, count: int
) -> Mask:
    """Return `allowed` without `pool_rows`, their duplicates, and sellers with `count` of them."""
    allowed = allowed.copy()
    allowed[pool_rows] = False
    pool_keys = index.get_duplicate_keys(pool_rows)
    pool_sellers = get_sellers(index, pool_rows[_find_distinct(pool_keys)])
    sellers, counts = np.unique(pool_sellers[pool_sellers >= 0], return_counts=True)
    is_full = counts >= count
    allowed[index.seller_postings.get_rows(sellers[is_full])] = False
    rows = index.seller_postings.get_rows(sellers[~is_full])
    is_duplicate = np.isin(index.get_duplicate_keys(rows), pool_keys)
    allowed[rows[is_duplicate]] = False
    return allowed
