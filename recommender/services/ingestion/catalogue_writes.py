"""Applies valid rows to the stored catalogue.

Each batch holds CATALOGUE_LOCK, so that concurrent writers neither deadlock nor lose an update.
The lock is granted in order of arrival, so a small write waits for one batch of a large one.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import batched, chain

import pyarrow as pa

from recommender.core.structures.hashing import hash_ids
from recommender.files.merging.categories import merge_categories
from recommender.files.merging.listing_merge import ListingMerge, MergeContext
from recommender.files.merging.listing_row_batch import ListingRowBatch
from recommender.files.merging.listing_writes import ListingUpdates
from recommender.files.merging.rows import Row
from recommender.files.merging.write_encoding import decode_state
from recommender.files.parsing.values import MIN_TIME
from recommender.files.rejection import RejectionHandler
from recommender.models import Category
from recommender.services.changefeed.stored_dataset import load_categories
from recommender.services.db.sql import (
    CATALOGUE_LOCK,
    CATEGORIES_LOCK,
    Cursor,
    lock_transaction,
    to_microseconds,
)
from recommender.services.ingestion.listing_changes import (
    ListingChanges,
    ListingWriteResult,
    get_state_columns,
)
from recommender.services.ingestion.listing_store import load_current_rows, load_revisions
from recommender.services.privacy.tombstones import load_tombstones

MERGE_BATCH_SIZE = 1000
NEW_LISTING_BATCH_SIZE = 2500  # for a first import, which merges before it takes the lock
_LATEST_SNAPSHOT_TIME = f"SELECT {to_microseconds('max(taken_at)')} FROM recommender_latestsnapshot"  # noqa: S608


def write_categories(
    rows: Sequence[Row], reject: RejectionHandler, *, dry_run: bool = False
) -> int:
    """Store `rows`, and return the new or changed count. Cyclic rows go to `reject`."""
    with lock_transaction(CATEGORIES_LOCK):
        changed = merge_categories(load_categories(), rows, reject)
        if not dry_run:
            Category.objects.bulk_create(
                [Category(**vars(category)) for category in changed],
                batch_size=5000,
                update_conflicts=True,
                unique_fields=["category_id"],
                update_fields=["parent_id", "name"],
            )
    return len(changed)


def write_listings(
    batch: Sequence[ListingUpdates], arrival_time: int | None = None, clock_skew: int = 0
) -> ListingWriteResult:
    """Store `batch`, which names each listing once.

    Rows from a request have an `arrival_time`, and a sender whose clock may be `clock_skew` ahead.
    Both are in microseconds.
    """
    result = ListingWriteResult()
    for part in batched(batch, MERGE_BATCH_SIZE, strict=False):
        result.add_result(_write_batch(part, arrival_time, clock_skew))
    return result


def _write_batch(
    batch: Sequence[ListingUpdates], arrival_time: int | None, clock_skew: int
) -> ListingWriteResult:
    item_ids = [updates.item_id for updates in batch]
    seller_ids = (
        row["seller_id"] for updates in batch for row in updates.rows if "seller_id" in row
    )
    with lock_transaction(CATALOGUE_LOCK) as cursor:
        stored, context = _load_context(cursor, item_ids, seller_ids, arrival_time)
        if arrival_time is not None:
            for updates in batch:
                current = stored.get(updates.item_id, {})
                _clamp_closing_times(updates.rows, current, arrival_time, clock_skew)
        changes = _merge_batch(cursor, batch, stored, context)
        changes.write(cursor)
    return changes.result


class ListingBatchWriter:
    """Writes listings from files. If `likely_new`, they are merged before the lock is taken."""

    def __init__(self, batch: ListingRowBatch, *, likely_new: bool) -> None:
        self._batch = batch
        self._item_ids = batch.list_item_ids()
        self._seller_ids = batch.list_seller_ids()
        self._changes_if_new: ListingChanges | None = None
        if likely_new:
            bulk_rows, updates = batch.partition_listings()
            self._changes_if_new = _merge_batch(None, updates, {}, MergeContext(), bulk_rows)
            self._changes_if_new.encode()

    def write(self, *, dry_run: bool = False) -> ListingWriteResult:
        with lock_transaction(CATALOGUE_LOCK) as cursor:
            stored, context = _load_context(cursor, self._item_ids, self._seller_ids, None)
            known_item_ids = stored.keys() | context.item_takedowns.keys()
            changes = self._changes_if_new
            if changes is None or known_item_ids or context.seller_takedowns:
                bulk_rows, updates = self._batch.partition_listings(
                    known_item_ids, context.seller_takedowns
                )
                changes = _merge_batch(cursor, updates, stored, context, bulk_rows)
            if not dry_run:
                changes.write(cursor)
        return changes.result


def _load_context(
    cursor: Cursor, item_ids: Collection[str], seller_ids: Iterable[str], arrival_time: int | None
) -> tuple[dict[str, Row], MergeContext]:
    """Return the stored rows by item_id, and the takedowns and the snapshot that apply to them."""
    stored = load_current_rows(cursor, hash_ids(item_ids).tolist())
    stored_seller_ids = (row["seller_id"] for row in stored.values() if "seller_id" in row)
    takedowns = load_tombstones(cursor, item_ids, chain(seller_ids, stored_seller_ids))
    snapshot_time = None
    if any("missing_since" in row for row in stored.values()):
        snapshot_time = cursor.execute(_LATEST_SNAPSHOT_TIME).fetchall()[0][0]
    return stored, MergeContext(arrival_time, *takedowns, snapshot_time)


def _merge_batch(
    cursor: Cursor | None,
    batch: Sequence[ListingUpdates],
    stored: Mapping[str, Row],
    context: MergeContext,
    bulk_rows: pa.Table | None = None,
) -> ListingChanges:
    """`cursor` may be None if `stored` is empty."""
    merges = [
        ListingMerge(updates, get_state_columns(stored.get(updates.item_id, {})), context)
        for updates in batch
    ]
    times = {merge.item_id: time for merge in merges if (time := merge.revisions_from) is not None}
    revisions = load_revisions(cursor, times) if cursor else {}
    changes = ListingChanges(bulk_rows)
    for updates, merge in zip(batch, merges, strict=True):
        current = stored.get(merge.item_id, {})
        values = _get_request_values(updates, merge, current, context.arrival_time)
        changes.add_merge(merge, current, revisions.get(merge.item_id, {}), values)
    return changes


def _get_request_values(
    updates: ListingUpdates, merge: ListingMerge, stored: Row, arrival_time: int | None
) -> Row:
    """Return the columns that only a request sets."""
    if arrival_time is None:
        return {}
    times = [*merge.arrival_times, stored.get("posted_at", MIN_TIME)]
    values = {"posted_at": max(times) if "title" in stored else arrival_time}
    for row in updates.rows:
        if "sent_closed_at" in row:
            values["sent_closed_at"] = row["sent_closed_at"]
    return values


def _clamp_closing_times(rows: list[Row], stored: Row, now: int, clock_skew: int) -> None:
    """Clamp a closed_at at most `clock_skew` ahead to `now`. A retry keeps the stored value."""
    if stored and "title" not in stored:  # a pending row has its values only in its writes
        for write in decode_state(stored).writes:
            stored = stored | write.values
    listed_at: int = stored.get("listed_at") or MIN_TIME
    for row in rows:
        listed_at = row.get("listed_at", listed_at)
        sent_closed_at = row.get("closed_at")
        if sent_closed_at is None or sent_closed_at == stored.get("closed_at"):
            continue
        if sent_closed_at == stored.get("sent_closed_at") and stored.get("closed_at"):
            row["closed_at"] = stored["closed_at"]
        elif now < sent_closed_at <= now + clock_skew:
            # A closed_at moved to before a relisting's listed_at would close the earlier run.
            closed_at = listed_at + 1 if now <= listed_at < sent_closed_at else now
            row.update(closed_at=closed_at, sent_closed_at=sent_closed_at)
