"""Takedowns and erasures that are too large to finish in their request."""

import time
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from auction_recs.embedded.launcher import _get_latest_user_id
from auction_recs.storefront.history import find_active_users, load_recent_events
from recommender.admin.base import reverse_admin_url
from recommender.core.structures.hashing import hash_id
from recommender.models import (
    Alias,
    Erasure,
    Event,
    Impression,
    Listing,
    ListingContent,
    PrivacyAction,
    RejectedRow,
    Scrub,
    Upload,
)
from recommender.services.changefeed.stored_dataset import load_dataset
from recommender.services.db import user_rows
from recommender.services.diagnostics.user_inspection import list_recent_users, load_sessions
from recommender.services.ingestion.file_export import export_tables
from recommender.services.ingestion.json_ingest import ingest_events, ingest_items
from recommender.services.ingestion.rejects_export import stream_rejects_csv
from recommender.services.ingestion.time_shift import shift_times
from recommender.services.privacy import listing_deletion, scrub_steps, scrubbing
from recommender.services.privacy.hashing import hash_event_id, hash_text
from recommender.services.privacy.retention import apply_retention
from recommender.services.privacy.takedowns import delete_listings
from recommender.services.privacy.users import erase_user, export_user, merge_users
from recommender.services.runtime.metrics import render_metrics
from recommender.services.runtime.process import Runtime
from recommender.services.serving.rules import get_active_rules
from recommender.services.serving.user_context import load_user_context
from recommender.tasks.maintenance import scrub_deleted_data
from tests.support.api import ApiClient
from tests.support.marketplace_files import START

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(user_rows, "BATCH_SIZE", 2)
    monkeypatch.setattr(listing_deletion, "BATCH_SIZE", 2)
    monkeypatch.setattr(scrub_steps, "SCAN_BATCH_SIZE", 2)
    monkeypatch.setattr(scrubbing, "_PAUSE_PER_BUSY_SECOND", 0)


def build_searches(user_id, count=7):
    row = {"user_id": user_id, "query": f"{user_id}-secret"}
    return [row | {"timestamp": START + n, "event_id": f"{user_id}-{n}"} for n in range(count)]


