"""Replicating changes, swapping indexes, and recovering from missing or corrupt artifacts."""

import errno
import gc
import re
import shutil
import threading
import time
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection
from kombu.exceptions import OperationalError

from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.structures.arrays import DAY
from recommender.models import PublishedIndex
from recommender.services.db.locks import LockId, acquire_lock
from recommender.services.ingestion.json_ingest import ingest_categories, ingest_events
from recommender.services.ingestion.time_shift import shift_times
from recommender.services.live import get_status, live, reset_runtime, start_synchronization
from recommender.services.privacy.takedowns import delete_listings
from recommender.services.registry import artifact_store
from recommender.services.registry.compaction import compact_if_due, compact_index
from recommender.services.replication import synchronizer
from recommender.services.training.planning import is_up_to_date
from tests.support.seeded_site import ingest_listing, ingest_listings, is_served, recommend_item_ids
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("fresh_runtime")


def get_tail_size():
    with live() as replica:
        index = replica.index
        return len(index) - index.tail_start


def corrupt_artifact(directory):
    """Flip one bit of the largest array, which keeps its file the same size and loadable."""
    largest = max(directory.glob("*.npy"), key=lambda path: path.stat().st_size)
    with largest.open("r+b") as file:
        file.seek(-1, 2)
        last = file.read(1)[0]
        file.seek(-1, 2)
        file.write(bytes([last ^ 1]))


def ingest_bulk_listings(count):
    ingest_listings({"item_id": f"bulk{number}", "title": "bulk lot"} for number in range(count))


def test_empty_site_serves_and_reports_that_it_is_untrained():
    assert recommend_item_ids("nobody") == (None, [])
    assert "auction-recs train" in get_status().error


def test_every_kind_of_change_is_replicated_without_a_request(seeded_site, train):
    version = train()
    start_synchronization()
    ingest_listing("new")
    ingest_listings([{"item_id": "0-0", "closed_at": time.time()}])
    delete_listings(item_id="0-1")
    ingest_categories([{"category_id": "odd", "name": "Renamed"}])
    ingest_events([{"user_id": "u", "item_id": "new", "timestamp": time.time()}])
    written_at = time.time()
    wait_until(lambda: get_status().index_lag_seconds < time.time() - written_at - 0.001)
    assert [is_served(item) for item in ("new", "0-0", "0-1", "0-2")] == [True, False, False, True]
    with live() as replica:
        state = replica.artifact.state
        assert state.activity.counters.unique_user_count[state.index.get_row("new")] == 1
        assert "Renamed" in {category.name for category in state.index.taxonomy.categories}
    assert (get_status().version, get_tail_size(), get_status().error) == (version.number, 1, "")


def test_no_request_fails_and_no_listing_is_lost_across_swaps(seeded_site, train):
    train()
    start_synchronization()
    stop = threading.Event()
    errors = []
    ingested_ids = []

    def request_until_stopped():
        try:
            while not stop.is_set():
                ingest_listing(item_id := f"fresh{len(ingested_ids)}")
                with live() as replica:
                    replica.catch_up()
                ingested_ids.append(item_id)
                assert all(map(is_served, ingested_ids[-20:]))
                assert len(recommend_item_ids("buyer1")[1]) == 20
        except Exception as error:  # noqa: BLE001
            errors.append(error)
        finally:
            connection.close()

    client_thread = threading.Thread(target=request_until_stopped)
    client_thread.start()
    try:
        second = train()
        wait_until(lambda: get_status().version == second.number)
        index = compact_index()
        wait_until(lambda: get_published_index_id() == index.pk)
    finally:
        stop.set()
        client_thread.join()
    assert not errors
    assert ingested_ids
    assert all(map(is_served, ingested_ids))


def test_replaced_index_is_unmapped_after_gc_freeze(seeded_site, train):
    train(*RECOMMENDERS)
    start_synchronization()
    recommend_item_ids("buyer1")
    first = PublishedIndex.objects.get().artifact["name"]
    assert first in Path("/proc/self/maps").read_text()
    gc.freeze()
    try:
        index = compact_index()
        wait_until(lambda: get_published_index_id() == index.pk)
        wait_until(lambda: first not in Path("/proc/self/maps").read_text(), 10)
    finally:
        gc.unfreeze()


def get_published_index_id():
    with live() as replica:
        return replica.published_index and replica.published_index.pk


def test_corrupt_index_is_rebuilt_with_the_same_model(seeded_site, train, store):
    version = train()
    before = recommend_item_ids("buyer1")
    reset_runtime()
    corrupt_index = PublishedIndex.objects.get()
    corrupt_artifact(store / corrupt_index.artifact["name"])
    assert recommend_item_ids("buyer1") == before
    assert version.indexes.get() != corrupt_index
    assert get_status().error == ""


def test_corrupt_model_is_recovered_from_its_index(seeded_site, train, store):
    version = train()
    corrupt_artifact(store / version.artifact["name"])
    assert compact_index().model_number == version.number


