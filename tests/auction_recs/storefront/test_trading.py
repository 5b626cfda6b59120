import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from secrets import token_hex

import pytest
from django.db import connection
from django.utils import timezone

from auction_recs.storefront.trading import BuyerOrder, OrderRejectedError, place_order
from recommender.models import Event, Listing

AUCTION, FIXED = "pianos-1", "pianos-2"  # at 11 and 12


def submit_order(kind, item_id, amount=None, user="bea", event_id=None):
    place_order(BuyerOrder(user, item_id, kind, event_id or token_hex(8), amount=amount), "£")
    return Listing.objects.get(pk=item_id)


def test_invalid_orders_are_rejected_and_change_nothing(demo_site):
    demo_site.post_rows("items", {"item_id": "pianos-3", "closed_at": time.time() - 1})
    event_count = Event.objects.count()
    for arguments, expected_error in [
        (("bid", AUCTION, 11.49), "lowest bid is now £11.50"),
        (("bid", AUCTION), "lowest bid"),
        (("bid", AUCTION, 1150), "highest allowed bid is £115.00"),
        (("bid", AUCTION, 20, "seller1"), "your own"),
        (("bid", FIXED, 20), "not an auction"),
        (("bid", "pianos-3", 20), "not for sale: closed"),
        (("purchase", FIXED, 11), "price is now £12.00"),
        (("purchase", AUCTION), "cannot be bought"),
    ]:
        with pytest.raises(OrderRejectedError, match=expected_error):
            submit_order(*arguments)
    assert (Event.objects.count(), Listing.objects.get(pk=AUCTION).price) == (event_count, 11)


def test_only_a_late_bid_extends_the_auction(demo_site):
    end = Listing.objects.get(pk=AUCTION).ends_at
    assert submit_order("bid", AUCTION, 11.5).ends_at == end

    demo_site.post_rows("items", {"item_id": AUCTION, "ends_at": time.time() + 60})
    before = timezone.now()
    assert submit_order("bid", AUCTION, 12).ends_at >= before + timedelta(minutes=2)


def test_buy_now_lasts_until_bids_reach_it(demo_site):
    demo_site.post_rows(
        "items", *({"item_id": i, "buy_now_price": 30} for i in (AUCTION, "pianos-3"))
    )
    sold = submit_order("purchase", "pianos-3")
    assert (sold.price, bool(sold.closed_at)) == (30, True)

    submit_order("bid", AUCTION, 30)
    with pytest.raises(OrderRejectedError, match="cannot be bought"):
        submit_order("purchase", AUCTION)


def test_a_form_sent_twice_buys_one_unit(demo_site):
    demo_site.post_rows("items", {"item_id": FIXED, "quantity": 5})
    submit_order("purchase", FIXED, event_id="form")
    listing = submit_order("purchase", FIXED, event_id="form")
    assert (listing.quantity, listing.closed_at) == (4, None)


def test_a_form_sent_again_with_a_new_amount_is_a_new_bid(demo_site):
    for amount in (20, 20, 25):
        listing = submit_order("bid", AUCTION, amount, event_id="form")
    amounts = Event.objects.filter(user_id="bea").values_list("amount", flat=True)
    assert (listing.price, sorted(amounts)) == (25, [20, 25])


def test_concurrent_purchases_do_not_exceed_the_quantity(demo_site):
    def try_purchase(user):
        try:
            return bool(submit_order("purchase", FIXED, user=user))
        except OrderRejectedError:
            return False
        finally:
            connection.close()

    demo_site.post_rows("items", {"item_id": FIXED, "quantity": 2})
    with ThreadPoolExecutor(5) as pool:
        assert sum(pool.map(try_purchase, "vwxyz")) == 2


def test_rejection_is_shown_on_the_listing_page(demo_site, client):
    form = {"id": AUCTION, "kind": "bid", "amount": "3", "event_id": "form"}
    assert "The lowest bid is now £11.50" in client.post("/order", form, follow=True).text
    for amount, expected_text in [
        ("9" * 30, "The highest allowed bid is £115.00"),
        ("1e999", "The highest allowed bid is £115.00"),
        ("12.345", "at most two decimal places"),
        ("nan", "must be a number"),
    ]:
        response = client.post("/order", form | {"amount": amount}, follow=True)
        assert (expected_text in response.text, "Place bid" in response.text) == (True, True)
    assert client.post("/order", form | {"id": "absent"}).status_code == 404


def test_a_seller_is_offered_no_order_on_their_own_listing(demo_site, client):
    demo_site.post_rows("items", {"item_id": AUCTION, "seller_id": "seller-7"})
    client.post("/choose", {"user_id": " Seller-7"})
    page = client.get(f"/listing?id={AUCTION}").text
    assert "This listing is your own" in page
    assert "Place bid" not in page
