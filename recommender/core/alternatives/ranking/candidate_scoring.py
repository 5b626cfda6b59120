"""Scores retrieved candidates by w1 * similarity + w2 * quality, and sorts them.

Titles select a shortlist, which is scored again with the other fields and the text encoder.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recommender.core.alternatives.analysis.features import select_terms
from recommender.core.alternatives.options import AlternativesOptions
from recommender.core.alternatives.photo_matches import PhotoMatches
from recommender.core.alternatives.ranking.audiences import find_audience_conflicts
from recommender.core.alternatives.ranking.indirect_matches import match_other_fields
from recommender.core.alternatives.ranking.quality import compute_quality
from recommender.core.alternatives.ranking.query_relevance import (
    EncodedSearch,
    compute_query_relevance,
)
from recommender.core.alternatives.ranking.similarity import compare_listings
from recommender.core.alternatives.request import AlternativesRequest
from recommender.core.alternatives.retrieval.query_plan import QueryPlan
from recommender.core.alternatives.semantic_matches import CLOSE_COSINE, SemanticMatches
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Floats, Ints, Mask

_CATEGORY_RELEVANCE_WEIGHT = 0.17  # having every boosting factor counts 1
_AUDIENCE_CONFLICT_FACTOR = 0.5  # of the similarity
# Without a search, a weaker match of the recall expression is taken for a coincidence of words.
_MIN_RECALLED_SIMILARITY = 0.25


class ScoredAlternatives(NamedTuple):
    """Columns with one entry for each candidate, best first."""

    rows: Ints
    is_recalled: Mask  # whether it satisfies the recall expression, or is close without doing so
    match_strengths: Floats  # (candidates, seed features)
    similarity: Floats  # before boosting
    search_boosts: Floats  # added to the similarity
    coverage: Floats  # its weighted share of the boosting factors
    quality: Floats
    scores: Floats
    is_close: Mask  # by the text encoder


@dataclass(frozen=True)
class CandidateScorer:
    """Scores the candidates of one request."""

    state: ServingState
    plan: QueryPlan
    search: EncodedSearch | None
    photos: PhotoMatches
    semantic: SemanticMatches | None
    request: AlternativesRequest
    options: AlternativesOptions

    def score_rows(self, rows: Ints, is_recalled: Mask, shortlist_size: int) -> ScoredAlternatives:
        """Return the best `shortlist_size` of `rows`, by `is_recalled`, score and listing key."""
        index = self.state.index
        plan = self.plan
        comparison = compare_listings(index, plan.features, plan.query, rows)
        similarity = self.photos.raise_similarity(rows, comparison.similarity)
        quality = compute_quality(
            self.state, rows, similarity, self.request.now, self.options.condition_order
        )
        relevance: Floats = np.zeros(len(rows))
        if self.search:
            relevance = compute_query_relevance(comparison, plan.boost_shares, self.search)
        scores = self._combine_scores(similarity, relevance, quality)
        top = self._sort_rows(rows, is_recalled, scores)[:shortlist_size]

        rows = rows[top]
        strengths = comparison.match_strengths[top]
        similarity, relevance, is_close = self._rescore_rows(
            rows, strengths, comparison.similarity[top], relevance[top]
        )
        is_recalled = is_recalled[top]
        if not plan.context.searches:
            is_recalled &= (similarity >= _MIN_RECALLED_SIMILARITY) | self.photos.find_lookalikes(
                rows
            )
            is_recalled |= is_close
        shortlist = ScoredAlternatives(
            rows=rows,
            is_recalled=is_recalled,
            match_strengths=strengths,
            similarity=similarity,
            search_boosts=self._get_boost_weight() * relevance,
            coverage=(strengths > 0) @ plan.boost_shares,
            quality=quality[top],
            scores=self._combine_scores(similarity, relevance, quality[top]),
            is_close=is_close,
        )
        order = self._sort_rows(rows, shortlist.is_recalled, shortlist.scores)
        return ScoredAlternatives._make(column[order] for column in shortlist)

    def _rescore_rows(
        self, rows: Ints, strengths: Floats, overlap: Floats, relevance: Floats
    ) -> tuple[Floats, Floats, Mask]:
        """Return the final similarity and relevance of `rows`, and which are close by meaning."""
        terms = select_terms(self.plan.features)
        weights = self.plan.query.feature_weights
        boost_shares = self.plan.boost_shares[: len(terms)]
        is_missing = strengths[:, : len(terms)] == 0
        indirect_strengths = match_other_fields(self.state.index, terms, rows, is_missing)
        term_shares = weights[: len(terms)] / weights.sum()
        similarity: Floats = overlap + indirect_strengths @ term_shares
        is_close = np.zeros(len(rows), bool)
        if semantic := self.semantic:
            cosines = semantic.compute_cosines(rows)
            is_close = cosines.title >= CLOSE_COSINE
            similarity = semantic.blend_similarity(similarity, cosines)
            relevance = relevance + _CATEGORY_RELEVANCE_WEIGHT * cosines.category_to_query
            is_missing_factor = is_missing & (boost_shares > 0)
            full_match_count = len(rows) - np.count_nonzero(is_missing_factor.any(axis=1))
            if full_match_count < min(self.request.n, len(rows)):
                nearest_strengths = semantic.match_nearest_terms(rows, is_missing_factor)
                indirect_strengths = np.maximum(indirect_strengths, nearest_strengths)
        is_conflict = find_audience_conflicts(self.state.index, terms, rows)
        similarity[is_conflict] *= _AUDIENCE_CONFLICT_FACTOR
        relevance = relevance + indirect_strengths @ boost_shares
        return self.photos.raise_similarity(rows, similarity), relevance, is_close

    def _get_boost_weight(self) -> float:
        searches = self.plan.context.searches
        return self.options.query_boost * searches[0].weight if searches else 0.0

    def _combine_scores(self, similarity: Floats, relevance: Floats, quality: Floats) -> Floats:
        boost = self._get_boost_weight()
        similarity_weight, quality_weight = self.options.get_weights(self.request.placement)
        return similarity_weight * (similarity + boost * relevance) + quality_weight * quality

    def _sort_rows(self, rows: Ints, is_recalled: Mask, scores: Floats) -> Ints:
        return np.lexsort((self.state.index.content.key[rows], -scores, ~is_recalled))
