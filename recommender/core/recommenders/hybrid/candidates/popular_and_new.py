"""Candidates ranked by popularity or by listing time."""

import numpy as np

from recommender.core.context.event_weights import WEEKS
from recommender.core.index.activity import WEEKLY
from recommender.core.recommenders.hybrid.candidates.generator import (
    NO_CANDIDATES,
    CandidateGenerator,
    PruningPolicy,
)
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.top_k import select_top_indexes, select_top_rows

_TOP_SELLER_COUNT = 10
_SITE_WIDE_COUNT = 40
_NEWEST_POOL_SIZE = 500
_POPULAR_SELLER_LISTING_COUNT = 25


class TopSellerGenerator(CandidateGenerator):
    """The newest listings of the sellers that the user interacts with most."""

    pruning = PruningPolicy(cost_rank=2)

    def generate_candidates(self, context: HybridContext) -> Ints:
        sellers = context.aggregates.sellers
        top_sellers = sellers.codes[sellers.select_top_groups(WEEKS, _TOP_SELLER_COUNT)]
        rows = context.index.seller_postings.get_rows(top_sellers)
        return _select_top_allowed(context, rows, context.index.mutable.listed_at, count=25)


class TopCategoryGenerator(CandidateGenerator):
    """The most popular and the newest listings in the user's top categories."""

    pruning = PruningPolicy(cost_rank=1)

    def generate_candidates(self, context: HybridContext) -> Ints:
        rows = context.top_category_rows
        log_trend = context.state.activity.counters.log_trend
        popular = _select_top_allowed(context, rows, log_trend, count=40)
        newest = _select_top_allowed(context, rows, context.index.mutable.listed_at, count=15)
        return np.concatenate([popular, newest])


class TrendingGenerator(CandidateGenerator):
    """The most popular listings of the whole site."""

    requires_history = False

    def generate_candidates(self, context: HybridContext) -> Ints:
        return context.state.activity.select_trending_rows(
            context.index, context.request.now, context.allowed, _SITE_WIDE_COUNT
        )


class NewestGenerator(CandidateGenerator):
    """The newest listings of the whole site."""

    requires_history = False

    def generate_candidates(self, context: HybridContext) -> Ints:
        now = context.request.now
        return context.index.select_newest_rows(now, context.allowed, _SITE_WIDE_COUNT)


class PopularSellerGenerator(CandidateGenerator):
    """Of the site's newest listings, those whose sellers draw the most users."""

    requires_history = False
    pruning = PruningPolicy(cost_rank=2, runs_untrained=False)

    def generate_candidates(self, context: HybridContext) -> Ints:
        index = context.index
        if not len(index.sellers):
            return NO_CANDIDATES
        now = context.request.now
        # The pool ignores the filter, so that a narrow one causes no scan of the whole index.
        rows = index.select_newest_rows(now, index.get_live_mask(now), _NEWEST_POOL_SIZE)
        rows = rows[context.allowed[rows]]
        seller_counts = context.state.activity.seller_table.values.log_decayed_counts
        log_counts = seller_counts[index.content.seller[rows] + 1, WEEKLY]
        return rows[select_top_indexes(log_counts, _POPULAR_SELLER_LISTING_COUNT)]


def _select_top_allowed(context: HybridContext, rows: Ints, column: Floats, count: int) -> Ints:
    return select_top_rows(rows, column, context.allowed, context.index.content.key, count)
