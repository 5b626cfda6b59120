"""Expected prices: of a listing, and of a title that a seller types."""

from dataclasses import dataclass

from django.http import HttpResponse

from auction_recs.storefront.cards import ListingCard, build_card
from auction_recs.storefront.context import StorefrontContext, storefront_page
from auction_recs.storefront.forms import DraftForm, validate_form
from recommender.services.prices import DraftListing, PriceEstimate, estimate_draft_price


@dataclass(frozen=True)
class PriceGuide:
    result: PriceEstimate
    comparable_cards: list[ListingCard]


def build_price_guide(shop: StorefrontContext, result: PriceEstimate) -> PriceGuide:
    return PriceGuide(result, [build_card(shop, sale) for sale in result.comparables])


@storefront_page
def show_seller_page(shop: StorefrontContext) -> HttpResponse:
    """The categories of the comparable sales are offered, to narrow the estimate."""
    data = validate_form(DraftForm, shop.request.GET)
    if not data["title"]:
        return shop.render_page("sell", draft=None)
    draft = DraftListing(data["title"], category_id=data["category"], condition=data["condition"])
    result = estimate_draft_price(draft)
    category_ids = dict.fromkeys([draft.category_id, *(x.category_id for x in result.comparables)])
    return shop.render_page(
        "sell",
        draft=draft,
        guide=build_price_guide(shop, result),
        categories=[path[-1] for path in map(shop.category_menu.get_path, category_ids) if path],
    )
