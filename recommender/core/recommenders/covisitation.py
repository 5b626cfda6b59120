"""`covisit`: YouTube's co-visitation recommender, as the thesis's section 2.3 describes it."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.ranking_builder import RankingBuilder
from recommender.core.context.ranking_request import Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.context.request_context import RequestContext
from recommender.core.context.user_aggregates import UserAggregates, propagate_covisits
from recommender.core.data.liveness import has_ended
from recommender.core.index.search_scope import build_category_scope
from recommender.core.recommenders.base import BaseRecommender, TrainingRequirements
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.grouped_sums import sum_by_code
from recommender.core.vectors.sparse import SparseSpace

_SECOND_HOP_SEED_COUNT = 30  # first-hop items whose own neighbors are added
_SECOND_HOP_WEIGHT = 0.3
_POPULARITY_WEIGHT = 0.2
_SAME_SEED_DECAY = 0.8  # multiplies the score of each further listing from one seed
_MAX_ENDED_QUERIES = 8


class _Candidates(NamedTuple):
    """Parallel arrays, with one entry per co-visited listing, live or not."""

    rows: Ints
    scores: Floats
    seed_events: Ints  # the user's event that first led to the listing
    is_first_hop: Mask


class CovisitationRecommender(BaseRecommender):
    """Listings within two hops of the user's in the co-visitation graph."""

    requirements = TrainingRequirements(collaborative_tables=frozenset({"covisit"}))

    def rank(self, context: RequestContext, builder: RankingBuilder) -> None:
        aggregates = UserAggregates(context)
        if not len(aggregates.covisit_scores.codes):
            return
        candidates = _generate_candidates(context, aggregates)
        _add_allowed_candidates(context, builder, candidates)
        _add_text_matches(context, builder, _select_ended_rows(context, candidates))


def build_covisit_reason(context: RequestContext, event: int) -> Reason:
    """Return the reason for a listing that was co-visited with the listing of `event`."""
    return context.build_similarity_reason(event, ReasonKind.COVISIT, "Looked at together with")


def _generate_candidates(context: RequestContext, aggregates: UserAggregates) -> _Candidates:
    """Score the items within two hops, except for the user's own relist chains."""
    state = context.state
    first_hop = aggregates.covisit_scores
    first_hop_count = len(first_hop.codes)
    first_scores = (first_hop.sums[:-1] / first_hop.sums.max(axis=0)).sum(axis=1, keepdims=True)
    first_seeds = np.array(list(map(aggregates.get_covisit_seed_event, range(first_hop_count))))

    expanded = np.argsort(-first_scores[:, 0], kind="stable")[:_SECOND_HOP_SEED_COUNT]
    second_hop = propagate_covisits(
        state, first_hop.codes[expanded], first_scores[expanded] * np.float32(_SECOND_HOP_WEIGHT)
    )
    neighbor_count = state.model.collaborative.covisits.codes.shape[1]
    second_seeds = first_seeds[expanded[second_hop.first_source[:-1] // neighbor_count]]

    merged = sum_by_code(
        np.concatenate([first_hop.codes, second_hop.codes]),
        np.vstack([first_scores, second_hop.sums[:-1]]),
    )
    rows = state.row_mapping.get_latest_rows(state.relist_chains, merged.codes)
    is_new = (rows >= 0) & (aggregates.chains.find_groups(state.relist_chains.first_row[rows]) < 0)
    rows = rows[is_new]
    sources = merged.first_source[:-1][is_new]
    popularity = state.activity.compute_popularity(rows, context.scoring_time)
    return _Candidates(
        rows=rows,
        scores=merged.sums[:-1, 0][is_new] * (1 + _POPULARITY_WEIGHT * np.log1p(popularity)),
        seed_events=np.concatenate([first_seeds, second_seeds])[sources],
        is_first_hop=sources < first_hop_count,
    )


def _add_allowed_candidates(
    context: RequestContext, builder: RankingBuilder, candidates: _Candidates
) -> None:
    order = np.flatnonzero(context.allowed[candidates.rows])
    builder.record_candidate_count(len(order))
    order = order[_diversify_by_seed(candidates.scores[order], candidates.seed_events[order])]

    def build_reason(rank: int) -> Reason:
        event = int(candidates.seed_events[order[rank]])
        if candidates.is_first_hop[order[rank]]:
            return build_covisit_reason(context, event)
        prefix = "Two steps, by others' browsing, from"
        return context.build_similarity_reason(event, ReasonKind.COVISIT, prefix)

    builder.add_rows(candidates.rows[order], candidates.scores[order], build_reason)


def _diversify_by_seed(scores: Floats, seed_events: Ints) -> Ints:
    """Return the order of `scores`, each decayed by its rank among those of the same seed."""
    order = np.lexsort((-scores, seed_events))
    sorted_seeds = seed_events[order]
    rank_in_seed = np.arange(len(order)) - np.searchsorted(sorted_seeds, sorted_seeds)
    return order[np.argsort(-scores[order] * _SAME_SEED_DECAY**rank_in_seed, kind="stable")]


def _select_ended_rows(context: RequestContext, candidates: _Candidates) -> Ints:
    """Return the best candidates that have ended. Deleted ones, at -inf, are excluded."""
    live_until = context.index.mutable.live_until[candidates.rows]
    ended = np.flatnonzero((-np.inf < live_until) & has_ended(live_until, context.now))
    order = np.argsort(-candidates.scores[ended], kind="stable")
    return candidates.rows[ended[order[:_MAX_ENDED_QUERIES]]]


def _add_text_matches(context: RequestContext, builder: RankingBuilder, ended_rows: Ints) -> None:
    """Add live listings, new ones included, whose titles match those of `ended_rows`."""
    if not builder.remaining_count or not len(ended_rows):
        return
    index = context.index
    categories = index.taxonomy.rank_categories(index.content.category[ended_rows].astype(np.int64))
    max_rows = context.parameters.n_cand_items
    scope = build_category_scope(index, categories, context.allowed, max_rows)
    titles = index.title_terms.row_terms.take_rows(ended_rows)
    matches = SparseSpace(index).search_texts(titles, scope, builder.size)
    template = "Like “{}”, which was looked at with yours"
    reasons = [Reason(ReasonKind.COVISIT, template, subject_row=row) for row in ended_rows.tolist()]
    builder.interleave_matches(matches, reasons)
