"""The front page's side shelves, each biased toward the categories that the user browses."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from recommender.core.context.bid_status import SUBSTITUTE_WINDOW, BidStatus, compute_bid_status
from recommender.core.context.event_weights import WATCH_TYPES
from recommender.core.context.ranking_builder import RankingBuilder
from recommender.core.context.ranking_request import Ranking, Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.context.request_context import RequestContext
from recommender.core.data.dataset import EventType
from recommender.core.index.seller_limit import (
    RowSource,
    apply_limits,
    compute_unpersonalized_share,
    select_within_limits,
)
from recommender.core.postprocessing.bargains import find_bargains
from recommender.core.postprocessing.shelf_candidates import (
    ENDING_WINDOW,
    MAX_ENDING_POOL_SIZE,
    OTHER_CATEGORY,
    RELATED_CATEGORY,
    USER_CATEGORY,
    RowFilter,
    ShelfCandidates,
    build_candidates,
    build_ending_candidates,
    get_candidate_pools,
    select_by_affinity,
)
from recommender.core.recommenders.baselines import add_revisits
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.recommenders.hybrid.ranking.explanations import FOLLOWED_ENDING_REASON
from recommender.core.structures.arrays import DAY, Floats, Ints, Mask, Times
from recommender.core.structures.grouped_sums import deduplicate_codes
from recommender.core.structures.masks import find_true_indexes

PROMOTED_REASON = Reason(ReasonKind.PROMOTED, "Promoted by the seller")
ENDING_SOON_REASON = Reason(ReasonKind.ENDING_SOON, "Ends within a day")
BARGAIN_REASON = Reason(ReasonKind.BARGAIN, "Ends soon, well under what lots like it sell for")
MOST_POPULAR_REASON = Reason(ReasonKind.TRENDING, "Among the most looked at")

_DAILY_ROTATION = 0.618034  # the golden ratio, which spreads successive offsets evenly
_IS_FOLLOWING_TYPE = np.isin(list(EventType), [*WATCH_TYPES, EventType.BID])
_FOLLOWED_SCORE = 1.0
_MAX_LOST_AUCTIONS = 2  # how many of the latest lost auctions get substitutes
_MAX_USER_CATEGORIES = 5
_RELATED_PER_USER_CATEGORY = 5
_POPULAR_CANDIDATES_PER_SLOT = 6


class ShelfBuilder:
    """Builds shelves of up to `size` listings. Each excludes the rows of those built before it.

    The seller and duplicate limits apply to all but the listings that the user has opened.
    """

    def __init__(self, context: RequestContext, size: int) -> None:
        self.context = context
        self.size = size
        self._excluded_rows: set[int] = set()
        self._pools = get_candidate_pools(context.state, context.now)

    def exclude_rows(self, rows: Ints) -> None:
        """Keep `rows` off every later shelf, except that of recently viewed listings."""
        self._excluded_rows.update(rows.tolist())

    def build_recently_viewed(self) -> Ranking:
        builder = RankingBuilder(self.size)
        add_revisits(self.context, builder, self.size)
        return self._finish_shelf(builder)

    def build_promoted(self) -> Ranking:
        """Select promoted listings, in an order that rotates by user and day to show them all."""
        context = self.context
        rotation_offset = (context.user / 2.0**64 + context.now // DAY * _DAILY_ROTATION) % 1
        promoted_until = context.index.mutable.promoted_until

        def select_rows(allowed: Mask, count: int) -> tuple[Ints, Floats]:
            promoted = self._pools.promoted
            return self._select_top(promoted, allowed, count, rotation_offset, promoted_until)

        return self._build_shelf(select_rows, PROMOTED_REASON, self.size)

    def build_bargains(self) -> Ranking:
        """Select by forecast discount. Lots that the user follows are left to "ending soon"."""
        context = self.context
        rows = self._pools.underpriced_rows
        if len(rows):
            rows, discounts = find_bargains(context, rows, self._category_affinity == USER_CATEGORY)
        if not len(rows):
            return RankingBuilder(self.size).build_ranking("")
        is_new = ~np.isin(rows, self._find_followed_ending_rows())
        candidates = build_candidates(context.index, rows[is_new], discounts[is_new])
        return self._build_shelf(partial(self._select_top, candidates), BARGAIN_REASON, self.size)

    def build_ending_soon(self) -> Ranking:
        """Start with the listings that the user follows.

        Select the rest from the shared pool, or from all allowed rows if too few of the pool pass.
        """
        context = self.context

        def select_rows(allowed: Mask, count: int) -> tuple[Ints, Floats]:
            candidates = self._pools.ending
            is_truncated = len(candidates.rows) == MAX_ENDING_POOL_SIZE
            if is_truncated and np.count_nonzero(allowed[candidates.rows]) < self._get_depth(count):
                rows = find_true_indexes(allowed, context.index.base_start)
                candidates = build_ending_candidates(context.index, rows, context.now)
            return self._select_top(candidates, allowed, count)

        builder = RankingBuilder(self.size)
        builder.add_rows(self._find_followed_ending_rows(), _FOLLOWED_SCORE, FOLLOWED_ENDING_REASON)
        followed = self._finish_shelf(builder)
        if not builder.remaining_count:
            return followed
        others = self._build_shelf(select_rows, ENDING_SOON_REASON, builder.remaining_count)
        builder.add_rows(others.rows, others.scores, ENDING_SOON_REASON)
        return builder.build_ranking("")

    def build_most_popular(self) -> Ranking:
        context = self.context
        activity = context.state.activity

        def select_rows(allowed: Mask, count: int) -> tuple[Ints, Floats]:
            depth = self._get_depth(max(count, _POPULAR_CANDIDATES_PER_SLOT * self.size))
            rows = activity.select_trending_rows(context.index, context.now, allowed, depth)
            candidates = build_candidates(context.index, rows, 1 / np.arange(2.0, len(rows) + 2))
            return self._select_top(candidates, allowed, count)

        return self._build_shelf(select_rows, MOST_POPULAR_REASON, self.size)

    def build_substitutes(self, lost_rows: Ints, alternatives: Sequence[Ranking]) -> Ranking:
        """Interleave `alternatives`, which has one ranking for each of `lost_rows`."""
        builder = RankingBuilder(sum(len(ranking.rows) for ranking in alternatives))
        template = "In place of the “{}” that you missed"
        for rank in range(max((len(ranking.rows) for ranking in alternatives), default=0)):
            for lost_row, ranking in zip(lost_rows.tolist(), alternatives, strict=True):
                if rank < len(ranking.rows) and self._is_available(ranking.rows[rank]):
                    reason = Reason(ReasonKind.SUBSTITUTE, template, subject_row=lost_row)
                    score = float(ranking.scores[rank])
                    builder.add_rows(ranking.rows[rank : rank + 1], score, reason)
        pool = builder.build_ranking("")
        builder = RankingBuilder(self.size)
        if len(pool.rows):
            seller_share = self.context.seller_share
            kept, _ = apply_limits(self.context.index, pool.rows, self.size, seller_share)
            builder.add_rows(
                pool.rows[kept], pool.scores[kept], lambda rank: pool.reasons[kept[rank]]
            )
        return self._finish_shelf(builder)

    def find_lost_rows(self) -> Ints:
        """Return the latest auctions that the user lost, unless a win has since met the need."""
        context = self.context
        events = self._bid_status.lost
        events = events[~self._fulfilled_events[events]][:_MAX_LOST_AUCTIONS]
        # These event indexes count from the newest event, but `history` is oldest first.
        is_recent = context.history.time[-1 - events] > context.now - SUBSTITUTE_WINDOW
        rows: Ints = context.event_rows[events[is_recent]]
        return rows

    @cached_property
    def _bid_status(self) -> BidStatus:
        return compute_bid_status(self.context)

    @cached_property
    def _fulfilled_events(self) -> Mask:
        """By event, newest first: whether it shows a need that a later win has met."""
        context = self.context
        has_won_lot = context.index.mutable.is_unique[
            context.event_rows[self._bid_status.won]
        ].any()
        if has_won_lot and (wins := HybridContext(context).recent_wins):
            return wins.fulfilled_events
        return np.zeros(len(context.history), bool)

    def _find_followed_ending_rows(self) -> Ints:
        """Return the available rows that the user follows and that end soon, soonest first."""
        context = self.context
        ends_at = context.index.mutable.ends_at
        rows = deduplicate_codes(context.event_rows[_IS_FOLLOWING_TYPE[context.event_types]])
        rows = rows[context.allowed[rows] & (ends_at[rows] <= context.now + ENDING_WINDOW)]
        rows = rows[np.argsort(ends_at[rows], kind="stable")]
        return np.array(list(filter(self._is_available, rows.tolist())), np.int64)

    def _get_depth(self, count: int) -> int:
        """Return the number of rows that has `count` even if every excluded row is among them."""
        return count + len(self._excluded_rows)

    def _is_available(self, row: int) -> bool:
        return row not in self._excluded_rows and bool(self.context.allowed[row])

    @cached_property
    def _category_affinity(self) -> Floats:
        """By category code: USER_CATEGORY, RELATED_CATEGORY or OTHER_CATEGORY."""
        taxonomy = self.context.index.taxonomy
        categories = self.context.get_event_categories()[~self._fulfilled_events]
        user_categories = deduplicate_codes(categories[categories > 0])[:_MAX_USER_CATEGORIES]
        affinity = np.full(len(taxonomy.keys), float(OTHER_CATEGORY))
        if len(user_categories):
            start = len(user_categories) + 1  # skips them, and the code for uncategorized
            stop = start + len(user_categories) * _RELATED_PER_USER_CATEGORY
            affinity[taxonomy.rank_categories(user_categories)[start:stop]] = RELATED_CATEGORY
            affinity[user_categories] = USER_CATEGORY
        return affinity

    def _build_shelf(self, source: RowSource, reason: Reason, size: int) -> Ranking:
        context = self.context
        seller_share = compute_unpersonalized_share(float(context.parameters.seller_share))
        rows, scores = select_within_limits(
            context.index, source, context.allowed, size, seller_share
        )
        self.exclude_rows(rows)
        return Ranking("", rows, scores, [reason] * len(rows))

    def _select_top(
        self,
        candidates: ShelfCandidates,
        allowed: Mask,
        count: int,
        rotation_offset: float = 0.0,
        valid_until: Times | None = None,
    ) -> tuple[Ints, Floats]:
        index = self.context.index
        valid_until = index.mutable.live_until if valid_until is None else valid_until
        row_filter = RowFilter(allowed, valid_until, float(self.context.now))
        rows, scores = select_by_affinity(
            candidates,
            rotation_offset,
            self._category_affinity,
            row_filter,
            index.content.key,
            self._get_depth(count),
        )
        ranks = [rank for rank, row in enumerate(rows.tolist()) if row not in self._excluded_rows]
        return rows[ranks[:count]], scores[ranks[:count]]

    def _finish_shelf(self, builder: RankingBuilder) -> Ranking:
        ranking = builder.build_ranking("")
        self.exclude_rows(ranking.rows)
        return ranking
