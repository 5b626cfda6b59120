"""Late, repeated and undated rows, relistings and takedowns."""

import time

import orjson
import pytest

from recommender.files.folder import read_log
from recommender.files.merging.listing_history import MAX_REDUNDANT_WRITES
from recommender.models import Listing, PendingListing, Revision
from recommender.services.changefeed.changes import get_current_cursor, load_changes
from recommender.services.ingestion.file_export import export_tables
from recommender.services.ingestion.file_import import import_paths
from recommender.services.ingestion.json_ingest import ingest_items
from recommender.services.ingestion.time_shift import shift_times
from recommender.services.privacy.takedowns import delete_listings
from tests.support.listing_rows import (
    HOUR,
    get_field,
    get_time,
    import_items,
    list_all_states,
    list_live_ids,
    write_items,
)
from tests.support.marketplace_files import START

pytestmark = pytest.mark.django_db


def ingest_item(**fields):
    return ingest_items([{"item_id": "lot"} | fields])


def list_rejected_fields(result):
    return [rejection.field for rejection in result.rejected]


def test_a_price_update_overtakes_neither_a_closing_nor_an_extension():
    now = get_time()
    for item_id in ("sold", "extended"):
        ingest_item(item_id=item_id, title="Lamp", listed_at=now - 900, ends_at=now - 5)
        ingest_item(item_id=item_id, price=20, updated_at=now - 10)
        ingest_item(item_id=item_id, ends_at=now + 900, updated_at=now - 12)
    ingest_item(item_id="sold", closed_at=now - 11, updated_at=now - 11)
    assert list_live_ids() == {"extended"}
    assert get_field("price", "sold") == get_field("price", "extended") == 20


@pytest.mark.parametrize("is_dated", [False, True])
def test_a_closing_that_precedes_the_first_row_holds(is_dated):
    now = get_time()
    closing, creation = ({"updated_at": now - age} if is_dated else {} for age in (5, 60))
    result = ingest_item(closed_at=now - 5, **closing)
    assert (result.accepted, result.pending) == (1, ["lot"])
    assert ingest_item(title="Lamp", closed_at=None, **creation).pending == []
    assert (get_field("closed_at"), list_live_ids()) == (now - 5, set())
    assert not PendingListing.objects.exists()


def test_an_undated_update_of_an_unknown_listing_is_rejected():
    assert list_rejected_fields(ingest_item(price=5)) == ["title"]
    assert not PendingListing.objects.exists()


def test_rows_without_a_title_are_counted_as_pending_or_reported(tmp_path):
    rows = [{"item_id": "lot", "price": 5, "updated_at": get_time()}]
    report = import_items(tmp_path / "items.csv", rows)
    assert (report.listings.valid, report.pending_count) == (0, 1)
    rejections = []
    assert not len(read_log(tmp_path, reject=rejections.append).listings)
    assert [(rejection.index, rejection.field) for rejection in rejections] == [(2, "title")]


def test_an_undated_first_row_yields_to_a_dated_request_even_after_a_retry():
    for _ in range(2):
        ingest_item(title="Lamp", price=10, url="old")
    ingest_item(price=12, url="new", updated_at=get_time(seconds=-30))
    assert (get_field("price"), get_field("url")) == (12, "new")


def test_an_undated_update_overrides_a_row_from_a_fast_clock_and_no_older_row_undoes_it():
    ingest_item(title="Lamp", price=10, updated_at=get_time(seconds=300))
    ingest_item(price=12)
    ingest_item(price=11, updated_at=get_time(seconds=-30))
    assert get_field("price") == 12


def test_a_value_discarded_on_equal_updated_at_is_reported():
    now = get_time()
    ingest_item(title="Lamp", price=12, quantity=2, updated_at=now)
    assert list_rejected_fields(ingest_item(price=11, location="Oulu", updated_at=now)) == ["price"]
    assert ingest_item(price=13, quantity=1, updated_at=now).accepted == 1
    assert [get_field(name) for name in ("price", "quantity", "location")] == [13, 1, "Oulu"]


