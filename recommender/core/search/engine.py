"""Search. A match is a listing that has every concept of the query, in any of its fields.

The results are the matches or, if there are few, the most relevant partial matches too. `total`
and the facets cover the results. A shorter list is a prefix of a longer one.
"""

from typing import NamedTuple

import numpy as np

from recommender.core.context.ranking_request import Ranking, Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.index.filters import compute_allowed_mask
from recommender.core.index.listing_index import ListingIndex
from recommender.core.model.serving_state import ServingState
from recommender.core.search.facet_counts import count_facets
from recommender.core.search.personalization import compute_affinity
from recommender.core.search.query_plan import SearchPlan, build_search_plan, expand_rare_words
from recommender.core.search.request import SEARCH, SearchRequest, SearchResult, SortOrder
from recommender.core.search.rescoring import compute_relevance
from recommender.core.search.retrieval import Hits, PostingsScan
from recommender.core.search.selection import compute_sort_values, select_distinct, select_top
from recommender.core.search.seller_spread import include_other_sellers, spread_order
from recommender.core.structures.arrays import Floats, Ints, Mask

RESCORED_COUNT = 100
MIN_RESULT_COUNT = 10  # with fewer matches, partial ones are added up to this count
_PERSONAL_WEIGHT = 0.12  # of the affinity, relative to the relevance
_PARTIAL_POOL_SIZE = 1000  # partial matches that are deduplicated, unless too few remain
_MIN_RELAXED_SHARE = 0.5  # exclusive; of both the concepts and their weight


class Candidates(NamedTuple):
    plan: SearchPlan
    hits: Hits  # the best matches in order, and then any partial matches
    match_rows: Ints  # of all matches; fewer than MIN_RESULT_COUNT if `hits` has partial ones
    leading_count: int  # the matches that outrank every other hit: 0 if they lack a concept


def search_listings(state: ServingState, request: SearchRequest) -> SearchResult:
    """Return up to `request.n` live listings for `request.query`, no two of them duplicates."""
    index = state.index
    plan, hits, match_rows, leading_count = retrieve_candidates(state, request)
    relevance: Floats = np.zeros(0)
    is_by_relevance = request.sort == SortOrder.RELEVANCE
    has_partial_matches = len(hits) > len(match_rows)
    if len(hits) and (is_by_relevance or has_partial_matches):
        relevance = compute_relevance(index, state.semantic, plan, hits[:RESCORED_COUNT])
    if has_partial_matches:
        kept = _sort_by_relevance(index, request, hits, relevance, leading_count)[:MIN_RESULT_COUNT]
        hits = hits[kept]
        relevance = relevance[kept]
        match_rows = hits.rows
    if is_by_relevance and len(hits):
        order, scores = _rank_hits(index, request, hits, relevance, leading_count)
    else:
        values = compute_sort_values(index, hits, request.sort)
        order = np.lexsort((index.content.key[hits.rows], -values))
        scores = np.minimum(hits.scores, 1)[order]
    if len(request.skipped_keys):
        skipped_rows = index.get_rows(request.skipped_keys)
        skipped = index.get_duplicate_keys(skipped_rows[skipped_rows >= 0])
        is_new = ~np.isin(index.get_duplicate_keys(hits.rows[order]), skipped)
        order = order[is_new]
        scores = scores[is_new]
    order = order[: request.n]
    reasons = _build_reasons(plan, hits.concept_masks[order].tolist())
    ranking = Ranking(SEARCH, hits.rows[order], scores[: request.n], reasons)
    facets = count_facets(index, match_rows, request.facet_names)
    return SearchResult(ranking, len(match_rows), plan.corrected_query, facets)


def retrieve_candidates(state: ServingState, request: SearchRequest) -> Candidates:
    """Run the first stage: find all matches, and select enough hits for the requested page."""
    index = state.index
    plan = build_search_plan(index, state.semantic, request.query)
    if not plan.concepts:
        no_rows = np.zeros(0, np.int64)
        return Candidates(plan, Hits(no_rows, no_rows, no_rows, np.zeros(0)), no_rows, 0)
    allowed = compute_allowed_mask(index, request.filter, request.now, request.user)
    depth = max(RESCORED_COUNT, request.n + len(request.skipped_keys))
    scan = PostingsScan(index, plan, allowed)
    matches = scan.find_matches(plan.concept_mask, 1 << plan.head)
    hits, match_rows = _select_hits(index, matches, request.sort, depth, request.seller_share)
    leading_count = len(match_rows)
    # In another order than relevance, a partial match could precede a match.
    min_match_count = MIN_RESULT_COUNT if request.sort == SortOrder.RELEVANCE else 1
    if len(match_rows) >= min_match_count:
        return Candidates(plan, hits, match_rows, leading_count)

    expanded_plan = expand_rare_words(index, state.semantic, plan)
    partial_hits = _find_partial_matches(index, expanded_plan, allowed)
    if not len(hits) and (required_mask := _relax_query(plan, scan, partial_hits)):
        matches = scan.find_matches(required_mask, required_mask)
        hits, match_rows = _select_hits(index, matches, request.sort, depth, request.seller_share)
        if required_mask == plan.concept_mask:
            leading_count = len(match_rows)
    if len(match_rows) < min_match_count:
        is_new = ~np.isin(
            index.get_duplicate_keys(partial_hits.rows), index.get_duplicate_keys(match_rows)
        )
        hits = Hits.concatenate([hits, partial_hits[is_new]])[:RESCORED_COUNT]
    return Candidates(expanded_plan, hits, match_rows, leading_count)


