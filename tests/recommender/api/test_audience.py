"""`GET audience`: its order, its reasons and whom it must never return."""

import time

import pytest

from recommender.core.structures.arrays import DAY, HOUR
from recommender.models import Rule
from recommender.services.registry.compaction import compact_index

CAMERA = {"category_id": "cameras", "format": "english", "seller_id": "other"}


def get_reasons(api, item_id="new", **parameters):
    users = api.get("audience", item_id=item_id, **parameters)["users"]
    scores = [user["score"] for user in users]
    assert scores == sorted(scores, reverse=True)
    return {user["user_id"]: user["reason"] for user in users}


def post_events(api, *events):
    """Each of `events` is (user_id, item_id, type, hours ago), and optionally an amount."""
    now = time.time()
    fields = ("user_id", "item_id", "type", "timestamp", "amount")
    rows = (
        dict(zip(fields, (*event[:3], now - event[3] * HOUR, *event[4:]), strict=False))
        for event in events
    )
    api.post_rows("events", *rows)


@pytest.fixture
def camera_api(api):
    """The site has two Leicas, of which one is sold, and a Kodak."""
    listed = CAMERA | {"listed_at": time.time() - 30 * DAY}
    api.post_rows(
        "items",
        listed | {"item_id": "sold", "title": "Leica M6 rangefinder black", "category_id": None},
        listed | {"item_id": "open", "title": "Leica M6 rangefinder chrome"},
        listed | {"item_id": "kodak", "title": "Kodak Brownie"},
    )
    return api


def post_new_leica(api, item_id="new"):
    listing = {"item_id": item_id, "title": "Leica M6 rangefinder", "seller_id": "sam", "price": 9}
    api.post_rows("items", CAMERA | listing)


def test_outbid_buyers_precede_viewers_before_and_after_a_compaction(camera_api):
    api = camera_api
    post_events(
        api,
        ("long_ago", "sold", "bid", 20 * 24, 5),
        ("loser", "sold", "bid", 90, 10),
        ("winner", "open", "bid", 85, 1),
        ("winner", "sold", "bid", 80, 20),
        ("winner", "sold", "purchase", 70, 20),
        ("outbid", "open", "bid", 60, 10),
    )
    compact_index()
    post_events(
        api,
        ("leader", "open", "bid", 50, 20),
        ("viewer", "sold", "view", 1),
        ("viewer", "open", "view", 1),
        ("browser", "kodak", "view", 1),
    )
    post_new_leica(api)
    reasons = get_reasons(api)
    assert list(reasons)[:3] == ["outbid", "loser", "viewer"]
    assert {user_id: reason["kind"] for user_id, reason in reasons.items()} == {
        **dict.fromkeys(["outbid", "loser"], "substitute"),
        **dict.fromkeys(["viewer", "leader", "winner", "long_ago"], "similar"),
        "browser": "category",
    }
    assert reasons["outbid"]["text"] == "You were outbid on “Leica M6 rangefinder chrome”"
    assert reasons["loser"]["item_id"] == "sold"
    assert list(get_reasons(api, n=2)) == ["outbid", "loser"]
    compact_index()
    assert list(get_reasons(api)) == list(reasons)

    Rule.objects.create(action="block", target="listing", target_id="open")
    api.request_json("DELETE", "items", item_id="sold")
    assert "Leica" not in str(get_reasons(api))
    assert api.get("audience", item_id="open") == {"is_live": False, "users": []}
    assert api.send_request("GET", "audience", item_id="sold").status_code == 404


def test_anonymous_ids_do_not_displace_accounts(camera_api):
    post_events(
        camera_api,
        ("viewer", "open", "view", 5 * 24),
        *((f"ar-anon-{number}", "open", "view", 1) for number in range(3)),
    )
    post_new_leica(camera_api)
    assert list(get_reasons(camera_api, n=1)) == ["viewer"]


def test_seller_bots_erased_and_dismissing_users_are_left_out(camera_api):
    api = camera_api
    filler_ids = [f"filler{number}" for number in range(101)]
    api.post_rows("items", *({"item_id": item_id, "title": "Sock"} for item_id in filler_ids))
    post_new_leica(api, "duplicate")
    post_new_leica(api)
    user_ids = [
        "ok",
        "sam",
        "bot",
        "erased",
        "dismisser",
        "tired",
        "undecided",
        "copy",
        "phone",
        "sams_phone",
    ]
    post_events(
        api,
        *((user_id, "open", "view", 2) for user_id in user_ids),
        *(("bot", item_id, "view", 2) for item_id in filler_ids),
        ("dismisser", "new", "dismiss", 1),
        ("copy", "duplicate", "dismiss", 1),
        ("tired", "open", "dismiss", 1),
        ("undecided", "new", "dismiss", 1),
        ("undecided", "new", "watch", 0),
        ("erased", "open", "bid", 1.5, 1),
        ("ok", "open", "bid", 1, 2),
    )
    assert {"erased", "phone", "sams_phone"} <= get_reasons(api).keys()
    api.request_json("DELETE", "users", user_id="erased")
    api.request_json("POST", "users/merge", {"from_user_id": "phone", "to_user_id": "account"})
    api.request_json("POST", "users/merge", {"from_user_id": "sams_phone", "to_user_id": "sam"})
    post_events(api, ("erased", "lamps-1", "view", -0.001), ("phone", "lamps-1", "view", -0.001))
    assert get_reasons(api).keys() == {"ok", "undecided", "account"}
