"""Candidates for each of the user's interests that has reserved slots."""

import numpy as np

from recommender.core.index.search_scope import SearchScope, build_full_scope
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.recommenders.hybrid.candidates.generator import (
    NO_CANDIDATES,
    CandidateGenerator,
)
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.grouped_sums import find_code_slot
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.top_k import select_top_indexes, select_top_rows
from recommender.core.vectors.sparse import SparseSpace

_QUERY_TERM_COUNT = 6
_ROWS_PER_INTEREST = 8
_SEARCH_DEPTH = 16  # in addition to the listings that the user has seen
_MAX_SEEN_DEPTH = 60
_MAX_ROWS_PER_SELLER = 2  # while other sellers have matches


class InterestGenerator(CandidateGenerator):
    """Unseen matches for each interest's strongest terms, or else its category's most popular."""

    def generate_candidates(self, context: HybridContext) -> Ints:
        if not context.interest_slots:
            return NO_CANDIDATES
        categories = context.interests.categories.tolist()
        selected = [slots.interest for slots in context.interest_slots]
        row_sets = []
        if located := [interest for interest in selected if categories[interest] >= 0]:
            scope = context.build_exact_scope([categories[interest] for interest in located])
            row_sets += _search_interests(context, located, scope)
        # A search that no click has followed may be for any category.
        if unlocated := [interest for interest in selected if categories[interest] < 0]:
            scope = build_full_scope(context.index, context.allowed)
            row_sets += _search_interests(context, unlocated, scope)
        return np.concatenate(row_sets)


def _search_interests(
    context: HybridContext, selected: list[int], scope: SearchScope
) -> list[Ints]:
    index = context.index
    interests = context.interests
    term_codes = context.term_profile.codes
    offsets, codes, weights, event_count = _build_queries(
        np.array(selected), interests.centroids, term_codes, interests.event_interests
    )
    depth = _SEARCH_DEPTH + min(event_count, _MAX_SEEN_DEPTH)
    queries = RaggedArray(offsets, codes)
    matches = SparseSpace(index).search_weighted_terms(queries, weights, scope, depth)
    seen = context.aggregates.listings
    rows = _select_unseen(matches.rows, seen.table, seen.codes, index.content.seller)
    row_sets = [rows.ravel()]
    for interest, last_row in zip(selected, rows[:, -1].tolist(), strict=True):
        if last_row < 0 and (category := interests.categories.item(interest)) > UNCATEGORIZED:
            row_sets.append(_select_popular(context, category, depth))
    return row_sets


def _select_popular(context: HybridContext, category: int, count: int) -> Ints:
    index = context.index
    rows = index.category_postings.get_rows(np.array([category]))
    log_trend = context.state.activity.counters.log_trend
    return select_top_rows(rows, log_trend, context.allowed, index.content.key, count)


@kernel
def _build_queries(
    selected: Ints, centroids: Floats, term_codes: Ints, event_interests: Ints
) -> tuple[Ints, Ints, Floats, int]:
    """Return the offsets, codes and weights of a query for each of the interests `selected`.

    The last result is the largest number of events in one of them.
    """
    offsets = np.zeros(len(selected) + 1, np.int64)
    codes = np.empty(len(selected) * _QUERY_TERM_COUNT, np.int32)
    weights = np.empty(len(codes), np.float32)
    term_weights = np.empty(len(term_codes))
    size = 0
    max_event_count = 0
    for query, interest in enumerate(selected):
        for term in range(len(term_codes)):
            term_weights[term] = centroids[term, interest] or -np.inf
        for term in select_top_indexes(term_weights, _QUERY_TERM_COUNT):
            codes[size] = term_codes[term]
            weights[size] = term_weights[term]
            size += 1
        offsets[query + 1] = size
        event_count = 0
        for event_interest in event_interests:
            event_count += event_interest == interest
        max_event_count = max(max_event_count, event_count)
    return offsets, codes[:size], weights[:size], max_event_count


@kernel
def _select_unseen(matches: Ints, seen_table: Ints, seen_rows: Ints, sellers: Ints) -> Ints:
    """Return the first _ROWS_PER_INTEREST unseen rows of each row of `matches`, padded with -1.

    `matches` is overwritten.
    """
    selection = np.full((len(matches), _ROWS_PER_INTEREST), -1)
    for query in range(len(matches)):
        count = 0
        for seller_limit in (_MAX_ROWS_PER_SELLER, _ROWS_PER_INTEREST):
            for rank in range(matches.shape[1]):
                row = matches[query, rank]
                if row < 0 or count == _ROWS_PER_INTEREST:
                    continue
                seller_count = 0
                for earlier in range(count if sellers[row] >= 0 else 0):
                    seller_count += sellers[selection[query, earlier]] == sellers[row]
                is_seen = seen_table[find_code_slot(seen_table, seen_rows, row)] >= 0
                if seller_count < seller_limit and not is_seen:
                    selection[query, count] = row
                    matches[query, rank] = -1
                    count += 1
    return selection
