"""Erasures and takedowns reach the rejected rows of every node."""

import json
import os
import time
from datetime import UTC, datetime

import pytest

from recommender.models import Listing, RejectedRow, Upload
from recommender.services.hooks import cleaning_up
from recommender.services.ingestion.json_ingest import ingest_items
from recommender.services.ingestion.temporary_files import migrate_rejects_files
from recommender.services.privacy.takedowns import delete_listings
from recommender.services.privacy.users import erase_user, merge_users
from tests.support.rejects import export_rejects, run_command, write_rejects_csv

pytestmark = pytest.mark.django_db

EVENTS = "user_id,timestamp,query\nann,x,secret\nanna,x,kept\nann,x,secret,too,many\nbo,x,ann\n"
ITEMS = (
    "item_id,title,price,seller_id\n"
    "a,secret,x,\nb,secret,x,sam\nc,secret,x,\nc,secret,1,too,many\ncc,kept,x,samuel\n"
)


@pytest.fixture
def switch_node(settings, tmp_path):
    def set_home_directory(name):
        settings.HOME_DIR = tmp_path / name
        (settings.HOME_DIR / "rejects").mkdir(parents=True, exist_ok=True)
        return settings.HOME_DIR

    return set_home_directory


def list_files(home):
    return [path for path in home.rglob("*") if path.is_file()]


def write_released_file(home, rows, age_days=0):
    """Write a rejects file as the release with migration 0009 did, with a truncated last line."""
    cause = {"file": "/data/items.csv", "line": 2, "field": "price", "message": "is invalid"}
    lines = [json.dumps(cause | {"row": row}) for row in rows]
    path = home / "rejects" / f"rejects-20270101-000000-{age_days}.jsonl"
    path.write_text("\n".join([*lines, '{"erased": true}      ', '{"file": "/da']))
    os.utime(path, (time.time() - age_days * 86400,) * 2)


def test_erasure_and_takedown_on_another_node_reach_a_command_import(switch_node, tmp_path):
    ingest_items([{"item_id": "a", "title": "t", "seller_id": "sam"}])
    (tmp_path / "events.csv").write_text(EVENTS)
    (tmp_path / "items.csv").write_text(ITEMS)
    first_home = switch_node("first")
    assert "Rejected rows: 9." in run_command("import_data", tmp_path)
    assert list_files(first_home) == []

    switch_node("second")
    erase_user("ann")
    delete_listings(seller_id="sam")
    delete_listings(item_id="c")
    kept = [row["title"] or row["query"] for row in export_rejects(tmp_path)]
    assert kept == ["kept", "kept", "ann"]


def test_only_rows_dated_after_a_takedown_keep_their_content(tmp_path):
    delete_listings(item_id="a")
    (path := tmp_path / "items.csv").write_text(
        "item_id,title,price,updated_at\na,secret,1,2020-01-01\na,secret,x,2020-01-01\n"
        f"a,restored,x,{time.time() + 5}\n"
    )
    output = run_command("import_data", path)
    assert "0 listings" in output
    assert "Rejected rows: 3." in output
    restored_environment, refused = export_rejects(tmp_path)
    assert (restored_environment["title"], refused["title"], refused["item_id"]) == (
        "restored",
        "",
        "",
    )
    assert "takedown" in refused["rejected_because"]


def test_erasure_reaches_an_id_that_was_written_as_a_float(tmp_path):
    (path := tmp_path / "events.csv").write_text("user_id,timestamp,query\n12.0,x,secret\n")
    run_command("import_data", path, "--point-zero=drop")
    assert RejectedRow.objects.count() == 1
    erase_user("12")
    assert not RejectedRow.objects.exists()


def test_a_released_rejects_file_moves_to_the_database(switch_node, tmp_path):
    rows = [
        {"user_id": "ann", "query": "secret"},
        {"text": "ann,secret,1"},
        {"user_id": "bo", "query": "secret"},
        {"item_id": "b", "title": "secret"},
        {"item_id": "c", "title": "secret", "seller_id": "sam"},
        {"item_id": "a", "price": 19.99, "ends_at": 1893456000000000},
    ]
    write_released_file(first_home := switch_node("first"), rows)
    switch_node("second")
    erase_user("ann")  # while the first node is down
    delete_listings(item_id="b")
    delete_listings(seller_id="sam")

    switch_node("first")
    migrate_rejects_files()
    assert (list_files(first_home), RejectedRow.objects.count()) == ([], 2)
    switch_node("second")
    erase_user("bo")
    (row,) = export_rejects(tmp_path)
    run_command(
        "import_data", write_rejects_csv(tmp_path / "corrected.csv", [row | {"title": "Lamp"}])
    )
    listing = Listing.objects.get()
    assert (listing.price, listing.ends_at.isoformat()) == (19.99, "2030-01-01T00:00:00+00:00")


def test_a_released_rejects_file_expires_by_its_own_age(switch_node):
    home = switch_node("first")
    for age_days in (1, 31):
        write_released_file(home, [{"item_id": f"{age_days} days"}], age_days)
    migrate_rejects_files()
    cleaning_up.send(None)
    assert Upload.objects.get().rejected_rows.get().row == '{"item_id": "1 days"}'


def test_erasing_an_account_keeps_a_merged_visitors_rows_dated_after_the_merge(tmp_path):
    merge_users("kiosk", "ann", datetime(2026, 1, 5, tzinfo=UTC))
    times = {"before": "2026-01-04", "after": "2026-01-06", "invalid": "x", "future": "2999-01-01"}
    rows = "".join(f"kiosk,{time},{query},x\n" for query, time in times.items())
    (path := tmp_path / "events.csv").write_text(f"user_id,timestamp,query,amount\n{rows}")
    run_command("import_data", path)
    erase_user("ann")
    assert [row["query"] for row in export_rejects(tmp_path)] == ["after"]
    erase_user("kiosk")
    assert not RejectedRow.objects.exists()
