"""Stores valid events: each once, under the right account, and never for an erased user."""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from django.db import OperationalError, transaction
from psycopg.errors import DeadlockDetected, UniqueViolation

from recommender.core.data.dataset import EventType
from recommender.core.structures.arrays import Ints, Keys, Mask
from recommender.files.encoding.duplicates import (
    CONFLICTING_EVENT_ID,
    find_duplicate_events,
    find_repeated_ids,
)
from recommender.files.encoding.event_records import encode_events
from recommender.files.merging.rows import convert_to_rows
from recommender.files.rejection import Rejection
from recommender.files.schema import EVENT_FIELDS, EVENT_TYPES, EVENTS
from recommender.services.db.copy_rows import CopyRows, build_unnest_query, to_binary_array
from recommender.services.db.sql import (
    USERS_LOCK,
    Cursor,
    lock_transaction,
    to_microseconds,
)
from recommender.services.db.trade_outcomes import apply_trades
from recommender.services.ingestion.event_users import load_merged_accounts, resolve_event_users

_MAX_ATTEMPTS = 3
_TRANSACTION_ROWS = 2000
_MAX_SHORT_TEXT_BYTES = 500  # query plus filters; a B-tree entry is at most 2,704 bytes
_TRADE_TYPES = pa.array([EventType.BID.value, EventType.PURCHASE.value], pa.int16())
_ERASED = "was erased after this event, which is therefore not stored"
_CONTENT_FIELDS = [
    name for name in EVENT_FIELDS if name not in {"user_id", "timestamp", "event_id"}
]
# An event sent without a timestamp has `default_time`, which differs on every retry.
_CONFLICTS = f"""
SELECT * FROM (
    SELECT arrivals.index, arrivals.user_id, stored.user_id,
        ({", ".join(f"arrivals.{name}" for name in _CONTENT_FIELDS)}) IS DISTINCT FROM
            ({", ".join(f"stored.{name}" for name in _CONTENT_FIELDS)})
        OR arrivals.timestamp <> stored.timestamp
            AND {to_microseconds("arrivals.timestamp")} IS DISTINCT FROM %(default_time)s::bigint
    FROM arrivals, LATERAL (
        SELECT * FROM recommender_event WHERE event_id = arrivals.event_id OFFSET 0) stored
    WHERE arrivals.event_id IS NOT NULL
) compared(index, user_id, stored_user_id, differs) WHERE differs OR user_id <> stored_user_id"""


@dataclass(frozen=True)
class EventBatch:
    events: pa.Table  # every column that is stored, with `index` and `repeats_event_id`
    rows: CopyRows

    def get_slice(self, start: int, length: int) -> EventBatch:
        rows = CopyRows(self.rows.columns, self.rows.rows.slice(start, length))
        return EventBatch(self.events.slice(start, length), rows)


@dataclass(frozen=True)
class EventWriteResult:
    new_count: int
    conflict_indexes: list[int]  # of rows whose event_id belongs to a different event
    erased_indexes: list[int]


def build_event_batches(events: pa.Table, batch_count: int = 1) -> list[EventBatch]:
    """Split the distinct `events` into up to `batch_count` batches for concurrent writers."""
    repeats_event_id = _mark_repeated_ids(events)
    records = encode_events(events)
    derived_columns = {
        "type": records["type"].astype(np.int16),
        "listing_key": records["listing"],
        "fingerprint": records["fingerprint"],
        "record": to_binary_array(records),
        **_select_short_texts(events),
    }
    stored_columns = {name: events[name] for name in EVENT_FIELDS} | derived_columns
    table = pa.table(
        stored_columns | {"index": events["index"], "repeats_event_id": repeats_event_id}
    )
    table = table.take(_sort_distinct_events(events, records["fingerprint"], repeats_event_id))
    batch_size = ceil(len(table) / batch_count)
    if repeats_event_id.any():
        # A repeated event_id is compared with the first, so one writer stores them in that order.
        table = table.sort_by("repeats_event_id")
        batch_size = len(table)
    slices = (table.slice(start, batch_size) for start in range(0, len(table), batch_size))
    return [
        EventBatch(rows, CopyRows.from_table(rows.select(list(stored_columns)), EVENTS))
        for rows in slices
    ]


