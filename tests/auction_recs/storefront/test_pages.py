import re
from html import unescape
from pathlib import Path

import pytest
import yaml
from django.db import OperationalError, connection
from django.template.loader import render_to_string
from django.test.utils import CaptureQueriesContext

from auction_recs.storefront import pictures
from auction_recs.storefront.pictures import sanitize_url
from auction_recs.templatetags.storefront import render_icon
from recommender.core.data.dataset import EventType
from recommender.models import Event, Rule, Site
from recommender.services.privacy.users import merge_users


def get_item_ids(response):
    return [card.item.item_id for card in response.context["cards"]]


def test_invalid_urls_get_an_error_message(demo_site, client):
    for path, status, expected_text in [
        ("/listing", 400, "id: This field is required"),
        ("/listing?id=absent", 404, "nothing at this address"),
        ("/listing?id=a%00b", 400, "Null characters"),
        ("/browse?category=absent", 404, "nothing at this address"),
        ("/browse?q=" + "x" * 1001, 400, "at most 1000 characters"),
        ("/browse?max_price=nan", 400, "max_price: Enter a number"),
        ("/browse?q=toy&attribute=red", 400, "each as NAME:VALUE"),
        ("/browse?q=toy&sort=best", 400, "sort: Select a valid choice"),
        ("/browse?cursor=junk", 400, "not a cursor"),
    ]:
        response = client.get(path)
        assert (response.status_code, expected_text in response.text) == (status, True), path
        assert "My activity" in response.text
    assert client.post("/choose", {"recommender": "oracle"}).status_code == 400


def test_a_form_returns_only_to_a_path_on_this_site(demo_site, client):
    for next_url, expected_url in [
        ("/browse?category=toys", "/browse?category=toys"),
        ("//shop.example/", "/"),
        ("/\\shop.example/", "/"),
        ("https://shop.example/", "/"),
    ]:
        assert client.post("/choose", {"recommender": "lsi", "next": next_url}).url == expected_url
    assert client.get("/choose").url == "/"


def test_filters_hold_across_pages_without_repeats(demo_site, client):
    first = client.get("/browse?offer=auction&max_price=33")
    second = client.get("/browse" + unescape(re.search(r'href="(.*)">Next page', first.text)[1]))

    expected = [f"{kind}-{n}" for kind in ("pianos", "drums", "lamps") for n in range(1, 24, 2)]
    assert sorted(get_item_ids(first) + get_item_ids(second)) == sorted(expected)


def test_each_page_view_writes_one_event_and_a_reload_none(demo_site, client):
    for path in ("/browse?category=toys", "/browse?q=drum", "/listing?id=drums-1&q=drum"):
        client.get(path)
        client.get(path)

    events = Event.objects.filter(user_id__startswith="guest-").order_by("timestamp")
    assert list(events.values_list("type", "category_id", "query", "item_id")) == [
        (EventType.CATEGORY_VIEW, "toys", None, None),
        (EventType.SEARCH, None, "drum", None),
        (EventType.VIEW, None, None, "drums-1"),
    ]


def test_listing_with_only_a_title_renders_no_none(demo_site, client):
    demo_site.post_rows("items", {"item_id": "bare", "title": "Untitled study"})
    for path in ("/listing?id=bare", "/", "/activity"):
        page = client.get(path).text
        assert "Untitled study" in page
        assert "None" not in page


def test_untrained_related_shelves_claim_no_behaviour_and_repeat_nothing(demo_site, client):
    response = client.get("/listing?id=pianos-0")
    titles = [title for _, title, _ in response.context["related_shelves"]]
    assert titles == ["Other listings", "Also for sale"]
    item_ids = re.findall(r'data-ar-item="(.+?)"', response.text)
    assert len(set(item_ids)) == len(item_ids) == 25


def test_a_blocked_category_and_its_subtree_have_no_link_and_no_page(demo_site, client):
    assert "?category=toys" in client.get("/browse").text
    Rule.objects.create(action="block", target="category", target_id="toys")

    page = client.get("/browse").text
    assert set(re.findall(r"\?category=(\w+)", page)).isdisjoint({"toys", "pianos", "drums"})
    assert client.get("/browse?category=pianos").status_code == 404
    assert client.get("/browse?category=lamps").status_code == 200


def test_a_picture_and_a_link_are_shown(demo_site, client):
    urls = {"url": "https://shop.example/1?a=1&b=2", "image_url": "https://shop.example/1.jpg"}
    demo_site.post_rows("items", {"item_id": "lamps-1", **urls})
    page = client.get("/listing?id=lamps-1").text
    assert 'href="https://shop.example/1?a=1&amp;b=2"' in page
    assert 'src="https://shop.example/1.jpg"' in page


def test_queries_do_not_grow_with_the_history(demo_site, client):
    def count_queries(user_id, simulated):
        merge_users(user_id, simulated)
        client.post("/choose", {"user_id": simulated})
        with CaptureQueriesContext(connection) as queries:
            client.get("/activity")
        # Rules and keys are cached by time.
        return sum(not re.search("recommender_(rule|apikey)", query["sql"]) for query in queries)

    client.get("/")  # loads the index
    assert count_queries("fan3", "buyer-1") == count_queries("ann", "buyer-2")


def test_a_failed_database_gives_a_503_page(client, monkeypatch):
    def raise_database_error():
        raise OperationalError

    monkeypatch.setattr(Site, "get_current", raise_database_error)
    assert client.get("/").status_code == 503
    assert "Something went wrong" in render_to_string("500.html")


@pytest.mark.parametrize(
    "url",
    ["javascript:alert(1)", " https://a.example", "//a.example", "data:,x", "/admin", "http:///a"],
)
def test_non_http_urls_are_dropped(url):
    assert not sanitize_url(url)


def test_every_drawing_has_an_icon():
    drawing_names = yaml.safe_load(Path(pictures.__file__).with_name("drawings.yaml").read_text())
    assert all(render_icon(name).startswith('<svg class="icon"') for name in drawing_names)
