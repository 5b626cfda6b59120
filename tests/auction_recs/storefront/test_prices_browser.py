"""The seller's page, the bargains shelf and a listing's expected price, in Chromium."""

import time

import pytest
from playwright.sync_api import expect

from recommender.core.structures.arrays import DAY, HOUR
from recommender.models import Site
from recommender.services.live import live
from tests.support.accessibility import activate_by_keyboard, check_page_at_all_widths, tab_to
from tests.support.sales import generate_sales

TITLE = "leica rangefinder camera"  # which sells for 900, on average


def read_estimate(page):
    return float(page.locator("#estimate").inner_text().removeprefix("£").replace(",", ""))


def test_a_seller_and_a_buyer_see_expected_prices(empty_site_api, train, live_server, page):
    now = time.time()
    lot = {"title": TITLE, "category_id": "cameras", "format": "english", "start_price": 1}
    lot |= {"listed_at": now - DAY, "attributes": {"hours": 500.5}}
    empty_site_api.post_rows("categories", {"category_id": "cameras", "name": "Cameras"})
    empty_site_api.post_rows(
        "items",
        *generate_sales(400, now),
        lot | {"item_id": "bargain", "ends_at": now + HOUR, "price": 200},
        lot | {"item_id": "fresh", "ends_at": now + 7 * DAY},
    )
    Site.objects.update_or_create(defaults={"is_demo": True})
    train("tfidf")
    with live() as replica:
        replica.catch_up()
    page.set_default_timeout(90_000)

    assert page.goto(f"{live_server.url}/sell?title=walnut+harpsichord").ok
    expect(page.locator("#price-guide")).to_contain_text("Nothing with a title like this has sold")
    activate_by_keyboard(page, page.get_by_role("link", name="Sell"))
    tab_to(page, page.get_by_label("Title"))
    page.keyboard.type(TITLE)
    activate_by_keyboard(page, page.get_by_role("button", name="Estimate"))
    activate_by_keyboard(page, page.locator(".branches").get_by_role("link", name="Cameras"))
    assert read_estimate(page) == pytest.approx(900, rel=0.3)
    expect(page.locator("#price-guide li a")).to_have_text([TITLE] * 5)
    check_page_at_all_widths(page)
    sold_price = page.locator("#price-guide li b").first.inner_text()
    activate_by_keyboard(page, page.locator("#price-guide li a").first)
    expect(page.locator(".figures dd")).to_have_text([sold_price, "Sold"])

    page.goto(f"{live_server.url}/listing?id=fresh")
    assert read_estimate(page) == pytest.approx(900, rel=0.15)
    check_page_at_all_widths(page)
    page.goto(live_server.url)
    expect(page.locator("#bargains .card")).to_contain_text("£200.00")
    check_page_at_all_widths(page)