@pytest.mark.parametrize("is_dated", [False, True])
def test_a_relisting_under_the_same_id_is_live_until_its_own_closing(is_dated):
    now = get_time()

    def ingest_item_at(updated_at, **fields):
        return ingest_item(**fields, **({"updated_at": updated_at} if is_dated else {}))

    ingest_item_at(now - 900, title="Lamp", listed_at=now - 900, ends_at=now + 100)
    ingest_item_at(now - 500, closed_at=now - 500)
    ingest_item_at(now - 400, title="Lamp", listed_at=now - 900, ends_at=now + 100)
    assert list_live_ids() == set()
    ingest_item_at(now - 100, listed_at=now - 100, ends_at=now + 900)
    assert list_live_ids() == {"lot"}
    ingest_item_at(now - 50, closed_at=now - 500)  # the earlier run's closing, sent again
    assert list_live_ids() == {"lot"}
    ingest_item_at(now - 5, closed_at=now - 5)
    assert list_live_ids() == set()


def test_a_closing_from_a_fast_clock_closes_a_relisting_from_that_clock():
    now = get_time()
    ingest_item(title="Lamp", listed_at=now - 900, updated_at=now - 900)
    ingest_item(listed_at=now + 100, updated_at=now + 100)
    ingest_item(closed_at=now + 200, updated_at=now + 200)
    assert get_field("closed_at") == pytest.approx(now + 100, abs=0.001)


def test_an_old_dump_undoes_no_later_request(tmp_path):
    now, path = get_time(), tmp_path / "items.csv"
    rows = [
        {"item_id": item_id, "title": "Lamp", "price": 10, "ends_at": now + 60}
        for item_id in ("repriced", "extended", "taken-down", "posted")
    ]
    import_items(path, rows[:3], modified_at=now - 100)
    ingest_item(item_id="repriced", price=20)
    ingest_item(item_id="extended", ends_at=now + 900)
    ingest_item(item_id="posted", title="Lamp", price=30)
    delete_listings(item_id="taken-down")
    report = import_items(path, rows, modified_at=now - 50)
    assert (get_field("price", "repriced"), get_field("price", "posted")) == (20, 30)
    assert get_field("ends_at", "extended") == now + 900
    assert list_live_ids() == {"repriced", "extended", "posted"}
    assert report.listings.valid == 3
    (rejection,) = report.rejects.first_rejections
    assert (rejection.index, rejection.row) == (4, None)
    assert "takedown" in rejection.message
    import_items(path, rows, taken_at=time.time())
    assert get_field("price", "repriced") == get_field("price", "taken-down") == 10


def test_only_a_row_later_than_a_takedown_restores_the_listing():
    rows = [
        {"item_id": "lot", "title": "Lamp", "updated_at": get_time(seconds=120)},
        {"item_id": "unsent", "title": "Lamp", "updated_at": get_time(seconds=-5)},
        {"item_id": "other", "title": "Lamp", "seller_id": "sam", "updated_at": get_time(hours=-1)},
    ]
    ingest_items(rows[:1])
    delete_listings(item_id="lot")
    delete_listings(item_id="unsent")
    delete_listings(seller_id="sam")
    assert list_rejected_fields(ingest_items(rows)) == 3 * ["updated_at"]
    assert not Listing.objects.exists()
    assert ingest_items([row | {"updated_at": None} for row in rows]).accepted == 3
    assert len(list_live_ids()) == 3


def test_an_old_dump_undoes_no_takedown_after_a_backward_shift(tmp_path):
    path = write_items(
        tmp_path / "items.csv", [{"item_id": "lot", "title": "Lamp"}], get_time(hours=-1)
    )
    import_paths([path])
    delete_listings(item_id="lot")
    shift_times(-24 * HOUR)
    assert import_paths([path]).listings.valid == 0
    assert not Listing.objects.exists()


def test_a_sellers_takedown_covers_their_pending_listings():
    now = get_time()
    ingest_item(seller_id="säm", attributes={"note": "private"}, updated_at=now - 50)
    ingest_item(item_id="transferred", seller_id="säm", updated_at=now - 50)
    ingest_item(item_id="transferred", seller_id="other", updated_at=now - 40)
    delete_listings(seller_id="säm")
    assert PendingListing.objects.get().item_id == "transferred"
    assert list_rejected_fields(ingest_item(title="Lamp", updated_at=now - 60)) == ["updated_at"]
    assert not Listing.objects.exists()


