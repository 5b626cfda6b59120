"""SIR and NUQ (Könik, Mukherjee and Katukuri, WWW 2015)."""

from dataclasses import dataclass

import numpy as np

from recommender.core.alternatives.analysis.search_context import (
    Search,
    build_search_context,
    get_recent_searches,
)
from recommender.core.alternatives.analysis.seed import Seed, analyze_seed
from recommender.core.alternatives.options import AlternativesOptions
from recommender.core.alternatives.photo_matches import PhotoMatches
from recommender.core.alternatives.ranking.candidate_scoring import (
    CandidateScorer,
    ScoredAlternatives,
)
from recommender.core.alternatives.ranking.explanations import build_reasons, build_trace
from recommender.core.alternatives.ranking.query_relevance import encode_search
from recommender.core.alternatives.request import AlternativesRequest, AlternativesResult
from recommender.core.alternatives.retrieval.clusters import Clusters
from recommender.core.alternatives.retrieval.deduplication import (
    exclude_duplicates,
    find_distinct_indexes,
)
from recommender.core.alternatives.retrieval.postings_scan import (
    UNLIMITED,
    ScanLimits,
    retrieve_candidates,
)
from recommender.core.alternatives.retrieval.query_plan import build_query_plan
from recommender.core.alternatives.semantic_matches import SemanticMatches
from recommender.core.context.ranking_request import Ranking
from recommender.core.data import names
from recommender.core.index.filters import compute_allowed_mask
from recommender.core.model.serving_state import ServingState
from recommender.core.recommenders.non_personalized import NEWEST_REASON
from recommender.core.structures.arrays import Ints, Mask
from recommender.core.structures.grouped_sums import deduplicate_codes

_EXTRA_CANDIDATES = 60  # the first scan returns this many rows, plus 2 * request.n
_EXTRA_SHORTLIST_SIZE = 20  # of all rows retrieved, this many plus 2 * request.n are rescored
_GROWTH_FACTOR = 4  # of the rows returned, while deduplication leaves too few
_GROWTH_LIMIT = 1000  # from this many rows on, duplicates are excluded from the scan instead
_FULL_COVERAGE = 0.999  # 1, less rounding error