def log_lists(user_id, count=7, start=START, **fields):
    Impression.objects.bulk_create(
        Impression(
            request_id=f"{user_id}-list-{n}",
            user_id=user_id,
            shown_at=datetime.fromtimestamp(start + n // 3, UTC),  # ties span batches
            latency_ms=1,
            **{"item_ids": []} | fields,
        )
        for n in range(count)
    )


def reject_rows(*rows):
    upload = Upload.objects.create(status=Upload.Status.DONE, options={"dry_run": False})
    for user_id, row in rows:
        RejectedRow.objects.create(upload=upload, line=1, user_id=user_id, row=row)
    return upload


def load_logged_items(user_id):
    rows = Impression.objects.filter(user_id=user_id).values_list("seed_item_id", "item_ids")
    return {(seed_id, *item_ids) for seed_id, item_ids in rows}


def test_no_reader_sees_an_erased_user_while_the_scrub_is_pending(admin_client, tmp_path):
    ingest_events(build_searches("ann") + build_searches("bob"))
    log_lists("ann")
    upload = reject_rows(
        ("ann", '{"user_id": "ann", "query": "ann-secret"}'),
        ("", '{"text": "ann,ann-secret,1"}'),
        ("bob", '{"user_id": "bob", "query": "bob-secret"}'),
    )
    assert erase_user("ann") == 7
    assert Event.objects.filter(user_id="ann").count() == 5

    assert not len(load_user_context("ann", 100, START).history)
    dataset, _ = load_dataset()
    assert (set(dataset.events.query), list(dataset.user_ids)) == ({"bob-secret"}, [hash_id("bob")])
    exported = export_user("ann")
    assert exported["events"] == exported["impressions"] == []
    assert load_sessions("ann") == load_recent_events("ann") == []
    assert list(dict(list_recent_users())) == find_active_users(5, is_eligible=bool) == ["bob"]
    export_tables(tmp_path)
    for text in (
        (tmp_path / "events.csv").read_text(),
        b"".join(stream_rejects_csv(upload)).decode(),
        admin_client.get(reverse_admin_url("event_changelist")).text,
        admin_client.get(reverse_admin_url("upload_change", upload.pk)).text,
    ):
        assert "bob-secret" in text
        assert "ann-secret" not in text
    assert "ann-list" not in admin_client.get(reverse_admin_url("impression_changelist")).text
    assert erase_user("ann") == 0

    scrub_deleted_data()
    assert set(Event.objects.values_list("user_id", flat=True)) == {"bob"}
    assert (Impression.objects.count(), RejectedRow.objects.get().user_id) == (0, "bob")
    assert not Scrub.objects.exists()


def test_up_prints_no_erased_user_as_its_sample():
    views = [{"user_id": "ann", "item_id": "lot", "timestamp": START + n} for n in range(7)]
    ingest_events([*views, views[0] | {"user_id": "bob"}])
    erase_user("ann")
    assert _get_latest_user_id() == "bob"


def test_an_erasure_stores_one_hash_for_each_id_and_refuses_retries_at_every_stage():
    visitor_ids = ["phone", "laptop", "tablet"]
    events = [event for user_id in visitor_ids for event in build_searches(user_id, 3)]
    ingest_events(events)
    for visitor_id in visitor_ids:
        merge_users(visitor_id, "ann")
    erase_user("ann")
    retries = events + [event | {"timestamp": None} for event in events]
    assert {row.field for row in ingest_events(retries).rejected} == {"user_id"}
    assert ingest_events([{"user_id": "ann", "event_id": "new", "query": "new"}]).accepted == 1
    assert list(load_user_context("ann", 100, START).history.query) == ["new"]
    scrubbing.run_scrubs()
    assert Erasure.objects.count() == 1 + len(visitor_ids) + len(events)
    assert ingest_events(retries).accepted == 0
    assert Event.objects.get().query == "new"


def test_an_event_hash_of_the_previous_release_still_refuses_its_retry():
    erase_user("ann")
    Erasure.objects.create(user_hash=hash_event_id("e1", "ann"), erased_until=timezone.now())
    assert ingest_events([{"user_id": "ann", "event_id": "e1", "query": "old"}]).accepted == 0


def test_an_erasure_deletes_lists_logged_by_a_node_whose_clock_is_ahead():
    log_lists("ann", start=time.time() + 30)
    erase_user("ann")
    assert not Impression.objects.exists()


@pytest.mark.parametrize(("erased_id", "kept_id"), [("phone", "ann"), ("ann", "phone")])
def test_a_merge_neither_restores_nor_loses_events_of_a_pending_erasure(erased_id, kept_id):
    ingest_events(build_searches("phone") + build_searches("ann"))
    erase_user(erased_id)
    merge_users("phone", "ann")
    scrubbing.run_scrubs()
    assert list(Event.objects.values_list("user_id", "query")) == [("ann", f"{kept_id}-secret")] * 7


def test_a_long_history_is_merged_in_batches_under_one_alias():
    ingest_events(build_searches("phone"))
    log_lists("phone", start=START + 100)
    assert merge_users("phone", "ann") == 7
    exported = export_user("ann")
    assert (len(exported["events"]), len(exported["impressions"])) == (7, 7)
    assert Alias.objects.get().valid_after is None


def test_a_time_shift_does_not_restore_events_of_a_pending_erasure():
    ingest_events(build_searches("ann"))
    erase_user("ann")
    shift_times(time.time() - START)
    assert not Event.objects.exists()


def test_a_takedown_hides_logged_ids_at_once_and_scrubs_them_later(admin_client):
    listing = {"title": "Fake", "description": "Fake", "seller_id": "sam"}
    ingest_items([listing | {"item_id": f"fake-{n}"} for n in range(5)])
    log_lists("ann", item_ids=["kept", "fake-4", "fake-0"], seed_item_id="fake-1")
    upload = reject_rows(*[("", '{"item_id": "fake-4", "title": "Fake"}')] * 3)
    assert delete_listings(seller_id="sam") == 5
    assert not Listing.objects.exists()
    assert not ListingContent.objects.exists()

    assert load_logged_items("ann") == {("fake-1", "kept", "fake-4", "fake-0")}
    exported = export_user("ann")["impressions"]
    expected = {(None, "kept", None, None)}
    assert {(row["seed_item_id"], *row["item_ids"]) for row in exported} == expected
    page = admin_client.get(reverse_admin_url("impression_change", "ann-list-6"))
    assert (page.status_code, "fake-" in page.text) == (200, False)
    assert b"Fake" not in b"".join(stream_rejects_csv(upload))

    log_lists("after-appeal", start=time.time() + 3600, item_ids=["fake-0"])
    scrubbing.run_scrubs()
    assert load_logged_items("ann") == expected
    assert load_logged_items("after-appeal") == {(None, "fake-0")}
    assert not RejectedRow.objects.exists()


def test_a_takedown_that_is_interrupted_after_any_batch_is_resumed(monkeypatch):
    ingest_items([{"item_id": n, "title": "Fake", "seller_id": "sam"} for n in range(5)])
    log_lists("ann", item_ids=["0", "4"])
    run_batch = scrubbing._run_batch

    def run_batch_and_exit(group):
        run_batch(group)
        raise SystemExit

    monkeypatch.setattr(scrubbing, "_run_batch", run_batch_and_exit)
    with pytest.raises(SystemExit):
        delete_listings(seller_id="sam")
    assert ingest_items([{"item_id": "0", "title": "Restored", "seller_id": "sam"}]).accepted
    while Scrub.objects.exists():
        assert PrivacyAction.objects.get().finished_at is None
        with pytest.raises(SystemExit):
            scrubbing.run_scrubs()
    assert Listing.objects.get().title == "Restored"
    assert load_logged_items("ann") == {(None, None, None)}
    assert PrivacyAction.objects.get(finished_at__isnull=False).row_count == 5


def test_takedowns_and_retention_share_one_scan_of_the_log(monkeypatch, settings):
    ingest_items([{"item_id": name, "title": "t"} for name in "abc"])
    ingest_items([{"item_id": "old", "title": "t", "ends_at": START}])
    log_lists("ann", count=10, item_ids=["a", "b", "c", "old"])
    settings.AUCTION_RECS = {"LISTING_RETENTION_DAYS": 30}
    apply_retention()
    for item_id in "ab":
        delete_listings(item_id=item_id)
    group_sizes = []
    scan_batch = scrub_steps.STEPS["impression_items"]

    def record_batch(group):
        group_sizes.append(len(group.scrubs))
        return scan_batch(group)

    monkeypatch.setitem(scrub_steps.STEPS, "impression_items", record_batch)
    scrubbing.run_scrubs()
    assert group_sizes == [3] * 4
    assert load_logged_items("ann") == {(None, None, None, "c", None)}


def test_the_audit_log_names_the_api_key_or_the_staff_user(admin_client):
    ingest_items([{"item_id": "lot", "title": "Fake", "seller_id": "sam"}])
    admin_client.get(reverse_admin_url("history_export", user_id="ann"))
    admin_client.post(reverse_admin_url("history_erase", user_id="ann"))
    admin_client.post(reverse_admin_url("listing_seller", seller_id="sam"))
    api = ApiClient()
    api.get("users/export", user_id="ann")
    api.request_json("DELETE", "users", user_id="ann")
    api.request_json("DELETE", "items", item_id="lot")
    assert list(PrivacyAction.objects.order_by("pk").values_list("actor", "kind")) == [
        (actor, kind)
        for actor in ("staff admin", f"key tests ({api.key[:9]})")
        for kind in ("export", "erasure", "takedown")
    ]


def test_the_audit_log_and_the_metric_show_progress_and_no_id():
    def read_scrub_age():
        runtime = Runtime()
        runtime.table_caches.refresh_all()
        runtime.update_gauges()
        _, _, text = render_metrics().rpartition(b"\nauction_recs_oldest_pending_scrub_seconds ")
        return float(text.split()[0])

    ingest_events(build_searches("ann"))
    export_user("ann")
    erase_user("ann")
    delete_listings(item_id="lot")
    actions = PrivacyAction.objects.order_by("pk")
    assert list(actions.values_list("kind", "id_field", "id_hash", "row_count")) == [
        ("export", "user_id", hash_text("ann"), 7),
        ("erasure", "user_id", hash_text("ann"), 7),
        ("takedown", "item_id", hash_text("lot"), 0),
    ]
    assert actions.get(finished_at=None).kind == "erasure"
    Scrub.objects.update(created_at=timezone.now() - timedelta(hours=1))
    assert read_scrub_age() >= 3600
    scrubbing.run_scrubs()
    assert (read_scrub_age(), actions.filter(finished_at=None).count()) == (0, 0)


def test_a_seller_is_blocked_until_the_takedown_has_deleted_the_last_listing(monkeypatch):
    ingest_items([{"item_id": f"lot-{n}", "title": "lamp", "seller_id": "sam"} for n in range(5)])
    initial_rules = get_active_rules(time.time())
    with monkeypatch.context() as patch:
        patch.setattr("recommender.services.privacy.takedowns.start_scrub", lambda _: None)
        delete_listings(seller_id="sam")
    assert get_active_rules(time.time()).blocked_sellers == ("sam",)
    scrubbing.start_scrub(Scrub.objects.get())
    assert not Listing.objects.exists()
    assert get_active_rules(time.time()).blocked_sellers == ()
    assert get_active_rules(time.time()) is initial_rules  # not reloaded for the checkpoints
