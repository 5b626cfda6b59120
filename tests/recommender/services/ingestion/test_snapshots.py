import time

import pytest

from recommender.services.ingestion import file_import
from recommender.services.ingestion.json_ingest import ingest_items
from recommender.services.ingestion.snapshots import (
    SnapshotResult,
    TruncatedSnapshotError,
    ingest_snapshot,
)
from tests.support.listing_rows import get_field, get_time, import_items, list_live_ids

ROWS = [{"item_id": item_id, "title": "Lamp"} for item_id in "abcd"]


@pytest.fixture(autouse=True)
def stored_listings(db, tmp_path):
    import_items(tmp_path / "items.csv", ROWS, modified_at=get_time(hours=-2))


def test_a_snapshot_closes_what_it_lacks_unless_it_looks_truncated():
    taken_at = time.time()
    ingest_items([{"item_id": "newer", "title": "Lamp", "listed_at": taken_at - 30}])
    with pytest.raises(TruncatedSnapshotError, match="3 of the 4"):
        ingest_snapshot("a", taken_at=taken_at)
    assert ingest_snapshot("abc", taken_at=0.0).closed == 0  # a sender's unset clock is not "now"
    assert ingest_snapshot("abc", taken_at=taken_at).closed == 1
    assert list_live_ids() == {"a", "b", "c", "newer"}


def test_a_snapshot_without_taken_at_keeps_recently_posted_listings_open(settings):
    old_row = {"item_id": "posted", "title": "Lamp", "updated_at": get_time(hours=-1)}
    ingest_items([old_row, {"item_id": "c", "price": 5}])
    assert ingest_snapshot("abx", force=True).closed == 1
    assert list_live_ids() == {"a", "b", "c", "posted"}
    settings.AUCTION_RECS = {"SNAPSHOT_GRACE_SECONDS": 0}
    assert ingest_snapshot("ab").closed == 2


def test_a_later_row_or_snapshot_undoes_a_snapshots_closing():
    assert ingest_snapshot("a", force=True).closed == 3
    ingest_items([ROWS[1], {"item_id": "d", "price": 5, "updated_at": get_time(hours=-1)}])
    assert list_live_ids() == {"a", "b"}
    assert ingest_snapshot("abc") == SnapshotResult(closed=0, reopened=1)
    assert list_live_ids() == {"a", "b", "c"}


def test_a_snapshot_never_reopens_what_the_site_closed():
    ingest_snapshot("abc")
    ingest_items([{"item_id": item_id, "closed_at": get_time(seconds=-1)} for item_id in "cd"])
    ingest_snapshot("abcd")
    assert list_live_ids() == {"a", "b"}


def test_a_listing_extended_during_an_import_stays_open(tmp_path, monkeypatch):
    apply_snapshot, ends_at = file_import.apply_snapshot, get_time(hours=5)

    def extend_and_apply(plan):
        assert plan.missing_item_ids == ["d"]
        ingest_items([{"item_id": "d", "ends_at": ends_at}])
        return apply_snapshot(plan)

    monkeypatch.setattr(file_import, "apply_snapshot", extend_and_apply)
    report = import_items(tmp_path / "items.csv", ROWS[:3], close_missing=True)
    assert (report.closed_count, list_live_ids()) == (0, set("abcd"))
    assert get_field("ends_at", "d") == ends_at


def test_a_file_that_names_a_listing_again_reopens_it(tmp_path):
    rows = [row | {"updated_at": get_time(hours=-3)} for row in ROWS]
    path = tmp_path / "items.csv"
    assert import_items(path, rows[:3], get_time(hours=-1), close_missing=True).closed_count == 1
    assert import_items(path, rows, close_missing=True).reopened_count == 1
    assert list_live_ids() == set("abcd")
