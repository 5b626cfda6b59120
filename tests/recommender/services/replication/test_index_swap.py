"""Forces each interleaving of a request with the replacement of a replica."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from recommender.services import live
from recommender.services.ingestion.time_shift import shift_times
from recommender.services.registry.compaction import compact_index
from recommender.services.replication import synchronizer
from recommender.services.replication.replica import Replica
from recommender.services.runtime.process import get_runtime
from tests.support.seeded_site import ingest_listing

pytestmark = pytest.mark.usefixtures("fresh_runtime")


class HookedLock:
    """Calls `before_acquire` once, at the point where a thread would wait for `lock`."""

    def __init__(self, lock, before_acquire):
        self._lock = lock
        self._hooks = [before_acquire]

    def __enter__(self):
        if self._hooks:
            self._hooks.pop()()
        return self._lock.__enter__()

    def __exit__(self, *error):
        return self._lock.__exit__(*error)


def run_in_thread(function):
    def run_and_disconnect():
        try:
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as executor:
        return executor.submit(run_and_disconnect).result()


def contains_listing(replica, item_id):
    return replica.index.get_row(item_id) >= 0


@pytest.fixture
def started_synchronizer(seeded_site, options):
    """The process's synchronizer as in a web process, with a poller that never wakes."""
    options(POLL_SECONDS=3600)
    get_runtime().synchronizer.get_replica()
    get_runtime().synchronizer.start()
    return get_runtime().synchronizer


def test_request_that_waited_for_a_swap_gets_the_new_replica(started_synchronizer):
    old_replica = started_synchronizer.replica
    new_index = compact_index()
    old_replica.lock = HookedLock(
        old_replica.lock,
        lambda: run_in_thread(lambda: started_synchronizer._load_published_index(new_index.pk)),
    )
    ingest_listing("posted")
    with live.live() as replica:
        assert replica.published_index == new_index
        assert contains_listing(replica, "posted")


def test_without_a_poller_a_write_during_another_threads_swap_is_visible(seeded_site):
    old_replica = get_runtime().synchronizer.get_replica()
    new_index = compact_index()

    def swap_then_write():
        get_runtime().synchronizer._load_published_index(new_index.pk)
        ingest_listing("posted")

    old_replica.lock = HookedLock(old_replica.lock, lambda: run_in_thread(swap_then_write))
    with live.live() as replica:
        assert contains_listing(replica, "posted")


def test_swap_to_the_fallback_keeps_what_the_old_replica_served(
    started_synchronizer, options, monkeypatch
):
    build_fallback = Replica.build_fallback

    def build_fallback_then_write():
        fallback = build_fallback()
        ingest_listing("posted")
        with live.live() as replica:
            replica.catch_up()
            assert contains_listing(replica, "posted")
        return fallback

    options(BUILD_IN_PLACE_ROWS=10)
    shift_times(60)
    started_synchronizer.replica.catch_up()
    monkeypatch.setattr(Replica, "build_fallback", build_fallback_then_write)
    monkeypatch.setattr(synchronizer.IndexSynchronizer, "_rebuild_index", lambda *_, **__: False)
    started_synchronizer._reload_index(in_background=True)
    with live.live() as replica:
        assert replica.published_index is None
        assert contains_listing(replica, "posted")
