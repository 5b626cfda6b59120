import time
from unittest.mock import ANY

import pytest

from recommender.core.structures.hashing import hash_id
from recommender.files.errors import DataError
from recommender.files.schema import EVENT_FIELDS
from recommender.models import Alias, Erasure, Event, Listing, Revision
from recommender.services import signals
from recommender.services.changefeed.stored_dataset import load_dataset
from recommender.services.ingestion.json_ingest import ingest_events, ingest_items
from recommender.services.privacy.retention import apply_retention
from recommender.services.privacy.takedowns import delete_listings
from recommender.services.privacy.users import (
    erase_user,
    export_user,
    merge_users,
)
from recommender.services.serving.user_context import load_user_context
from tests.support.marketplace_files import START

pytestmark = pytest.mark.django_db


def ingest_search(user_id, query, timestamp=START):
    ingest_events([{"user_id": user_id, "timestamp": timestamp, "query": query}])


def list_queries(user_id):
    return sorted(load_user_context(user_id, 100, START).history.query)


@pytest.fixture
def received_signals():
    messages = []

    def record_signal(sender, signal, **message):
        messages.append(message)

    for signal in (signals.user_erased, signals.users_merged, signals.listings_deleted):
        signal.connect(record_signal)
    yield messages
    for signal in (signals.user_erased, signals.users_merged, signals.listings_deleted):
        signal.disconnect(record_signal)


def test_a_merge_moves_past_and_late_events_without_duplicates(received_signals):
    for user_id, query in [("visitor", "a"), ("visitor", "both"), ("ann", "both")]:
        ingest_search(user_id, query)
    assert merge_users("visitor", "ann") == 1
    ingest_search("visitor", "a")
    ingest_search("visitor", "late")
    assert merge_users("ann", "visitor") == 0
    assert (list_queries("ann"), list_queries("visitor")) == (["a", "both", "late"], [])
    assert set(load_dataset()[0].events.user) == {hash_id("ann")}
    assert received_signals == [
        {
            "from_user_id": "visitor",
            "to_user_id": "ann",
            "valid_until": Alias.objects.get().valid_until,
        }
    ]


def test_merges_chain_but_a_shared_browser_does_not_join_two_accounts():
    ingest_search("visitor", "a")
    merge_users("visitor", "old")
    merge_users("old", "ann")
    ingest_search("visitor", "b")
    ingest_search("visitor", "c", time.time())
    merge_users("visitor", "bob")
    assert (list_queries("ann"), list_queries("bob")) == (["a", "b"], ["c"])


def test_a_shared_browsers_earlier_events_stay_with_the_first_account_and_stay_erased():
    earlier = [
        {"user_id": "visitor", "query": "timed", "timestamp": START},
        {"user_id": "visitor", "query": "named", "event_id": "1"},
    ]
    ingest_events(earlier)
    merge_users("visitor", "old")
    ingest_search("visitor", "bob's", later := time.time())
    merge_users("visitor", "bob")
    merge_users("old", "ann")
    ingest_events(earlier)
    ingest_search("visitor", "late")
    assert (list_queries("ann"), list_queries("bob")) == (["late", "named", "timed"], ["bob's"])
    assert export_user("ann")["merged_user_ids"] == ["old", "visitor"]
    erase_user("ann")
    ingest_events(earlier)
    ingest_search("visitor", "bob's, late", later)
    assert sorted(Event.objects.values_list("query", flat=True)) == ["bob's", "bob's, late"]
    assert Alias.objects.get().to_user_id == "bob"


def test_an_export_has_every_field_of_every_event():
    event = dict.fromkeys(EVENT_FIELDS, "7") | {"type": "bid", "filters": {"a": "b"}, "amount": 2.5}
    ingest_events([event | {"timestamp": START}])
    (exported,) = export_user("7")["events"]
    assert exported["timestamp"].timestamp() == START
    assert exported | {"timestamp": "7"} == event


def test_an_erased_users_old_events_are_dropped_and_new_ones_are_stored(received_signals):
    future_time = time.time() + 60
    sent = [("visitor", "a", START), ("ann", "b", future_time), ("bob", "c", START)]
    for event in sent:
        ingest_search(*event)
    merge_users("visitor", "ann")
    assert erase_user("ann") == 2
    for event in sent:
        ingest_search(*event)
    assert Event.objects.get().user_id == "bob"
    assert not Alias.objects.exists()
    assert "ann" not in str(list(Erasure.objects.values()))
    assert received_signals[1:] == [{"user_id": "ann", "erased_until": ANY}]
    ingest_search("ann", "new", future_time + 1)
    assert list_queries("ann") == ["new"]


def test_the_retry_of_an_erased_event_without_a_time_is_dropped():
    events = [{"user_id": "ann", "event_id": name, "query": name} for name in ("old", "new")]
    ingest_events(events[:1])
    erase_user("ann")
    ingest_events(events)
    assert list_queries("ann") == ["new"]


def test_a_takedown_removes_the_text_of_every_state(received_signals):
    ingest_items([{"item_id": n, "title": "Fake", "seller_id": n // 2} for n in range(3)])
    ingest_items([{"item_id": n, "title": "Genuine"} for n in range(3)])
    assert delete_listings(seller_id="0") == 2
    assert Listing.objects.get().pk == Revision.objects.get().item_id == "2"
    assert sorted(received_signals[0]["item_ids"]) == ["0", "1"]
    for arguments in ({}, {"item_id": "2", "seller_id": "1"}, {"seller_id": ""}):
        with pytest.raises(DataError):
            delete_listings(**arguments)


def test_retention_deletes_nothing_until_it_is_set(settings):
    ingest_search("u", "old")
    ingest_search("u", "new", time.time())
    ingest_items([{"item_id": "old", "title": "t", "ends_at": START}])
    ingest_items([{"item_id": "open", "title": "t", "listed_at": START}])
    assert apply_retention() == {"events": 0, "listings": 0}
    settings.AUCTION_RECS = {"EVENT_RETENTION_DAYS": 30, "LISTING_RETENTION_DAYS": 30}
    assert apply_retention() == {"events": 1, "listings": 1}
    assert (list_queries("u"), Listing.objects.get().pk) == (["new"], "open")


def test_only_a_row_with_a_title_restores_a_deleted_listing():
    ingest_items([{"item_id": "1", "title": "lamp"}])
    delete_listings(item_id="1")
    assert ingest_items([{"item_id": "1", "price": 5}]).rejected
    assert not Listing.objects.exists()
    assert ingest_items([{"item_id": "1", "title": "lamp"}]).accepted == 1


def test_retention_counts_from_when_a_listing_sold_out(settings):
    creation = {"title": "t", "listed_at": START, "updated_at": START, "quantity": 2}
    ingest_items([creation | {"item_id": name} for name in ("old", "recent", "stocked")])
    ingest_items(
        [
            {"item_id": "old", "quantity": 0, "updated_at": START + 60},
            {"item_id": "recent", "quantity": 0},
            {"item_id": "new", "title": "t", "listed_at": START, "quantity": 0},
        ]
    )
    ingest_items([{"item_id": "old", "quantity": 0}])  # a repeat does not restart the period
    settings.AUCTION_RECS = {"LISTING_RETENTION_DAYS": 30}
    assert apply_retention()["listings"] == 1
    assert set(Listing.objects.values_list("pk", flat=True)) == {"recent", "stocked", "new"}
