"""Closes the listings that a full snapshot lacks, and reopens those that it names again."""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched

import numpy as np

from recommender.conf import get_settings
from recommender.core.structures.arrays import Keys
from recommender.core.structures.hashing import hash_ids
from recommender.files.errors import DataError
from recommender.files.merging.listing_writes import ListingUpdates, ListingWrite, WriteKind
from recommender.files.parsing.values import MICROSECONDS_PER_SECOND, get_current_time
from recommender.options import IngestOptions
from recommender.services.db.listing_sql import build_not_ended_condition
from recommender.services.db.sql import from_microseconds, open_cursor, to_microseconds
from recommender.services.ingestion.catalogue_writes import write_listings

_BATCH_SIZE = 10_000
_TAKEN_AT = from_microseconds("%(taken_at)s")
# A listing is evaluated if it is open and nothing about it is as new as the snapshot.
_COMPARE = f"""
SELECT count(*) FILTER (WHERE is_evaluated), count(*) FILTER (WHERE is_evaluated AND named IS NULL),
    array_agg(item_id) FILTER (WHERE is_evaluated AND named IS NULL AND is_past_grace),
    array_agg(item_id) FILTER (WHERE missing_since <= {_TAKEN_AT} AND named IS NOT NULL)
FROM (
    SELECT key, item_id, missing_since,
        {build_not_ended_condition("clock_timestamp()")}
            AND (greatest(listed_at, updated_at, posted_at, written_at) >= {_TAKEN_AT}) IS NOT TRUE
            AS is_evaluated,
        (posted_at >= {from_microseconds("%(grace_start)s")}) IS NOT TRUE AS is_past_grace
    FROM recommender_listing) listing
    LEFT JOIN (SELECT DISTINCT unnest(%(keys)b::bigint[]) AS named) snapshot ON named = key
WHERE is_evaluated OR missing_since IS NOT NULL"""
_LATER_KEYS = f"""
SELECT keys FROM recommender_latestsnapshot WHERE {to_microseconds("taken_at")} > %s"""
_SAVE = f"""
INSERT INTO recommender_latestsnapshot VALUES (1, {_TAKEN_AT}, %(keys)b)
ON CONFLICT (id) DO UPDATE SET taken_at = excluded.taken_at, keys = excluded.keys
WHERE recommender_latestsnapshot.taken_at <= excluded.taken_at"""


class TruncatedSnapshotError(DataError):
    """The snapshot would close too many listings, and `force` is not set."""


@dataclass(frozen=True)
class SnapshotPlan:
    taken_at: int  # microseconds
    keys: Keys  # of the listings named
    missing_item_ids: list[str]
    returned_item_ids: list[str]  # named, and closed by an earlier snapshot


@dataclass(frozen=True)
class SnapshotResult:
    closed: int
    reopened: int


def ingest_snapshot(
    item_ids: Iterable[str], *, taken_at: float | None = None, force: bool = False
) -> SnapshotResult:
    """Apply a snapshot of all live ids. `taken_at` is in epoch seconds.

    Without `taken_at`, the ids may be stale, so listings with a recent request stay open.
    """
    now = get_current_time()
    if taken_at is None:
        grace = round(get_settings(IngestOptions).snapshot_grace_seconds * MICROSECONDS_PER_SECOND)
        return apply_snapshot(plan_snapshot(item_ids, now, force=force, grace=grace))
    time = min(now, round(taken_at * MICROSECONDS_PER_SECOND))
    return apply_snapshot(plan_snapshot(item_ids, time, force=force))


def plan_snapshot(
    item_ids: Iterable[str], taken_at: int, *, force: bool, grace: int = 0
) -> SnapshotPlan:
    """Compare `item_ids` with the stored listings. Raise TruncatedSnapshotError unless `force`.

    Listings written over HTTP within `grace` microseconds before `taken_at` stay open.
    """
    keys = hash_ids(item_ids)
    with open_cursor() as cursor:
        # A snapshot that arrives out of order must not close what a later one names.
        later_snapshots = cursor.execute(_LATER_KEYS, [taken_at], binary=True).fetchall()
        named_keys = np.concatenate(
            [keys, *(np.frombuffer(row[0], "<i8") for row in later_snapshots)]
        )
        params = {
            "keys": named_keys.tolist(),
            "taken_at": taken_at,
            "grace_start": taken_at - grace,
        }
        live_count, absent_count, missing_ids, returned_ids = cursor.execute(
            _COMPARE, params
        ).fetchall()[0]
    if (
        not force
        and absent_count > live_count * get_settings(IngestOptions).snapshot_max_closed_share
    ):
        raise TruncatedSnapshotError(
            f"The snapshot looks truncated: it lacks {absent_count:,} of the {live_count:,} live "
            "listings. Nothing was closed. If it is complete, pass --force (over HTTP, force)."
        )
    return SnapshotPlan(taken_at, keys, missing_ids or [], returned_ids or [])


def apply_snapshot(plan: SnapshotPlan) -> SnapshotResult:
    """A listing written since the plan was made stays open, since its write is the later one."""
    with open_cursor() as cursor:
        params = {"taken_at": plan.taken_at, "keys": plan.keys.astype("<i8").tobytes()}
        cursor.execute(_SAVE, params)

    def write_batches(item_ids: list[str], kind: WriteKind) -> int:
        write = ListingWrite(plan.taken_at, kind, {})
        return sum(
            write_listings(
                [ListingUpdates(item_id, [], snapshot=write) for item_id in batch]
            ).changed_count
            for batch in batched(item_ids, _BATCH_SIZE, strict=False)
        )

    reopened_count = write_batches(plan.returned_item_ids, WriteKind.PRESENT)
    return SnapshotResult(write_batches(plan.missing_item_ids, WriteKind.MISSING), reopened_count)
