"""Applies merges and erasures to arriving events."""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recommender.services.db.pending_erasures import build_not_erased_condition
from recommender.services.db.sql import Cursor, to_microseconds
from recommender.services.privacy.hashing import hash_event_id, hash_text

_MIN_BIGINT = -(2**63) + 1
_HAS_ROWS = "SELECT EXISTS (TABLE recommender_alias), EXISTS (TABLE recommender_erasure)"
_ERASURES = f"""
SELECT user_hash, {to_microseconds("erased_until")}
FROM recommender_erasure WHERE user_hash = ANY(%b::text[])"""
# Sorted for binary search. An empty interval follows any other with the same valid_until.
_ALIASES = f"""
SELECT from_user_id, to_user_id,
    coalesce({to_microseconds("valid_after")}, {_MIN_BIGINT}), {to_microseconds("valid_until")}
FROM recommender_alias WHERE from_user_id = ANY(%b::text[])
ORDER BY from_user_id, valid_until, valid_after NULLS FIRST"""
_UNSCRUBBED_EVENT_IDS = f"""
SELECT event_id FROM recommender_event stored
WHERE event_id = ANY((SELECT %b::text[])::text[]) AND NOT {build_not_erased_condition("stored")}"""
_MERGED_ACCOUNTS = """
SELECT from_user_id, to_user_id FROM recommender_alias WHERE from_user_id = ANY(%b::text[])"""


def load_merged_accounts(cursor: Cursor, user_ids: Iterable[str]) -> set[tuple[str, str]]:
    """Return a (visitor id, account id) pair for every merge so far of an id in `user_ids`."""
    rows = cursor.execute(_MERGED_ACCOUNTS, [list(user_ids)])
    return {(visitor_id, account_id) for visitor_id, account_id in rows}


def resolve_event_users(cursor: Cursor, events: pa.Table) -> pa.Table:
    """Give each event that an alias covers to its account, and drop erased events.

    Return `events` itself if nothing changes. Other columns and the row order are preserved.
    """
    has_aliases, has_erasures = cursor.execute(_HAS_ROWS, prepare=True).fetchall()[0]
    if not (has_aliases or has_erasures):
        return events
    user_ids = pc.unique(events["user_id"]).to_pylist()
    account_ids = pa.nulls(len(events), pa.string())
    if has_aliases:
        account_ids = _find_account_ids(cursor, events, user_ids)
    resolved = events
    if account_ids.null_count < len(events):
        column_index = events.column_names.index("user_id")
        resolved_ids = pc.coalesce(account_ids, events["user_id"])
        resolved = events.set_column(column_index, "user_id", resolved_ids)
    if has_erasures:
        is_merged = account_ids.is_valid().to_numpy(zero_copy_only=False)
        is_erased = _find_erased_events(cursor, events, user_ids, is_merged)
        if is_erased.any():
            return resolved.filter(~is_erased)
    return resolved


def _find_account_ids(cursor: Cursor, events: pa.Table, user_ids: list[str]) -> pa.Array:
    """Return, for each event, the account of the alias that covers its timestamp, or null."""
    if not (aliases := cursor.execute(_ALIASES, [user_ids]).fetchall()):
        return pa.nulls(len(events), pa.string())
    visitor_ids, account_ids, valid_after, valid_until = map(pa.array, zip(*aliases, strict=True))
    encoded_ids = visitor_ids.dictionary_encode()
    alias_codes = encoded_ids.indices.to_numpy()
    end_times = valid_until.to_numpy()
    event_codes = pc.index_in(events["user_id"], encoded_ids.dictionary).fill_null(-1).to_numpy()
    timestamps = events["timestamp"].to_numpy()

    # Replacing each time by its rank lets (visitor code, time) fit in one sortable integer.
    distinct_times = np.unique(end_times)
    stride = np.int64(len(distinct_times) + 1)
    alias_keys = alias_codes * stride + distinct_times.searchsorted(end_times)
    event_keys = event_codes * stride + distinct_times.searchsorted(timestamps)
    indices = np.minimum(alias_keys.searchsorted(event_keys), len(aliases) - 1)
    is_covered = (
        (alias_codes[indices] == event_codes)
        & (valid_after.to_numpy()[indices] < timestamps)
        & (timestamps <= end_times[indices])
    )
    return account_ids.take(pa.array(indices, mask=~is_covered))


def _find_erased_events(
    cursor: Cursor, events: pa.Table, user_ids: list[str], is_merged: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return a mask of the events that were erased, by timestamp or by event_id.

    A visitor id's `erased_until` does not apply where `is_merged`: that event is an account's.
    """
    ids_by_hash = {hash_text(user_id): user_id for user_id in user_ids}
    if not (erasures := cursor.execute(_ERASURES, [list(ids_by_hash)]).fetchall()):
        return np.zeros(len(events), dtype=bool)
    erased_ids = pa.array([ids_by_hash[digest] for digest, _ in erasures])
    erasure_indices = pc.index_in(events["user_id"], erased_ids)
    erased_until = pa.array([time for _, time in erasures]).take(erasure_indices)
    is_old = pc.less_equal(events["timestamp"], erased_until).fill_null(False)
    is_erased: NDArray[np.bool_] = is_old.to_numpy() & ~is_merged

    may_be_retry = pc.and_(erasure_indices.is_valid(), events["event_id"].is_valid())
    rows = np.flatnonzero(may_be_retry.to_numpy() & ~is_erased)
    candidates = events.select(["user_id", "event_id"]).take(rows).to_pylist()
    is_erased[rows] = _match_erased_event_ids(cursor, candidates)
    return is_erased


def _match_erased_event_ids(cursor: Cursor, events: list[dict[str, str]]) -> list[bool]:
    """Return whether each of `events` has the event_id of an erased event."""
    event_ids = [event["event_id"] for event in events]
    # A scrub replaces an event with its hash atomically, so reading in this order finds either.
    erased_ids = {event_id for (event_id,) in cursor.execute(_UNSCRUBBED_EVENT_IDS, [event_ids])}
    ids_by_hash = {
        hash_event_id(event["event_id"], user_id): event["event_id"]
        for event in events
        for user_id in ("", event["user_id"])
    }
    erasures = cursor.execute(_ERASURES, [list(ids_by_hash)])
    erased_ids.update(ids_by_hash[digest] for digest, _ in erasures)
    return [event_id in erased_ids for event_id in event_ids]
