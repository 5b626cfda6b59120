"""The view that takes bids, purchases, watches and dismissals."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse, JsonResponse

from auction_recs.storefront.context import StorefrontContext, storefront_action
from auction_recs.storefront.forms import AmountForm, OrderForm, validate_form
from auction_recs.storefront.trading import BuyerOrder, OrderRejectedError, place_order
from auction_recs.templatetags.storefront import build_storefront_url

_SUCCESS_MESSAGES = {
    "watch": "You are watching this listing.",
    "unwatch": "You are no longer watching this listing.",
    "dismiss": "Your lists will not show this listing again.",
    "bid": "Your bid is in.",
    "purchase": "It is yours. No money changed hands.",
}


@storefront_action
def submit_order(shop: StorefrontContext) -> HttpResponse:
    """Redirect with a message or, for a script that does not accept HTML, return the message."""
    if not shop.is_demo:
        return shop.render_error(
            403, "This preview is read-only", "Only the demo takes bids and purchases."
        )
    data = validate_form(OrderForm, shop.request.POST)
    try:
        place_order(_build_order(shop, data), shop.currency_sign)
        level, message = messages.SUCCESS, _SUCCESS_MESSAGES[data["kind"]]
    except OrderRejectedError as error:
        level, message = messages.ERROR, str(error)
    if not shop.request.accepts("text/html"):
        return JsonResponse({"message": message})
    messages.add_message(shop.request, level, message)
    return shop.redirect_back(build_storefront_url("listing", id=data["id"]))


def _build_order(shop: StorefrontContext, data: dict[str, Any]) -> BuyerOrder:
    listing = shop.load_listing(data["id"])
    amount_form = AmountForm(shop.request.POST)
    if not amount_form.is_valid():
        raise OrderRejectedError("The amount must be a number with at most two decimal places.")
    amount = amount_form.cleaned_data["amount"]
    return BuyerOrder(
        user_id=shop.user_id,
        item_id=listing.item_id,
        kind=data["kind"],
        form_token=data["event_id"],
        request_id=data["request_id"],
        amount=None if amount is None else float(amount),
    )
