"""Lock timeouts for schema changes.

PostgreSQL queues every later query on a table behind a waiting ACCESS EXCLUSIVE request. A schema
change therefore waits briefly for ordinary queries, and not at all while a long transaction such as
pg_dump's may hold the table. It then releases all its locks and tries again.
"""

import logging
import time
from collections.abc import Callable

from django.db import OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg.errors import DeadlockDetected, LockNotAvailable

logger = logging.getLogger(__name__)

MAX_WAIT_SECONDS = 1800
_LOCK_TIMEOUT_MILLISECONDS = 100
_MIN_LOCK_TIMEOUT_MILLISECONDS = 1  # 0 would disable it
_POLL_SECONDS = 0.2
_MAX_RETRY_DELAY_SECONDS = 30
# Without pg_read_all_stats, the xact_start of another role's session is NULL.
_LONG_TRANSACTIONS = """
SELECT DISTINCT concat('pid ', pid, ' (' || nullif(application_name, '') || ')')
FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'relation' AND granted AND datname = current_database() AND pid <> pg_backend_pid()
    AND (application_name = 'pg_dump'
        OR (xact_start > clock_timestamp() - interval '1 second') IS NOT TRUE)
    AND backend_type IS DISTINCT FROM 'autovacuum worker' AND usename IS NOT NULL
ORDER BY 1"""


class SchemaLockError(OperationalError):
    """A schema change did not get its lock within MAX_WAIT_SECONDS."""


def set_lock_timeout(database: BaseDatabaseWrapper) -> None:
    """Set the timeout for a lock that blocks queries, until the current transaction ends."""
    has_long_transaction = bool(_list_long_transactions(database))
    timeout = _MIN_LOCK_TIMEOUT_MILLISECONDS if has_long_transaction else _LOCK_TIMEOUT_MILLISECONDS
    with database.cursor() as cursor:
        cursor.execute(f"SET LOCAL lock_timeout = {timeout}")


def is_lock_failure(error: OperationalError) -> bool:
    return isinstance(error.__cause__, LockNotAvailable | DeadlockDetected)


def retry_on_lock_timeout(database: BaseDatabaseWrapper, change: Callable[[], object]) -> None:
    """Call `change`, which must roll back when it fails, until it gets its locks."""
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    delay = _POLL_SECONDS
    while True:
        try:
            change()
        except OperationalError as error:
            if not is_lock_failure(error):
                raise
            blockers = ", ".join(_list_long_transactions(database)) or "concurrent queries"
            if time.monotonic() >= deadline:
                raise SchemaLockError(
                    f"A schema change waited {MAX_WAIT_SECONDS} seconds for {blockers}. "
                    "Run it again once they have finished."
                ) from None
            logger.warning("A schema change is waiting for %s.", blockers)
        else:
            return
        _wait_for_long_transactions(database, delay)
        delay = min(2 * delay, _MAX_RETRY_DELAY_SECONDS)


def _wait_for_long_transactions(database: BaseDatabaseWrapper, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    time.sleep(_POLL_SECONDS)
    while time.monotonic() < deadline and _list_long_transactions(database):
        time.sleep(_POLL_SECONDS)


def _list_long_transactions(database: BaseDatabaseWrapper) -> list[str]:
    with database.cursor() as cursor:
        cursor.execute("SELECT pg_stat_clear_snapshot()")  # a transaction caches pg_stat_activity
        cursor.execute(_LONG_TRANSACTIONS)
        return [description for (description,) in cursor.fetchall()]
