"""The demo's auction rules. Its writes go through the same services as the API's."""

from dataclasses import dataclass
from datetime import timedelta
from hashlib import sha256
from secrets import token_hex

from django.utils import timezone

from auction_recs.storefront.lots import Lot, load_lot
from auction_recs.templatetags.storefront import format_money
from recommender.models import Event, Listing
from recommender.services.db.sql import CATALOGUE_LOCK, lock_transaction
from recommender.services.ingestion.json_ingest import IngestResult, ingest_events, ingest_items
from recommender.services.lists import UnknownListingError

AUCTION_FORMATS = (Listing.Format.ENGLISH, Listing.Format.RESERVE, Listing.Format.DUTCH)
SOFT_CLOSE_EXTENSION = timedelta(minutes=2)
# Pairs of a minimum price and the bid increment from that price upwards.
_BID_INCREMENTS = ((1000, 25.0), (250, 5.0), (100, 2.0), (25, 1.0), (5, 0.5), (0, 0.25))
_MAX_BID_FACTOR = 10  # times the minimum bid
_MAX_BID_FLOOR = 100
_ROUNDING_ERROR = 0.006  # of a price that is shown with two decimal places


class OrderRejectedError(Exception):
    """The message is shown to the buyer."""


@dataclass(frozen=True)
class PurchaseOptions:
    """The prices at which a listing can be bid on or bought now. None means unavailable."""

    min_bid: float | None = None
    max_bid: float | None = None  # catches typing errors
    buy_price: float | None = None


@dataclass(frozen=True)
class BuyerOrder:
    user_id: str
    item_id: str
    kind: str  # watch, unwatch, dismiss, bid or purchase
    form_token: str  # generated with the form
    request_id: str = ""
    amount: float | None = None  # a bid, or the price that the buyer was shown

    def build_event_id(self) -> str:
        """A trade that is resubmitted unchanged keeps its id, and so is applied once.

        The other kinds set a state, and may be repeated from one form after they were undone.
        """
        if self.kind not in {"bid", "purchase"}:
            return token_hex(16)
        identity = (self.form_token, self.user_id, self.item_id, self.kind, self.amount)
        return sha256(repr(identity).encode()).hexdigest()[:32]


def get_purchase_options(listing: Listing) -> PurchaseOptions:
    if listing.get_status() != "live":
        return PurchaseOptions()
    if listing.format not in AUCTION_FORMATS:
        return PurchaseOptions(buy_price=listing.current_price)
    price = listing.current_price or listing.start_price or 0.0
    increment = next(step for min_price, step in _BID_INCREMENTS if price >= min_price)
    min_bid = round(price + increment, 2)
    max_bid = round(max(_MAX_BID_FACTOR * min_bid, _MAX_BID_FLOOR), 2)
    buy_now_price = listing.buy_now_price if (listing.buy_now_price or 0) > price else None
    return PurchaseOptions(min_bid=min_bid, max_bid=max_bid, buy_price=buy_now_price)


def place_order(order: BuyerOrder, currency_sign: str) -> None:
    """Apply `order`, or raise OrderRejectedError. A lock prevents overselling."""
    event_id = order.build_event_id()
    with lock_transaction(CATALOGUE_LOCK):
        if not (listing := Listing.objects.filter(pk=order.item_id).first()):
            raise UnknownListingError(order.item_id)
        lot = load_lot(order.user_id, listing)
        if _is_in_effect(order, lot) or Event.objects.filter(event_id=event_id).exists():
            return
        if order.kind not in {"unwatch", "dismiss"}:
            _check_availability(lot, order.user_id)
        amount = None
        update = None
        if order.kind == "bid":
            amount = order.amount
            update = _build_bid_update(listing, order.amount, currency_sign)
        elif order.kind == "purchase":
            amount = get_purchase_options(listing).buy_price
            update = _build_purchase_update(listing, order.amount, currency_sign)
        event = {
            "user_id": order.user_id,
            "item_id": order.item_id,
            "type": order.kind,
            "event_id": event_id,
            "request_id": order.request_id,
            "amount": amount,
        }
        _raise_if_rejected(ingest_events([event]))
        if update:
            _raise_if_rejected(ingest_items([{"item_id": order.item_id, **update}]))


def _is_in_effect(order: BuyerOrder, lot: Lot) -> bool:
    """Return whether `order` asks for a state that `lot` already has."""
    states = {"watch": lot.is_watched, "unwatch": not lot.is_watched, "dismiss": lot.is_dismissed}
    return states.get(order.kind, False)


def _check_availability(lot: Lot, user_id: str) -> None:
    if lot.end_label:
        raise OrderRejectedError(f"This listing is not for sale: {lot.end_label.lower()}.")
    if lot.listing.seller_id == user_id:
        raise OrderRejectedError("This listing is your own.")


def _build_bid_update(
    listing: Listing, amount: float | None, currency_sign: str
) -> dict[str, object]:
    options = get_purchase_options(listing)
    if options.min_bid is None or options.max_bid is None:
        raise OrderRejectedError("This listing is not an auction.")
    if amount is None or amount < options.min_bid:
        min_bid = format_money(options.min_bid, currency_sign)
        raise OrderRejectedError(f"The lowest bid is now {min_bid}.")
    if amount > options.max_bid:
        max_bid = format_money(options.max_bid, currency_sign)
        raise OrderRejectedError(f"The highest allowed bid is {max_bid}.")
    earliest_end = timezone.now() + SOFT_CLOSE_EXTENSION
    if listing.ends_at and listing.ends_at < earliest_end:
        return {"price": amount, "ends_at": earliest_end.isoformat()}
    return {"price": amount}


def _build_purchase_update(
    listing: Listing, shown_price: float | None, currency_sign: str
) -> dict[str, object]:
    if (price := get_purchase_options(listing).buy_price) is None:
        raise OrderRejectedError("This listing cannot be bought outright.")
    if shown_price is not None and price - shown_price > _ROUNDING_ERROR:
        raise OrderRejectedError(f"The price is now {format_money(price, currency_sign)}.")
    if listing.quantity and listing.quantity > 1:
        return {"quantity": listing.quantity - 1}
    return {"price": price, "closed_at": timezone.now().isoformat()}


def _raise_if_rejected(result: IngestResult) -> None:
    for rejection in result.rejected:
        raise OrderRejectedError(f"The {rejection.field} {rejection.message}.")