@dataclass(frozen=True)
class AlternativesFinder:
    """Stateless and cheap to construct: every call reads the current contents of `state`."""

    state: ServingState
    clusters: Clusters
    options: AlternativesOptions

    def recommend(self, name: str, request: AlternativesRequest) -> AlternativesResult:
        """Return `request.n` live listings, none a duplicate of the seed or of another.

        `name` is "sir", or "nuq", which also uses the request's query or recent searches.
        """
        if name not in names.ALTERNATIVES:
            raise ValueError(f"name must be one of {', '.join(names.ALTERNATIVES)}, got {name!r}")
        index = self.state.index
        lexicon = self.clusters.lexicon
        seed = analyze_seed(index, lexicon, request.seed)
        searches = self._get_searches(request) if name == "nuq" else []
        context = build_search_context(index, lexicon, seed.features, searches)
        plan = build_query_plan(
            index, self.clusters, seed.features, context, self.options.seed_clusters
        )
        allowed = compute_allowed_mask(index, request.filter, request.now, request.user)
        photos = PhotoMatches.find(
            index, request.seed, seed.category_code, allowed, _EXTRA_CANDIDATES + request.n
        )
        space = self.state.semantic
        semantic = SemanticMatches.from_plan(space, plan, seed.category_code) if space else None
        search = encode_search(index, seed, plan) if context.searches else None
        scorer = CandidateScorer(self.state, plan, search, photos, semantic, request, self.options)
        candidates = self._retrieve_and_score(seed, scorer, allowed)
        candidates = self._add_semantic_matches(seed, scorer, allowed, candidates)

        top = slice(request.n)
        rows = candidates.rows[top]
        reasons = build_reasons(
            plan,
            candidates,
            photos.find_lookalikes(rows),
        )
        columns = [
            candidates.scores[top],
            candidates.coverage[top],
            candidates.similarity[top],
            candidates.quality[top],
        ]
        if len(rows) < request.n and request.fill:
            fallback_rows = self._select_fallback_rows(seed, rows, allowed, request)
            rows = np.concatenate([rows, fallback_rows])
            reasons += [NEWEST_REASON] * len(fallback_rows)
            columns = [np.append(column, np.zeros(len(fallback_rows))) for column in columns]
        scores, coverage, similarity, quality = columns
        ranking = Ranking(name, rows, scores, reasons, candidate_count=len(candidates.rows))

        trace = None
        if request.trace:
            score_weights = self.options.get_weights(request.placement)
            trace = build_trace(index, self.clusters, plan, candidates, score_weights)
        return AlternativesResult(ranking, plan.kept_terms, coverage, similarity, quality, trace)

    def _get_searches(self, request: AlternativesRequest) -> list[Search]:
        if request.query.strip():
            return [Search(request.query)]
        if request.history is None:
            return []
        return get_recent_searches(
            request.history,
            request.now,
            max_count=self.options.recent_searches,
            max_age=self.options.search_history_seconds,
            half_life=self.options.search_half_life,
        )

    def _retrieve_and_score(
        self, seed: Seed, scorer: CandidateScorer, allowed: Mask
    ) -> ScoredAlternatives:
        """Scan within the postings budget, and relax the limits while the result is too short."""
        index = self.state.index
        plan = scorer.plan
        request = scorer.request
        limits = ScanLimits(
            max_rows=_EXTRA_CANDIDATES + 2 * request.n,
            max_postings=self.options.postings_budget,
            category_code=seed.category_code,
        )
        while True:
            rows, is_recalled, truncated_mask = retrieve_candidates(
                index, plan.query, plan.boost_shares, plan.conjunctions, allowed, limits
            )
            is_scan_full = len(rows) == limits.max_rows
            rows, is_recalled = scorer.photos.extend_candidates(rows, is_recalled)
            distinct = find_distinct_indexes(index, seed, rows)
            is_short = len(distinct) < request.n
            if is_short and is_scan_full:
                if limits.max_rows < _GROWTH_LIMIT:
                    limits = limits._replace(max_rows=limits.max_rows * _GROWTH_FACTOR)
                else:
                    allowed = exclude_duplicates(index, seed, rows, allowed)
                continue
            if is_short and truncated_mask:
                limits = limits._replace(max_postings=UNLIMITED)
                continue
            shortlist_size = _EXTRA_SHORTLIST_SIZE + 2 * request.n
            candidates = scorer.score_rows(rows[distinct], is_recalled[distinct], shortlist_size)
            if (
                not truncated_mask & plan.factor_mask
                or np.count_nonzero(candidates.coverage > _FULL_COVERAGE) >= request.n
            ):
                return candidates
            limits = limits._replace(exempt_mask=plan.factor_mask)

    def _add_semantic_matches(
        self, seed: Seed, scorer: CandidateScorer, allowed: Mask, candidates: ScoredAlternatives
    ) -> ScoredAlternatives:
        """If too few `candidates` are close to the seed, add rows that say it in other words."""
        count = scorer.request.n
        if scorer.semantic is None or np.count_nonzero(candidates.is_close) >= count:
            return candidates
        if scorer.search and np.count_nonzero(candidates.is_recalled) >= count:
            return candidates  # added rows would rank below these
        close_rows = scorer.semantic.find_rows(allowed, 2 * count)
        rows = deduplicate_codes(np.concatenate([candidates.rows, close_rows]))
        if len(rows) == len(candidates.rows):
            return candidates
        is_recalled = np.pad(candidates.is_recalled, (0, len(rows) - len(candidates.rows)))
        distinct = find_distinct_indexes(self.state.index, seed, rows)
        return scorer.score_rows(rows[distinct], is_recalled[distinct], len(distinct))

    def _select_fallback_rows(
        self, seed: Seed, selected_rows: Ints, allowed: Mask, request: AlternativesRequest
    ) -> Ints:
        """Return the newest distinct listings that extend `selected_rows` to `request.n`."""
        index = self.state.index
        batch_size = 2 * request.n + 1
        while True:
            newest_rows = index.select_newest_rows(request.now, allowed, batch_size)
            rows = np.concatenate([selected_rows, newest_rows])
            distinct_rows = rows[find_distinct_indexes(index, seed, rows)]
            if len(distinct_rows) >= request.n or len(newest_rows) < batch_size:
                return distinct_rows[len(selected_rows) : request.n]
            allowed = exclude_duplicates(index, seed, rows, allowed)
