"""The names that other systems give to columns, event types and listing formats."""

import re
from collections.abc import Sequence

from recommender.files.errors import quote_value

_LISTING_ID = "product_id listing_id lot_id auction_id offer_id article_id sku"
_CURRENCY = "currency_code price_currency"
_CATEGORY_ID = "item_category item_category_id product_category_id"

# Table -> field -> column names. Those after "|" are generic, and yield to those before it.
COLUMN_SYNONYMS = {
    "categories": {
        "category_id": f"{_CATEGORY_ID} | id",
        "parent_id": "parent_category_id | parent",
        "name": "category_name | title label",
    },
    "items": {
        "item_id": f"{_LISTING_ID} id",
        "title": "item_title item_name product_title product_name listing_title | name",
        "description": "item_description product_description listing_description long_description "
        "description_html body_html | short_description desc body",
        "category_id": f"{_CATEGORY_ID} product_type | category google_product_category",
        "listed_at": "start_time start_date starts_at published_at | created_at",
        "ends_at": "end_time end_date end_at expires_at expiration_date expiry_date",
        "closed_at": "sold_at",
        "price": "current_price | current_bid",
        "start_price": "starting_price starting_bid opening_bid",
        "quantity": "qty stock stock_quantity quantity_available",
        "seller_id": "vendor_id merchant_id shop_id external_seller_id | seller",
        "format": "listing_format listing_type",
        "buy_now_price": "buy_it_now_price",
        "sold_price": "final_price closing_price hammer_price",
        "condition": "item_condition",
        "location": "item_location",
        "latitude": "lat",
        "longitude": "lon lng",
        "url": "item_url product_url listing_url permalink | link",
        "image_url": "image_link picture_url photo_url | thumbnail_url",
        "embedding": "image_embedding photo_embedding",
        "updated_at": "modified_at last_modified last_updated",
        "currency": _CURRENCY,
    },
    "events": {
        "user_id": "customer_id buyer_id | visitor_id user",
        "timestamp": "event_time event_timestamp occurred_at | created_at datetime time date ts",
        "type": "event_type event_name event action action_type interaction_type behavior_type",
        "session_id": "user_session | session",
        "item_id": _LISTING_ID,
        "category_id": f"{_CATEGORY_ID} | category",
        "query": "search_query search_term",
        "amount": "bid_amount",
        "currency": _CURRENCY,
    },
    "users": {"user_id": "customer_id buyer_id | visitor_id user id"},
    "judgments": {"query": "search_query search_term", "item_id": _LISTING_ID},
}
# remove_from_cart has no equivalent, and must not be listed.
_CHOICE_SYNONYMS = {
    "view": "click clicked viewed view_item item_view select_item product_view view_product "
    "product_viewed product_clicked detail_page_view view_content listing_view",
    "category_view": "view_category category_page_view",
    "search": "searched view_search_results products_searched",
    "watch": "watched watchlist add_to_watchlist favorite favourite favorited favourited fav like "
    "liked save saved bookmark wishlist add_to_wishlist product_added_to_wishlist",
    "cart": "add_to_cart added_to_cart add_cart cart_add add_to_basket add_to_bag basket "
    "product_added",
    "contact": "contact_seller message message_seller inquiry enquiry ask_question",
    "dismiss": "dismissed not_interested dislike disliked hide",
    "unwatch": "unwatched unfavorite unfavourite unlike unsave remove_from_watchlist "
    "remove_from_wishlist product_removed_from_wishlist",
    "bid": "place_bid bid_placed",
    "purchase": "purchased buy bought order ordered transaction order_completed purchase_complete",
    "english": "auction english_auction",
    "reserve": "reserve_auction",
    "fixed_price": "fixed buy_now buy_it_now bin fixed_price_item",
    "dutch": "dutch_auction",
}


def normalize_name(name: str) -> str:
    """Return the form in which `Item ID`, `itemId` and `item_id` are equal."""
    return re.sub(r"[\W_]", "", name.casefold())


_CHOICE_BY_NAME = {
    normalize_name(name): choice
    for choice, synonyms in _CHOICE_SYNONYMS.items()
    for name in (choice, *synonyms.split())
}


def parse_choice(choices: Sequence[str], text: str) -> str:
    """Return the member of `choices` that `text` names, or raise ValueError."""
    name = normalize_name(text)
    choice = _CHOICE_BY_NAME.get(name, name)
    if choice not in choices:
        raise ValueError(f"{quote_value(text)} is not one of {', '.join(choices)}")
    return choice
