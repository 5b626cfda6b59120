"""Trending and newest listings, which also fill any ranking that is too short."""

import numpy as np

from recommender.core.context.ranking_builder import RankingBuilder
from recommender.core.context.ranking_request import Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.context.request_context import RequestContext
from recommender.core.index.seller_limit import select_within_limits
from recommender.core.structures.arrays import Floats, Ints, Mask

POPULAR_REASON = Reason(ReasonKind.TRENDING, "Popular right now")
_VIEWED_REASON = Reason(ReasonKind.TRENDING, "Has been looked at")
NEWEST_REASON = Reason(ReasonKind.NEWEST, "Among the newest listings")
AVAILABLE_REASON = Reason(ReasonKind.AVAILABLE, "For sale now")


def get_popularity_reason(decayed_user_count: float) -> Reason:
    return POPULAR_REASON if decayed_user_count > 1 else _VIEWED_REASON


def add_trending(context: RequestContext, builder: RankingBuilder, allowed: Mask) -> None:
    """Add the `allowed` listings with the highest time-decayed count of distinct users."""
    activity = context.state.activity
    rows = activity.select_trending_rows(context.index, context.now, allowed, builder.size)
    user_counts = activity.compute_trend(rows, context.scoring_time)
    builder.add_rows(rows, user_counts, lambda rank: get_popularity_reason(user_counts[rank]))


def add_newest(context: RequestContext, builder: RankingBuilder, allowed: Mask) -> None:
    """Add the `allowed` listings with the latest `listed_at`."""
    rows = context.index.select_newest_rows(context.now, allowed, builder.size)
    is_dated = np.isfinite(context.index.mutable.listed_at[rows])
    builder.add_rows(rows, 0.0, lambda rank: NEWEST_REASON if is_dated[rank] else AVAILABLE_REASON)


def fill_remaining(context: RequestContext, builder: RankingBuilder) -> None:
    """Fill the remaining positions of `builder` with trending, and then newest, listings.

    Without a history these are the whole list, so the seller and duplicate limits apply.
    """
    if builder.remaining_count and not len(context.event_rows):
        _add_within_limits(context, builder)
        return
    if builder.remaining_count:
        add_trending(context, builder, context.allowed)
    if builder.remaining_count:
        add_newest(context, builder, context.allowed)


def _add_within_limits(context: RequestContext, builder: RankingBuilder) -> None:
    reason_by_row: dict[int, Reason] = {}

    def select_rows(allowed: Mask, count: int) -> tuple[Ints, Floats]:
        candidates = RankingBuilder(count)
        add_trending(context, candidates, allowed)
        if candidates.remaining_count:
            add_newest(context, candidates, allowed)
        ranking = candidates.build_ranking("")
        reason_by_row.update(zip(ranking.rows.tolist(), ranking.reasons, strict=True))
        return ranking.rows, ranking.scores

    rows, scores = select_within_limits(
        context.index, select_rows, context.allowed, builder.size, context.seller_share
    )
    builder.add_rows(rows, scores, lambda rank: reason_by_row[rows.item(rank)])
