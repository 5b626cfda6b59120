"""Candidates retrieved by TF-IDF search over titles."""

import numpy as np

from recommender.core.index.search_scope import SearchScope, build_full_scope
from recommender.core.recommenders.hybrid.candidates.generator import (
    NO_CANDIDATES,
    CandidateGenerator,
    PruningPolicy,
)
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.recommenders.hybrid.term_profile import MEAN_90D
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.grouped_sums import deduplicate_codes
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.top_k import select_top_indexes
from recommender.core.vectors.sparse import SparseSpace

_RECENT_EVENT_COUNT = 12
_RECENT_TITLE_COUNT = 3
_PROFILE_TERM_COUNT = 16


class SubstituteGenerator(CandidateGenerator):
    """Listings similar to the lots that the user recently lost or was outbid on."""

    def generate_candidates(self, context: HybridContext) -> Ints:
        missed_rows = context.request.event_rows[context.missed_lot_events]
        return _search_similar_titles(context, missed_rows, matches_per_title=10)


class LatestSearchGenerator(CandidateGenerator):
    """Matches for the user's latest search, around the categories visited since."""

    _MATCH_COUNT = 20

    def generate_candidates(self, context: HybridContext) -> Ints:
        offsets = context.event_terms.offsets
        for event, row in enumerate(context.request.event_rows[:_RECENT_EVENT_COUNT].tolist()):
            if row < 0 and offsets[event + 1] > offsets[event]:
                return self._search_query(context, event)
        return NO_CANDIDATES

    def _search_query(self, context: HybridContext, event: int) -> Ints:
        categories = context.aggregates.categories
        later_categories = categories.codes[categories.first_source[:-1] <= event]
        if len(later_categories):
            scope = context.build_scope(later_categories)
        else:  # no click has followed the search, so it may be for any category
            scope = build_full_scope(context.index, context.allowed)
        query = context.event_terms.take_rows(np.array([event]))
        return SparseSpace(context.index).search_texts(query, scope, self._MATCH_COUNT).rows.ravel()


class SimilarTitleGenerator(CandidateGenerator):
    """Listings similar to the last few that the user interacted with."""

    pruning = PruningPolicy(cost_rank=4, runs_during_session=True)  # to react to the last click

    def generate_candidates(self, context: HybridContext) -> Ints:
        recent_rows = deduplicate_codes(context.aggregates.rows[:_RECENT_EVENT_COUNT])
        query_rows = recent_rows[:_RECENT_TITLE_COUNT]
        return _search_similar_titles(context, query_rows, matches_per_title=14)


class TermProfileGenerator(CandidateGenerator):
    """Matches for the terms with the largest TF-IDF weight in the user's long-term history."""

    pruning = PruningPolicy(cost_rank=5)

    def generate_candidates(self, context: HybridContext) -> Ints:
        profile = context.term_profile
        weights = profile.sums[:-1, MEAN_90D] * context.index.vocabulary.get_idf(profile.codes)
        top = select_top_indexes(weights, _PROFILE_TERM_COUNT)
        return _search_weighted_terms(
            context, profile.codes[top], weights[top], context.top_category_scope, match_count=30
        )


def _search_similar_titles(context: HybridContext, rows: Ints, matches_per_title: int) -> Ints:
    if not len(rows):
        return NO_CANDIDATES
    index = context.index
    scope = context.build_scope(index.content.category[rows], size_multiplier=len(rows))
    titles = index.title_terms.row_terms.take_rows(rows)
    return SparseSpace(index).search_texts(titles, scope, matches_per_title).rows.ravel()


def _search_weighted_terms(
    context: HybridContext, terms: Ints, weights: Floats, scope: SearchScope, match_count: int
) -> Ints:
    query = RaggedArray(np.array([0, len(terms)]), terms.astype(np.int32))
    matches = SparseSpace(context.index).search_weighted_terms(query, weights, scope, match_count)
    return matches.rows.ravel()
