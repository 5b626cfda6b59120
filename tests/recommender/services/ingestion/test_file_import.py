import json
import os
import time
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from recommender.core.data.dataset import EventType
from recommender.core.structures.hashing import hash_id
from recommender.files.folder import read_log
from recommender.files.readers import delimited
from recommender.models import Category, Event, Listing, RejectedRow, Revision, Site
from recommender.services.changefeed.stored_dataset import load_dataset
from recommender.services.db.sql import open_cursor
from recommender.services.ingestion import event_writes, file_import
from recommender.services.ingestion.file_import import ImportOptions, import_paths
from recommender.services.ingestion.json_ingest import ingest_events, ingest_items
from recommender.services.ingestion.time_shift import shift_times
from recommender.services.privacy.users import merge_users
from recommender.services.serving.user_context import load_user_context
from tests.support.listing_rows import ARRIVAL_COLUMNS
from tests.support.marketplace_files import (
    START,
    assert_same_dataset,
    assert_same_table,
    write_csv,
    write_random_marketplace,
)

pytestmark = pytest.mark.django_db
MODELS = (Category, Listing, Revision, Event)
# A default listed_at is exported as if it had been sent, and the other three follow from that.
UNEXPORTED = (*ARRIVAL_COLUMNS, "has_default_listed_at", "relisted_at", "bids_from", "sales_from")


def run_command(*arguments):
    output = StringIO()
    call_command(*map(str, arguments), stdout=output, stderr=output)
    return output.getvalue()


def list_stored_rows():
    def format_row(row):
        return repr({name: value for name, value in row.items() if name not in UNEXPORTED})

    return [sorted(map(format_row, model.objects.values())) for model in MODELS]


@pytest.mark.parametrize("seed", range(4))
def test_the_imported_dataset_equals_read_log(tmp_path, seed):
    report = import_paths([write_random_marketplace(tmp_path, seed)])
    rejections = []
    assert_same_dataset(load_dataset()[0], read_log(tmp_path, reject=rejections.append))
    assert Revision.objects.exists()
    # The files reuse event ids, and some rows of a listing share an updated_at.
    assert report.rejects.count == len(rejections)
    assert all(row.field == "event_id" or "same updated_at" in row.message for row in rejections)


@pytest.mark.django_db(transaction=True)
def test_stored_rows_do_not_depend_on_batch_size_or_connection_count(
    tmp_path, settings, monkeypatch
):
    def import_and_list_rows(connections):
        settings.AUCTION_RECS = {"IMPORT_CONNECTIONS": connections}
        for model in MODELS:
            model.objects.all().delete()
        report = import_paths([tmp_path])
        assert report.events.changed == Event.objects.count()
        assert report.listings.valid == report.listings.changed == Listing.objects.count()
        return list_stored_rows()

    write_random_marketplace(tmp_path, seed=0)
    merge_users("u1", "u2")  # so that two parts can hold the same event
    expected = import_and_list_rows(1)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(file_import, "NEW_LISTING_BATCH_SIZE", 3)
    monkeypatch.setattr(event_writes, "_TRANSACTION_ROWS", 2)
    assert import_and_list_rows(3) == expected


def test_a_listing_posted_during_a_first_import_is_merged_with_its_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(file_import, "NEW_LISTING_BATCH_SIZE", 2)
    rows = [{"item_id": name, "title": "filed", "location": "Oulu"} for name in "abcd"]
    posted = [{"item_id": "b", "title": "posted", "price": 5}]
    import_paths(
        [write_csv(tmp_path / "items.csv", rows)],
        progress=lambda _, row_count: row_count == 1 and ingest_items(posted),
    )
    assert Listing.objects.values_list("title", "location").get(pk="b") == ("posted", "Oulu")


@pytest.mark.parametrize("seed", range(6))
def test_importing_twice_changes_nothing(tmp_path, seed):
    options = ImportOptions(shift_to_now=seed % 2 == 1)
    import_paths([write_random_marketplace(tmp_path, seed)], options)
    before = list_stored_rows()
    report = import_paths([tmp_path], options)
    assert list_stored_rows() == before
    assert (report.categories.changed, report.listings.changed, report.events.changed) == (0, 0, 0)


@pytest.mark.parametrize("seed", range(4))
def test_export_then_import_loses_nothing(tmp_path, seed):
    import_paths([write_random_marketplace(tmp_path / "in", seed)])
    ingest_items([{"item_id": "always", "title": "t", "clear": "listed_at"}])
    ingest_items([{"item_id": name, "price": None, "quantity": 2} for name in ("7", "always")])
    ingest_events([{"user_id": "u", "event_id": "now", "item_id": "always"}])
    before = list_stored_rows()
    run_command("export_data", tmp_path / "out")
    assert ',"=' not in (text := (tmp_path / "out" / "items.csv").read_text())
    assert ",=" not in text
    import_paths([tmp_path / "out"])
    assert list_stored_rows() == before
    for model in MODELS:
        model.objects.all().delete()
    import_paths([tmp_path / "out"])
    assert list_stored_rows() == before


def test_history_equals_the_users_latest_events_in_the_dataset(tmp_path):
    import_paths([write_random_marketplace(tmp_path, seed=0)])
    events = read_log(tmp_path).events
    user_events = events[(events.user == hash_id("u1")) & (events.type != EventType.IMPRESSION)]
    for limit in (*range(1, 40), 1000):
        assert_same_table(load_user_context("u1", limit, START).history, user_events[-limit:])
    assert not len(load_user_context("no\0body", 10, START).history)


