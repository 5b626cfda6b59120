"""The runtime object, which owns the serving state of one process."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING

from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_started
from django.db import connection
from django.dispatch import receiver

from recommender.models import Scrub
from recommender.services.analytics.impression_queue import ImpressionQueue
from recommender.services.analytics.impressions import PendingImpression
from recommender.services.db.server import ReadOnlyDatabaseError, is_session_read_only
from recommender.services.db.table_cache import CachedQuery, TableCaches
from recommender.services.runtime.background_flush import BackgroundFlusher
from recommender.services.runtime.rate_limiter import RateLimiter
from recommender.services.schedules.status import list_failing_schedules

if TYPE_CHECKING:
    from recommender.services.replication.synchronizer import IndexSynchronizer

_deferred_impressions: ContextVar[list[PendingImpression] | None] = ContextVar(
    "deferred_impressions", default=None
)
_SCHEDULE_CHECK_SECONDS = 60
_OLDEST_SCRUB_TIME = CachedQuery(
    lambda: Scrub.objects.order_by("pk").values_list("created_at", flat=True).first(), Scrub
)


class Runtime:
    """The mutable state that requests share. Creating it runs no query and starts no thread.

    Call `get_runtime()` at each use: a fork or `reset_runtime()` replaces the instance.
    """

    def __init__(self) -> None:
        self.table_caches = TableCaches()
        self.impression_queue = ImpressionQueue()
        self.rate_limiter = RateLimiter()
        self.visitor_rate_limiter = RateLimiter()  # separate, so that it evicts no key's bucket
        self.database_retry_at = 0.0  # monotonic time until which the API fails fast with 503
        self._failing_schedule_count = 0
        self._schedule_check_at = 0.0
        self.synchronizes_on_first_use = False  # instead of at `start_synchronization()`
        self._is_database_read_only = False  # at the last background flush
        self._flusher = BackgroundFlusher()
        self._synchronizer: IndexSynchronizer | None = None
        self._synchronizer_lock = threading.Lock()

    @property
    def synchronizer(self) -> IndexSynchronizer:
        """Created on first use, because its module imports the numerical stack."""
        if self._synchronizer is None:
            from recommender.services.replication.synchronizer import IndexSynchronizer

            with self._synchronizer_lock:
                self._synchronizer = self._synchronizer or IndexSynchronizer()
                if self.synchronizes_on_first_use:
                    self._synchronizer.start()
        return self._synchronizer

    def log_impression(self, impression: PendingImpression) -> None:
        """Queue `impression`. Without the background flush, as in a command, write it at once."""
        if (deferred := _deferred_impressions.get()) is not None:
            deferred.append(impression)
            return
        self.impression_queue.append(impression)
        if not self._flusher.is_started:
            with suppress(ReadOnlyDatabaseError):  # the next call writes it
                self.impression_queue.flush()

    def update_gauges(self) -> None:
        """Copy the status of the index, the impression queue and the scrubs to the gauges."""
        from recommender.services.runtime import metrics  # only a process that serves has metrics

        metrics.set_database_read_only(self._is_database_read_only)
        metrics.set_failing_schedule_count(self._failing_schedule_count)
        metrics.count_dropped_impressions(self.impression_queue.pop_dropped_count())
        if self.synchronizes_on_first_use and self._synchronizer is None:
            return
        metrics.set_gauges(self.synchronizer.get_status(), len(self.impression_queue))
        metrics.set_scrub_age(self.table_caches.get_stale(_OLDEST_SCRUB_TIME))

    def start_background_flush(self) -> None:
        """Start the flush thread, unless it is started already."""
        if not self._flusher.is_started:
            self._flusher.start(self._flush_state)

    def stop(self) -> None:
        """Stop and join the threads. The flush thread first writes the queued impressions."""
        self._flusher.stop()
        if self._synchronizer:
            self._synchronizer.stop()

    def _flush_state(self) -> None:
        self.update_gauges()
        self.table_caches.refresh_all()
        self._is_database_read_only = is_session_read_only(connection.connection)
        self.impression_queue.flush()
        if monotonic() >= self._schedule_check_at:
            self._schedule_check_at = monotonic() + _SCHEDULE_CHECK_SECONDS
            self._failing_schedule_count = len(list_failing_schedules())


_runtime = Runtime()


def get_runtime() -> Runtime:
    return _runtime


@contextmanager
def defer_impressions() -> Iterator[list[PendingImpression]]:
    """Collect this thread's impressions, for the caller to log if their lists are delivered."""
    impressions: list[PendingImpression] = []
    with _deferred_impressions.set(impressions):
        yield impressions


def replace_runtime() -> None:
    """Install a new runtime, without stopping the threads of the current one."""
    global _runtime  # noqa: PLW0603
    _runtime = Runtime()


@receiver(request_started, sender=WSGIHandler)
def _start_background_flush(**_: object) -> None:
    """Django's test client is another sender, so its impressions are written synchronously."""
    _runtime.start_background_flush()


os.register_at_fork(after_in_child=replace_runtime)  # threads and locks do not survive a fork
