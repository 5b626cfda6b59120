"""The status of a user's lots, on the activity page and on each listing's page."""

import time

from auction_recs.storefront.lots import load_lot
from recommender.core.structures.arrays import DAY
from recommender.models import Listing

USER = "buyer-1"


def build_event(user_id, event_type, item_id, seconds_ago, amount=None):
    timestamp = time.time() - seconds_ago
    fields = {"user_id": user_id, "type": event_type, "item_id": item_id, "amount": amount}
    return fields | {"timestamp": timestamp}


def load_sections(client, **parameters):
    """Return the item ids of each section of USER's activity page."""
    client.post("/choose", {"user_id": USER})
    sections = client.get("/activity", parameters).context["sections"]
    return {name: [lot.listing.pk for lot, _ in rows] for name, _, _, rows in sections}


def test_each_outcome_has_its_section_and_label(demo_site, client):
    now = time.time()
    ended = {"ends_at": now - 10}
    own_bid = (USER, "bid", 300, 20)
    # Fields of the listing; its trades, with their age and amount; the section; the end label.
    cases = {
        "highest": ({}, [("rival", "bid", 400, 15), own_bid], "leading", ""),
        "beaten": ({}, [own_bid, ("rival", "bid", 200, 25)], "outbid", ""),
        "beaten-by-price": ({"price": 30}, [own_bid], "outbid", ""),
        "tied-first": ({}, [own_bid, ("rival", "bid", 200, 20)], "leading", ""),
        "tied-last": ({}, [("rival", "bid", 400, 20), own_bid], "outbid", ""),
        "tied-at-end": (ended, [("rival", "bid", 400, 20), own_bid], "lost", "Ended"),
        "regained": (
            {},
            [own_bid, ("rival", "bid", 200, 25), (USER, "bid", 99, 26)],
            "leading",
            "",
        ),
        "unpriced-last": ({}, [("rival", "bid", 400, None), (USER, "bid", 9, None)], "leading", ""),
        "unpriced-first": ({}, [(USER, "bid", 400, None), ("rival", "bid", 9, None)], "outbid", ""),
        "paid": (ended, [own_bid, (USER, "purchase", 5, 20)], "won", "Sold"),
        "unpaid": (ended, [own_bid], "won", "Ended"),
        "beaten-at-end": (ended, [own_bid, ("rival", "bid", 200, 25)], "lost", "Ended"),
        "sold-to-rival": ({}, [own_bid, ("rival", "purchase", 200, 90)], "lost", "Sold"),
        "reserve": (ended | {"format": "reserve"}, [own_bid], "unsold", "Ended"),
        "reserve-met": (ended | {"format": "reserve", "sold_price": 20}, [own_bid], "won", "Sold"),
        "sold-higher": (ended | {"sold_price": 35}, [own_bid], "lost", "Sold"),
        "withdrawn": ({"closed_at": now - 10}, [own_bid], "unsold", "Closed"),
        "relisted": (ended, [own_bid], "lost", ""),
    }
    defaults = {"title": "Clock", "format": "english", "price": 10, "listed_at": now - DAY}
    for item_id, (fields, trades, _, _) in cases.items():
        demo_site.post_rows("items", {"item_id": item_id, "ends_at": now + DAY} | defaults | fields)
        events = [build_event(user, kind, item_id, *rest) for user, kind, *rest in trades]
        demo_site.post_rows("events", *events)
    demo_site.post_rows(
        "items", {"item_id": "relisted", "listed_at": now - 5, "ends_at": now + DAY}
    )

    actual = {
        item_id: (section, load_lot(USER, Listing.objects.get(pk=item_id)).end_label)
        for section, item_ids in load_sections(client).items()
        for item_id in item_ids
    }
    assert actual == {item_id: case[2:] for item_id, case in cases.items()}
    page = client.get("/activity").text
    for label in ("Leading", "Outbid", "Won", "Lost", "No sale"):
        assert f"<b>{label}</b>" in page


def test_all_lots_outlast_a_long_history(demo_site, client):
    item_ids = [f"{kind}-{n}" for kind in ("pianos", "drums") for n in range(30)]
    demo_site.post_rows(
        "events",
        build_event(USER, "bid", "lamps-1", 9000, 50),
        build_event(USER, "watch", "lamps-1", 9000),
        *(build_event(USER, "watch", item_id, 5000 + n) for n, item_id in enumerate(item_ids)),
        *(build_event(USER, "view", "lamps-2", 10 + n) for n in range(250)),
    )
    first, second = load_sections(client), load_sections(client, watching=2)

    assert first["leading"] == ["lamps-1"]
    assert first["watching"] + second["watching"] == [*item_ids, "lamps-1"]
    page = client.get("/listing?id=lamps-1").text
    assert "Your bid of £50.00 is the highest" in page
    assert "Stop watching" in page


def test_feedback_changes_watches_and_lists_but_not_bids(demo_site, client):
    def submit(kind):
        form = {"id": "lamps-1", "kind": kind, "event_id": "one-form", "amount": 50}
        client.post("/order", form)
        is_listed = "lamps-1&" in client.get("/browse?category=lamps").text
        return set(load_sections(client)), is_listed

    load_sections(client)
    assert submit("watch") == ({"watching"}, True)
    assert submit("unwatch") == (set(), True)
    assert submit("bid") == ({"leading"}, True)
    assert submit("dismiss") == ({"leading", "dismissed"}, False)
    assert submit("watch") == ({"leading", "watching"}, True)


def test_only_the_demos_cookie_outlasts_the_browser(real_site, superuser_client, client, request):
    assert not superuser_client.get("/").cookies["shopper"]["max-age"]
    request.getfixturevalue("demo_site")
    assert client.get("/").cookies["shopper"]["max-age"] == 365 * DAY