@pytest.mark.parametrize("is_analyzed", [False, True])
def test_a_bots_history_reads_no_more_rows_than_it_returns(is_analyzed):
    rows = [{"user_id": n, "timestamp": START + n, "item_id": n} for n in range(3000)]
    ingest_events(rows + [row | {"user_id": "bot", "timestamp": START} for row in rows])
    ingest_events([row | {"user_id": "bot", "type": "impression"} for row in rows])
    query = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
        WHERE relname = 'recommender_event'"""
    with open_cursor() as cursor:
        if is_analyzed:
            cursor.execute("ANALYZE recommender_event")
        (before,) = cursor.execute(query).fetchone()
        for _ in range(10):  # a prepared query is replanned after its fifth run
            assert len(load_user_context("bot", 400, time.time()).history) == 400
        assert 4000 <= cursor.execute(query).fetchone()[0] - before < 4100


def test_shift_to_now_moves_the_last_event_to_now_and_preserves_intervals(tmp_path):
    rows = [{"user_id": "u", "timestamp": START + gap, "item_id": "1"} for gap in (0, 60, 120)]
    write_csv(tmp_path / "events.csv", rows)
    write_csv(tmp_path / "items.csv", [{"item_id": "1", "title": "t", "ends_at": START + 900}])
    run_command("import_data", tmp_path, "--shift-to-now")
    assert load_dataset()[0].events.time[-1] == pytest.approx(time.time(), abs=60)
    shift_times(60)  # each event gets the previous time of an identical one
    run_command("import_data", tmp_path, "--shift-to-now")
    dataset, offset = load_dataset()[0], Site.get_current().time_offset
    assert (dataset.events.time - offset - START).tolist() == [0, 60, 120]
    assert (dataset.listings.listed_at[0], dataset.listings.ends_at[0]) == (
        START + offset,
        START + offset + 900,
    )


def test_real_times_are_never_mixed_with_shifted_ones(tmp_path):
    run_command("import_data", write_random_marketplace(tmp_path, seed=0))
    with pytest.raises(CommandError, match="already stored"):
        run_command("import_data", tmp_path, "--shift-to-now")


def test_a_listing_dates_from_its_first_event_in_an_earlier_import(tmp_path):
    ingest_events([{"user_id": "u", "timestamp": START, "item_id": "1"}])
    import_paths([write_csv(tmp_path / "stock.csv", [{"item_id": "1", "title": "t"}])])
    assert Listing.objects.get().listed_at.timestamp() == START


def test_a_dry_run_stores_nothing(tmp_path):
    output = run_command(
        "import_data", write_random_marketplace(tmp_path, 0), "--dry-run", "--shift-to-now"
    )
    assert "420 events" in output
    assert list_stored_rows() == [[], [], [], []]
    assert Site.get_current().time_offset is None


def test_rejected_rows_are_printed_and_stored(tmp_path):
    (path := tmp_path / "items.csv").write_text("sku,title,price\n1,Lamp,5\n2,Desk,cheap\n")
    assert f"{path}, line 3: price: 'cheap'" in run_command(
        "import_data", path, "--map", "item_id=sku"
    )
    assert json.loads(RejectedRow.objects.get().row)["title"] == "Desk"
    assert Listing.objects.get().pk == "1"


def test_close_missing_keeps_rejected_listings_open_and_refuses_a_truncated_file(tmp_path):
    ingest_items([{"item_id": name, "title": "t"} for name in "abcd"])
    path = tmp_path / "items.csv"
    for rows in ("", "a,1\n", "a,1\nb,1\nc"):
        path.write_text(f"item_id,price\n{rows}")
        with pytest.raises(CommandError, match="truncated"):
            run_command("import_data", path, "--close-missing")
    assert not Listing.objects.filter(price=1).exists()
    path.write_text("item_id,price\na,1\nb,1\nc,cheap\n")
    assert "Closed 1 " in run_command("import_data", path, "--close-missing")
    assert {listing.pk for listing in Listing.objects.live()} == set("abc")


def test_close_missing_keeps_listings_newer_than_the_file_open(tmp_path):
    def apply_snapshot_file(*options):
        run_command("import_data", snapshot, "--close-missing", "--force", *options)
        return {listing.pk for listing in Listing.objects.live()}

    modified_at = time.time() - 100
    (snapshot := tmp_path / "snapshot.csv").write_text("item_id,title\nkept,t\n")
    os.utime(snapshot, (modified_at, modified_at))
    ingest_items([{"item_id": "posted", "title": "t", "listed_at": START}])
    for title in ("first", "edited"):
        rows = f"filed,{title},{START}\nposted,{title},{START}\nnewer,t,{modified_at + 1:.0f}\n"
        (tmp_path / "items.csv").write_text(f"item_id,title,listed_at\n{rows}")
        os.utime(tmp_path / "items.csv", (modified_at - 10, modified_at - 10))
        run_command("import_data", tmp_path / "items.csv")
    assert apply_snapshot_file("--taken-at=2001-01-01") == {"kept", "filed", "posted", "newer"}
    assert apply_snapshot_file() == {"kept", "posted", "newer"}
    Site.get_current()
    Site.objects.update(time_offset=0)
    assert apply_snapshot_file("--shift-to-now") == {"kept"}
