import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from recommender.models import Category, Event, Listing, Revision
from recommender.services.ingestion import json_ingest
from recommender.services.ingestion.json_ingest import (
    ingest_categories,
    ingest_events,
    ingest_items,
)
from tests.support.listing_rows import list_states
from tests.support.marketplace_files import START, format_iso_time

pytestmark = pytest.mark.django_db
VIEW = {"user_id": "u", "timestamp": START, "item_id": "1"}


def list_rejections(result):
    return [(row.index, row.field) for row in result.rejected]


def test_an_update_changes_only_its_fields_and_only_null_clears():
    ingest_items([{"item_id": 1, "title": "Lamp", "price": 1.234, "location": "Oulu", "url": "u"}])
    listed_at = Listing.objects.live().get().listed_at
    ingest_items([{"item_id": "1", "price": 7, "location": "", "url": None, "listed_at": None}])
    listing = Listing.objects.get()
    assert (listing.title, listing.price, listing.location, listing.url) == (
        "Lamp",
        7,
        "Oulu",
        None,
    )
    assert listing.listed_at == listed_at
    assert [(old.price, old.valid_from) for old in Revision.objects.all()] == [(1.234, None)]
    assert listing.valid_from > listed_at


def test_an_older_update_leaves_a_newer_value():
    ingest_items(
        [{"item_id": "1", "title": "Lamp", "price": 9, "updated_at": format_iso_time(START + 5)}]
    )
    assert (
        ingest_items([{"item_id": "1", "price": 5, "updated_at": format_iso_time(START)}]).accepted
        == 1
    )
    assert Listing.objects.get().price == 9


def test_a_retried_batch_changes_nothing():
    items = [{"item_id": "1", "title": "Lamp", "price": 1}, {"item_id": "1", "price": 2}]
    events = [VIEW, VIEW, {"user_id": "u", "event_id": "e", "query": "lamp"}]
    stored = []
    for _ in range(2):
        assert (ingest_items(items).accepted, ingest_events(events).accepted) == (2, 3)
        stored.append([list_states(Listing), list_states(Revision), list(Event.objects.values())])
    assert stored[0] == stored[1]
    assert [len(rows) for rows in stored[0]] == [1, 0, 2]


def test_invalid_events_are_rejected_by_field_and_valid_ones_are_stored():
    invalid_cases = [
        ({"user_id": None}, "user_id"),
        ({"user_id": "a\0b"}, "user_id"),
        ({"user_id": "\ud800"}, "user_id"),
        ({"user_id": "x" * 201}, "user_id"),
        ({"user_id": True}, "user_id"),
        ({"item_id": 1e20}, "item_id"),
        ({"timestamp": None}, "timestamp"),
        ({"timestamp": "1/2/2020"}, "timestamp"),
        ({"timestamp": time.time() + 86400}, "timestamp"),
        ({"type": "remove_from_cart"}, "type"),
        ({"item_id": None}, "type"),
        ({"item_id": None, "type": "bid"}, "item_id"),
        ({"type": "category_view"}, "category_id"),
        ({"amount": -1}, "amount"),
        ({"amount": float("nan")}, "amount"),
        ({"query": ["a"]}, "query"),
        ({"filters": {"a": {"b": 1}}}, "filters"),
        ({"filters": {"a": "\0"}}, "filters"),
    ]
    future_event = VIEW | {"timestamp": time.time() + 60}
    result = ingest_events([*(VIEW | change for change, _ in invalid_cases), "text", future_event])
    assert list_rejections(result) == [
        *enumerate(field for _, field in invalid_cases),
        (len(invalid_cases), None),
    ]
    assert result.accepted == Event.objects.count() == 1


def test_a_time_without_a_zone_is_in_the_sites_zone(settings):
    settings.TIME_ZONE = "Europe/Helsinki"
    for text in ("2023-11-15 00:13:20", "15.11.2023 0:13:20", START):
        ingest_events([VIEW | {"timestamp": text, "filters": {}}, VIEW])
    assert Event.objects.get().timestamp.timestamp() == START


def test_the_event_fingerprint_matches_stored_data():
    ingest_events([VIEW | {"type": "bid", "amount": 2.5, "session_id": "s"}])
    assert Event.objects.get().fingerprint == 58539074322041162


def test_a_listing_needs_a_title():
    rows = [{"item_id": "1"}, {"item_id": "2", "title": "Lamp"}, {"item_id": "2", "title": None}]
    assert list_rejections(ingest_items(rows)) == [(0, "title"), (2, "title")]
    assert Listing.objects.get().title == "Lamp"


@pytest.mark.parametrize("ingest", [ingest_categories, ingest_items, ingest_events])
def test_empty_batches_and_rows_raise_no_exception(ingest):
    assert ingest([]).accepted == 0
    assert [row.index for row in ingest([{}, None]).rejected] == [0, 1]


def test_a_category_can_move_but_not_under_itself():
    def move_categories(*pairs):
        rows = [{"category_id": name, "parent_id": parent, "name": "n"} for name, parent in pairs]
        return list_rejections(ingest_categories(rows))

    assert move_categories(("b", "a"), ("a", None)) == []
    assert move_categories(("a", "b"), ("c", "c")) == [(0, "parent_id"), (1, "parent_id")]
    assert move_categories(("a", "b"), ("b", None)) == []
    assert dict(Category.objects.values_list("pk", "parent_id")) == {"a": "b", "b": None}


def test_a_closed_at_within_the_clock_skew_applies_immediately_and_is_idempotent(monkeypatch):
    now = time.time()
    rows = [
        {"item_id": "sold", "title": "t", "closed_at": now + 20},
        {"item_id": "planned", "title": "t", "closed_at": now + 900},
        {"item_id": "ending", "title": "t", "ends_at": now + 20},
        {"item_id": "coming", "title": "t", "listed_at": now + 20},
    ]
    ingest_items([{"item_id": "sold", "title": "t"}])
    ingest_items(rows)
    assert {listing.pk for listing in Listing.objects.live()} == {"planned", "ending"}
    before = list_states(Listing)
    for delay in (10, 500, 5000):
        monkeypatch.setattr(json_ingest, "get_current_time", lambda at=now + delay: int(at * 1e6))
        ingest_items(rows)
        assert list_states(Listing) == before
    assert Revision.objects.count() == 1


@pytest.mark.django_db(transaction=True)
def test_concurrent_batches_neither_deadlock_nor_lose_an_update():
    fields = ["price", "start_price", "quantity", "buy_now_price"]

    def send_batches(thread_index):
        ids = list(range(300))[:: 1 if thread_index % 2 else -1]
        try:
            ingest_events([VIEW | {"user_id": n, "event_id": n} for n in ids])
            ingest_items([{"item_id": n, "title": "t", fields[thread_index]: 3} for n in ids])
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send_batches, range(4)))
    assert Listing.objects.filter(**dict.fromkeys(fields, 3)).count() == 300
    assert Event.objects.count() == 300
