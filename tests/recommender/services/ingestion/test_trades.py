"""Bids set prices and purchases close unique lots, in service and in replay."""

import numpy as np
import pytest
from django.core.management import call_command

from recommender.core.data.timeline import Timeline
from recommender.core.training.replayer import PointInTimeDataset
from recommender.files.folder import read_log
from recommender.models import Event, Listing, Revision
from recommender.services import live
from recommender.services.changefeed.stored_dataset import load_dataset
from recommender.services.ingestion.file_import import import_paths
from recommender.services.ingestion.json_ingest import ingest_events, ingest_items
from recommender.services.ingestion.snapshots import ingest_snapshot
from recommender.services.privacy.users import erase_user
from recommender.services.registry.compaction import compact_index
from tests.support.listing_rows import get_field, get_time, list_live_ids, write_items
from tests.support.marketplace_files import START, write_csv


def ingest_item(**fields):
    assert ingest_items([{"item_id": "lot"} | fields]).accepted == 1


def build_trade(event_type, timestamp, amount=None, item_id="lot"):
    row = {"user_id": "bob", "item_id": item_id, "type": event_type}
    return row | {"timestamp": timestamp, "amount": amount}


def ingest_trade(*arguments, **fields):
    assert ingest_events([build_trade(*arguments, **fields)]).accepted == 1


def test_lists_follow_bids_purchases_and_stock_in_followed_and_rebuilt_indexes(api):
    def list_prices(**filters):
        items = api.get("search", query="piano", n=100, **filters)["items"]
        return {item["item_id"]: item["price"] for item in items}

    assert {"pianos-1", "pianos-2", "pianos-3", "pianos-4"} <= set(list_prices(max_price=20))
    now = get_time()
    for item_id in ("pianos-1", "pianos-2"):  # an auction, and an offer on a fixed price
        api.post_rows("events", build_trade("bid", now, 500, item_id))
    for item_id in ("pianos-3", "pianos-6"):  # an auction, and a fixed price of unknown stock
        api.post_rows("events", build_trade("purchase", now, item_id=item_id))
    api.post_rows("items", {"item_id": "pianos-4", "quantity": 0})
    for _ in range(2):
        prices = list_prices()
        assert (prices["pianos-1"], prices["pianos-2"], prices["pianos-6"]) == (500, 12, 16)
        assert not {"pianos-3", "pianos-4"} & set(prices)
        assert "pianos-1" not in list_prices(max_price=20)
        with live.live() as replica:
            assert replica.engine.state.index.get_live_mask(now + 60).sum() == 88
        erase_user("bob")
        compact_index()


def test_a_relisting_resets_bids_and_sale(api):
    api.get_item_ids()
    api.post_rows(
        "events",
        *(
            build_trade(event_type, get_time(hours=-1), 500, "pianos-1")
            for event_type in ("bid", "purchase")
        ),
    )
    api.get_item_ids()
    api.post_rows("items", {"item_id": "pianos-1", "listed_at": get_time(seconds=-5)})
    for _ in range(2):
        assert "pianos-1" in api.get_item_ids("search", query="piano", n=100, max_price=20)
        with live.live() as replica:
            snapshot = replica.engine.state
            row, counters = snapshot.index.get_row("pianos-1"), snapshot.activity.counters
            assert (counters.is_sold[row], counters.bid_index[row]) == (False, 0)
        compact_index()


def test_only_a_changed_price_supersedes_the_highest_bid(db):
    ingest_item(title="Lamp", format="english", price=10, listed_at=START, updated_at=START)
    ingest_trade("bid", START + 10, 500)
    ingest_trade("bid", START + 20, 300)
    ingest_item(title="Brass lamp", price=10, updated_at=START + 30)
    assert get_field("current_price") == 500
    ingest_item(price=300, updated_at=START + 40)  # the highest bid was retracted
    assert get_field("current_price") == 300
    ingest_trade("bid", START + 50, 310)
    assert get_field("current_price") == 310


def test_a_purchase_closes_only_what_was_unique_until_it_is_restocked(db):
    ingest_item(title="Lamp", quantity=2, listed_at=START, updated_at=START)
    ingest_trade("purchase", START + 10)
    ingest_item(quantity=1, updated_at=START + 10)
    assert list_live_ids() == {"lot"}
    ingest_trade("purchase", START + 20)
    ingest_item(title="Lamp", quantity=1, closed_at=None, updated_at=START + 30)
    assert list_live_ids() == set()
    ingest_item(quantity=5, updated_at=START + 40)
    assert list_live_ids() == {"lot"}


def test_a_purchase_from_a_fast_clock_closes_the_lot_at_once(db):
    ingest_item(title="Lamp", quantity=1)
    ingest_trade("purchase", get_time(seconds=300))
    assert list_live_ids() == set()


def test_a_sale_that_precedes_its_listing_closes_it_and_survives_an_export(db, tmp_path):
    ingest_trade("purchase", get_time(hours=-1))
    ingest_item(title="Lamp", format="english")
    assert list_live_ids() == set()
    call_command("export_data", tmp_path)
    for model in (Listing, Event):
        model.objects.all().delete()
    import_paths([tmp_path])
    assert (Listing.objects.count(), list_live_ids()) == (1, set())


