"""Candidates that are about to close, when most bids are placed."""

import numpy as np

from recommender.core.index.bids import NO_BIDS, compute_bidding_day_remainder
from recommender.core.recommenders.hybrid.candidates.generator import (
    NO_CANDIDATES,
    CandidateGenerator,
    PruningPolicy,
)
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Floats, Ints, Mask, Times
from recommender.core.structures.compiled import kernel
from recommender.core.structures.top_k import select_top_indexes

_TRENDING_POOL_SIZE = 400
_CLOSING_COUNT = 40


class ClosingAuctionGenerator(CandidateGenerator):
    """Of the site's trending lots with bids, those that should close first."""

    requires_history = False
    pruning = PruningPolicy(cost_rank=2, runs_untrained=False)

    def generate_candidates(self, context: HybridContext) -> Ints:
        index = context.index
        activity = context.state.activity
        if activity.bids.is_empty:
            return NO_CANDIDATES
        now = context.request.now
        # The pool ignores the filter, so that a narrow one causes no scan of the whole index.
        pool = activity.select_trending_rows(
            index, now, index.get_live_mask(now), _TRENDING_POOL_SIZE
        )
        urgencies = _compute_urgencies(
            pool,
            context.allowed,
            index.mutable.ends_at,
            activity.counters.bid_index,
            activity.bids.columns.values.first_bid_at,
            context.request.scoring_time,
        )
        return pool[select_top_indexes(urgencies, _CLOSING_COUNT)]


@kernel
def _compute_urgencies(
    rows: Ints, allowed: Mask, ends_at: Times, bid_index: Ints, first_bid_at: Times, now: float
) -> Floats:
    """Return minus the seconds that each of `rows` has left; -inf unless allowed and bid on."""
    urgencies = np.full(len(rows), -np.inf)
    for index, row in enumerate(rows):
        if not allowed[row] or bid_index[row] == NO_BIDS:
            continue
        if np.isfinite(ends_at[row]):
            urgencies[index] = now - ends_at[row]
        else:
            urgencies[index] = -compute_bidding_day_remainder(first_bid_at[bid_index[row]], now)
    return urgencies
