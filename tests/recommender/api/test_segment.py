"""Segment's batch format. test_clients.py sends it with Segment's own library."""

import gzip
import json
from unittest import mock

import orjson
from django.test import Client

from recommender.models import Event
from recommender.services.ingestion import segment

ROUTE = "segment/v1/batch"
PRODUCT = {"product_id": "lot-7", "price": 12.5}
FIELDS = ("item_id", "category_id", "query", "filters", "amount", "request_id")


def make_message(second, message_type="track", **fields):
    timestamp = f"2026-01-05T10:00:{second:02}.000+00:00"
    return {"type": message_type, "messageId": f"m{second}", "timestamp": timestamp, **fields}


def make_track(second, event, properties, **ids):
    return make_message(second, event=event, properties=properties, **ids or {"userId": "ann"})


def send_batch(api, *messages):
    return api.request_json("POST", ROUTE, {"batch": messages})


def test_ecommerce_events_are_converted(empty_site_api):
    lot = {"item_id": "lot-7"}
    filters = [{"type": "size", "value": "4"}, {"type": "size", "value": "5"}]
    order = {"products": [PRODUCT | {"request_id": "r1"}, {"sku": 10**20}], "currency": "eur"}
    cases = [
        ("Product Viewed", PRODUCT, [("view", lot)]),
        ("product clicked", PRODUCT | {"request_id": "r1"}, [("view", lot | {"request_id": "r1"})]),
        ("Product Added", PRODUCT, [("cart", lot)]),
        ("Product Added to Wishlist", PRODUCT, [("watch", lot)]),
        ("Product Removed from Wishlist", PRODUCT, [("unwatch", lot)]),
        ("Bid Placed", PRODUCT | {"amount": 13}, [("bid", lot | {"amount": 13})]),
        ("Products Searched", {"query": "piano"}, [("search", {"query": "piano"})]),
        ("Product List Viewed", {"category": "toys"}, [("category view", {"category_id": "toys"})]),
        ("Product List Viewed", {"products": [PRODUCT]}, []),
        (
            "Product List Viewed",
            {"request_id": "r2", "products": [PRODUCT]},
            [("impression", lot | {"request_id": "r2"})],
        ),
        (
            "Product List Filtered",
            {"filters": filters},
            [("search", {"filters": {"size": ["4", "5"]}})],
        ),
        (
            "Order Completed",
            order,
            [
                ("purchase", lot | {"amount": 12.5, "request_id": "r1"}),
                ("purchase", {"item_id": str(10**20)}),
            ],
        ),
        ("Coupon Entered", {}, []),
        ("Viewed Product", {"id": "lot-7"}, [("view", lot)]),
    ]
    batch = [make_track(second, name, fields) for second, (name, fields, _) in enumerate(cases)]
    for _ in range(2):
        content = empty_site_api.request_json("POST", ROUTE, json.dumps({"batch": batch}))
        assert content == {"accepted": 12, "ignored": 2, "rejected": []}
    stored = [
        (event.get_type_display(), {name: value for name in FIELDS if (value := vars(event)[name])})
        for event in Event.objects.order_by("timestamp", "event_id")
    ]
    assert stored == [event for _, _, events in cases for event in events]


def test_merges_follow_their_timestamps_and_repeat_harmlessly(empty_site_api, monkeypatch):
    merge_users = mock.Mock(wraps=segment.merge_users)
    monkeypatch.setattr(segment, "merge_users", merge_users)
    batch = [
        make_message(6, "alias", previousId="kiosk", userId="bob"),
        *(
            make_track(second, "Product Viewed", PRODUCT, anonymousId="kiosk")
            for second in (1, 3, 5, 7)
        ),
        *(make_message(second, "identify", anonymousId="kiosk", userId="ann") for second in (2, 4)),
        make_message(8, "identify", userId="ann"),
    ]
    for _ in range(2):
        assert send_batch(empty_site_api, *batch) == {"accepted": 7, "ignored": 1, "rejected": []}
        user_ids = Event.objects.order_by("timestamp").values_list("user_id", flat=True)
        assert list(user_ids) == ["ann", "ann", "bob", "kiosk"]
    assert merge_users.call_count == 4


