"""The same dated rows end in the same state, in any order and batching, and by any route."""

import random
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pytest

from recommender.core.data.timeline import Timeline
from recommender.files.folder import read_log
from recommender.models import Event, LatestSnapshot, Listing, PendingListing, Revision, Tombstone
from recommender.services.changefeed.stored_dataset import load_dataset
from recommender.services.ingestion.json_ingest import ingest_events, ingest_items
from recommender.services.ingestion.snapshots import ingest_snapshot
from recommender.services.privacy import takedowns
from tests.support.listing_rows import (
    import_items,
    list_all_states,
    list_live_ids,
    list_states,
    write_items,
)
from tests.support.marketplace_files import START, assert_same_table

pytestmark = pytest.mark.django_db
ITEM_IDS = [f"lot{number}" for number in range(12)]
FAR_FUTURE = 4_000_000_000
INDEPENDENT_FIELDS = ("title", "price", "quantity", "location", "url", "image_url")


def generate_rows(generator, *, time_count, with_relistings=True):
    """Return full rows, updates, closings and relistings. A small `time_count` gives ties."""
    rows = []
    for item_id in ITEM_IDS:
        steps = [generator.randrange(time_count) for _ in range(generator.randint(2, 9))]
        for index, step in enumerate(steps):
            updated_at = START + 10 * step
            options = {
                "title": generator.choice(["Lamp", "Desk"]),
                "price": generator.choice([5, 10, 20, None]),
                "quantity": generator.choice([0, 1, 1, 3]),
                "format": generator.choice(["english", "fixed_price"]),
                "location": generator.choice(["Oulu", None]),
                "url": generator.choice(["a", "b", None]),
                "image_url": generator.choice(["c", "d"]),
                "description": generator.choice(["Brass", "Oak", None]),
                "embedding": generator.choice(["[1,0.1]", "[2,3]", None]),
                "ends_at": FAR_FUTURE + generator.randrange(3),
                "closed_at": generator.choice([updated_at - 1, None]),
            }
            row = dict(generator.sample(sorted(options.items()), generator.randint(1, 3)))
            if index == 0 or "title" in row:
                row |= {"title": options["title"], "listed_at": START - 10}
            if with_relistings and generator.random() < 0.15:
                row["listed_at"] = updated_at - generator.choice([0, 15])
            rows.append(row | {"item_id": item_id, "updated_at": updated_at})
    return rows


def generate_trades(generator, *, time_count):
    return [
        {
            "user_id": f"user{index}",
            "item_id": generator.choice(ITEM_IDS),
            "timestamp": START + 5 * generator.randrange(-4, 2 * time_count),
            "type": generator.choice(["bid", "bid", "bid", "purchase"]),
            "amount": generator.randint(1, 40),
        }
        for index in range(40)
    ]


