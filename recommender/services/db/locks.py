"""Session-level advisory locks for long jobs. They are released when their connection closes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from zlib import crc32

from django.db import Error

from recommender.services.db.sql import open_cursor

_NAMESPACE = 0x6175_6374


class LockId(IntEnum):
    TRAINING = 1
    COMPACTION = 2
    EMBEDDING = 3
    STORING = 4  # shared while a stored artifact has no row yet; exclusive for pruning
    SCRUBBING = 10
    TRAINING_QUEUE = 20  # shared by the runs that hold or wait for TRAINING


@contextmanager
def acquire_lock(lock_id: LockId, *, shared: bool = False) -> Iterator[None]:
    """Block until `lock_id` is acquired."""
    suffix = "_shared" if shared else ""
    _call_lock_function(f"pg_advisory_lock{suffix}", lock_id)
    try:
        yield
    finally:
        _release_lock(lock_id, suffix)


@contextmanager
def try_lock(lock_id: LockId | str) -> Iterator[bool]:
    """Yield whether `lock_id` was acquired, without blocking."""
    is_acquired = _call_lock_function("pg_try_advisory_lock", lock_id)
    try:
        yield is_acquired
    finally:
        if is_acquired:
            _release_lock(lock_id, "")


def is_lock_held(lock_id: LockId | str) -> bool:
    """Check `lock_id` without acquiring it, so that no concurrent `try_lock` fails."""
    query = """SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = database
        WHERE datname = current_database() AND locktype = 'advisory' AND granted
            AND classid = %s AND objid = %s AND objsubid = 2"""
    with open_cursor() as cursor:
        return cursor.execute(query, _compute_keys(lock_id)).rowcount > 0


def _compute_keys(lock_id: LockId | str) -> tuple[int, int]:
    """A string, such as a task id, is hashed into a namespace of its own."""
    if isinstance(lock_id, str):
        return _NAMESPACE + 1, crc32(lock_id.encode()) >> 1
    return _NAMESPACE, lock_id.value


def _call_lock_function(function: str, lock_id: LockId | str) -> bool:
    with open_cursor() as cursor:
        namespace, key = _compute_keys(lock_id)
        return bool(cursor.execute(f"SELECT {function}({namespace}, {key})").fetchall()[0][0])


def _release_lock(lock_id: LockId | str, suffix: str) -> None:
    with suppress(Error):  # a lost connection has released it
        _call_lock_function(f"pg_advisory_unlock{suffix}", lock_id)
