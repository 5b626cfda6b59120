from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event as ThreadEvent

import pytest
from django.db import connection, transaction

from recommender.core.structures.hashing import hash_id
from recommender.models import Listing
from recommender.services.changefeed.changes import (
    CannotCatchUpError,
    get_current_cursor,
    load_changes,
)
from recommender.services.changefeed.stored_dataset import load_dataset
from recommender.services.ingestion.json_ingest import (
    ingest_categories,
    ingest_events,
    ingest_items,
)
from recommender.services.ingestion.time_shift import shift_times
from recommender.services.privacy.takedowns import delete_listings
from recommender.services.privacy.users import merge_users
from tests.support.marketplace_files import START

pytestmark = pytest.mark.django_db(transaction=True)


def ingest_search(query):
    ingest_events([{"user_id": "u", "timestamp": START, "query": query}])


@contextmanager
def hold_uncommitted(write):
    written, release = ThreadEvent(), ThreadEvent()

    def write_and_wait():
        with transaction.atomic():
            write()
            written.set()
            release.wait(30)
        connection.close()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(write_and_wait)
        assert written.wait(30)
        try:
            yield
        finally:
            release.set()
        future.result()


def test_each_change_is_delivered_once():
    ingest_search("before")
    cursor = load_dataset()[1]
    assert not load_changes(cursor)
    ingest_categories([{"category_id": "c", "name": "Lamps"}])
    ingest_items([{"item_id": "1", "title": "Lamp"}, {"item_id": "2", "title": "Desk"}])
    ingest_items([{"item_id": "1", "price": 5}])
    delete_listings(item_id="2")
    ingest_search("after")
    changes = load_changes(cursor)
    assert [category.name for category in changes.categories] == ["Lamps"]
    assert changes.listings[:].price.tolist() == [5]
    assert changes.deleted.tolist() == [hash_id("2")]
    assert changes.events.query.tolist() == ["after"]
    ingest_search("after")
    merge_users("u", "account")
    assert not load_changes(changes.cursor)


def test_a_late_commit_is_not_lost_and_holds_nothing_else_back():
    cursor = get_current_cursor()
    with hold_uncommitted(lambda: ingest_search("slow")):
        ingest_search("quick")
        first = load_changes(cursor)
        idle = load_changes(first.cursor)
        loaded = load_dataset()[1]
    assert first.events.query.tolist() == ["quick"]
    assert not idle
    for cursor in (idle.cursor, loaded):
        assert load_changes(cursor).events.query.tolist() == ["slow"]


def test_an_edit_through_the_orm_is_followed():
    ingest_items([{"item_id": "1", "title": "Lamp"}])
    cursor = get_current_cursor()
    Listing.objects.update(title="Desk")
    assert load_changes(cursor).listings[:].title.tolist() == ["Desk"]


def test_a_listing_sent_again_after_deletion_is_not_deleted():
    cursor = get_current_cursor()
    ingest_items([{"item_id": "1", "title": "Lamp"}])
    delete_listings(item_id="1")
    ingest_items([{"item_id": "1", "title": "Desk"}])
    changes = load_changes(cursor)
    assert (changes.listings[:].title.tolist(), len(changes.deleted)) == (["Desk"], 0)


def test_an_invalid_cursor_or_a_large_backlog_raises():
    cursor = get_current_cursor()
    ingest_search("a")
    ingest_search("b")
    assert len(load_changes(cursor, limit=2).events) == 2
    with pytest.raises(CannotCatchUpError, match="waiting"):
        load_changes(cursor, limit=1)
    ahead = f"{cursor.split('/')[0]}/{2**40}:{2**40}:"
    for foreign in (f"1{cursor}", ahead, ""):
        with pytest.raises(CannotCatchUpError, match="restored"):
            load_changes(foreign)
    shift_times(60)
    with pytest.raises(CannotCatchUpError, match="shifted"):
        load_changes(cursor)


def test_changed_listings_can_be_read_in_parts_after_their_connection_has_closed():
    cursor = load_dataset()[1]
    ingest_items([{"item_id": f"lot-{n}", "title": "Lämp"} for n in range(5)])
    listings = load_changes(cursor).listings
    connection.close()
    parts = [listings[start : start + 2] for start in (4, 0, 6, 2)]
    assert [part.title.tolist() for part in parts] == [["Lämp"] * n for n in (1, 2, 0, 2)]
    assert len({item_id for part in parts for item_id in part.item_id}) == 5
