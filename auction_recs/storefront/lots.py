"""The state of listings for one user: leading, outbid, won, lost, watched or dismissed.

It is read from the database, because the engine sees only a user's newest events, and its index
drops ended listings.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto
from itertools import chain
from typing import NamedTuple

from auction_recs.storefront.history import HistoryEvent, drop_withdrawn_events, load_actions
from recommender.core.data.dataset import EventType
from recommender.models import Event, Listing

_LABEL_BY_LISTING_STATUS = {
    "live": "",
    "upcoming": "Not open yet",
    "closed": "Closed",
    "ended": "Ended",
    "sold out": "Sold out",
}


class BidStatus(StrEnum):
    OUTBID = auto()
    LEADING = auto()
    WON = auto()  # or bought outright
    LOST = auto()
    UNSOLD = auto()  # the highest bid on a lot that was withdrawn, or may have missed its reserve


class Trade(NamedTuple):
    """A bid or a purchase, by any user."""

    user_id: str
    timestamp: datetime
    type: int
    amount: float | None


@dataclass(frozen=True)
class Lot:
    """A listing, with one user's relation to it."""

    listing: Listing
    end_label: str  # why it is not for sale, such as "Sold"; empty while it is live
    status: BidStatus | None  # None without a bid or a purchase
    own_bid: float | None  # the user's highest
    is_purchased: bool
    is_watched: bool
    is_dismissed: bool

    @property
    def price(self) -> float | None:
        return _get_latest_price(self.listing)


def load_lots(user_id: str) -> list[Lot]:
    """Return every stored listing that `user_id` has acted on, by latest action, newest first."""
    actions = load_actions(user_id)
    item_ids = dict.fromkeys(action.item_id for action in actions)
    listings = Listing.objects.in_bulk(item_ids)
    return _build_lots(user_id, [listings[key] for key in item_ids if key in listings], actions)


def load_lot(user_id: str, listing: Listing) -> Lot:
    return _build_lots(user_id, [listing], load_actions(user_id, listing.key))[0]


def _build_lots(user_id: str, listings: list[Listing], actions: list[HistoryEvent]) -> list[Lot]:
    """`actions` are the user's events on `listings`, newest first."""
    trades_by_key = _load_trades(user_id, listings)
    history = drop_withdrawn_events(actions)
    watched_ids = {event.item_id for event in history.events if event.type == EventType.WATCH}
    lots = []
    for listing in listings:
        all_trades = trades_by_key[listing.key]
        trades = [trade for trade in all_trades if _is_in_current_run(listing, trade)]
        own_trades = [trade for trade in trades if trade.user_id == user_id]
        status = _compute_bid_status(listing, user_id, trades) if own_trades else None
        own_trades = own_trades or [trade for trade in all_trades if trade.user_id == user_id]
        is_purchased = any(trade.type == EventType.PURCHASE for trade in own_trades)
        if own_trades and not status:  # the listing has been relisted since
            status = BidStatus.WON if is_purchased else BidStatus.LOST
        own_bids = (trade.amount for trade in own_trades if trade.type == EventType.BID)
        lot = Lot(
            listing,
            _get_end_label(listing, trades),
            status,
            own_bid=max(filter(None, own_bids), default=None),
            is_purchased=is_purchased,
            is_watched=listing.item_id in watched_ids,
            is_dismissed=listing.key in history.dismissed_keys,
        )
        lots.append(lot)
    return lots


def _load_trades(user_id: str, listings: list[Listing]) -> defaultdict[int, list[Trade]]:
    """Return the trades of `listings` by listing key.

    A stock item may have thousands of purchases. Of other users', only the latest one matters, and
    only once the listing has ended.
    """
    events = Event.objects.exclude_erased().values_list("listing_key", *Trade._fields)
    all_keys = [listing.key for listing in listings]
    ended_keys = [listing.key for listing in listings if listing.get_status() != "live"]
    purchases = events.filter(type=EventType.PURCHASE).order_by("listing_key", "-timestamp")
    rows = chain(
        events.filter(type=EventType.BID, listing_key__in=all_keys),
        purchases.filter(listing_key__in=all_keys, user_id=user_id),
        purchases.filter(listing_key__in=ended_keys).distinct("listing_key"),
    )
    trades_by_key = defaultdict(list)
    for key, *fields in rows:
        trades_by_key[key].append(Trade(*fields))
    return trades_by_key


def _is_in_current_run(listing: Listing, trade: Trade) -> bool:
    """A trade from before a relisting under the same id no longer counts."""
    return not (listing.relisted_at and listing.listed_at and trade.timestamp <= listing.listed_at)


def _get_latest_price(listing: Listing) -> float | None:
    """Return the current price or, once the listing has ended, any `sold_price`."""
    has_final_price = listing.sold_price is not None and listing.get_status() != "live"
    return listing.sold_price if has_final_price else listing.current_price


def _get_end_label(listing: Listing, trades: list[Trade]) -> str:
    status = listing.get_status()
    has_sale = listing.sold_price or any(trade.type == EventType.PURCHASE for trade in trades)
    is_sold = listing.sold_at or (has_sale and (listing.quantity or 1) <= 1)
    return "Sold" if is_sold and status in {"closed", "ended"} else _LABEL_BY_LISTING_STATUS[status]


def _compute_bid_status(listing: Listing, user_id: str, trades: list[Trade]) -> BidStatus:
    """`trades` are those of the listing's current run, and include one by `user_id`."""
    buyer_ids = {trade.user_id for trade in trades if trade.type == EventType.PURCHASE}
    if user_id in buyer_ids:
        return BidStatus.WON
    bids = [trade for trade in trades if trade.type == EventType.BID]
    is_leading = any(_is_leading_bid(listing, bid, bids) for bid in bids if bid.user_id == user_id)
    if listing.get_status() in {"live", "upcoming"}:
        return BidStatus.LEADING if is_leading else BidStatus.OUTBID
    if buyer_ids or listing.sold_at or not is_leading:
        return BidStatus.LOST
    closed_at = listing.effective_closed_at
    ran_to_its_end = listing.ends_at and not (closed_at and closed_at < listing.ends_at)
    is_sold = listing.sold_price or (ran_to_its_end and listing.format == Listing.Format.ENGLISH)
    return BidStatus.WON if is_sold else BidStatus.UNSOLD


def _is_leading_bid(listing: Listing, bid: Trade, bids: list[Trade]) -> bool:
    """Return whether `bid` reaches the price, and no other user's bid beats it."""
    if bid.amount is not None and bid.amount < (_get_latest_price(listing) or 0):
        return False
    return not any(_is_beaten_by(bid, other) for other in bids if other.user_id != bid.user_id)


def _is_beaten_by(bid: Trade, other: Trade) -> bool:
    """Of equal amounts the earlier bid wins, and where an amount is missing, the later one."""
    if bid.amount is None or other.amount is None:
        return other.timestamp > bid.timestamp
    if other.amount == bid.amount:
        return other.timestamp < bid.timestamp
    return other.amount > bid.amount
