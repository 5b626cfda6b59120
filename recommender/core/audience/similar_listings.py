"""Finds the listings, live or ended, whose users may want the seed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recommender.core.audience.listing_postings import ListingPostings
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import DAY, Floats, Ints, Mask, Times
from recommender.core.structures.compiled import kernel
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.prefetch import prefetch
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.table import Table

DECAY_SECONDS = 30 * DAY  # an event weighs 1 / (1 + its age / DECAY_SECONDS)
_MIN_COSINE = 0.15
_RELATED_CATEGORY_WEIGHT = 0.1  # relative to the seed's own category
# A listing's priority is its squared cosine plus these, decayed by the age of its last event.
_SELLER_PRIORITY = 0.1
_CATEGORY_PRIORITY = 0.05
_MAX_LISTING_COUNT = 10_000
_MAX_VISIT_COUNT = 50_000
_PREFETCH_DISTANCE = 16  # candidates


@dataclass(frozen=True)
class SimilarListings(Table):
    rows: Ints
    cosines: Floats  # of the TF-IDF vectors of the titles
    category_weights: Floats  # 1 in the seed's category, and less in a related one
    has_same_seller: Mask


class _Columns(NamedTuple):
    """By row."""

    titles: RaggedArray
    inverse_norm: Floats
    category: Ints
    seller: Ints
    last_event_at: Times


def find_similar_listings(
    state: ServingState, postings: ListingPostings, seed: int, now: float
) -> SimilarListings:
    """Return listings with events that share words, the seller or a category with the row `seed`.

    They are sorted by similarity and recency, and cut off at a limit on their total user count.
    """
    index = state.index
    content = index.content
    counters = state.activity.counters
    codes = index.title_terms.row_terms.get_row(seed)
    term_weights = np.zeros(len(index.title_terms.terms), np.float32)
    term_weights[codes] = index.vocabulary.get_idf(codes) ** 2 * content.inverse_norm[seed]
    category_weights = np.zeros(len(index.taxonomy.keys), np.float32)
    related = np.zeros(0, np.int64)
    if (category := int(content.category[seed])) != UNCATEGORIZED:
        related = np.array(index.taxonomy.list_related_codes(category), np.int64)
        category_weights[related[related != MISSING]] = _RELATED_CATEGORY_WEIGHT
    category_weights[category] = 1
    seller = int(content.seller[seed])
    columns = _Columns(
        index.title_terms.row_terms,
        content.inverse_norm,
        content.category,
        content.seller,
        counters.last_event_at,
    )
    rows, cosines, priorities = _scan_listings(
        columns,
        postings.select_candidates(state, seed, related),
        term_weights,
        category_weights,
        seller,
        float(now),
    )
    top = np.arange(len(rows))
    if len(rows) > _MAX_LISTING_COUNT:
        top = priorities.argpartition(-_MAX_LISTING_COUNT)[-_MAX_LISTING_COUNT:]
    keys = content.key[rows[top]]
    top = top[np.lexsort((keys, -priorities[top]))]
    top = top[index.get_rows(content.key[rows[top]]) != MISSING]  # not taken down
    user_counts = counters.unique_user_count[rows[top]]
    top = top[np.cumsum(user_counts) - user_counts < _MAX_VISIT_COUNT]
    rows = rows[top].astype(np.int64)
    has_same_seller = (content.seller[rows] == seller) & (seller != MISSING)
    return SimilarListings(
        rows, cosines[top], category_weights[content.category[rows]], has_same_seller
    )


@kernel
def _scan_listings(
    columns: _Columns,
    candidates: Ints,
    term_weights: Floats,
    category_weights: Floats,
    seller: int,
    now: float,
) -> tuple[Ints, Floats, Floats]:
    """Return the `candidates` with events and a positive priority, with cosines and priorities."""
    row_count = len(candidates)
    rows = np.empty(row_count, np.int32)
    cosines = np.empty(row_count, np.float32)
    priorities = np.empty(row_count, np.float32)
    offsets, codes = columns.titles
    count = 0
    for index, row in enumerate(candidates):
        prefetch(codes, offsets[candidates[min(index + _PREFETCH_DISTANCE, row_count - 1)]])
        if columns.last_event_at[row] == -np.inf:
            continue
        cosine = np.float32(0)
        for position in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            cosine += term_weights[np.uint32(codes[position])]
        cosine *= columns.inverse_norm[row]
        if cosine < _MIN_COSINE:
            cosine = np.float32(0)
        priority = cosine * cosine + _CATEGORY_PRIORITY * category_weights[columns.category[row]]
        if seller != MISSING and columns.seller[row] == seller:
            priority += _SELLER_PRIORITY
        if priority > 0:
            rows[count] = row
            cosines[count] = cosine
            age = max(now - columns.last_event_at[row], 0)
            priorities[count] = priority / (1 + age / DECAY_SECONDS)
            count += 1
    return rows[:count], cosines[:count], priorities[:count]
