"""How bids set a listing's price and purchases close it.

`services.db.trade_outcomes` applies the same rules in SQL, and a test checks that the two agree.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recommender.core.data.dataset import BIDDABLE_FORMATS, Listings, TradeOutcomes
from recommender.core.structures.arrays import Floats, Ints, Mask, Times
from recommender.core.structures.compiled import kernel
from recommender.core.structures.key_map import KeyMap


class TradeWindows(NamedTuple):
    """For each state, the time from which trades count, or +inf if they do not."""

    bids_from: Times
    sales_from: Times


def compute_trade_windows(states: Listings, starts_run: Mask, listed_at: Times) -> TradeWindows:
    """Return the windows of `states`, which are grouped by listing and oldest first.

    `starts_run` marks first states and relistings, and `listed_at` is when each state's run began.
    A price that the site changes supersedes earlier bids. Purchases count while the listing has
    been unique, and not from before the site reopened it.
    """
    previous = np.arange(len(states)) - 1
    is_biddable = np.isin(states.format, BIDDABLE_FORMATS)
    is_unique = states.is_unique
    price = np.nan_to_num(states.price, nan=-1.0)  # so that unknown prices compare equal
    is_reopened = np.isfinite(states.closed_at[previous]) & np.isinf(states.closed_at)
    run_start = _compute_run_starts(states, starts_run, listed_at)
    starts = np.maximum(
        run_start, np.where(starts_run, -np.inf, np.nextafter(states.valid_from, np.inf))
    )

    def fill_forward(restarts: Mask) -> Times:
        indexes = np.where(restarts | starts_run, previous + 1, 0)
        return starts[np.maximum.accumulate(indexes)]

    bids_from = fill_forward((price != price[previous]) | ~is_biddable[previous])
    sales_from = fill_forward(is_reopened | ~is_unique[previous])
    return TradeWindows(
        np.where(is_biddable, bids_from, np.inf), np.where(is_unique, sales_from, np.inf)
    )


def _compute_run_starts(states: Listings, starts_run: Mask, listed_at: Times) -> Times:
    """Return `listed_at` or, for a relisting, the first time after it and the earlier closing."""
    previous = np.arange(len(states)) - 1
    is_relisted = starts_run & (previous >= 0) & (states.key == states.key[previous])
    old_closed_at = states.closed_at[previous]
    is_closing_removed = np.isfinite(old_closed_at) & (states.closed_at != old_closed_at)
    run_end = np.where(is_closing_removed, np.minimum(old_closed_at, states.valid_from), -np.inf)
    return np.where(is_relisted, np.nextafter(np.maximum(listed_at, run_end), np.inf), listed_at)


def find_first_times(listing: Ints, times: Times, query_listing: Ints, query_from: Times) -> Times:
    """For each query, return its listing's first time at or after `query_from`, or +inf."""
    if not len(times):
        return np.full(len(query_from), np.inf)
    distinct_times, ranks = np.unique(times, return_inverse=True)
    # Encode each (listing, time) as one integer, so that one binary search finds both.
    stride = len(distinct_times) + 1
    codes = np.sort(listing.astype(np.int64) * stride + ranks)
    query_codes = query_listing.astype(np.int64) * stride + distinct_times.searchsorted(query_from)
    next_codes = np.append(codes, -1)[codes.searchsorted(query_codes)]
    is_found = next_codes // stride == query_listing
    return np.where(is_found, distinct_times[np.where(is_found, next_codes % stride, 0)], np.inf)


@kernel
def compute_top_bids(listing: Ints, times: Times, amounts: Floats, bids_from: Times) -> Floats:
    """For each change, return the highest bid so far that is not before its `bids_from`, or NaN.

    Changes are sorted by listing and then time. `amounts` is NaN for one that is not a bid.
    """
    top_bids = np.full(len(listing), np.nan)
    for index in range(len(listing)):
        first = index
        top_bid = np.nan
        is_same_listing = index > 0 and listing[index - 1] == listing[index]
        if is_same_listing and bids_from[index - 1] == bids_from[index]:
            top_bid = top_bids[index - 1]
        else:
            # The window has moved, and may hold earlier bids.
            while first > 0 and listing[first - 1] == listing[index]:
                if times[first - 1] < bids_from[index]:
                    break
                first -= 1
        for other in range(first, index + 1):
            if times[other] >= bids_from[index]:
                top_bid = np.fmax(top_bid, amounts[other])
        top_bids[index] = top_bid
    return top_bids


def apply_trade_outcomes(listings: Listings, outcomes: TradeOutcomes | None) -> Listings:
    """Return `listings`, one state each, with the prices and closings that trades gave them."""
    if outcomes is None or not len(outcomes):
        return listings
    indexes = KeyMap.from_arrays(outcomes.key, np.arange(len(outcomes))).get(listings.key)
    has_outcome = indexes >= 0
    price = np.fmax(listings.price, np.where(has_outcome, outcomes.top_bid[indexes], np.nan))
    sold_at = np.where(has_outcome, outcomes.sold_at[indexes], np.inf)
    return replace(listings, price=price, closed_at=np.minimum(listings.closed_at, sold_at))