def shuffle_into_batches(generator, rows):
    """Return `rows` shuffled, with a third of them duplicated, in batches of random sizes."""
    rows = rows + generator.choices(rows, k=len(rows) // 3)
    generator.shuffle(rows)
    cuts = sorted(
        generator.sample(range(1, len(rows)), min(len(rows) - 1, generator.randint(1, 14)))
    )
    return [rows[start:stop] for start, stop in pairwise([0, *cuts, len(rows)])]


def delete_everything():
    for model in (Listing, Revision, PendingListing, Event, Tombstone, LatestSnapshot):
        model.objects.all().delete()


def send_batches(generator, directory, batches, file_share):
    for batch in batches:
        if callable(batch):
            batch()
        elif "user_id" in batch[0]:
            assert not ingest_events(batch).rejected
        elif generator.random() < file_share:
            import_items(directory / "items.csv", batch)
        else:
            ingest_items(batch)


@pytest.mark.parametrize(("seed", "time_count"), [(0, 4), (1, 8), (2, 30), (3, 1000)])
def test_rows_and_trades_converge_to_the_same_states_and_revisions(tmp_path, seed, time_count):
    generator = random.Random(seed)
    rows = generate_rows(generator, time_count=time_count)
    trades = generate_trades(generator, time_count=time_count)
    ingest_items(sorted(rows, key=lambda row: row["updated_at"]))
    ingest_events(trades)
    expected = list_all_states()
    assert len(expected[0]) == len(ITEM_IDS)
    assert expected[1]
    for file_share in (0, 0, 0.3):
        delete_everything()
        batches = shuffle_into_batches(generator, rows) + shuffle_into_batches(generator, trades)
        generator.shuffle(batches)
        send_batches(generator, tmp_path, batches, file_share)
        assert list_all_states() == expected
        assert not PendingListing.objects.exists()
    generator.shuffle(rows)
    write_items(tmp_path / "items.csv", rows)
    assert_same_table(read_log(tmp_path).listings, load_dataset()[0].listings)


@pytest.mark.parametrize("seed", range(3))
def test_each_field_keeps_the_value_of_its_newest_row(tmp_path, seed):
    generator = random.Random(seed)
    rows = generate_rows(generator, time_count=10**6, with_relistings=False)
    expected = {item_id: {} for item_id in ITEM_IDS}
    for row in sorted(rows, key=lambda row: row["updated_at"]):
        expected[row["item_id"]] |= row
    for batch in shuffle_into_batches(generator, rows):
        assert ingest_items(batch).accepted == len(batch)
    for stored in list_states(Listing):
        values = expected[stored["item_id"]]
        assert [stored[name] for name in INDEPENDENT_FIELDS] == list(
            map(values.get, INDEPENDENT_FIELDS)
        )
        closed_at = stored["closed_at"] and stored["closed_at"].timestamp()
        assert closed_at == values.get("closed_at")


@pytest.mark.parametrize("seed", range(4))
def test_the_database_and_replay_apply_trades_alike(seed):
    generator = random.Random(seed)
    ingest_items(generate_rows(generator, time_count=20, with_relistings=False))
    relisting = {"listed_at": START + 210, "updated_at": START + 220, "ends_at": FAR_FUTURE + 9}
    ingest_items([relisting | {"item_id": item_id} for item_id in ITEM_IDS[:4]])
    ingest_events(generate_trades(generator, time_count=30))
    replayed = Timeline(load_dataset()[0]).get_listings_at(FAR_FUTURE - 1)
    listings = [Listing.objects.get(pk=item_id) for item_id in replayed.item_id]
    assert any(listing.top_bid for listing in listings)
    served_prices = np.array([listing.current_price for listing in listings], float)
    np.testing.assert_array_equal(replayed.price, served_prices)
    assert set(replayed.item_id[replayed.live_until >= FAR_FUTURE]) == list_live_ids()


@pytest.mark.parametrize("seed", range(3))
def test_snapshots_converge_with_updates_of_stored_listings(tmp_path, seed):
    generator = random.Random(seed)
    first_rows = [{"item_id": each, "title": "Lamp", "updated_at": START} for each in ITEM_IDS]
    times = iter(generator.sample(range(START + 1, START + 1000), 20))
    updates = [
        {"item_id": generator.choice(ITEM_IDS), "price": price, "updated_at": next(times)}
        for price in range(12)
    ]
    snapshots = {next(times): generator.sample(ITEM_IDS, 6) for _ in range(3)}
    latest = max(snapshots)
    expected = set(snapshots[latest]) | {
        row["item_id"] for row in updates if row["updated_at"] > latest
    }
    for _ in range(3):
        delete_everything()
        import_items(tmp_path / "items.csv", first_rows)
        batches = shuffle_into_batches(generator, updates) + 2 * [
            lambda time=time: ingest_snapshot(snapshots[time], taken_at=time, force=True)
            for time in snapshots
        ]
        generator.shuffle(batches)
        send_batches(generator, tmp_path, batches, file_share=0.1)
        assert list_live_ids() == expected


@pytest.mark.parametrize("seed", range(3))
def test_a_takedown_removes_earlier_rows_whenever_they_arrive(tmp_path, monkeypatch, seed):
    generator = random.Random(seed)
    rows = generate_rows(generator, time_count=1000)
    takedown_time = datetime.fromtimestamp(START + 5005, UTC)
    earlier = [row for row in rows if row["updated_at"] < takedown_time.timestamp()]
    later = [row for row in rows if row not in earlier]
    ingest_items(later)
    expected = list_all_states()
    delete_everything()
    before, after = earlier[::2], later + earlier
    send_batches(generator, tmp_path, shuffle_into_batches(generator, before), file_share=0.1)
    with monkeypatch.context() as patch:
        patch.setattr(takedowns.timezone, "now", lambda: takedown_time)
        for item_id in ITEM_IDS:
            takedowns.delete_listings(item_id=item_id)
    send_batches(generator, tmp_path, shuffle_into_batches(generator, after), file_share=0.1)
    assert list_all_states() == expected
