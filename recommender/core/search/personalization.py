"""How much each hit resembles the listings in a user's history."""

import numpy as np

from recommender.core.data.dataset import Events
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.index.vocabulary import get_term_idf
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.grouped_sums import compute_grouped_sums, find_group_indexes
from recommender.core.structures.ragged_array import (
    RaggedArray,
    compute_row_indexes,
    take_ragged_rows,
)

HISTORY_LIMIT = 50  # the newest events
_HALF_LIFE_IN_EVENTS = 15.0
_TERM_WEIGHT = 0.6
_CATEGORY_WEIGHT = 0.25
_SELLER_WEIGHT = 0.15


def compute_affinity(index: ListingIndex, history: Events, rows: Ints) -> Floats:
    """Return a value in [0, 1] for each of `rows`: 0 if it shares nothing with `history`."""
    history_rows = index.get_rows(history.listing[::-1][:HISTORY_LIMIT])
    return _compute_affinity(
        history_rows[history_rows >= 0],
        rows,
        index.title_terms.row_terms,
        index.vocabulary.idf,
        index.content.category,
        index.content.seller,
    )


@kernel
def _compute_affinity(
    history_rows: Ints,
    rows: Ints,
    titles: RaggedArray,
    idf: Floats,
    categories: Ints,
    sellers: Ints,
) -> Floats:
    """`history_rows` are newest first. A shared term, category or seller counts its weight in them.

    The weights saturate, and terms count relative to the row that shares the most, so that one
    view of a brand suffices to favor it in a later search.
    """
    event_weights = np.empty((len(history_rows), 1), np.float32)
    for event in range(len(history_rows)):
        event_weights[event, 0] = 0.5 ** (event / _HALF_LIFE_IN_EVENTS)
    history_titles = take_ragged_rows(titles, history_rows)
    profile = compute_grouped_sums(
        history_titles.codes.astype(np.int64),
        compute_row_indexes(history_titles.offsets),
        event_weights,
    )
    hit_titles = take_ragged_rows(titles, rows)
    groups = find_group_indexes(profile.table, profile.codes, hit_titles.codes.astype(np.int64))
    affinity = np.zeros(len(rows))
    for hit in range(len(rows)):
        for position in range(hit_titles.offsets[hit], hit_titles.offsets[hit + 1]):
            term_idf = get_term_idf(idf, hit_titles.codes[position])
            affinity[hit] += term_idf * _saturate(profile.sums[groups[position], 0])
    scale = _TERM_WEIGHT / max(affinity.max(), idf[-1])
    for hit, row in enumerate(rows):
        category_count = 0.0
        seller_count = 0.0
        category = categories[row]
        seller = sellers[row]
        for event, history_row in enumerate(history_rows):
            weight = event_weights[event, 0]
            category_count += weight * (categories[history_row] == category != UNCATEGORIZED)
            seller_count += weight * (sellers[history_row] == seller >= 0)
        affinity[hit] *= scale
        affinity[hit] += _CATEGORY_WEIGHT * _saturate(category_count)
        affinity[hit] += _SELLER_WEIGHT * _saturate(seller_count)
    return affinity


@jit_inline
def _saturate(count: float) -> float:
    return count / (count + 1)
