"""The staff preview in Chromium: on a real auction log if it is present, or else on toy data."""

from pathlib import Path

import pytest
from django.contrib.auth.models import Permission, User
from playwright.sync_api import expect

from recommender.core.data.dataset import EventType
from recommender.models import Event, Impression, Listing
from recommender.services.ingestion.file_import import ImportOptions, import_paths
from recommender.services.runtime.process import get_runtime
from tests.support.accessibility import (
    WIDTHS,
    activate_by_keyboard,
    assert_accessible,
    assert_readable,
    tab_to,
)
from tests.support.api import seed_catalogue

SUPERRARE = Path(__file__).parents[4] / "shared/data/superrare"


@pytest.fixture
def trader_id(empty_site_api):
    """Load the data, and return a user who has bid."""
    if SUPERRARE.is_dir():
        import_paths([SUPERRARE], ImportOptions(shift_to_now=True))
    else:
        seed_catalogue(empty_site_api)
        bid = {"user_id": "ann", "type": "bid", "item_id": "pianos-1", "event_id": "bid"}
        empty_site_api.post_rows("events", bid)
    return Event.objects.filter(type=EventType.BID).latest("timestamp", "user_id").user_id


def test_staff_preview_a_user_by_keyboard_and_write_nothing(trader_id, live_server, page):
    def check_page():
        expect(page.locator(".origin")).to_contain_text("Read-only preview")
        assert not page.locator("form[action='/order'], script[data-key]").count()
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": 740})
            assert_readable(page)
        assert_accessible(page)

    staff = User.objects.create_user("staff", password="secret", is_staff=True)
    staff.user_permissions.add(Permission.objects.get(codename="view_history"))
    event_count = Event.objects.count()
    page.set_default_timeout(90_000)  # the first list loads the index

    assert page.goto(f"{live_server.url}/buyers").ok
    page.get_by_label("Username").fill("staff")
    page.locator("[name=password]").fill("secret")
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_label("User id"))
    check_page()
    page.keyboard.type(trader_id)
    activate_by_keyboard(page, page.get_by_role("button", name="Go", exact=True))
    expect(page.locator("h1")).to_have_text(f"The front page for {trader_id}")
    check_page()

    activate_by_keyboard(page, page.get_by_role("link", name="My activity"))
    trades = Event.objects.filter(user_id=trader_id, type__in=[EventType.BID, EventType.PURCHASE])
    lot_count = Listing.objects.filter(pk__in=trades.values("item_id")).count()
    counts = page.locator("[aria-label=Sections] a:not([href='#watching']) b").all_inner_texts()
    assert sum(map(int, counts)) == lot_count
    check_page()

    activate_by_keyboard(page, page.locator(".lots a").first)
    expect(page.locator(".standing")).to_be_visible()
    check_page()

    title = page.locator("h1").inner_text()
    tab_to(page, page.get_by_label("Search live listings"))
    page.keyboard.type(title)
    activate_by_keyboard(page, page.get_by_role("button", name="Search"))
    expect(page.locator("#results .card").first).to_be_visible()
    check_page()

    get_runtime().impression_queue.flush()
    assert (Event.objects.count(), Impression.objects.count()) == (event_count, 0)
