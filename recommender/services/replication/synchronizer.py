"""Keeps a process on the newest published index, and rebuilds the index when none is usable."""

import logging
import time
from threading import Event, Lock, Thread

from celery import current_app
from django.db import Error, connection
from kombu.exceptions import OperationalError as BrokerError

from recommender.conf import get_settings
from recommender.core.model.artifacts import ArtifactError
from recommender.core.recommenders.hybrid.ranking.network_inputs import describe_ranker_mismatch
from recommender.core.structures.interleaving import wait_for_other_tasks
from recommender.models import PublishedIndex
from recommender.models.jobs import describe_exception
from recommender.options import SyncSettings
from recommender.services.changefeed.backlog import has_more_rows, is_cursor_invalid
from recommender.services.changefeed.changes import CannotCatchUpError
from recommender.services.db.locks import LockId, is_lock_held
from recommender.services.db.server import ReadOnlyDatabaseError, require_writable_database
from recommender.services.registry.compaction import compact_index, get_served_ids
from recommender.services.registry.store_errors import StoreUnavailableError
from recommender.services.registry.versions import prune_local_cache
from recommender.services.replication.replica import Replica
from recommender.services.replication.status import IndexStatus
from recommender.services.replication.warmup import warm_up_index

logger = logging.getLogger(__name__)

# The exponential backoff after a failed reload. An attempt that builds nothing is cheap.
_MIN_BACKOFF_SECONDS = 2.0
_MAX_BACKOFF_SECONDS = 300.0
_MAX_OUTAGE_BACKOFF_SECONDS = 5.0
_CACHE_PRUNE_INTERVAL_SECONDS = 60.0
_LISTING_COST_IN_EVENTS = 10  # for comparing the listing count with `build_in_place_rows`