def test_a_sale_survives_an_export_after_a_snapshots_closing_was_undone(db, tmp_path):
    ingest_item(title="Lamp", format="english", listed_at=START, updated_at=START)
    Listing.objects.update(posted_at=None)
    assert ingest_snapshot([], taken_at=START + 20, force=True).closed == 1
    ingest_trade("purchase", START + 10)
    ingest_item(price=50, updated_at=START + 30)
    call_command("export_data", tmp_path)
    for model in (Listing, Revision, Event):
        model.objects.all().delete()
    import_paths([tmp_path])
    assert (get_field("effective_closed_at"), list_live_ids()) == (START + 10, set())


def assert_live_in_service_and_replay(expected_price):
    assert (list_live_ids(), get_field("current_price")) == ({"lot"}, expected_price)
    replayed = Timeline(load_dataset()[0]).get_listings_at(get_time(hours=1))
    assert replayed.price.tolist() == [expected_price]
    assert replayed.live_until[0] > get_time(hours=1)


@pytest.mark.parametrize(
    ("closed_at", "listed_at"),
    [(None, START + 20), (START + 20, START + 20), (START + 20, START + 5)],
    ids=["at_the_purchase", "at_the_closing", "before_the_closing"],
)
def test_a_relisting_excludes_earlier_trades_that_its_listed_at_does_not(db, closed_at, listed_at):
    ingest_item(title="Lamp", format="english", price=10, listed_at=START, updated_at=START)
    ingest_trade("bid", START + 10, 500)
    ingest_trade("purchase", START + 20)
    ingest_item(closed_at=closed_at, updated_at=START + 20)
    ingest_item(listed_at=listed_at, ends_at=get_time(hours=9), updated_at=START + 30)
    assert_live_in_service_and_replay(10)
    ingest_trade("purchase", START + 25)
    assert list_live_ids() == set()


def test_a_sold_lot_that_had_no_listed_at_can_be_relisted(db):
    ingest_item(title="Lamp", updated_at=START)
    ingest_item(format="english", price=10, updated_at=START + 5)
    ingest_trade("bid", START + 10, 500)
    ingest_trade("purchase", START + 20)
    ingest_item(listed_at=START + 30, updated_at=START + 30)
    assert_live_in_service_and_replay(10)


def test_a_listed_at_with_more_precision_is_not_a_relisting(db):
    ingest_item(title="Lamp", price=10, quantity=2, listed_at=START, updated_at=START)
    ingest_trade("purchase", START + 10)
    ingest_item(quantity=1, listed_at=START + 0.5, updated_at=START + 20)
    assert_live_in_service_and_replay(10)


def read_dataset(directory, items, events):
    write_items(directory / "items.csv", [{"item_id": "lot"} | row for row in items])
    write_csv(directory / "events.csv", events)
    return read_log(directory)


def test_replay_sees_each_run_with_its_own_bids_and_sale(tmp_path):
    items = [
        {
            "title": "Lamp",
            "format": "english",
            "price": 10,
            "listed_at": START,
            "updated_at": START,
        },
        {"ends_at": START + 900, "updated_at": START + 25},
        {"listed_at": START + 100, "updated_at": START + 110},
    ]
    events = [
        build_trade("bid", START + 10, 50),
        build_trade("bid", START + 20, 40),
        build_trade("purchase", START + 30),
        build_trade("bid", START + 105, 15),
    ]
    timeline = Timeline(read_dataset(tmp_path, items, events))
    offsets = np.array([10, 11, 26, 30, 31, 111])
    states = [timeline.get_listings_at(START + offset) for offset in offsets]
    assert [state.price[0] for state in states] == [10, 50, 50, 50, 50, 15]
    is_live = np.concatenate([state.live_until for state in states]) > START + offsets
    assert is_live.tolist() == [True, True, True, True, False, True]
    assert np.isinf(states[3].closed_at[0])
    assert [state.listed_at[0] - START for state in states] == [0, 0, 0, 0, 0, 100]


@pytest.mark.parametrize(("quantity", "is_live"), [(0, False), (1, False), (2, True), ("", True)])
def test_replay_closes_by_quantity(tmp_path, quantity, is_live):
    items = [{"title": "Lamp", "quantity": quantity, "listed_at": START}]
    past = PointInTimeDataset(read_dataset(tmp_path, items, [build_trade("purchase", START + 10)]))
    assert (past.get_dataset_before(START + 20).listings.live_until[0] > START + 20) == is_live


@pytest.mark.parametrize(
    ("fields", "event_type"),
    [({"updated_at": START + 20}, "view"), ({"closed_at": START + 20}, "view"), ({}, "purchase")],
)
def test_replay_does_not_see_an_upcoming_quantity_of_zero(tmp_path, fields, event_type):
    items = [{"title": "Lamp", "quantity": 0, "listed_at": START} | fields]
    events = [build_trade(event_type, START + offset) for offset in (10, 20)]
    timeline = Timeline(read_dataset(tmp_path, items, events))
    before = timeline.get_listings_at(START + 15)
    assert np.isnan(before.quantity[0])
    assert before.live_until.tolist() == [np.inf]
    after = timeline.get_changed_listings(START + 15, START + 21)
    assert after.quantity.tolist() == [0]
    assert after.live_until[0] <= START + 21
