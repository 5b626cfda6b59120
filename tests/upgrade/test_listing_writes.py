"""Listings stored by release 0.1.0 get field times, and the effects of their stored trades."""

from importlib import import_module
from unittest.mock import patch

import pytest
from django.db import connection

from recommender.core.structures.hashing import hash_id
from recommender.models import Deletion, Listing, Revision
from recommender.services.ingestion.json_ingest import ingest_events, ingest_items
from tests.support.listing_rows import get_field, list_all_states, list_live_ids, list_states
from tests.support.marketplace_files import START

pytestmark = pytest.mark.django_db
NEW_COLUMNS = (
    *("written_at", "writes", "has_default_listed_at", "missing_since"),
    *("relisted_at", "bids_from", "sales_from"),
)


def remove_new_columns():
    """Leave the rows as release 0.1.0 stored them."""
    Revision.objects.update(**dict.fromkeys(NEW_COLUMNS))
    Listing.objects.update(top_bid=None, sold_at=None, **dict.fromkeys(NEW_COLUMNS))


def run_backfill():
    module = import_module("recommender.migrations.0016_backfill_listing_writes")
    with patch.object(module, "BATCH_SIZE", 2):
        module.backfill_listings(None, connection.schema_editor())


def send(offset, item_id="lot", **fields):
    return ingest_items([{"item_id": item_id, "updated_at": START + offset} | fields])


def test_migrated_listings_equal_new_ones_and_merge_late_rows_by_field():
    for item_id in ("lot", "sold", "relisted"):
        send(0, item_id, title="Lamp", format="english", price=10, url="a", listed_at=START)
        send(20, item_id, price=15)
        send(40, item_id, location="Oulu")
    send(60, "relisted", listed_at=START + 60)
    send(0, "confirmed", title="Lamp", price=10, listed_at=START)
    send(40, "confirmed", title="Lamp", price=10)
    trades = [("lot", "bid", 10, 90), ("lot", "bid", 30, 25)]
    trades += [("sold", "purchase", 50, 25), ("relisted", "purchase", 50, 25)]
    ingest_events(
        [
            {"user_id": "bob", "item_id": item_id, "type": event_type}
            | {"timestamp": START + offset, "amount": amount}
            for item_id, event_type, offset, amount in trades
        ]
    )
    expected = list_all_states()
    remove_new_columns()
    for _ in range(2):
        run_backfill()
        assert list_all_states() == expected
    assert (get_field("current_price"), list_live_ids()) == (25, {"lot", "relisted", "confirmed"})
    send(10, price=12, location="Turku", condition="used")
    send(10, "confirmed", price=12)
    values = [get_field(name) for name in ("price", "location", "condition", "url")]
    assert values == [15, "Oulu", "used", "a"]
    assert get_field("price", "confirmed") == 10
    prices = [row["price"] for row in list_states(Revision) if row["item_id"] == "lot"]
    assert prices == [10, 12, 15]


def test_an_undated_request_and_a_deletion_outrank_rows_from_before_the_migration():
    ingest_items([{"item_id": "lot", "title": "Lamp", "price": 10}])
    Deletion.objects.create(key=hash_id("deleted"))
    remove_new_columns()
    run_backfill()
    assert send(0, "deleted", title="Lamp").accepted == 0
    ingest_items([{"item_id": "lot", "price": 5, "exported_at": START}])
    assert get_field("price") == 10
