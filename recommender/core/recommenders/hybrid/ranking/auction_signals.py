"""Signals for the auction rules, which apply whether or not a site's events could teach them."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.event_weights import BID, PURCHASED, WATCHED
from recommender.core.index.designator_conflicts import has_designator_conflict
from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix
from recommender.core.recommenders.hybrid.features.registry import get_feature_row
from recommender.core.recommenders.hybrid.term_profile import (
    compute_title_cosines,
    sum_term_weights,
)
from recommender.core.structures.arrays import HOUR, Floats, Ints, Mask
from recommender.core.structures.compiled import kernel
from recommender.core.structures.gather import gather_values
from recommender.core.structures.ragged_array import RaggedArray, take_ragged_rows

_MIN_DUPLICATE_COSINE = 0.75
_MIN_SUBSTITUTE_COSINE = 0.3
_MAX_URGENCY_BOOST = 4.0  # log-odds, when the listing ends
_HALF_URGENCY_SECONDS = 6 * HOUR  # time left at which the boost is half of that

_SECONDS_UNTIL_END = get_feature_row("seconds_until_end")
_IS_UNIQUE = get_feature_row("is_unique")


class AuctionSignals(NamedTuple):
    """How each candidate relates to the lots that the user follows, missed or won."""

    urgency_boost: Floats  # log-odds; 0 unless followed
    is_followed: Mask  # watched or bid on
    is_near_duplicate: Mask  # a won lot, or a near copy that the user has not visited since
    substituted_row: Ints  # the row of a missed lot that it could replace, or -1
    substitute_similarity: Floats  # title cosine to that lot
    is_post_purchase: Mask


class _AuctionCandidates(NamedTuple):
    rows: Ints
    features: Floats
    listing_groups: Ints  # in `UserAggregates.listings`, or -1
    titles: RaggedArray
    inverse_title_norms: Floats


class _AuctionHistory(NamedTuple):
    listing_sums: Floats  # event weights, by listing group
    latest_events: Ints  # by listing group
    event_rows: Ints
    won_lot_events: Ints
    missed_lot_events: Ints
    post_purchase_rows: Ints


def compute_auction_signals(matrix: FeatureMatrix, post_purchase_rows: Ints) -> AuctionSignals:
    """`post_purchase_rows` is the output of the post-purchase candidate generator."""
    context = matrix.context
    candidates = _AuctionCandidates(
        matrix.rows,
        matrix.values,
        matrix.history_matches.listing_groups,
        matrix.columns.titles,
        matrix.columns.inverse_title_norms,
    )
    history = _AuctionHistory(
        context.aggregates.listings.sums,
        context.aggregates.listings.first_source,
        context.request.event_rows,
        context.won_lot_events,
        context.missed_lot_events,
        post_purchase_rows,
    )
    index = context.index
    index_titles = index.title_terms.row_terms
    return AuctionSignals(
        *_compute_signals(
            candidates, history, index_titles, index.vocabulary.idf, index.is_designator.values
        )
    )


@kernel
def _compute_signals(
    candidates: _AuctionCandidates,
    history: _AuctionHistory,
    index_titles: RaggedArray,
    idf: Floats,
    is_designator: Mask,
) -> tuple[Floats, Mask, Mask, Ints, Floats, Mask]:
    """Return the fields of AuctionSignals, since numba is slow to return a named tuple."""
    rows = candidates.rows
    offsets, codes = index_titles
    features = candidates.features
    sums = history.listing_sums
    latest_events = history.latest_events
    won_events = history.won_lot_events
    post_purchase_rows = history.post_purchase_rows

    # The won lots, then the missed ones, and the cosine of each candidate to each.
    lot_events = np.concatenate((won_events, history.missed_lot_events))
    lot_rows = gather_values(history.event_rows, lot_events)
    cosines = np.zeros((len(rows), 0), np.float32)
    if len(lot_rows):
        identity = np.eye(len(lot_rows), dtype=np.float32)
        lot_terms = sum_term_weights(take_ragged_rows(index_titles, lot_rows), identity, idf)
        cosines = compute_title_cosines(
            lot_terms, candidates.titles, candidates.inverse_title_norms, idf
        )

    urgency_boost = np.zeros(len(rows))
    is_followed = np.zeros(len(rows), np.bool_)
    is_near_duplicate = np.zeros(len(rows), np.bool_)
    substituted_row = np.full(len(rows), -1)
    similarity = np.zeros(len(rows))
    is_post_purchase = np.zeros(len(rows), np.bool_)
    for candidate, group in enumerate(candidates.listing_groups):
        if sums[group, WATCHED] + sums[group, BID] > 0:
            is_followed[candidate] = True
            seconds_left = max(features[_SECONDS_UNTIL_END, candidate], 0)
            urgency_boost[candidate] = _MAX_URGENCY_BOOST / (
                1 + seconds_left / _HALF_URGENCY_SECONDS
            )
        is_repurchasable = sums[group, PURCHASED] > 0 and not features[_IS_UNIQUE, candidate]
        for lot in range(0 if is_repurchasable else len(won_events)):
            if rows[candidate] == lot_rows[lot]:
                is_near_duplicate[candidate] = True
            elif cosines[candidate, lot] >= _MIN_DUPLICATE_COSINE and not has_designator_conflict(
                codes[offsets[rows[candidate]] : offsets[rows[candidate] + 1]],
                codes[offsets[lot_rows[lot]] : offsets[lot_rows[lot] + 1]],
                is_designator,
            ):
                is_visited_since = 0 <= latest_events[group] < won_events[lot]
                is_near_duplicate[candidate] |= not is_visited_since
        if group >= 0:  # the remaining signals are for listings without an interaction
            continue
        for lot in range(len(won_events), len(lot_rows)):
            cosine = cosines[candidate, lot]
            if cosine >= _MIN_SUBSTITUTE_COSINE and cosine > similarity[candidate]:
                substituted_row[candidate] = lot_rows[lot]
                similarity[candidate] = cosine
        for row in post_purchase_rows:
            is_post_purchase[candidate] |= row == rows[candidate]
    return (
        urgency_boost,
        is_followed,
        is_near_duplicate,
        substituted_row,
        similarity,
        is_post_purchase,
    )
