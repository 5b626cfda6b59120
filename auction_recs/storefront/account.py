"""The activity page, and the views that switch the user and the recommender."""

from collections.abc import Callable

from django.core.paginator import Paginator
from django.http import HttpResponse

from auction_recs.storefront.cards import build_card
from auction_recs.storefront.context import (
    ShopperPreferences,
    StorefrontContext,
    storefront_action,
    storefront_page,
)
from auction_recs.storefront.forms import PreferencesForm, validate_form
from auction_recs.storefront.lots import BidStatus, Lot, load_lots
from auction_recs.storefront.sample_buyers import list_sample_buyers
from auction_recs.templatetags.storefront import build_storefront_url
from evaluation.simulator.size import DEMO

_TIMELINE_LENGTH = 50
_SECTION_PAGE_SIZE = 50
# By name, which is also the parameter for its page number: the title, and which lots it has.
_SECTIONS: dict[str, tuple[str, Callable[[Lot], bool]]] = {
    "outbid": ("Outbid", lambda lot: lot.status == BidStatus.OUTBID),
    "leading": ("Leading", lambda lot: lot.status == BidStatus.LEADING),
    "won": ("Won or bought", lambda lot: lot.status == BidStatus.WON),
    "lost": ("Lost", lambda lot: lot.status == BidStatus.LOST),
    "unsold": ("Ended without a sale", lambda lot: lot.status == BidStatus.UNSOLD),
    "watching": ("Watching", lambda lot: lot.is_watched),
    "dismissed": ("Not interested", lambda lot: lot.is_dismissed),
}


@storefront_page
def show_activity(shop: StorefrontContext) -> HttpResponse:
    lots = [lot for lot in load_lots(shop.user_id) if not shop.is_blocked(lot.listing)]
    sections = []
    for name, (title, is_included) in _SECTIONS.items():
        if section_lots := list(filter(is_included, lots)):
            page = Paginator(section_lots, _SECTION_PAGE_SIZE).get_page(shop.request.GET.get(name))
            rows = [(lot, build_card(shop, lot.listing)) for lot in page]
            sections.append((name, title, page, rows))
    events = shop.history[:_TIMELINE_LENGTH]
    listings = shop.load_visible_listings(events)
    cards = {item_id: build_card(shop, listing) for item_id, listing in listings.items()}
    timeline = [
        (event, cards.get(event.item_id or ""), shop.category_menu.get_path(event.category_id)[-1:])
        for event in events
    ]
    return shop.render_page("activity", sections=sections, timeline=timeline)


@storefront_page
def show_buyers(shop: StorefrontContext) -> HttpResponse:
    return shop.render_page("buyers", buyers=list_sample_buyers(shop))


@storefront_action
def update_preferences(shop: StorefrontContext) -> HttpResponse:
    """Change only the cookie, so this is also allowed in the read-only preview."""
    data = validate_form(PreferencesForm, shop.request.POST)
    if shop.is_demo:
        data["user_id"] = data["user_id"].lower()
    if data["user_id"] and not shop.can_impersonate(data["user_id"]):
        error = f"The demo's users are buyer-N and seller-N, where N is from 1 to {DEMO.users}."
        return shop.render_page("buyers", 400, buyers=list_sample_buyers(shop), error=error)
    if data["afresh"]:
        shop.preferences = ShopperPreferences(recommender=shop.recommender)
    for name in {"user_id", "recommender"}.intersection(shop.request.POST):
        setattr(shop.preferences, name, data[name])
    return shop.redirect_back(build_storefront_url("front"))
