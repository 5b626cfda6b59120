"""The thread that keeps a web process's writes and cache refreshes off the request path."""

import logging
import threading
from collections.abc import Callable

from django.db import InterfaceError, OperationalError, connection

from recommender.services.runtime.memory import release_free_memory

logger = logging.getLogger(__name__)

_INTERVAL_SECONDS = 0.4
_FLUSHES_PER_MEMORY_RELEASE = 25


class BackgroundFlusher:
    """Calls a function periodically, and a last time at `stop()` or at interpreter exit."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._start_lock = threading.Lock()
        self._stopped = threading.Event()

    @property
    def is_started(self) -> bool:
        return self._thread is not None

    def start(self, flush: Callable[[], None]) -> None:
        """Call `flush` on a new thread from now on. Later calls have no effect."""
        with self._start_lock:
            if self._thread is None:
                # Python joins a non-daemon thread at exit, so the last flush loses no impression.
                thread = threading.Thread(
                    target=self._flush_until_stopped, args=[flush], name="flusher", daemon=False
                )
                thread.start()
                self._thread = thread

    def stop(self) -> None:
        self._stopped.set()
        if self._thread:
            self._thread.join()

    def _flush_until_stopped(self, flush: Callable[[], None]) -> None:
        main_thread = threading.main_thread()
        is_database_up = True
        flush_count = 0
        while main_thread.is_alive() and not self._stopped.is_set():
            main_thread.join(_INTERVAL_SECONDS)
            is_database_up = _try_flush(flush, log_outage=is_database_up)
            flush_count += 1
            if flush_count % _FLUSHES_PER_MEMORY_RELEASE == 0:
                release_free_memory()
        _try_flush(flush, log_outage=True)
        connection.close()


def _try_flush(flush: Callable[[], None], *, log_outage: bool) -> bool:
    """Call `flush`, and return whether the database was available."""
    try:
        connection.close_if_unusable_or_obsolete()
        flush()
    except (InterfaceError, OperationalError) as error:
        if log_outage:
            logger.warning("The database takes no writes, so impressions stay queued: %s", error)
        connection.close()
        return False
    except Exception:
        logger.exception("The background flush failed")
    return True
