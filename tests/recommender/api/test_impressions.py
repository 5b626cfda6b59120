"""The impression log: its contents, fatigue, privacy changes and roll-up."""

import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection
from django.db.models import F

from recommender.core.structures.arrays import DAY, HOUR
from recommender.models import Impression, ImpressionTotal
from recommender.services.analytics import impression_queue
from recommender.services.hooks import cleaning_up
from recommender.services.runtime.process import get_runtime
from recommender.services.serving import pipeline
from tests.support.api import extract_item_ids

ANN = {"user_id": "ann", "recommender": "tfidf", "n": 8}


@pytest.fixture
def clock(monkeypatch):
    """The pipeline's clock, which is `offset_seconds` ahead."""
    clock = SimpleNamespace(offset_seconds=0, perf_counter=time.perf_counter)
    clock.time = lambda: time.time() + clock.offset_seconds
    monkeypatch.setattr(pipeline, "time", clock)
    return clock


def test_each_list_is_logged_under_its_request_id(api):
    page = api.get(**ANN, placement="home")
    impression = Impression.objects.get(pk=page["request_id"])
    assert (impression.user_id, impression.placement, impression.recommender) == (
        "ann",
        "home",
        "tfidf",
    )
    assert impression.item_ids == extract_item_ids(page)
    assert impression.latency_ms > 0

    page = api.get("front-page")
    impression = Impression.objects.get(pk=page["request_id"])
    assert (impression.user_id, impression.fallback) == (None, "no_history")
    assert impression.shelves == [
        shelf["name"] for shelf in page["shelves"] for _ in shelf["items"]
    ]

    page = api.get("alternatives", item_id="pianos-0", query="baby zebra", recommender="sir", n=20)
    impression = Impression.objects.get(pk=page["request_id"])
    assert (impression.seed_item_id, impression.query) == ("pianos-0", "baby zebra")
    assert impression.coverages == [0.5 * ("baby" in item["title"]) for item in page["items"]]
    assert len(impression.similarities) == 20
    assert all(0 < similarity <= 1 for similarity in impression.similarities)


def test_listings_ignored_in_three_sessions_are_demoted_and_reloads_do_not_count(api, clock):
    first = api.get_item_ids(**ANN)
    for session in range(3):
        for minutes in (0, 1, 20, 45):
            clock.offset_seconds = session * 3 * HOUR + minutes * 60
            assert api.get_item_ids(**ANN) == first
    clock.offset_seconds = 9 * HOUR
    later = api.get_item_ids(**ANN)
    assert set(later) & set(first) == {"pianos-0", "pianos-1"}  # which ann has viewed
    assert api.get_item_ids(**ANN) == later
    assert set(api.get_item_ids(**ANN | {"n": 90})[-6:]) == set(
        first[2:]
    )  # demoted, but not removed


def test_viewable_impressions_override_served_ones(api, clock):
    first = api.get_item_ids(**ANN)
    now = time.time()
    row = {"user_id": "ann", "type": "impression"}
    api.post_rows(
        "events",
        *({**row, "item_id": first[2], "timestamp": now - days * DAY} for days in (1, 2, 3)),
        *({**row, "item_id": first[3], "timestamp": now - DAY + s} for s in range(9)),
        *({**row, "item_id": first[4], "timestamp": now - days * DAY} for days in (1, 2, 30)),
    )
    for session in range(5):
        clock.offset_seconds = session * HOUR
        assert set(first) - set(api.get_item_ids(**ANN)) == {first[2]}


@pytest.mark.parametrize("is_flushed", [True, False], ids=["flushed", "queued"])
def test_log_reflects_erasure_merge_and_takedown(api, monkeypatch, is_flushed):
    runtime = get_runtime()
    if not is_flushed:
        monkeypatch.setattr(runtime, "log_impression", runtime.impression_queue.append)
    api.get(user_id="fan1")
    visitor_page = api.get("alternatives", user_id="phone", item_id="drums-0")
    deleted_id = extract_item_ids(visitor_page)[1]
    api.request_json("DELETE", "users", user_id="fan1")
    api.request_json("POST", "users/merge", {"from_user_id": "phone", "to_user_id": "ann"})
    for item_id in (deleted_id, "drums-0"):
        assert api.request_json("DELETE", "items", item_id=item_id) == {"deleted": 1}
    runtime.impression_queue.flush()

    (impression,) = Impression.objects.all()
    assert (impression.user_id, impression.seed_item_id) == ("ann", None)
    assert impression.item_ids == [
        None if item == deleted_id else item for item in extract_item_ids(visitor_page)
    ]
    exported = api.get("users/export", user_id="ann")
    assert [row["request_id"] for row in exported["impressions"]] == [visitor_page["request_id"]]
    assert {event["item_id"] for event in exported["events"]} == {"pianos-0", "pianos-1"}


def test_read_only_database_keeps_the_newest_impressions_and_counts_the_rest(api, monkeypatch):
    monkeypatch.setattr(impression_queue, "_MAX_QUEUE_LENGTH", 3)
    monkeypatch.setattr(connection, "close", lambda: None)  # a new session would be writable
    api.get(**ANN)
    Impression.objects.all().delete()
    connection.cursor().execute("SET default_transaction_read_only = on")
    try:
        served = [api.get(**ANN)["request_id"] for _ in range(5)]
    finally:
        connection.cursor().execute("RESET default_transaction_read_only")
    queue = get_runtime().impression_queue
    queue.flush()
    assert set(Impression.objects.values_list("pk", flat=True)) == set(served[2:])
    assert queue.pop_dropped_count() == 2


def test_old_impressions_are_rolled_up_with_their_attributed_events(api):
    purchased, clicked, viewable, recent = (api.get(**ANN) for _ in range(4))
    first, second, *_ = extract_item_ids(purchased)
    ann = {"user_id": "ann", "item_id": first}
    api.post_rows(
        "events",
        {**ann, "event_id": "1", "request_id": purchased["request_id"]},
        {**ann, "event_id": "2", "type": "bid"},
        {**ann, "event_id": "3", "type": "purchase"},
        {**ann, "event_id": "4", "item_id": second, "request_id": clicked["request_id"]},
        {**ann, "event_id": "5", "type": "impression", "request_id": viewable["request_id"]},
        {**ann, "event_id": "6", "item_id": "lamps-29", "request_id": viewable["request_id"]},
    )
    old = Impression.objects.exclude(pk=recent["request_id"])
    old.update(shown_at=F("shown_at") - timedelta(days=32))
    cleaning_up.send(None)
    assert [row.pk for row in Impression.objects.all()] == [recent["request_id"]]
    totals = ImpressionTotal.objects.values_list("lists", "clicked", "bid", "purchased")
    assert [sum(column) for column in zip(*totals, strict=True)] == [3, 2, 1, 1]