def test_merge_without_a_timestamp_covers_the_events_of_its_batch(empty_site_api):
    view = make_track(1, "Product Viewed", PRODUCT, anonymousId="kiosk")
    sign_in = make_message(2, "identify", anonymousId="kiosk", userId="ann")
    send_batch(empty_site_api, *(message | {"timestamp": None} for message in (view, sign_in)))
    assert Event.objects.get().user_id == "ann"


def test_only_alias_merges_an_account_into_another(empty_site_api):
    content = send_batch(
        empty_site_api,
        make_message(1, "identify", anonymousId="phone", userId="ann"),
        make_track(2, "Product Viewed", PRODUCT),
        make_message(3, "identify", anonymousId="ann", userId="ann"),
        make_message(4, "identify", anonymousId="ann", userId="bob"),
    )
    assert [row["index"] for row in content["rejected"]] == [3]
    assert Event.objects.get().user_id == "ann"
    send_batch(empty_site_api, make_message(5, "alias", previousId="ann", userId="bob"))
    assert Event.objects.get().user_id == "bob"


def test_prices_with_different_currency_symbols_reject_only_the_trades(empty_site_api):
    content = send_batch(
        empty_site_api,
        make_track(1, "Bid Placed", PRODUCT | {"amount": "€13"}),
        make_track(2, "Bid Placed", PRODUCT | {"amount": "£14"}),
        make_track(3, "Product Viewed", PRODUCT | {"currency": "USD"}),
    )
    assert [row["field"] for row in content["rejected"]] == ["currency"] * 2
    assert Event.objects.get().get_type_display() == "view"


def test_invalid_messages_are_reported_and_the_rest_stored(empty_site_api, caplog):
    messages_by_field = [
        (None, []),
        ("type", {"type": ["track"]}),
        ("event", make_message(1)),
        ("properties", make_track(2, "Product Viewed", "lot-7")),
        ("item_id", make_track(3, "Product Viewed", {})),
        ("user_id", make_track(4, "Product Viewed", PRODUCT, userId=None)),
        ("products", make_track(5, "Order Completed", {"products": ["lot-7"]})),
        ("item_id", make_track(6, "Order Completed", {"products": [{}, {}]})),
        ("currency", make_track(7, "Bid Placed", PRODUCT | {"currency": "EUR"})),
        ("currency", make_track(8, "Bid Placed", PRODUCT | {"currency": "SEK"})),
        ("previousId", make_message(9, "alias", userId="ann")),
        (
            "timestamp",
            make_message(10, "alias", previousId="a", userId="b", timestamp="2999-01-01"),
        ),
        ("messageId", make_track(13, "Product Viewed", PRODUCT) | {"messageId": "x" * 201}),
        (None, make_message(11, "alias", previousId="x" * 201, userId="ann")),
    ]
    fields, messages = zip(*messages_by_field, strict=True)
    deep_context = {"context": {"a": {"b": {"c": {"d": {"e": {"f": {}}}}}}}}
    valid_message = make_track(12, "Product Viewed", PRODUCT) | deep_context
    content = send_batch(empty_site_api, *messages, valid_message)
    assert [(row["index"], row["field"]) for row in content["rejected"]] == list(enumerate(fields))
    assert content["accepted"] == Event.objects.count() == 1
    assert "'item_id': 2" in caplog.text


def test_authentication_and_body_limits(empty_site_api):
    def post_body(body, **headers):
        return Client(headers=headers).generic("POST", f"/api/v1/{ROUTE}", body).status_code

    def encode_body(batch=(), key=empty_site_api.key, **fields):
        return orjson.dumps({"batch": batch, "writeKey": key, **fields})

    compressed = {"Content-Encoding": "gzip"}
    assert post_body(gzip.compress(encode_body()), **compressed) == 200
    assert post_body(encode_body(key="unknown")) == post_body(b"") == 401
    assert post_body(encode_body(), Authorization="Basic é") == 401
    assert post_body(gzip.compress(encode_body())[:-9], **compressed) == 400
    assert post_body(encode_body(None)) == 400
    assert post_body(encode_body([{}] * 2501)) == 413
    assert post_body(gzip.compress(encode_body(padding=" " * 2**20)), **compressed) == 413
