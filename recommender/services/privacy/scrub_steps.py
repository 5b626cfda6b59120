"""One batch of each `Scrub.Step`. A batch is bounded, and so is its hold on any lock."""

# ruff: noqa: S608 - statements are built from constants, never from input

from datetime import datetime, timedelta

import numpy as np
from django.db.models import F
from django.utils import timezone

from recommender.core.structures.hashing import hash_ids
from recommender.files.parsing.values import EPOCH, to_microseconds
from recommender.models import PrivacyAction, RejectedRow, Scrub
from recommender.services.analytics.impressions import remove_impression_items
from recommender.services.db.listing_sql import WHERE_KEY_IN
from recommender.services.db.sql import IMPRESSIONS_LOCK, Cursor, lock_transaction, open_cursor
from recommender.services.db.user_rows import USER_EVENTS, USER_IMPRESSIONS, UserRows
from recommender.services.privacy import listing_deletion
from recommender.services.privacy.hashing import EVENT_ID_HASH_SQL
from recommender.services.privacy.scrub_group import ScrubGroup, ScrubStep
from recommender.services.privacy.tombstones import save_item_tombstones
from recommender.services.registry.embedding_table import delete_embeddings

SCAN_BATCH_SIZE = 2000
# The retry of an event without a timestamp can be detected only by its event_id.
_DELETE_EVENTS = f"""
WITH deleted AS (
    DELETE FROM recommender_event WHERE {USER_EVENTS.range_condition} RETURNING event_id)
INSERT INTO recommender_erasure (user_hash, erased_until)
SELECT {EVENT_ID_HASH_SQL}, %(until)s FROM deleted WHERE event_id IS NOT NULL
ON CONFLICT DO NOTHING"""
_DELETE_IMPRESSIONS = f"DELETE FROM recommender_impression WHERE {USER_IMPRESSIONS.range_condition}"
_SCAN_IMPRESSIONS = """
SELECT request_id, shown_at, item_ids || seed_item_id FROM recommender_impression
WHERE shown_at > (SELECT coalesce(%s::timestamptz, '-infinity'))
ORDER BY shown_at FETCH FIRST (SELECT %s::bigint) ROWS WITH TIES"""
_POSITIONS_PER_JOB = 2**32  # a checkpoint holds a list's job_id and position
_SCAN_BATCH_LISTS = """
SELECT job_id, position, item_keys || quoted_keys FROM recommender_batchlist
WHERE (job_id, position) > (%s, %s) ORDER BY job_id, position LIMIT %s"""
# A locked row is being erased or merged. Waiting for it could deadlock.
_RESET_BATCH_LISTS = """
UPDATE recommender_batchlist SET csv_rows = NULL, item_keys = '', quoted_keys = ''
WHERE (job_id, position) IN (
    SELECT job_id, position FROM recommender_batchlist
    WHERE (job_id, position) IN (SELECT * FROM unnest(%s::bigint[], %s::int[]))
    FOR UPDATE SKIP LOCKED)"""


def _take_down_listings(group: ScrubGroup) -> int | None:
    """The caller holds CATALOGUE_LOCK."""
    scrub = group.leader
    item_ids, next_position = _get_item_batch(scrub)
    keys = hash_ids(item_ids).tolist()
    with open_cursor() as cursor:
        save_item_tombstones(cursor, keys, timezone.now())
        cursor.execute(f"DELETE FROM recommender_pendinglisting {WHERE_KEY_IN}", [keys])
        deleted_count = len(listing_deletion.delete_stored_listings(cursor, keys))
    PrivacyAction.objects.filter(scrub=scrub).update(row_count=F("row_count") + deleted_count)
    scrub.until = listing_deletion.get_last_shown_time()
    scrub.save(update_fields=["until"])
    return next_position


def _delete_embeddings(group: ScrubGroup) -> int | None:
    item_ids, next_position = _get_item_batch(group.leader)
    delete_embeddings(hash_ids(item_ids).tolist())
    return next_position


def _delete_user_events(group: ScrubGroup) -> int | None:
    with open_cursor() as cursor:
        return _delete_user_batch(cursor, USER_EVENTS, _DELETE_EVENTS, group.leader)


