"""Excludes the listings that a user dismissed from their lists."""

import numpy as np

from recommender.core.data.feedback import Dismissals
from recommender.core.index.filters import ItemFilter, exclude_keys
from recommender.core.index.listing_index import ListingIndex
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Ints, Keys
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.masks import mark_members

_MAX_DISMISSALS_WITH_DUPLICATES = 100  # the newest; bounds the postings that one request reads


def find_dismissed_keys(state: ServingState, dismissals: Dismissals) -> Keys:
    """Return the keys of the indexed `dismissals`, their relistings and duplicates, with repeats.

    Lists show one of each group of duplicates, so another would replace the dismissed one.
    """
    index = state.index
    rows = index.get_rows(dismissals.keys)
    rows = rows[rows != MISSING]
    latest_rows = state.relist_chains.get_latest_rows(rows)
    duplicate_rows = _find_duplicate_rows(index, latest_rows[:_MAX_DISMISSALS_WITH_DUPLICATES])
    copy_keys = index.content.key[np.concatenate((latest_rows, duplicate_rows))]
    is_followed = mark_members(copy_keys, dismissals.followed_keys)
    return np.concatenate((index.content.key[rows], copy_keys[~is_followed]))


def _find_duplicate_rows(index: ListingIndex, rows: Ints) -> Ints:
    """Return the duplicates of `rows`, from the postings of each one's rarest title term."""
    titles = index.title_terms.row_terms.take_rows(rows[index.content.seller[rows] != MISSING])
    order = np.lexsort((index.count_listings(titles.codes), titles.row_indexes))
    title_starts = titles.offsets[:-1][titles.row_lengths > 0]
    matches = index.title_terms.postings.get_rows(np.unique(titles.codes[order[title_starts]]))
    return matches[mark_members(index.get_duplicate_keys(matches), index.get_duplicate_keys(rows))]


def exclude_dismissed(
    item_filter: ItemFilter, state: ServingState, dismissals: Dismissals
) -> ItemFilter:
    """Return `item_filter` with the keys of `find_dismissed_keys` excluded as well."""
    if not len(dismissals.keys):
        return item_filter
    return exclude_keys(item_filter, find_dismissed_keys(state, dismissals))
