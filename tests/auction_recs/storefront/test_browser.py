"""The storefront in Chromium, on a real server. The tests share one database."""

import time
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from django.core.management import call_command
from django.db import connection
from playwright.sync_api import expect

from recommender.core.data.dataset import EventType
from recommender.models import Event, Impression, Site
from recommender.services.privacy.users import merge_users
from tests.support.accessibility import (
    PHONE_WIDTH,
    WIDTHS,
    activate_by_keyboard,
    assert_accessible,
    assert_readable,
    check_page_at_all_widths,
    tab_to,
)
from tests.support.api import ApiClient, seed_catalogue
from tests.support.processes import run_web_server
from tests.support.toy_catalog import SEED, TOYS
from tests.support.waiting import wait_until

HOSTILE = '<img src=x onerror="window.hit=1"><script>window.hit=1</script> zebra {{ 7 }} {0}'
LONG_TITLE = "Hourglass " + "with a long and winding title " * 8
HOSTILE_ID = '../"><b id=hit>&q=1#?'


@pytest.fixture(scope="module")
def site(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        try:
            seed_catalogue(api := ApiClient())
            Site.objects.update_or_create(defaults={"is_demo": True})
            merge_users("fan3", "buyer-3")
            _add_edge_case_listings(api)
            with run_web_server(workers=1) as url:
                yield url
        finally:
            call_command("flush", interactive=False, verbosity=0)
            connection.close()  # queries made beside Playwright's event loop have their own


def _add_edge_case_listings(api):
    toys = [toy["title"] for toy in (SEED, *TOYS)]
    api.post_rows("categories", {"category_id": HOSTILE_ID, "name": HOSTILE})
    api.post_rows("categories", {"category_id": "nursery", "name": "Nursery"})
    api.post_rows(
        "items",
        *(
            {"item_id": f"toy{n}", "title": title, "category_id": "nursery"}
            for n, title in enumerate(toys)
        ),
        {
            "item_id": HOSTILE_ID,
            "category_id": HOSTILE_ID,
            **dict.fromkeys(("title", "seller_id", "condition", "location"), HOSTILE),
            "attributes": {HOSTILE: HOSTILE},
            "url": "javascript:window.hit=1",
            "image_url": "data:image/svg+xml,<svg onload='window.hit=1'/>",
            "format": "english",
            "price": 1,
        },
        {
            "item_id": "soon",
            "title": LONG_TITLE,
            "description": "Sand. " * 400,
            "ends_at": time.time() + 1800,
        },
    )


@pytest.fixture
def page(page, site):
    """Also fails on a Content Security Policy violation, or a request to another host."""
    expect.set_options(timeout=20_000)
    page.set_default_timeout(90_000)  # the first list loads the index
    violations = []
    page.on("console", lambda m: "Content Security" in m.text and violations.append(m.text))
    page.on("request", lambda r: r.url.startswith(site) or violations.append(r.url))
    yield page
    assert not violations


def open_listing(page, site, item_id, **parameters):
    page.goto(f"{site}/listing?{urlencode({'id': item_id, **parameters})}")


def submit_search(page, terms):
    page.get_by_label("Search live listings").fill(terms)
    page.get_by_role("button", name="Search").click()
    expect(page.locator("h1")).to_contain_text("Results for")


def get_titles(page, selector):
    return page.locator(f"{selector} .card h3").all_inner_texts()


def is_full_list_matching(titles, *terms):
    return len(titles) == 5 and all(word in title.lower() for title in titles for word in terms)


def test_three_clicks_personalize_the_front_page(page, site):
    page.goto(site)
    expect(page.locator(".origin")).to_contain_text("simulated")
    expect(page.locator("#picked_for_you h2")).to_have_text("Worth a look")
    assert not page.locator(".reason", has_text="you viewed").count()
    drums_before = sum("drum" in title for title in get_titles(page, "#picked_for_you"))

    page.get_by_role("link", name="Toys", exact=True).click()
    page.get_by_role("link", name="Drums", exact=True).click()
    for number in (3, 14, 25):
        page.locator(".card h3", has_text=f"model{number}").first.click()
        expect(page.locator("h1")).to_contain_text("toy drum")
        page.go_back()
    page.get_by_role("link", name="Going Twice").click()

    expect(page.locator("h1")).to_have_text("Now this page is yours")
    assert sum("drum" in title for title in get_titles(page, "#picked_for_you")) > drums_before
    expect(page.locator("#picked_for_you .reason", has_text="drum").first).to_be_visible()
    assert len(get_titles(page, "#recently_viewed")) == 3


def test_click_is_attributed_to_its_list_and_shown_after_back_navigation(page, site):
    page.goto(site)
    page.locator(".card a").first.click()
    page.reload()
    link = {name: value for name, (value,) in parse_qs(urlsplit(page.url).query).items()}
    page.go_back()

    expect(page.locator("#recently_viewed .card")).to_have_count(1)
    click = Event.objects.get(request_id=link["request_id"], type=EventType.VIEW)
    impression = wait_until(Impression.objects.filter(request_id=click.request_id).first)
    assert (click.item_id, click.user_id) == (link["id"], impression.user_id)
    assert click.item_id in impression.item_ids


def test_the_tracker_reports_only_cards_that_were_on_screen(page, site):
    page.goto(f"{site}/browse")
    first, last = page.locator(".card").first, page.locator(".card").last
    impressions = Event.objects.filter(
        type=EventType.IMPRESSION, request_id=first.get_attribute("data-ar-request")
    )

    def is_reported(card):
        page.evaluate("auctionRecs.flush()")
        return impressions.filter(item_id=card.get_attribute("data-ar-item")).exists()

    wait_until(lambda: is_reported(first))
    assert not is_reported(last)
    last.scroll_into_view_if_needed()
    wait_until(lambda: is_reported(last))
    assert all(event.user_id.startswith("guest-") for event in impressions)


def test_the_buyer_and_the_recommender_can_be_switched(page, site):
    page.goto(site)
    page.get_by_role("link", name="Switch").click()
    page.get_by_role("button", name="Shop as buyer-3").click()
    expect(page.locator("#recently_viewed .card").first).to_contain_text("brass lamp")

    page.get_by_role("link", name="Lamps", exact=True).click()
    page.get_by_label("Recommender", exact=True).select_option("lsi")
    expect(page.get_by_role("status")).to_contain_text("lsi is not trained, so tfidf")
    expect(page.locator("h1")).to_have_text("Lamps")

    page.get_by_role("link", name="Switch").click()
    page.get_by_role("button", name="Start afresh").click()
    expect(page.locator("#picked_for_you h2")).to_have_text("Worth a look")


def test_a_bidder_leads_and_is_outbid(page, site):
    def place_bid(amount):
        open_listing(page, site, "lamps-21")
        page.get_by_label("Your bid").fill(amount)
        page.get_by_role("button", name="Place bid").click()
        expect(page.locator("#price")).to_have_text(f"£{amount}")
        expect(page.locator(".standing")).to_have_text(
            f"Leading Your bid of £{amount} is the highest."
        )

    place_bid("35.00")
    persistent_cookies = [cookie for cookie in page.context.cookies() if cookie["expires"] > 0]
    page.context.clear_cookies()
    place_bid("36.50")
    page.context.add_cookies(persistent_cookies)  # the first bidder reopens the browser
    page.reload()

    expect(page.locator(".standing")).to_have_text("Outbid Your bid of £35.00 has been beaten.")
    page.get_by_role("link", name="My activity").click()
    expect(page.locator("#outbid li")).to_contain_text("£36.50")


def test_purchased_listing_ends_and_leaves_search(page, site):
    open_listing(page, site, "lamps-28")
    page.get_by_role("button", name="Watch").click()
    expect(page.get_by_role("button", name="Stop watching")).to_be_visible()
    page.get_by_role("button", name="Buy now for £38.00").click()
    expect(page.locator(".deal")).to_contain_text("Sold")

    submit_search(page, "brass lamp model28")
    assert "brass lamp farm model28" not in get_titles(page, "#results")
    page.get_by_role("link", name="My activity").click()
    expect(page.locator("#won li")).to_contain_text("model28")


def test_nuq_depends_on_the_search_and_sir_does_not(page, site):
    page.goto(site)
    submit_search(page, "baby piano")
    page.goto(f"{page.url}&category=nursery")
    page.locator(".card h3", has_text=SEED["title"]).click()
    expect(page.locator("#nuq .card")).to_have_count(5)
    sir_titles = get_titles(page, "#sir")
    assert is_full_list_matching(get_titles(page, "#nuq"), "baby", "piano")
    assert not is_full_list_matching(sir_titles, "baby", "piano")
    sir, nuq = (page.locator(name).bounding_box() for name in ("#sir", "#nuq"))
    assert (sir["y"], sir["x"] < nuq["x"]) == (nuq["y"], True)

    page.get_by_label("The search that led here").fill("animal farm")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#nuq .method")).to_contain_text("animal farm")
    assert is_full_list_matching(get_titles(page, "#nuq"), "animal", "farm")
    assert get_titles(page, "#sir") == sir_titles


def test_untrusted_text_is_escaped(page, site):
    def assert_escaped():
        expect(page.locator("main")).to_contain_text(HOSTILE)
        assert not page.locator("body script, img, #hit, [href^=javascript]").count()
        assert page.evaluate("window.hit") is None

    page.goto(site)
    submit_search(page, HOSTILE)
    assert_escaped()
    page.locator(".card h3", has_text="zebra").click()
    page.get_by_role("button", name="Place bid").click()
    expect(page.locator("#price")).to_have_text("£1.25")
    assert_escaped()
    page.locator(".breadcrumbs a").last.click()
    assert_escaped()
    for path in ("/", "/activity"):
        page.goto(site + path)
        assert_escaped()
    page.goto(f"{site}/buyers")
    page.get_by_label("User id").fill("buyer-3")
    page.get_by_role("button", name="Go").click()
    assert_escaped()


def test_countdown_reaches_ended(page, site):
    page.clock.install()
    open_listing(page, site, "soon")
    expect(page.locator(".deal time")).to_contain_text("m ")
    page.clock.fast_forward("31:00")
    expect(page.locator(".deal time")).to_have_text("Ended")


@pytest.mark.parametrize("width", WIDTHS)
def test_search_and_bid_by_keyboard(page, site, width):
    page.set_viewport_size({"width": width, "height": 740})
    page.goto(f"{site}/activity")
    tab_to(page, page.get_by_label("Search live listings"))
    page.keyboard.type("toy dr")
    expect(page.get_by_role("option", name="toy drum", exact=True)).to_be_visible()
    page.keyboard.press("ArrowDown")
    suggestion = page.locator("#suggestions [aria-selected=true]").inner_text()
    assert_accessible(page, ".search")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(f"Results for “{suggestion}”")

    page.goto(f"{site}/browse?q=toy+durm")
    activate_by_keyboard(page, page.locator("#correction").get_by_role("link", name="toy drum"))
    if width == PHONE_WIDTH:
        tab_to(page, page.get_by_text("Narrow the results"))
        page.keyboard.press("Enter")
    activate_by_keyboard(page, page.get_by_role("link", name="red 10"))
    tab_to(page, page.get_by_label("Sort by"))
    for _ in range(4):  # none of which submits the form
        page.keyboard.press("ArrowDown")
    activate_by_keyboard(page, page.get_by_role("button", name="Apply"))
    assert get_titles(page, "#results") == [f"toy drum baby model{n}" for n in range(27, -1, -3)]

    tab_to(page, page.get_by_role("button", name="Not interested in toy drum baby model24"))
    page.keyboard.press("Enter")
    expect(page.get_by_text("will not show this listing again")).to_be_focused()
    page.reload()
    assert "toy drum baby model24" not in get_titles(page, "#results")

    activate_by_keyboard(page, page.locator("#results .card a").first)
    activate_by_keyboard(page, page.get_by_role("button", name="Place bid"))
    activate_by_keyboard(page, page.get_by_role("button", name="Watch"))
    activate_by_keyboard(page, page.get_by_role("link", name="My activity"))
    expect(page.locator("#leading li")).to_contain_text("model27")
    expect(page.locator("#dismissed li")).to_contain_text("model24")
    assert_readable(page)
    assert_accessible(page)
    activate_by_keyboard(page, page.get_by_role("button", name="Stop watching"))
    expect(page.locator("#watching")).to_have_count(0)


def test_every_page_is_readable_and_accessible(page, site):
    hostile = urlencode({"id": HOSTILE_ID, "q": "w" * 200})
    for path in (
        f"listing?{hostile}",
        "listing?id=soon",
        "listing?id=absent",
        "browse?category=toys&max_price=12",
        "browse?q=toy&location=Oulu&max_price=13",
        "buyers",
        "",
    ):
        page.goto(f"{site}/{path}")
        check_page_at_all_widths(page)
    expect(page.locator("#recently_viewed")).to_contain_text(LONG_TITLE)