def test_a_takedown_deletes_pending_rows():
    ingest_item(attributes={"note": "private"}, updated_at=get_time())
    delete_listings(item_id="lot")
    assert not PendingListing.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_repeated_dumps_grow_nothing_and_stay_out_of_the_change_feed(tmp_path):
    path, rows = tmp_path / "items.csv", [{"item_id": "lot", "title": "Lamp", "price": 10}]
    import_items(path, rows, modified_at=get_time(hours=-9))
    cursor = get_current_cursor()
    for hours in range(-8, -2):
        assert import_items(path, rows, modified_at=get_time(hours=hours)).listings.changed == 0
    assert not load_changes(cursor)
    assert len(orjson.loads(get_field("writes"))) == 2
    ingest_item(price=7, updated_at=get_time(hours=-5))
    assert get_field("price") == 10


def test_dated_rows_that_change_nothing_are_bounded():
    start = get_time(hours=-1)
    for step in range(3 * MAX_REDUNDANT_WRITES):
        ingest_item(title="Lamp", updated_at=start + step)
    assert len(orjson.loads(get_field("writes"))) == MAX_REDUNDANT_WRITES + 2
    assert not Revision.objects.exists()


def test_field_times_move_with_the_sites_times():
    now = get_time()
    ingest_item(title="Lamp", price=10, updated_at=now - 100)
    ingest_item(location="Oulu", updated_at=now - 50)
    shift_times(-1000)
    ingest_item(price=12, location="Turku", updated_at=now - 1075)
    assert (get_field("price"), get_field("location")) == (12, "Oulu")


def test_an_undated_row_precedes_the_dated_rows_that_follow_it_in_a_file(tmp_path):
    rows = [
        {"item_id": "lot", "title": "Lamp", "price": 10},
        {"item_id": "lot", "price": 12, "updated_at": get_time(hours=-5)},
    ]
    write_items(tmp_path / "items.csv", rows)
    assert read_log(tmp_path).listings.price.tolist() == [10, 12]


def test_unknown_fields_are_reported_and_camel_case_keys_are_read(api):
    row = {"item_id": "pianos-3", "closedAt": get_time(seconds=-1), "status": "sold"}
    response = api.request_json("POST", "items", [row])
    assert response == {"accepted": 1, "rejected": [], "ignored_fields": ["status"]}
    assert "pianos-3" not in api.get_item_ids("search", query="piano", n=100)
    assert api.request_json("POST", "items", [row | {"item_id": "unsent"}])["pending"] == ["unsent"]


def test_the_retry_of_a_pending_closing_from_a_fast_clock_is_accepted():
    closing = dict.fromkeys(("closed_at", "updated_at"), get_time(seconds=300))
    ingest_item(**closing)
    first_arrival_end = time.time()
    retry = ingest_item(**closing)
    assert (retry.accepted, retry.rejected, retry.pending) == (1, [], ["lot"])
    ingest_item(title="Lamp", updated_at=get_time(seconds=-60))
    assert ingest_item(**closing).rejected == []
    assert get_field("closed_at") <= first_arrival_end
    later_closing = closing | {"closed_at": closing["closed_at"] + 60}
    assert list_rejected_fields(ingest_item(**later_closing)) == ["closed_at"]


@pytest.mark.parametrize(
    "updates",
    [
        [{"price": 5, "url": "b"}, {"url": "a"}],  # exported with the time of the earlier row
        [{"closed_at": START + 1}, {"listed_at": START + 2, "closed_at": START + 1}],
    ],
    ids=["field without revisions", "closing of an earlier run"],
)
def test_importing_an_export_into_its_own_site_rejects_and_changes_nothing(tmp_path, updates):
    for seconds, row in enumerate([{"title": "Lamp", "listed_at": START}, *updates]):
        assert ingest_item(**row, updated_at=START + seconds).accepted == 1
    expected = list_all_states()
    report = import_paths(export_tables(tmp_path))
    assert (report.rejects.first_rejections, report.listings.changed) == ([], 0)
    assert list_all_states() == expected
