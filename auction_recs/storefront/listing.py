"""A listing's page."""

from django.http import HttpResponse

from auction_recs.storefront.cards import ListingCard, build_card, build_cards
from auction_recs.storefront.context import StorefrontContext, storefront_page
from auction_recs.storefront.forms import ListingForm, validate_form
from auction_recs.storefront.lots import load_lot
from auction_recs.storefront.pictures import sanitize_url
from auction_recs.storefront.pricing import build_price_guide
from auction_recs.storefront.trading import AUCTION_FORMATS, get_purchase_options
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.data import names
from recommender.core.data.names import RelatedKind
from recommender.core.index.filters import ItemFilter
from recommender.core.related.explanations import LEARNED_REASON_KINDS
from recommender.services.lists import Item
from recommender.services.matching import alternatives
from recommender.services.prices import estimate_listing_price
from recommender.services.related import find_related

_ALTERNATIVE_COUNT = 5
_RELATED_COUNT = 10
# A shelf's title, and its title when nothing is learned: its listings may then be unrelated.
_RELATED_TITLES = {
    RelatedKind.ALSO_VIEWED: ("People also viewed", "Other listings"),
    RelatedKind.COMPLEMENTS: ("Goes with this", "Also for sale"),
}


@storefront_page
def show_listing(shop: StorefrontContext) -> HttpResponse:
    parameters = validate_form(ListingForm, shop.request.GET)
    listing = shop.load_listing(parameters["id"])
    search_text = parameters["q"]
    shop.record_event("view", item_id=listing.item_id, request_id=parameters["request_id"])
    lot = load_lot(shop.user_id, listing)
    guide = None if lot.end_label else build_price_guide(shop, estimate_listing_price(listing.pk))
    return shop.render_page(
        "listing",
        listing=listing,
        lot=lot,
        guide=guide,
        card=build_card(shop, listing),
        path=shop.category_menu.get_path(listing.category_id),
        marketplace_url=sanitize_url(listing.url),
        description=listing.load_content().description,
        attributes=listing.format_attributes(),
        is_auction=listing.format in AUCTION_FORMATS,
        options=get_purchase_options(listing),
        search_text=search_text,
        request_id=parameters["request_id"],
        **_load_lists(shop, listing.item_id, search_text),
    )


def _load_lists(shop: StorefrontContext, item_id: str, search_text: str) -> dict[str, object]:
    """Load the alternatives (with a search, both SIR's and NUQ's) and the related shelves."""
    queries = [
        shop.build_query("listing", n=_ALTERNATIVE_COUNT, recommender=name)
        for name in (names.ALTERNATIVES if search_text else [""])
    ]
    results = [alternatives(item_id, query, search_text) for query in queries]
    item_id_sets = {frozenset(item.item_id for item in result.items) for result in results}
    items = [item for result in results for item in result.items]
    return {
        "alternatives": [(result, build_cards(shop, result, search_text)) for result in results],
        "has_equal_lists": len(item_id_sets) == 1,
        "is_search_followed": any(item.reason.kind == ReasonKind.FOLLOWS_SEARCH for item in items),
        "related_shelves": _load_related_shelves(shop, item_id, items),
    }


def _load_related_shelves(
    shop: StorefrontContext, item_id: str, shown_items: list[Item]
) -> list[tuple[str, str, list[ListingCard]]]:
    """Return each shelf's name, title and cards. None repeats `shown_items` or another shelf.

    A short learned list is shown without its padding, of which the title would be untrue.
    """
    shelves: list[tuple[str, str, list[ListingCard]]] = []
    for kind, (title, fallback_title) in _RELATED_TITLES.items():
        item_filter = ItemFilter(exclude_items=tuple(item.item_id for item in shown_items))
        query = shop.build_query("listing", n=_RELATED_COUNT, filter=item_filter)
        result = find_related(item_id, kind, query)
        learned_items = [item for item in result.items if item.reason.kind in LEARNED_REASON_KINDS]
        items = learned_items or result.items
        cards = [build_card(shop, item, result.request_id) for item in items]
        shelves.append((kind, title if learned_items else fallback_title, cards))
        shown_items = [*shown_items, *items]
    return shelves