class IndexSynchronizer:
    """Owns the process's replica, and replaces it when another index is published.

    After `start()`, one thread polls for changes and another reloads, so no request waits.
    """

    def __init__(self) -> None:
        self.replica: Replica | None = None
        self.error = ""  # why the newest published index is not in use
        self._is_store_unavailable = False
        self._reload_lock = Lock()
        self._stopped = Event()
        self._poller: Thread | None = None
        self._reloader: Thread | None = None
        self._failed_ids: tuple[int | None, int] | None = None  # served when a rebuild last failed
        self._backoff_seconds = 0.0
        self._retry_at = 0.0
        self._cache_pruned_at = 0.0

    def get_replica(self) -> Replica:
        """Return the current replica, unlocked.

        Before `start()`, as in a command, each call first synchronizes it.
        """
        if self._poller is None or self.replica is None:
            wait_for_other_tasks()  # or one of them could block this thread on `_reload_lock`
            if polled_replica := self.replica:
                polled_replica.catch_up()
            if self._needs_reload():
                self._reload_index(in_background=False)
            if self.replica and self.replica is not polled_replica:
                self.replica.catch_up()  # another thread may have loaded it before this call
        assert self.replica is not None  # noqa: S101 - a reload sets it or raises
        return self.replica

    def get_status(self) -> IndexStatus:
        if (replica := self.replica) is None:
            return IndexStatus(error="The index is not loaded yet.")
        now = time.time()
        build_error = replica.published_index.problem if replica.published_index else ""
        if replica.version:
            model_error = describe_ranker_mismatch(replica.engine.state.model.ranker)
        else:
            model_error = "No model is trained. Run `auction-recs train`."
        return IndexStatus(
            is_loaded=True,
            version=replica.version,
            index_lag_seconds=now - replica.synchronized_at,
            model_age_seconds=now - replica.trained_at.timestamp() if replica.trained_at else None,
            text_model=replica.artifact.text_model_name or None,
            is_store_unavailable=self._is_store_unavailable,
            error=self.error or replica.sync_error or build_error or model_error,
        )

    def start(self) -> None:
        if self._poller is None:
            self._poller = Thread(target=self._poll_until_stopped, name="index-poller", daemon=True)
            self._poller.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._poller:
            self._poller.join()
        if self._reloader:
            self._reloader.join()

    def _poll_until_stopped(self) -> None:
        is_failing = False
        while not self._stopped.wait(get_settings(SyncSettings).poll_seconds):
            try:
                self._poll_once()
            except Exception as error:
                if not is_failing:
                    is_unexpected = not isinstance(error, Error)
                    logger.error("Index synchronization failed: %s", error, exc_info=is_unexpected)
                is_failing = True
                connection.close()
            else:
                is_failing = False
        connection.close()

    def _poll_once(self) -> None:
        connection.close_if_unusable_or_obsolete()  # a demoted server would stay silent forever
        if self.replica:
            self.replica.catch_up(throttled=True)
        is_reloading = self._reloader is not None and self._reloader.is_alive()
        if not is_reloading and self._needs_reload():
            self._reloader = Thread(
                target=self._reload_in_background, name="index-reloader", daemon=True
            )
            self._reloader.start()
        if time.monotonic() - self._cache_pruned_at >= _CACHE_PRUNE_INTERVAL_SECONDS:
            self._cache_pruned_at = time.monotonic()
            prune_local_cache()

    def _needs_reload(self) -> bool:
        if (replica := self.replica) is None:
            return True
        served_ids = get_served_ids()
        if served_ids == self._failed_ids and time.monotonic() < self._retry_at:
            return False
        _, index_id = served_ids
        if replica.sync_error or not _is_replica_of(replica, index_id):
            return True
        # Training ends by publishing an index, and compacting meanwhile would double the memory.
        return replica.needs_compaction and not is_lock_held(LockId.TRAINING)

    def _reload_in_background(self) -> None:
        try:
            self._reload_index(in_background=True)
        except Exception:
            logger.exception("Reloading the index failed")
        finally:
            connection.close()

    def _reload_index(self, *, in_background: bool) -> None:
        """Load the published index, or else rebuild it, or else serve a fallback replica."""
        with self._reload_lock:
            if not in_background and self._poller and self.replica:
                return  # a request can use this replica, and the background threads replace it
            if not self._needs_reload():
                return
            served_ids = get_served_ids()
            _, index_id = served_ids
            try:
                if self._load_or_rebuild_index(index_id, in_background=in_background):
                    return
                max_backoff_seconds = _MAX_BACKOFF_SECONDS
                served_ids = get_served_ids()  # the rebuild may have published an unusable one
            except (ReadOnlyDatabaseError, StoreUnavailableError) as error:
                self._report_error(f"The index cannot be replaced yet. {error}", cause=error)
                max_backoff_seconds = _MAX_OUTAGE_BACKOFF_SECONDS
            if _needs_new_fallback(self.replica):
                self._swap_replica(Replica.build_fallback(complete=not _is_large_site()))
            self._schedule_retry(served_ids, max_backoff_seconds)

    def _load_or_rebuild_index(self, index_id: int, *, in_background: bool) -> bool:
        """Return False if the index `index_id` is unusable, and a rebuild has failed."""
        if self._load_published_index(index_id):
            return True
        require_writable_database()
        is_large = _is_large_site()
        if self.replica is None and is_large and self._poller:
            self._swap_replica(Replica.build_fallback())  # the next poll starts the rebuild
            return True
        if (replica := self.replica) and replica.sync_error:
            self._report_error(f"{replica.sync_error} A new index is being built.")
        if replica and is_large and _has_invalid_cursor(replica):
            self._swap_replica(Replica.build_fallback())  # the old one's times are all wrong
        return self._rebuild_index(index_id, use_worker=in_background and is_large)

    def _schedule_retry(self, served_ids: tuple[int | None, int], max_seconds: float) -> None:
        doubled_seconds = max(2 * self._backoff_seconds, _MIN_BACKOFF_SECONDS)
        self._backoff_seconds = min(doubled_seconds, max_seconds)
        self._failed_ids = served_ids
        self._retry_at = time.monotonic() + self._backoff_seconds

    def _load_published_index(self, index_id: int) -> bool:
        """Swap to the index `index_id`. Return False if it is missing, unusable or in use."""
        old_replica = self.replica
        is_in_use = old_replica and _is_replica_of(old_replica, index_id)
        if old_replica and is_in_use and not old_replica.may_have_lost_commits:
            return False
        if (published_index := PublishedIndex.objects.filter(pk=index_id).first()) is None:
            self.error = "The live model has no index yet. One is being built."
            return False
        try:
            is_serving = bool(old_replica and self._poller)
            new_replica = Replica.from_published_index(published_index, throttled=is_serving)
        except (ArtifactError, CannotCatchUpError) as error:
            self._report_error(f"The published index cannot be used: {error}")
            return False
        if self._poller:
            try:
                warm_up_index(new_replica.artifact)
            except Exception:
                logger.exception("A recommender failed during warm-up; the others still serve")
            new_replica.reduce_lag()
        self._swap_replica(new_replica)
        self.error = ""
        self._is_store_unavailable = False
        self._backoff_seconds = 0.0
        return True

    def _swap_replica(self, new_replica: Replica) -> None:
        """Replace `self.replica`, which nothing else may assign.

        Holding the old replica's lock guarantees that no request is using it, and that
        `new_replica` has every change that it served.
        """
        with (self.replica or new_replica).lock:
            new_replica.catch_up()
            self.replica = new_replica
        if mismatch := describe_ranker_mismatch(new_replica.engine.state.model.ranker):
            logger.warning(mismatch)

    def _rebuild_index(self, stale_index_id: int, *, use_worker: bool) -> bool:
        """Have the index `stale_index_id` replaced, and return whether the new one was loaded.

        The first process to take the compaction lock builds it; the others wait and load it.
        """
        try:
            if use_worker:
                self._request_compaction(stale_index_id)
            if not self._stopped.is_set():
                compact_index(replacing=stale_index_id)
        except Error:
            raise
        except Exception as error:  # noqa: BLE001 - serving continues, whatever the store raised
            message = f"A new index could not be built: {describe_exception(error)}"
            self._report_error(message, cause=error)
            return False
        return self._load_published_index(_get_served_index_id())

    def _request_compaction(self, stale_index_id: int) -> None:
        """Queue a compaction, and wait up to `worker_wait_seconds` for a newer index."""
        timeout = get_settings(SyncSettings).worker_wait_seconds
        try:
            current_app.send_task("recommender.compact", [stale_index_id], expires=timeout)
        except BrokerError as error:
            logger.warning("The broker is down, so this process builds the index: %s", error)
            return
        deadline = time.monotonic() + timeout
        while _get_served_index_id() == stale_index_id and time.monotonic() < deadline:
            if self._stopped.wait(get_settings(SyncSettings).poll_seconds):
                return

    def _report_error(self, message: str, cause: Exception | None = None) -> None:
        self._is_store_unavailable = isinstance(cause, StoreUnavailableError)
        if message != self.error:
            logger.warning(message)
        self.error = message


def _get_served_index_id() -> int:
    _, index_id = get_served_ids()
    return index_id


def _is_replica_of(replica: Replica, index_id: int) -> bool:
    return replica.published_index is not None and replica.published_index.pk == index_id


def _needs_new_fallback(replica: Replica | None) -> bool:
    """A replica of a published index is kept, however old: it has a trained model."""
    if replica is None:
        return True
    return replica.published_index is None and (
        bool(replica.sync_error) or replica.needs_compaction
    )


def _has_invalid_cursor(replica: Replica) -> bool:
    return replica.published_index is not None and is_cursor_invalid(replica.published_index.cursor)


def _is_large_site() -> bool:
    """Return whether building an index in a web process would take too long."""
    max_events = get_settings(SyncSettings).build_in_place_rows
    max_listings = max_events // _LISTING_COST_IN_EVENTS
    return has_more_rows(max_listings, "listing") or has_more_rows(max_events, "event")