def test_previous_version_is_the_fallback_for_a_missing_one(seeded_site, train, store):
    first, second = train(), train()
    shutil.rmtree(store / second.indexes.get().artifact["name"])
    shutil.move(store / second.artifact["name"], store / "moved")
    version, items = recommend_item_ids("buyer1")
    assert (version, len(items)) == (first.number, 20)
    assert f"{second} cannot be read" in get_status().error
    assert f"{first} is the fallback" in get_status().error
    assert compact_if_due() is None

    shutil.move(store / "moved", store / second.artifact["name"])
    assert not is_up_to_date(second, [])
    assert compact_if_due().model_number == recommend_item_ids("buyer1")[0] == second.number
    assert is_up_to_date(second, [])


def test_missing_store_serves_untrained_until_the_next_training(seeded_site, train, store):
    index = train().indexes.get()
    shutil.rmtree(store)
    version, items = recommend_item_ids("buyer1")
    assert (version, len(items)) == (None, 20)
    assert "Run `auction-recs train`" in get_status().error
    assert list(PublishedIndex.objects.all()) == [index]  # other nodes may still read the store
    call_command("train", "--if-stale", "--recommenders=tfidf")
    assert recommend_item_ids("buyer1")[0] is not None


def test_no_index_and_a_full_disk_serves_the_in_memory_fallback(seeded_site, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(artifact_store, "save_artifact", raise_disk_full)
        patched.setattr(synchronizer, "_MAX_BACKOFF_SECONDS", 0.1)
        start_synchronization()
        assert len(recommend_item_ids("buyer1")[1]) == 20
        assert "No space left" in get_status().error
    assert wait_until(get_published_index_id)


def test_synchronization_resumes_after_its_connection_is_terminated(seeded_site):
    start_synchronization()
    with connection.cursor() as cursor:
        terminate_sql = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()"""
        wait_until(lambda: cursor.execute(terminate_sql) and cursor.fetchall())
    ingest_listing("afterwards")
    assert wait_until(lambda: is_served("afterwards"))


@pytest.mark.parametrize("broker", ["down", "up with no worker"])
def test_one_synchronizer_rebuilds_for_all_after_a_bulk_import(
    seeded_site, options, monkeypatch, broker
):
    def send_task(*_, **__):
        if broker == "down":
            raise OperationalError("Connection refused")

    monkeypatch.setattr(synchronizer.current_app, "send_task", send_task)
    options(FOLLOW_LIMIT=10, BUILD_IN_PLACE_ROWS=10, WORKER_WAIT_SECONDS=0.1)
    first = compact_index()
    synchronizers = [synchronizer.IndexSynchronizer() for _ in range(3)]
    try:
        for instance in synchronizers:
            instance.get_replica()
            instance.start()
        ingest_bulk_listings(50)
        wait_until(
            lambda: all(instance.replica.published_index != first for instance in synchronizers)
        )
    finally:
        for instance in synchronizers:
            instance.stop()
    assert {instance.replica.published_index.pk for instance in synchronizers} == {first.pk + 1}
    assert all(instance.replica.index.get_row("bulk49") >= 0 for instance in synchronizers)


def test_large_site_without_an_index_serves_while_one_is_built(seeded_site, options, monkeypatch):
    sent_tasks = []
    monkeypatch.setattr(
        synchronizer.current_app, "send_task", lambda *task, **_: sent_tasks.append(task)
    )
    options(BUILD_IN_PLACE_ROWS=10)
    start_synchronization()
    assert len(recommend_item_ids("buyer1")[1]) == 20
    assert "being built" in get_status().error
    assert wait_until(lambda: sent_tasks) == [("recommender.compact", [0])]
    index = compact_index(replacing=0)
    assert wait_until(get_published_index_id) == index.pk


def test_time_shift_is_applied_to_the_index(seeded_site, train):
    version = train()
    assert is_served("0-0")
    shift_times(-6 * DAY)
    assert not is_served("0-0")
    assert get_status().version == version.number


def test_rows_restored_from_an_older_cluster_do_not_count_as_new(seeded_site, options):
    options(COMPACT_AFTER_EVENTS=10)
    with connection.cursor() as cursor:
        cursor.execute("UPDATE recommender_event SET txid = '4000000000'")
    compact_index()
    assert compact_if_due() is None


def test_compaction_of_a_long_tail_waits_for_a_running_training(seeded_site, train, options):
    options(COMPACT_AFTER_LISTINGS=20)
    train()
    assert get_tail_size() == 0
    with acquire_lock(LockId.TRAINING):
        ingest_bulk_listings(41)
        assert get_tail_size() == 41
    assert get_tail_size() == 0


def test_churn_leaves_the_tail_and_the_store_bounded_unlike_metarank_1543(
    seeded_site, train, options, store
):
    options(COMPACT_AFTER_LISTINGS=20)
    train()
    assert compact_if_due() is None
    for revision in range(6):
        ingest_listings(
            {"item_id": f"0-{number}", "title": f"edit {revision} {number}"} for number in range(25)
        )
        assert is_served("0-0")
        assert get_tail_size() <= 40
    (kept,) = store.glob("v2-index-*")
    gc.collect()
    assert set(re.findall(r"v2-index-\w{32}", Path("/proc/self/maps").read_text())) == {kept.name}
    ingest_bulk_listings(21)
    assert compact_if_due() == PublishedIndex.objects.get()
