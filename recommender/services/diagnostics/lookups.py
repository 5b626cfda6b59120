"""Looks up the listings and categories that the engine's keys refer to."""

from collections.abc import Iterable

from recommender.core.data.dataset import Category
from recommender.core.structures.hashing import hash_id
from recommender.models import Listing

_SUMMARY_FIELDS = (
    "item_id",
    "key",
    "title",
    "category_id",
    "seller_id",
    "price",
    "listed_at",
    "ends_at",
    "closed_at",
    "top_bid",
    "sold_at",
    "missing_since",
    "quantity",
)


def load_listings_by_key(keys: Iterable[int]) -> dict[int, Listing]:
    listings = Listing.objects.filter(key__in=set(keys)).only(*_SUMMARY_FIELDS)
    return {listing.key: listing for listing in listings}


def load_listings_by_id(item_ids: Iterable[str | None]) -> dict[str, Listing]:
    listings = load_listings_by_key(map(hash_id, item_ids)).values()
    return {listing.item_id: listing for listing in listings}


def index_categories_by_key(categories: Iterable[Category]) -> dict[int, Category]:
    return {hash_id(category.category_id): category for category in categories}
