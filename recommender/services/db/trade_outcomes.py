"""Applies stored bids and purchases to listings, by the rules of `core.data.trade_outcomes`.

A result outlives its event, so that erasing the buyer does not put a sold lot back on sale.
"""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections.abc import Sequence
from itertools import batched

import numpy as np
from django.db import transaction

from recommender.core.data.dataset import (
    AUCTION_FORMATS,
    BIDDABLE_FORMATS,
    EventType,
    TradeOutcomes,
)
from recommender.services.db.listing_sql import WHERE_KEY_IN
from recommender.services.db.sql import CATALOGUE_LOCK, Cursor, lock_transaction, open_cursor


def _build_trade_query(aggregate: str, event_type: EventType, window_column: str) -> str:
    return f"""SELECT {aggregate} FROM recommender_event WHERE listing_key = listing.key
        AND type = {event_type.value} AND timestamp >= {_build_window_start(window_column)}"""


def _build_window_start(column: str) -> str:
    """Return the later of `column` and the start of the current run.

    A default listed_at is only the time of arrival, which a trade may precede. A trade at the
    listed_at of a relisting belongs to the earlier run.
    """
    run_start = """CASE WHEN has_default_listed_at THEN NULL
        WHEN relisted_at IS NULL THEN listed_at ELSE listed_at + interval '1 microsecond' END"""
    return f"greatest({column}, {run_start}, '-infinity')"


_AUCTIONS = tuple(member.name.lower() for member in AUCTION_FORMATS)
_BIDDABLE = tuple(member.name.lower() for member in BIDDABLE_FORMATS)
# Whether the row aliased `listing` has a bid in its current run, even one from before bids_from.
HAS_BID = f"""coalesce(format, 'unknown') IN {_BIDDABLE} AND (
    top_bid IS NOT NULL OR EXISTS ({_build_trade_query("1", EventType.BID, "NULL")}))"""
# A result that changes nothing stays NULL, which avoids updating most rows. A purchase from a
# clock that is ahead closes the lot now.
_REFRESH = f"""
UPDATE recommender_listing stale
SET top_bid = fresh.top_bid, sold_at = fresh.sold_at
FROM (
    SELECT key, old_top_bid, old_sold_at,
        CASE WHEN (top_bid <= price) IS NOT TRUE THEN top_bid END AS top_bid,
        CASE WHEN (sold_at >= least(ends_at, closed_at)) IS NOT TRUE THEN sold_at END AS sold_at
    FROM (
        SELECT key, price, ends_at, closed_at, top_bid AS old_top_bid, sold_at AS old_sold_at,
            CASE WHEN coalesce(format, 'unknown') IN {_BIDDABLE} THEN greatest(
                top_bid, ({_build_trade_query("max(amount)", EventType.BID, "bids_from")})
            ) END AS top_bid,
            CASE WHEN format IN {_AUCTIONS} OR quantity = 1 THEN least(
                CASE WHEN sold_at >= {_build_window_start("sales_from")} THEN sold_at END,
                (SELECT least(purchased_at, clock_timestamp()) FROM (
                    {_build_trade_query("min(timestamp)", EventType.PURCHASE, "sales_from")}
                ) earliest(purchased_at) WHERE purchased_at IS NOT NULL)
            ) END AS sold_at
        FROM recommender_listing listing
        {WHERE_KEY_IN} OFFSET 0) traded
    OFFSET 0) fresh
WHERE (fresh.top_bid, fresh.sold_at) IS DISTINCT FROM (old_top_bid, old_sold_at)
    AND stale.key = fresh.key"""
_LOCK_ROWS = f"SELECT key FROM recommender_listing {WHERE_KEY_IN} FOR UPDATE"
_BATCH_SIZE = 500
_OUTCOMES = """
SELECT string_agg(int8send(key) || float8send(coalesce(top_bid, 'NaN'))
    || float8send(coalesce(date_part('epoch', sold_at), 'Infinity')), '')
FROM recommender_listing WHERE top_bid IS NOT NULL OR sold_at IS NOT NULL"""
_OUTCOME = np.dtype([("key", ">i8"), ("top_bid", ">f8"), ("sold_at", ">f8")])


def apply_trades(keys: Sequence[int]) -> None:
    """Refresh the listings with `keys`, whose new bids and purchases are committed.

    A row lock suffices for most. A listing that is absent or locked may be in the middle of being
    written by a transaction that missed the trade, so it waits for CATALOGUE_LOCK.
    """
    for batch in batched(keys, _BATCH_SIZE, strict=False):
        with transaction.atomic(), open_cursor() as cursor:
            rows = cursor.execute(f"{_LOCK_ROWS} SKIP LOCKED", [list(batch)])
            locked_keys = [key for (key,) in rows]
            refresh_trade_outcomes(cursor, locked_keys)
        if skipped_keys := list(set(batch).difference(locked_keys)):
            with lock_transaction(CATALOGUE_LOCK) as cursor:
                rows = cursor.execute(_LOCK_ROWS, [skipped_keys])
                refresh_trade_outcomes(cursor, [key for (key,) in rows])


def refresh_trade_outcomes(cursor: Cursor, keys: Sequence[int]) -> None:
    """Update top_bid and sold_at of the listings with `keys`. The caller has locked their rows.

    Call it after committing trades and after writing listings: whichever is later sees both.
    """
    if keys:
        # The planner would take milliseconds to compile what runs in microseconds.
        cursor.execute("SET LOCAL jit = off")
        cursor.execute(_REFRESH, [list(keys)])


def load_trade_outcomes(cursor: Cursor) -> TradeOutcomes:
    packed = cursor.execute(_OUTCOMES, binary=True).fetchall()[0][0]
    rows = np.frombuffer(packed or b"", _OUTCOME)
    return TradeOutcomes(
        key=rows["key"].astype(np.int64),
        top_bid=rows["top_bid"].astype(np.float64),
        sold_at=rows["sold_at"].astype(np.float64),
    )
