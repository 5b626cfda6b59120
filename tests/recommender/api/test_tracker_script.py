"""tracker.js in Chromium, on pages from a second loopback origin."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from recommender.models import Event
from recommender.services.ingestion.visitors import sign_visitor
from recommender.services.privacy.users import erase_user
from recommender.services.serving.api_keys import create_api_key
from tests.support.waiting import wait_until

PAGE_TEMPLATE = """<!doctype html>
<meta name="referrer" content="no-referrer">
<style>[data-ar-item] {{ height: 100px }}</style>
<script defer src="{url}/static/tracker.js" data-key="{key}" {attributes}></script>
{body}"""
CARDS = """<main data-ar-request="r1">
<div data-ar-item="top"><a href="listing.html">Open</a></div>
<div data-ar-item="hidden" hidden></div>
<div data-ar-item="bottom" style="margin-top: 3000px"></div>
</main>"""


class ShopSite:
    """Static pages that load the tracker from the server at `api_url`."""

    def __init__(self, directory, origin, api_url):
        self.directory = directory
        self.origin = origin
        self.api_url = api_url
        self.key = create_api_key("pages", ["track"], origins=[origin])

    def write_page(self, name, body, attributes=""):
        """Return the page's URL."""
        html = PAGE_TEMPLATE.format(
            url=self.api_url, key=self.key, attributes=attributes, body=body
        )
        (self.directory / name).write_text(html)
        return f"{self.origin}/{name}"


@pytest.fixture
def site(shared_server, tmp_path):
    Event.objects.all().delete()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield ShopSite(tmp_path, f"http://localhost:{server.server_port}", shared_server)
        server.shutdown()


def list_events():
    return [
        (event.get_type_display(), event.item_id or event.query, event.request_id)
        for event in Event.objects.order_by("timestamp")
    ]


def pause_timers(page):
    """From now on, the page's timers run only in `advance_timers`."""
    page.clock.install(time=0)
    page.clock.pause_at(3600)


def advance_timers(page, milliseconds):
    """Let the browser measure the current layout first, which it does once a frame."""
    page.evaluate(
        """() => new Promise(resolve => new IntersectionObserver(resolve).observe(document.body))"""
    )
    page.clock.run_for(milliseconds)


def flush_events(page):
    page.evaluate("auctionRecs.flush()")


def test_cards_are_reported_once_after_a_second_on_screen(site, page):
    pause_timers(page)
    page.goto(site.write_page("index.html", CARDS))
    advance_timers(page, 1000)
    page.evaluate("scrollTo(0, 5000)")
    advance_timers(page, 500)
    page.evaluate("scrollTo(0, 0)")
    advance_timers(page, 1000)
    flush_events(page)
    assert list_events() == [("impression", "top", "r1")]

    added_card = '<section data-ar-request="r2"><div data-ar-item="added"></div></section>'
    page.evaluate("html => document.body.insertAdjacentHTML('afterbegin', html)", added_card)
    advance_timers(page, 1000)
    page.evaluate("document.querySelector('[data-ar-item=added]').dataset.arItem = 'reused'")
    advance_timers(page, 1000)
    flush_events(page)
    assert list_events()[1:] == [("impression", "added", "r2"), ("impression", "reused", "r2")]


def test_click_is_one_view_with_its_request_id(site, page):
    listing_url = site.write_page("listing.html", '<h1 data-ar-view="top">Top</h1>')
    pause_timers(page)
    page.goto(site.write_page("index.html", f'<h1 data-ar-search="piano"></h1>{CARDS}'))
    flush_events(page)
    page.get_by_text("Open").click()
    page.wait_for_url(listing_url)
    flush_events(page)
    wait_until(lambda: Event.objects.count() >= 3)
    assert list_events() == [
        ("search", "piano", None),
        ("impression", "top", "r1"),
        ("view", "top", "r1"),
    ]
    page.reload()
    flush_events(page)
    assert list_events()[3:] == [("view", "top", None)]
    (cookie,) = page.context.cookies()
    expected_user_id = "ar-anon-" + cookie["value"].partition(".")[0]
    assert set(Event.objects.values_list("user_id", flat=True)) == {expected_user_id}


def test_queue_is_sent_when_the_page_unloads(site, page):
    pause_timers(page)
    page.goto(site.write_page("index.html", CARDS, f'data-visitor="{sign_visitor("ann").token}"'))
    advance_timers(page, 1000)
    assert not Event.objects.exists()
    page.goto("about:blank")
    wait_until(Event.objects.exists)
    assert Event.objects.get().user_id == "ann"
    assert list_events() == [("impression", "top", "r1")]
    assert page.context.cookies() == []


def test_lost_response_is_retried_without_a_duplicate(site, page):
    def drop_response(route):
        route.fetch()
        route.abort()

    pause_timers(page)
    page.goto(site.write_page("index.html", "<p>", f'data-visitor="{sign_visitor("ann").token}"'))
    track_url = re.compile("/api/v1/track")
    page.route(track_url, drop_response, times=1)
    page.evaluate("auctionRecs.track('watch', {item_id: 'top'}), auctionRecs.flush()")
    page.evaluate("token => auctionRecs.identify(token)", sign_visitor("bob").token)
    with page.expect_response(track_url) as retry:
        advance_timers(page, 2000)
    assert retry.value.request.post_data_json["events"][0]["type"] == "watch"
    page.evaluate("auctionRecs.track('dismiss', {item_id: 'top'}), auctionRecs.flush()")
    stored = Event.objects.order_by("timestamp")
    assert [(event.user_id, event.get_type_display()) for event in stored] == [
        ("ann", "watch"),
        ("bob", "dismiss"),
    ]


def test_erased_visitor_gets_a_new_id(site, page):
    page.goto(site.write_page("index.html", '<h1 data-ar-view="top"></h1>'))
    flush_events(page)
    erased_id = Event.objects.get().user_id
    erase_user(erased_id)
    page.reload()
    wait_until(lambda: flush_events(page) or Event.objects.exclude_erased().exists())
    assert Event.objects.exclude_erased().get().user_id != erased_id


def test_unlisted_origin_gets_a_warning(site, page):
    url = site.write_page("index.html", '<h1 data-ar-view="top"></h1>')
    with page.expect_console_message(lambda message: message.type == "warning") as warning:
        page.goto(url.replace("localhost", "127.0.0.1"))
    assert "not among this key's origins" in warning.value.text
    assert not Event.objects.exists()
