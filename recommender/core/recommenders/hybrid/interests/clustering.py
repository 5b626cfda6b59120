"""Clusters a user's recent events into interests, in one pass from the newest event."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.event_weights import BID, PURCHASED, WATCHED, EventWeights
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.index.vocabulary import get_term_idf
from recommender.core.recommenders.hybrid.interests.similarity import (
    MIN_SIMILARITY,
    compare_categories,
    compute_squared_norm,
)
from recommender.core.structures.arrays import DAY, Floats, Ints, Mask
from recommender.core.structures.compiled import jit_helper, jit_inline, kernel
from recommender.core.structures.grouped_sums import find_code_slot, find_first_occurrences
from recommender.core.structures.postings import Postings, get_base_range, get_tail_range
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.top_k import select_top_indexes

MAX_INTEREST_COUNT = 5
_MIN_SHARE = 0.04
_MAX_CLUSTER_COUNT = 48  # an older event that matches none of them is ignored
_SAME_SESSION_BONUS = 0.125  # enough to join events of one category that share no term
_MIN_LASTING_SPAN = 5 * DAY  # between an interest's first and last event
_PASSING_HALF_LIFE = 7 * DAY
_LASTING_HALF_LIFE = 30 * DAY
_WATCH_STRENGTH = 1.0  # added to the strength of 1 that every event has
_BID_STRENGTH = 2.0


class InterestEvents(NamedTuple):
    """The user's events, newest first. Only the first `terms.row_count` are clustered."""

    rows: Ints  # -1 for an event without a listing
    categories: Ints
    weights: EventWeights
    is_ignored: Mask  # may be shorter than the others
    terms: RaggedArray
    term_table: Ints  # a hash table of indexes into `term_codes`
    term_codes: Ints  # the distinct codes of `terms`


class Interests(NamedTuple):
    """Up to MAX_INTEREST_COUNT interests, by descending share."""

    shares: Floats  # of the decayed weight of all clustered events
    is_lasting: Mask
    # The largest number of distinct listings and searches in one session, purchases excluded
    browsing_depths: Ints
    categories: Ints  # at most UNCATEGORIZED if unknown
    centroids: Floats  # unit columns; shape (len(term_codes), interest_count)
    event_interests: Ints  # by clustered event: its interest, or -1


class _Clusters(NamedTuple):
    event_clusters: Ints  # by event, or -1
    cluster_count: int
    categories: Ints
    vector_sums: Floats  # shape (len(term_codes), capacity)
    inverse_norms: Floats  # of the columns of `vector_sums`


@kernel
def cluster_events(
    events: InterestEvents, category_postings: Postings, idf: Floats
) -> tuple[Floats, Mask, Ints, Ints, Floats, Ints]:
    """Return the fields of `Interests`, since numba is slow to return a named tuple."""
    event_count = len(events.terms.offsets) - 1
    first_events = find_first_occurrences(events.rows[:event_count])
    categories = events.categories[:event_count].copy()
    for event in range(event_count):
        if events.rows[event] < 0:
            first_events[event] = event
            if not _has_listings(category_postings, categories[event]):
                categories[event] = -1  # an inner node of the tree, which no candidate would match
    clusters = _assign_clusters(events, first_events, categories, idf)
    shares, is_lasting, depths = _compute_cluster_shares(clusters, first_events, events.weights)

    top = select_top_indexes(shares, MAX_INTEREST_COUNT)
    centroids = np.empty((len(events.term_codes), len(top)), np.float32)
    event_interests = np.full(event_count, -1)
    for interest, cluster in enumerate(top):
        inverse_norm = clusters.inverse_norms[cluster]
        for term in range(len(centroids)):
            centroids[term, interest] = clusters.vector_sums[term, cluster] * inverse_norm
        for event in range(event_count):
            if clusters.event_clusters[event] == cluster:
                event_interests[event] = interest
    top_categories = clusters.categories[top]
    return shares[top], is_lasting[top], depths[top], top_categories, centroids, event_interests


@jit_inline
def _has_listings(category_postings: Postings, category: int) -> bool:
    start, stop = get_base_range(category_postings, category)
    if start == stop:
        start, stop = get_tail_range(category_postings, category)
    return start < stop


@jit_helper
def _encode_events(events: InterestEvents, idf: Floats) -> tuple[Ints, Floats]:
    """Return the index in `term_codes` and the unit weight of each of `events.terms.codes`."""
    offsets, codes = events.terms
    table, term_codes = events.term_table, events.term_codes
    term_indexes = np.empty(len(codes), np.int64)
    term_weights = np.empty(len(codes), np.float32)
    for event in range(len(offsets) - 1):
        squared_norm = compute_squared_norm(events.terms, event, idf)
        for position in range(offsets[event], offsets[event + 1]):
            term_indexes[position] = table[find_code_slot(table, term_codes, codes[position])]
            term_weights[position] = np.sqrt(get_term_idf(idf, codes[position]) / squared_norm)
    return term_indexes, term_weights


