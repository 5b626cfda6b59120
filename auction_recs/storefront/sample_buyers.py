"""Sample buyers to impersonate: active users with different top categories."""

from collections import Counter
from dataclasses import dataclass

from auction_recs.storefront.cards import ListingCard, build_card
from auction_recs.storefront.context import StorefrontContext
from auction_recs.storefront.history import (
    drop_withdrawn_events,
    find_active_users,
    load_recent_events,
)
from recommender.core.data.dataset import EventType
from recommender.models import Listing

_CANDIDATE_COUNT = 12
_SAMPLE_SIZE = 6
_TOP_CATEGORY_COUNT = 2
_CARD_COUNT = 4


@dataclass(frozen=True)
class BuyerProfile:
    user_id: str
    top_categories: list[str]  # names of root categories
    cards: list[ListingCard]  # one listing from each of the most visited categories
    listing_count: int
    bid_count: int
    purchase_count: int


def list_sample_buyers(shop: StorefrontContext) -> list[BuyerProfile]:
    """Return the most active buyer of each top category first, and then the others."""
    user_ids = find_active_users(_CANDIDATE_COUNT, is_eligible=shop.can_list_user)
    buyers = [_build_profile(shop, user_id) for user_id in user_ids]
    buyers.sort(key=lambda buyer: -buyer.listing_count)
    first_by_category = {tuple(buyer.top_categories[:1]): buyer for buyer in reversed(buyers)}
    buyers.sort(key=lambda buyer: buyer not in first_by_category.values())
    return buyers[:_SAMPLE_SIZE]


def _build_profile(shop: StorefrontContext, user_id: str) -> BuyerProfile:
    events = drop_withdrawn_events(load_recent_events(user_id)).events
    listings = list(shop.load_visible_listings(events).values())
    paths = [shop.category_menu.get_path(listing.category_id) for listing in listings]
    root_counts = Counter(path[0].name for path in paths if path)
    by_category: dict[str, list[Listing]] = {}
    for listing in listings:
        by_category.setdefault(listing.category_id or listing.item_id, []).append(listing)
    largest_groups = sorted(by_category.values(), key=len, reverse=True)[:_CARD_COUNT]
    type_counts = Counter(event.type for event in events)
    return BuyerProfile(
        user_id,
        top_categories=[name for name, _ in root_counts.most_common(_TOP_CATEGORY_COUNT)],
        cards=[build_card(shop, group[0]) for group in largest_groups],
        listing_count=len(listings),
        bid_count=type_counts[EventType.BID],
        purchase_count=type_counts[EventType.PURCHASE],
    )