def _select_short_texts(events: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Return copies of query and filters for the covering index; null where they are too long."""
    names = "query", "filters"
    byte_counts = pc.add(*(pc.binary_length(events[name]).fill_null(0) for name in names))
    is_short = pc.less_equal(byte_counts, _MAX_SHORT_TEXT_BYTES)
    return {f"short_{name}": pc.if_else(is_short, events[name], None) for name in names}


def _sort_distinct_events(events: pa.Table, fingerprints: Keys, always_keep: Mask) -> Ints:
    """Return the indexes of the distinct `events`, and of those in `always_keep`, in index order.

    Sorting as the table's index does keeps a user's events in the same pages, and makes concurrent
    writers lock rows in the same order.
    """
    user_ids = events["user_id"].combine_chunks().dictionary_encode()
    user_ranks = pc.rank(user_ids.dictionary).to_numpy()[user_ids.indices.to_numpy()]
    times = events["timestamp"].to_numpy()
    identities = pa.record_batch({"user": user_ranks, "time": times, "fingerprint": fingerprints})
    sort_keys = [(name, "ascending") for name in identities.column_names]
    order: Ints = pc.sort_indices(identities, sort_keys).to_numpy()
    duplicates = find_duplicate_events(
        order, users=user_ranks, times=times, fingerprints=fingerprints
    )
    return np.delete(order, duplicates[~always_keep[order[duplicates]]])


def write_events(batch: EventBatch, default_time: int | None = None) -> EventWriteResult:
    """Store `batch`. `default_time` is the timestamp that validation gave to events without one.

    A merge awaits the open transactions and later writes await the merge, so each is short.
    """
    results = [
        _write_with_retries(batch.get_slice(start, _TRANSACTION_ROWS), default_time)
        for start in range(0, len(batch.events), _TRANSACTION_ROWS)
    ]
    trades = batch.events["listing_key"].filter(pc.is_in(batch.events["type"], _TRADE_TYPES))
    # After the commit, so that USERS_LOCK is never held while waiting for a listing.
    apply_trades(pc.unique(trades).to_pylist())
    return EventWriteResult(
        new_count=sum(result.new_count for result in results),
        conflict_indexes=[index for result in results for index in result.conflict_indexes],
        erased_indexes=[index for result in results for index in result.erased_indexes],
    )


def list_event_rejections(
    events: pa.Table, results: Sequence[EventWriteResult], file: str = ""
) -> list[Rejection]:
    """Return a rejection for each row of `events` that `results` say was not stored."""

    def select_rows(indexes: list[int]) -> pa.Table:
        return events.filter(pc.is_in(events["index"], pa.array(indexes, pa.int64())))

    rejections = []
    if conflict_indexes := [index for result in results for index in result.conflict_indexes]:
        rejections += [
            Rejection(row.pop("index"), "event_id", CONFLICTING_EVENT_ID, row, file)
            for row in convert_to_rows(select_rows(conflict_indexes))
        ]
    if erased_indexes := [index for result in results for index in result.erased_indexes]:
        # The join adds their duplicates, which were removed before the write.
        identity = ["user_id", "timestamp"]
        erased = select_rows(erased_indexes).select(identity)
        indexes = events.select([*identity, "index"]).join(erased, identity, join_type="left semi")
        reported = set(conflict_indexes)
        rejections += [
            Rejection(index, "user_id", _ERASED, None, file)
            for index in sorted(set(indexes["index"].to_pylist()) - reported)
        ]
    return rejections


def _write_with_retries(batch: EventBatch, default_time: int | None) -> EventWriteResult:
    for _ in range(_MAX_ATTEMPTS - 1):
        try:
            return _write_batch(batch, default_time)
        except OperationalError as error:
            # Possible only when two batches give the same event_ids to different events.
            if not isinstance(error.__cause__, DeadlockDetected):
                raise
    return _write_batch(batch, default_time, exclusive=True)


def _write_batch(
    batch: EventBatch, default_time: int | None, *, exclusive: bool = False
) -> EventWriteResult:
    with lock_transaction(USERS_LOCK, shared=not exclusive) as cursor:
        erased_indexes = []
        if (events := resolve_event_users(cursor, batch.events)) is not batch.events:
            erased_indexes = np.setdiff1d(batch.events["index"], events["index"]).tolist()
            if not len(events):
                return EventWriteResult(0, [], erased_indexes)
            type_names = pa.array(EVENT_TYPES).take(events["type"])
            events = events.set_column(events.column_names.index("type"), "type", type_names)
            (batch,) = build_event_batches(events.sort_by("index"))
        try:
            with transaction.atomic():
                batch.rows.copy_into(cursor, "recommender_event")
                return EventWriteResult(len(batch.rows), [], erased_indexes)
        except UniqueViolation:
            return EventWriteResult(
                *_insert_new_events(cursor, batch, default_time), erased_indexes
            )


def _insert_new_events(
    cursor: Cursor, batch: EventBatch, default_time: int | None
) -> tuple[int, list[int]]:
    """Insert from arrays, which is slower than COPY but tolerates stored events.

    Return the number of new events, and the indexes of rows with a conflicting event_id.
    """
    column_list = ", ".join(batch.rows.columns)
    cursor.execute(
        f"""SELECT {column_list}, 0::bigint AS index, false AS repeats_event_id
        FROM recommender_event LIMIT 0"""
    )
    types = {column.name: column.type_code for column in cursor.description or ()}
    arrivals, params = build_unnest_query(cursor, batch.events, EVENTS, types)
    cursor.execute(
        f"""INSERT INTO recommender_event ({column_list}) SELECT {column_list}
        FROM ({arrivals}) arrivals WHERE NOT repeats_event_id ON CONFLICT DO NOTHING""",
        params,
    )
    new_count = cursor.rowcount
    mismatches = []
    if batch.events["event_id"].null_count < len(batch.events):
        query = f"WITH arrivals AS ({arrivals}) {_CONFLICTS}"
        mismatches = cursor.execute(query, params | {"default_time": default_time}).fetchall()
    # A retry may come under a visitor id, when the event has since moved to an account.
    merges = load_merged_accounts(cursor, {row[1] for row in mismatches}) if mismatches else set()
    return new_count, [
        index
        for index, user_id, stored_user_id, differs in mismatches
        if differs or (user_id, stored_user_id) not in merges
    ]


def _mark_repeated_ids(events: pa.Table) -> Mask:
    """Return whether each row has the event_id of an earlier row."""
    is_repeat = np.zeros(len(events), dtype=bool)
    if events["event_id"].null_count < len(events):
        event_ids = events["event_id"].combine_chunks()
        rows_with_id = pc.indices_nonzero(event_ids.is_valid()).to_numpy()
        repeats, _ = find_repeated_ids(event_ids.drop_null().dictionary_encode().indices.to_numpy())
        is_repeat[rows_with_id[repeats]] = True
    return is_repeat
