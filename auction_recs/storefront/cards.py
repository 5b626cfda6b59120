"""View models of listings, for the card template."""

import re
from dataclasses import dataclass

from auction_recs.storefront.context import StorefrontContext
from auction_recs.storefront.pictures import Picture, build_picture
from auction_recs.templatetags.storefront import build_storefront_url
from recommender.core.text.tokenizer import tokenize_text
from recommender.models import Listing
from recommender.services.lists import Item, ItemList
from recommender.services.prices import ComparableSale

type CardItem = Item | Listing | ComparableSale

_WORD_PATTERN = re.compile(r"(\w+)")


@dataclass(frozen=True)
class ListingCard:
    item: CardItem  # card.html takes only an Item
    href: str
    picture: Picture
    title: list[tuple[str, bool]]  # (segment, whether it matches the search)
    request_id: str


def build_card(
    shop: StorefrontContext, item: CardItem, request_id: str = "", search_text: str = ""
) -> ListingCard:
    """The card's link carries `request_id`, for attribution, and `search_text`."""
    category_names = [category.name for category in shop.category_menu.get_path(item.category_id)]
    return ListingCard(
        item,
        build_storefront_url("listing", id=item.item_id, q=search_text, request_id=request_id),
        build_picture(item.item_id, item.title, item.image_url, category_names),
        _highlight_title(item.title, search_text),
        request_id,
    )


def build_cards(
    shop: StorefrontContext, result: ItemList, search_text: str = ""
) -> list[ListingCard]:
    return [build_card(shop, item, result.request_id, search_text) for item in result.items]


def _highlight_title(title: str, search_text: str) -> list[tuple[str, bool]]:
    if not (query_tokens := _get_singular_tokens(search_text)):
        return [(title, False)]
    return [
        (segment, bool(query_tokens & _get_singular_tokens(segment)))
        for segment in _WORD_PATTERN.split(title)
    ]


def _get_singular_tokens(text: str) -> set[str]:
    return {word.removesuffix("s") for word in tokenize_text(text)}