@jit_helper
def _assign_clusters(
    events: InterestEvents, first_events: Ints, event_categories: Ints, idf: Floats
) -> _Clusters:
    """Add each event to the most similar cluster, or start one. A listing adds its terms once."""
    offsets = events.terms.offsets
    is_ignored = events.is_ignored
    term_indexes, term_weights = _encode_events(events, idf)
    capacity = min(len(first_events), _MAX_CLUSTER_COUNT)
    event_clusters = np.full(len(first_events), -1)
    vector_sums = np.zeros((len(events.term_codes), capacity), np.float32)
    dot_products = np.zeros(capacity, np.float32)  # with the current event
    squared_norms = np.zeros(capacity)
    inverse_norms = np.zeros(capacity)
    categories = np.full(capacity, -1)
    sessions = np.full(capacity, -1)  # of each cluster's oldest event so far
    count = 0
    for event, category in enumerate(event_categories):
        start, stop = offsets[event], offsets[event + 1]
        is_empty = start == stop and category <= UNCATEGORIZED
        if is_empty or (event < len(is_ignored) and is_ignored[event]):
            continue
        session = events.weights.sessions_ago[event]
        cluster = event_clusters[first_events[event]]
        if cluster < 0:
            dot_products[:] = 0
            for position in range(start, stop):
                for other in range(count):
                    term_sum = vector_sums[term_indexes[position], other]
                    dot_products[other] += term_weights[position] * term_sum
            cluster = count
            best_similarity = MIN_SIMILARITY
            for other in range(count):
                similarity = dot_products[other] * inverse_norms[other]
                similarity += compare_categories(category, categories[other])
                similarity += _SAME_SESSION_BONUS * (sessions[other] == session)
                if similarity > best_similarity:
                    cluster = other
                    best_similarity = similarity
            if cluster == capacity:
                continue
            count = max(count, cluster + 1)
            is_categorized = categories[cluster] > UNCATEGORIZED
            categories[cluster] = categories[cluster] if is_categorized else category
            if start < stop:
                squared_norms[cluster] += 2 * dot_products[cluster] + 1
                inverse_norms[cluster] = 1 / np.sqrt(squared_norms[cluster])
            for position in range(start, stop):
                vector_sums[term_indexes[position], cluster] += term_weights[position]
        event_clusters[event] = cluster
        sessions[cluster] = session
    return _Clusters(event_clusters, count, categories, vector_sums, inverse_norms)


@jit_helper
def _compute_cluster_shares(
    clusters: _Clusters, first_events: Ints, weights: EventWeights
) -> tuple[Floats, Mask, Ints]:
    """Return each cluster's share (-inf below _MIN_SHARE), whether it lasts, and its depth."""
    count = clusters.cluster_count
    counted_sessions = np.full(len(first_events), -1)  # in which a listing last added to a depth
    sessions = np.full(count, -1)
    session_strengths = np.zeros(count)
    session_depths = np.zeros(count, np.int64)
    max_depths = np.zeros(count, np.int64)
    latest_ages = np.zeros(count)
    is_lasting = np.zeros(count, np.bool_)
    passing_weights = np.zeros(count)
    lasting_weights = np.zeros(count)
    for event, cluster in enumerate(clusters.event_clusters):
        if cluster < 0:
            continue
        session = weights.sessions_ago[event]
        age = weights.ages[event]
        if sessions[cluster] < 0:
            latest_ages[cluster] = age
        if sessions[cluster] != session:
            sessions[cluster] = session
            session_strengths[cluster] = 0
            session_depths[cluster] = 0
        first_event = first_events[event]
        if counted_sessions[first_event] != session and not weights.matrix[event, PURCHASED]:
            counted_sessions[first_event] = session
            session_depths[cluster] += 1
            max_depths[cluster] = max(max_depths[cluster], session_depths[cluster])
        # A session weighs the square root of its strength, so returning outweighs one long visit.
        previous_root = np.sqrt(session_strengths[cluster])
        session_strengths[cluster] += 1 + _WATCH_STRENGTH * weights.matrix[event, WATCHED]
        session_strengths[cluster] += _BID_STRENGTH * weights.matrix[event, BID]
        increment = np.sqrt(session_strengths[cluster]) - previous_root
        # Ages count from the newest event, so that shares do not drift while the user is away.
        relative_age = age - latest_ages[0]
        passing_weights[cluster] += increment * np.exp2(-relative_age / _PASSING_HALF_LIFE)
        lasting_weights[cluster] += increment * np.exp2(-relative_age / _LASTING_HALF_LIFE)
        is_lasting[cluster] = age - latest_ages[cluster] >= _MIN_LASTING_SPAN

    shares = passing_weights
    total_weight = 0.0
    for cluster in range(count):
        shares[cluster] = lasting_weights[cluster] if is_lasting[cluster] else shares[cluster]
        total_weight += shares[cluster]
    for cluster in range(count):
        share = shares[cluster] / total_weight
        shares[cluster] = share if share >= _MIN_SHARE else -np.inf
    return shares, is_lasting, max_depths
