"""Buffers the impressions of one process, and writes them in batches."""

# ruff: noqa: S608 - statements are built from constants, never from input

import threading
from collections import deque
from dataclasses import fields
from datetime import datetime

import orjson
from django.db import InterfaceError, OperationalError
from django.utils import timezone

from recommender.core.structures.hashing import hash_id
from recommender.services.analytics.impressions import (
    PendingImpression,
    remove_impression_items,
)
from recommender.services.changefeed.position import build_max_txid_query
from recommender.services.db.sql import IMPRESSIONS_LOCK, Cursor, lock_transaction

_BATCH_SIZE = 1000
_MAX_QUEUE_LENGTH = 50_000

_EXPRESSIONS = {field.name: f"shown.{field.name}" for field in fields(PendingImpression)} | {
    "user_id": "coalesce(to_user_id, shown.user_id)",
    "sightings": "decode(convert_from(shown.sightings, 'UTF8'), 'hex')",
}
# Applies the merges and erasures that were committed while the batch was queued.
_INSERT_SQL = f"""
INSERT INTO recommender_impression ({", ".join(_EXPRESSIONS)})
SELECT {", ".join(_EXPRESSIONS.values())}
FROM json_populate_recordset(NULL::recommender_impression, %s::json) shown
    LEFT JOIN recommender_alias ON from_user_id = shown.user_id
        AND (shown.shown_at <= valid_after) IS NOT TRUE AND shown.shown_at <= valid_until
WHERE to_user_id IS NOT NULL OR NOT EXISTS (
    SELECT FROM recommender_erasure
    WHERE user_hash = encode(sha256(convert_to(shown.user_id, 'UTF8')), 'hex')
        AND erased_until >= shown.shown_at)
ON CONFLICT DO NOTHING"""
_LAST_TAKEDOWN_SQL = build_max_txid_query("recommender_deletion")
_DELETED_KEYS_SQL = """
SELECT key FROM recommender_deletion deletion WHERE key = ANY(%b::bigint[])
    AND NOT EXISTS (SELECT FROM recommender_listing WHERE key = deletion.key)"""


class ImpressionQueue:
    """A bounded, thread-safe queue. When it is full, the oldest impressions are dropped."""

    def __init__(self) -> None:
        self._pending: deque[PendingImpression] = deque()
        self._flush_lock = threading.Lock()
        self._capacity_lock = threading.Lock()
        self._dropped_count = 0
        self._last_takedown_txid: str | None = None
        self._takedown_detected_at: datetime | None = None

    def __len__(self) -> int:
        return len(self._pending)

    def append(self, impression: PendingImpression) -> None:
        self._pending.append(impression)
        self._drop_excess()

    def pop_dropped_count(self) -> int:
        """Return the number of impressions lost since the last call."""
        with self._capacity_lock:
            count, self._dropped_count = self._dropped_count, 0
        return count

    def flush(self) -> None:
        """Write all queued impressions. If the database cannot, keep them queued and raise."""
        with self._flush_lock:
            while self._pending:
                with self._capacity_lock:
                    batch_size = min(len(self._pending), _BATCH_SIZE)
                    batch = [self._pending.popleft() for _ in range(batch_size)]
                try:
                    self._write_batch(batch)
                except InterfaceError, OperationalError:
                    self._pending.extendleft(reversed(batch))
                    self._drop_excess()
                    raise
                except Exception:  # a retry would fail too, and block the rest
                    with self._capacity_lock:
                        self._dropped_count += len(batch)
                    raise

    def _drop_excess(self) -> None:
        with self._capacity_lock:
            while len(self._pending) > _MAX_QUEUE_LENGTH:
                self._pending.popleft()
                self._dropped_count += 1

    def _write_batch(self, batch: list[PendingImpression]) -> None:
        with lock_transaction(IMPRESSIONS_LOCK, shared=True) as cursor:
            cursor.execute(_INSERT_SQL, [orjson.dumps(batch).decode()], prepare=True)
            detected_at = self._detect_last_takedown(cursor)
            # A request that started after a takedown cannot have returned the deleted listings.
            earlier = [impression for impression in batch if impression.shown_at <= detected_at]
            if earlier:
                _redact_deleted_listings(cursor, earlier)

    def _detect_last_takedown(self, cursor: Cursor) -> datetime:
        """Return the time at which this queue first saw the newest takedown."""
        (txid,) = cursor.execute(_LAST_TAKEDOWN_SQL, prepare=True).fetchall()[0]
        if self._takedown_detected_at is None or txid != self._last_takedown_txid:
            self._last_takedown_txid = txid
            self._takedown_detected_at = timezone.now()
        return self._takedown_detected_at


def _redact_deleted_listings(cursor: Cursor, batch: list[PendingImpression]) -> None:
    ids_by_request = {
        impression.request_id: set(filter(None, (*impression.item_ids, impression.seed_item_id)))
        for impression in batch
    }
    id_by_key = {
        hash_id(item_id): item_id for item_id in set[str]().union(*ids_by_request.values())
    }
    deleted_ids = {
        id_by_key[key] for (key,) in cursor.execute(_DELETED_KEYS_SQL, [list(id_by_key)])
    }
    removed_ids_by_request = {
        request_id: list(item_ids & deleted_ids)
        for request_id, item_ids in ids_by_request.items()
        if item_ids & deleted_ids
    }
    if removed_ids_by_request:
        remove_impression_items(cursor, removed_ids_by_request)
