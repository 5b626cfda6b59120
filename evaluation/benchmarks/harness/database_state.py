"""Keeps a reused workspace's database as it was built, with no added rows and live listings."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django_celery_beat.models import PeriodicTask

from evaluation.benchmarks.harness.workspace import BenchmarkConfig, BenchmarkError
from recommender.models import Scrub
from recommender.services import live
from recommender.services.db.locks import LockId, acquire_lock
from recommender.services.db.sql import open_cursor
from recommender.services.privacy.scrubbing import finish_scrubs
from recommender.services.registry.compaction import compact_index, get_served_ids

ITEM_ID_PREFIX = "benchmark-"  # of every listing that a suite adds
_TRAINING_TASK_PATTERN = r"^recommender\.(retrain|rebuild_)"
_MAX_ENDED_SHARE = 0.03  # of the originally live listings; above it, they are reopened
_MIN_WORKSPACE_AGE_SECONDS = 3600  # a newer workspace is not checked for ended listings

# A listing is extended by a multiple of its own duration, so that end times stay spread out.
_ENDED = "closed_at IS NULL AND ends_at > to_timestamp(%(ends)s) AND ends_at <= now()"
_DURATION = "greatest(extract(epoch FROM ends_at - listed_at), 86400)"
_REOPEN = f"""
UPDATE recommender_listing SET ends_at = ends_at + make_interval(
    secs => (floor(extract(epoch FROM now() - ends_at) / {_DURATION}) + 1) * {_DURATION})
WHERE {_ENDED}"""  # noqa: S608
_COUNT_ENDED = f"SELECT count(*) FROM recommender_listing WHERE {_ENDED}"  # noqa: S608


def reopen_listings(config: BenchmarkConfig, *, reindex: bool = True) -> None:
    """Extend the listings that have ended since the build, and rebuild the index if `reindex`.

    This is far cheaper than shifting every timestamp, which would also invalidate the model.
    """
    record = config.stage_records["database"]
    if time.time() < record["ends"] + _MIN_WORKSPACE_AGE_SECONDS:
        return
    params = {"ends": record["ends"]}
    with open_cursor() as cursor:
        ended_count = cursor.execute(_COUNT_ENDED, params).fetchall()[0][0]
        if ended_count <= _MAX_ENDED_SHARE * record["live_listings"]:
            return
        sys.stderr.write(f"Reopening {ended_count:,} listings that have ended since the build\n")
        cursor.execute(_REOPEN, params)
        cursor.execute("VACUUM ANALYZE recommender_listing")
    if reindex:
        rebuild_index(config)


def disable_training_schedules(config: BenchmarkConfig) -> None:
    """In a home that has been idle they are overdue, and would run during a baseline phase."""
    if not config.uses_copy:
        raise BenchmarkError(
            "This suite changes the model and the schedule, so it needs a copy of the home."
        )
    PeriodicTask.objects.filter(task__regex=_TRAINING_TASK_PATTERN).update(enabled=False)


def prewarm_tables() -> None:
    """Load the tables and indexes that requests read into the page cache, as on a live site."""
    with open_cursor() as cursor:
        cursor.execute("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
        cursor.execute(
            """WITH tables (oid) AS (
                VALUES ('recommender_event'::regclass), ('recommender_listing'::regclass))
            SELECT pg_prewarm(oid, 'read') FROM (
                TABLE tables UNION SELECT indexrelid FROM pg_index WHERE indrelid IN (TABLE tables)
            ) relations"""
        )


def rebuild_index(config: BenchmarkConfig) -> None:
    if not config.uses_copy:
        restore_database(config)
    compact_index()


def scrub_without_pauses() -> None:
    with acquire_lock(LockId.SCRUBBING):  # keeps the worker from repeating batches
        finish_scrubs(Scrub.objects.order_by("pk"))


def restore_database(config: BenchmarkConfig) -> bool:
    """Delete the rows that suites added. Return whether any was an event or a listing."""
    with open_cursor() as cursor:
        last_event_id = config.stage_records["database"]["last_event"]
        deleted_count = cursor.execute(
            "DELETE FROM recommender_event WHERE id > %s", [last_event_id]
        ).rowcount
        deleted_count += cursor.execute(
            "DELETE FROM recommender_listing WHERE item_id >= %s AND item_id < %s",
            [ITEM_ID_PREFIX, f"{ITEM_ID_PREFIX}~"],
        ).rowcount
        cursor.execute("TRUNCATE recommender_impression; DELETE FROM recommender_apikey")
        if deleted_count:
            live.reset_runtime()  # this process's index may contain the deleted rows
            cursor.execute("VACUUM recommender_event")
    return bool(deleted_count)


@contextmanager
def isolate_writes(config: BenchmarkConfig) -> Iterator[None]:
    """Restore the database after the block, and also before it, in case a run was killed."""
    restore_database(config)
    prewarm_tables()
    served_ids = get_served_ids()
    try:
        yield
    finally:
        if not config.uses_copy and restore_database(config) and get_served_ids() != served_ids:
            compact_index()  # the index published during the block contains the deleted rows