def _select_hits(
    index: ListingIndex, hits: Hits, sort: SortOrder, count: int, seller_share: float = 1.0
) -> tuple[Hits, Ints]:
    """Return the first `count` of the distinct `hits`, and the rows of all distinct ones."""
    values = compute_sort_values(index, hits, sort)
    distinct = select_distinct(index, hits.rows, values)
    top = select_top(distinct, hits.rows, values, index.content.key, count)
    if sort == SortOrder.RELEVANCE and seller_share < 1:
        top = include_other_sellers(
            index,
            top,
            distinct,
            hits.rows,
            values,
            head_count=RESCORED_COUNT,
            seller_share=seller_share,
        )
    return hits[top], hits.rows[distinct]


def _find_partial_matches(index: ListingIndex, plan: SearchPlan, allowed: Mask) -> Hits:
    """Return the best distinct hits with one of the rarer half of the concepts, or else any."""
    scan = PostingsScan(index, plan, allowed)
    by_weight = np.argsort(-plan.weights, kind="stable").tolist()
    present = [concept for concept in by_weight if scan.posting_counts[concept]]
    rarer = present[: len(present) // 2 + 1]
    hits = scan.find_partial_matches(sum(1 << concept for concept in rarer))
    if len(hits) < RESCORED_COUNT and rarer != present:
        hits = scan.find_partial_matches(sum(1 << concept for concept in present))
    if len(hits) > _PARTIAL_POOL_SIZE:
        threshold = np.partition(hits.scores, -_PARTIAL_POOL_SIZE)[-_PARTIAL_POOL_SIZE]
        pool = hits[(hits.scores >= threshold).nonzero()[0]]
        selected, _ = _select_hits(index, pool, SortOrder.RELEVANCE, RESCORED_COUNT)
        if len(selected) == RESCORED_COUNT:
            return selected
    return _select_hits(index, hits, SortOrder.RELEVANCE, RESCORED_COUNT)[0]


def _relax_query(plan: SearchPlan, scan: PostingsScan, partial_hits: Hits) -> int:
    """Return the concept mask of the best of `partial_hits` that has most of the query, or 0.

    It must have the query's head, unless no listing does.
    """
    masks = partial_hits.concept_masks
    is_matched = masks[:, np.newaxis] >> np.arange(len(plan.concepts)) & 1
    shares = np.minimum(is_matched.mean(axis=1), is_matched @ plan.weights)
    is_eligible = shares > _MIN_RELAXED_SHARE
    if scan.posting_counts[plan.head]:
        is_eligible &= is_matched[:, plan.head] > 0
    return int(masks[is_eligible][0]) if is_eligible.any() else 0


def _sort_by_relevance(
    index: ListingIndex, request: SearchRequest, hits: Hits, relevance: Floats, leading_count: int
) -> Ints:
    """Return the indexes by descending `relevance`, with the first `leading_count` in front.

    The seller limit applies within each of the two groups.
    """
    order = np.lexsort((-relevance, np.arange(len(relevance)) >= leading_count))
    if len(index.sellers):
        for group in (order[:leading_count], order[leading_count:]):
            if len(group):
                group[:] = spread_order(index, hits.rows, group, request.seller_share)
    return order


def _rank_hits(
    index: ListingIndex, request: SearchRequest, hits: Hits, relevance: Floats, leading_count: int
) -> tuple[Ints, Floats]:
    """Return the final order of `hits`, and scores that descend in that order.

    `relevance` is of the first hits. The others keep their order.
    """
    count = len(relevance)
    if request.history is not None and len(request.history):
        affinity = compute_affinity(index, request.history, hits.rows[:count])
        relevance = relevance + _PERSONAL_WEIGHT * affinity
    order = _sort_by_relevance(index, request, hits, relevance, leading_count)
    scores = np.concatenate([relevance[order], hits.scores[count:]])
    return np.append(order, np.arange(count, len(hits))), np.minimum.accumulate(scores)


def _build_reasons(plan: SearchPlan, concept_masks: list[int]) -> list[Reason]:
    reason_by_mask = {}
    for mask in set(concept_masks):
        terms = [concept.term for bit, concept in enumerate(plan.concepts) if mask >> bit & 1]
        reason_by_mask[mask] = Reason(
            ReasonKind.SEARCH, "Matches “{}”", " ".join(terms), is_query=True
        )
    return [reason_by_mask[mask] for mask in concept_masks]
