"""Which needs a user's recent wins have met, and which listings are of the same kind as a win."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.event_weights import PURCHASED
from recommender.core.context.user_aggregates import UserAggregates
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.recommenders.hybrid.term_profile import (
    EVENT_COLUMN_COUNT,
    compute_title_cosines,
)
from recommender.core.structures.arrays import DAY, Floats, Ints, Keys, Mask, Times
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.gather import gather_values
from recommender.core.structures.grouped_sums import GroupedSums
from recommender.core.structures.ragged_array import RaggedArray, take_ragged_rows

MIN_FULFILLMENT = 0.3  # times the kind similarity: from here on, a listing gets no reserved slot

_MAX_WINS = 4
_NEGLIGIBLE_FULFILLMENT = 0.1
_HALF_LIFE = 10 * DAY
# A category's repurchase rate at which a win meets the need fully, and not at all
_ONE_OFF_RATE = 0.3
_COLLECTED_RATE = 0.5
# Title cosines between which the text similarity rises from 0 to 1
_MIN_COSINE = 0.1
_MAX_COSINE = 0.45
_SAME_CATEGORY_SIMILARITY = 0.6
_SAME_PRODUCT_TYPE_SIMILARITY = 0.4
_TEXT_SHARE = 0.4  # added to those two by the text similarity
_MIN_KIND_SIMILARITY = 0.5
_RESUMPTION_FACTOR = 0.6  # for each later event on the same kind
# The buyer of one volume may well want the next.
_SERIES_TERMS = ("volume", "vol", "issue", "season", "episode")


class RecentWins(NamedTuple):
    """The user's latest won lots, newest first."""

    events: Ints
    # From 0 to 1: how far each win has met the user's need for its kind. It is 0 for a collector.
    fulfillments: Floats
    fulfilled_events: Mask  # by event: whether it shows a need that a later win has met


def assess_recent_wins(
    aggregates: UserAggregates, won_lot_events: Ints, term_profile: GroupedSums
) -> RecentWins | None:
    """Return None unless one of `won_lot_events` has met a need. See `build_term_profile`."""
    if not len(won_lot_events):
        return None
    index = aggregates.index
    events = won_lot_events[:_MAX_WINS]
    event_rows = aggregates.context.event_rows
    patterns = aggregates.state.model.collaborative.purchase_patterns
    fulfillments, fulfilled_events = _compute_fulfillments(
        events,
        patterns.get_repurchase_rates(index.get_category_keys(event_rows[events])),
        (event_rows, aggregates.event_categories),
        (aggregates.event_weights.ages, aggregates.event_weights.matrix),
        (*term_profile,),
        (*index.title_terms.row_terms,),
        (index.content.inverse_norm, index.vocabulary.idf),
        index.taxonomy.product_type_keys,
        _get_series_codes(index),
    )
    if max(fulfillments.tolist()) < _NEGLIGIBLE_FULFILLMENT:
        return None
    return RecentWins(events, fulfillments, fulfilled_events)


def _get_series_codes(index: ListingIndex) -> Ints:
    return index.term_cache.get_current(
        "series_terms", lambda: index.title_terms.get_codes(_SERIES_TERMS)
    )


@jit_inline
def compute_kind_similarity(
    category: int, won_category: int, cosine: float, product_type_keys: Keys
) -> float:
    """Return from 0 to 1 how surely a listing or search meets the same need as a won lot."""
    text_similarity = min(max((cosine - _MIN_COSINE) / (_MAX_COSINE - _MIN_COSINE), 0.0), 1.0)
    if category <= UNCATEGORIZED or won_category <= UNCATEGORIZED:
        return text_similarity
    if category == won_category:
        return _SAME_CATEGORY_SIMILARITY + _TEXT_SHARE * text_similarity
    if product_type_keys[category] == product_type_keys[won_category]:
        return _SAME_PRODUCT_TYPE_SIMILARITY + _TEXT_SHARE * text_similarity
    return 0.0


@kernel
def _compute_fulfillments(
    won_events: Ints,
    repurchase_rates: Floats,
    event_columns: tuple[Ints, Ints],
    event_weights: tuple[Times, Floats],
    term_profile: tuple[Ints, Ints, Floats, Ints, Ints],
    index_titles: tuple[Ints, Ints],
    title_weights: tuple[Floats, Floats],
    product_type_keys: Keys,
    series_codes: Ints,
) -> tuple[Floats, Mask]:
    rows, categories = event_columns
    ages, weights = event_weights
    inverse_norms, idf = title_weights
    won_rows = gather_values(rows, won_events)
    titles = take_ragged_rows(RaggedArray(*index_titles), won_rows)
    cosines = compute_title_cosines(
        GroupedSums(*term_profile), titles, gather_values(inverse_norms, won_rows), idf
    )
    fulfillments = np.empty(len(won_events))
    fulfilled_events = np.zeros(len(rows), np.bool_)
    is_same_kind = np.empty(len(rows), np.bool_)
    for win, won_event in enumerate(won_events):
        one_off_share = (_COLLECTED_RATE - repurchase_rates[win]) / (
            _COLLECTED_RATE - _ONE_OFF_RATE
        )
        fulfillment = min(max(one_off_share, 0.0), 1.0) * np.exp2(-ages[won_event] / _HALF_LIFE)
        for term in titles.codes[titles.offsets[win] : titles.offsets[win + 1]]:
            for series_code in series_codes:
                fulfillment *= term != series_code
        for event, row in enumerate(rows):
            if fulfillment < _NEGLIGIBLE_FULFILLMENT:
                break
            cosine = cosines[win, event] if event < EVENT_COLUMN_COUNT else 0.0
            similarity = compute_kind_similarity(
                categories[event], categories[won_event], cosine, product_type_keys
            )
            is_same_kind[event] = row == won_rows[win] or similarity >= _MIN_KIND_SIMILARITY
            if is_same_kind[event] and row != won_rows[win]:
                if weights[event, PURCHASED]:  # a collector
                    fulfillment = 0.0
                elif event < won_event:
                    fulfillment *= _RESUMPTION_FACTOR
        fulfillments[win] = fulfillment
        for event in range(len(rows) if fulfillment >= MIN_FULFILLMENT else 0):
            is_resumed = event < won_event and rows[event] != won_rows[win]
            fulfilled_events[event] |= is_same_kind[event] and not is_resumed
    return fulfillments, fulfilled_events