def _delete_user_impressions(group: ScrubGroup) -> int | None:
    with lock_transaction(IMPRESSIONS_LOCK) as cursor:
        return _delete_user_batch(cursor, USER_IMPRESSIONS, _DELETE_IMPRESSIONS, group.leader)


def _delete_rejected_rows(group: ScrubGroup) -> int | None:
    later_rows = RejectedRow.objects.filter(pk__gt=group.leader.position or 0).order_by("pk")
    rows = list(later_rows[:SCAN_BATCH_SIZE])
    matching_pks = [row.pk for row in rows if group.rejected_row_filter.matches_row(row)]
    RejectedRow.objects.filter(pk__in=matching_pks).delete()
    return rows[-1].pk if len(rows) == SCAN_BATCH_SIZE else None


def _remove_impression_items(group: ScrubGroup) -> int | None:
    """Scan by shown_at: an index on item_ids would slow down the logging of every list."""
    after = _decode_time(group.leader.position)
    # The lock awaits the inserts that began before the deletion. Later ones omit the ids.
    with open_cursor() if after else lock_transaction(IMPRESSIONS_LOCK) as cursor:
        cursor.execute("SET LOCAL jit = off")
        rows = cursor.execute(_SCAN_IMPRESSIONS, [after, SCAN_BATCH_SIZE], binary=True).fetchall()
    removed_ids_by_request = {
        request_id: removed_ids
        for request_id, shown_at, item_ids in rows
        if (removed_ids := group.removed_listings.find_ids(item_ids, shown_at))
    }
    if removed_ids_by_request:
        with lock_transaction(IMPRESSIONS_LOCK) as cursor:
            remove_impression_items(cursor, removed_ids_by_request)
    if len(rows) < SCAN_BATCH_SIZE:
        return None
    _, last_shown_at, _ = rows[-1]
    return to_microseconds(last_shown_at)


def _reset_batch_lists(group: ScrubGroup) -> int | None:
    """Reset the stored lists that hold or quote a deleted listing. Their job computes them anew."""
    after = divmod(group.leader.position or 0, _POSITIONS_PER_JOB)
    with open_cursor() as cursor:
        rows = cursor.execute(_SCAN_BATCH_LISTS, [*after, SCAN_BATCH_SIZE]).fetchall()
        if matches := [
            (job_id, position)
            for job_id, position, packed_keys in rows
            if not group.item_keys.isdisjoint(np.frombuffer(packed_keys, np.int64).tolist())
        ]:
            cursor.execute(_RESET_BATCH_LISTS, list(map(list, zip(*matches, strict=True))))
    if len(rows) < SCAN_BATCH_SIZE:
        return None
    last_job_id, last_position, _ = rows[-1]
    return int(last_job_id * _POSITIONS_PER_JOB + last_position)


def _get_item_batch(scrub: Scrub) -> tuple[list[str], int | None]:
    """Return the item ids from `scrub.position` on, and the next position."""
    start = scrub.position or 0
    stop = start + listing_deletion.BATCH_SIZE
    return scrub.item_ids[start:stop], stop if stop < len(scrub.item_ids) else None


def _delete_user_batch(cursor: Cursor, rows: UserRows, statement: str, scrub: Scrub) -> int | None:
    after = _decode_time(scrub.position)
    batch_end = rows.find_batch_end(cursor, scrub.user_id, after, scrub.until)
    cursor.execute(statement, {"user": scrub.user_id, "after": after, "until": batch_end})
    return to_microseconds(batch_end) if batch_end < scrub.until else None


def _decode_time(position: int | None) -> datetime | None:
    return None if position is None else EPOCH + timedelta(microseconds=position)


STEPS: dict[str, ScrubStep] = {
    Scrub.Step.LISTINGS: _take_down_listings,
    Scrub.Step.USER_EVENTS: _delete_user_events,
    Scrub.Step.USER_IMPRESSIONS: _delete_user_impressions,
    Scrub.Step.EMBEDDINGS: _delete_embeddings,
    Scrub.Step.BATCH_LISTS: _reset_batch_lists,
    Scrub.Step.REJECTED_ROWS: _delete_rejected_rows,
    Scrub.Step.IMPRESSION_ITEMS: _remove_impression_items,
}
