"""The status of the user's bids and purchases: outbid, lost or won."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.request_context import RequestContext
from recommender.core.data.dataset import Events, EventType
from recommender.core.data.liveness import has_ended
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import DAY, Floats, Ints, Mask, Times
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.grouped_sums import create_code_table, find_code_slot
from recommender.core.structures.hashing import combine_hashes

SUBSTITUTE_WINDOW = 14 * DAY  # since the bid; an older lost auction gets no substitute

_ALL_ROWS = slice(None)
_BID = int(EventType.BID)
_PURCHASE = int(EventType.PURCHASE)
_NO_TRADE, _LEADING, _OUTBID, _LOST, _WON = range(5)


class BidStatus(NamedTuple):
    """Event indexes, newest first: each listing's latest purchase, or else its latest bid."""

    outbid: Ints  # the listing is still live
    lost: Ints
    won: Ints  # purchased, whether or not the listing is unique


class _EventColumns(NamedTuple):
    rows: Ints  # newest first
    # Oldest first, so event `i` of `rows` is at index `-1 - i`:
    types: Ints
    times: Times
    amounts: Floats


class _AuctionColumns(NamedTuple):
    # By row:
    is_sold: Mask
    is_unique: Mask
    live_until: Times
    bid_index: Ints
    # By `bid_index`:
    top_amount: Floats
    last_bid_at: Times
    last_unpriced_bid_at: Times


def compute_bid_status(context: RequestContext) -> BidStatus:
    """Classify the bids and purchases in `context.history`, as of `context.now`."""
    history = context.history
    events = _EventColumns(context.event_rows, history.type, history.time, history.amount)
    return _compute_bid_status(events, _get_auction_columns(context.state), float(context.now))


def classify_trades(state: ServingState, trades: Events, now: float) -> BidStatus:
    """Classify the `trades` of any number of users, on indexed listings and sorted by time.

    Unlike those of `compute_bid_status`, the returned indexes are into `trades`.
    """
    # Each pair of a user and a listing is passed as a row of its own.
    pair_keys = combine_hashes(np.ascontiguousarray(trades.user), trades.listing)
    _, first_trades, pairs = np.unique(pair_keys, return_index=True, return_inverse=True)
    auctions = _get_auction_columns(state, state.index.get_rows(trades.listing[first_trades]))
    events = _EventColumns(pairs[::-1].copy(), trades.type, trades.time, trades.amount)
    status = _compute_bid_status(events, auctions, float(now))
    return BidStatus(*(len(trades) - 1 - indexes for indexes in status))


def _get_auction_columns(state: ServingState, rows: Ints | slice = _ALL_ROWS) -> _AuctionColumns:
    counters = state.activity.counters
    bids = state.activity.bids.columns.values
    mutable = state.index.mutable
    return _AuctionColumns(
        is_sold=counters.is_sold[rows],
        is_unique=mutable.is_unique[rows],
        live_until=mutable.live_until[rows],
        bid_index=counters.bid_index[rows],
        top_amount=bids.top_amount,
        last_bid_at=bids.last_bid_at,
        last_unpriced_bid_at=bids.last_unpriced_bid_at,
    )


@kernel
def _compute_bid_status(events: _EventColumns, auctions: _AuctionColumns, now: float) -> BidStatus:
    rows = events.rows
    event_by_row = create_code_table(len(rows))
    statuses = np.full(len(rows), _NO_TRADE)
    for event_type in (_PURCHASE, _BID):
        for event, row in enumerate(rows):
            if row < 0 or events.types[-1 - event] != event_type:
                continue
            slot = find_code_slot(event_by_row, rows, row)
            if event_by_row[slot] < 0:
                event_by_row[slot] = event
                statuses[event] = _WON if event_type == _PURCHASE else _OUTBID
            latest_event = event_by_row[slot]
            if statuses[latest_event] == _OUTBID and _is_leading_bid(
                auctions, row, events.times[-1 - event], events.amounts[-1 - event]
            ):
                statuses[latest_event] = _LEADING
    for event, row in enumerate(rows):
        if statuses[event] == _OUTBID or statuses[event] == _LEADING:
            is_ended = has_ended(auctions.live_until[row], now)
            is_sold_out = auctions.is_sold[row] and (is_ended or auctions.is_unique[row])
            if is_sold_out or (is_ended and statuses[event] == _OUTBID):
                statuses[event] = _LOST
    outbid, lost, won = [np.flatnonzero(statuses == status) for status in (_OUTBID, _LOST, _WON)]
    return BidStatus(outbid, lost, won)


@jit_inline
def _is_leading_bid(auctions: _AuctionColumns, row: int, time: float, amount: float) -> bool:
    """Compare with >= and not ==, because the counters may lag behind the user's history."""
    index = auctions.bid_index[row]
    if np.isnan(amount):
        return bool(time >= auctions.last_bid_at[index])
    is_highest = amount >= auctions.top_amount[index]
    return bool(is_highest and time >= auctions.last_unpriced_bid_at[index])
