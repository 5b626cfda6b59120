"""Loads the stored tables as the engine's columns."""

# ruff: noqa: S608 - statements are put together from constants, never from input

from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
from django.conf import settings

from recommender import models
from recommender.conf import get_settings
from recommender.core.data.dataset import (
    DESCRIPTION_PREFIX_LENGTH,
    Category,
    Dataset,
    EventType,
    Listings,
)
from recommender.core.data.event_archive import EventArchive
from recommender.core.data.sales import MAX_TRAINING_SALE_COUNT
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.progress import report_detail
from recommender.files.encoding.event_records import (
    EVENT_RECORD,
    FingerprintedEvents,
    StringInterner,
    decode_events,
    merge_event_batches,
)
from recommender.files.encoding.listing_columns import (
    ENGINE_FIELDS,
    build_listings,
    build_state_batch,
    merge_listing_batches,
)
from recommender.options import TrainingOptions
from recommender.services.changefeed.position import POSITION_COLUMNS, FeedPosition
from recommender.services.db.copy_rows import POSTGRES_EPOCH, build_listing_columns
from recommender.services.db.listing_sql import (
    CURRENT_PRICE,
    EFFECTIVE_CLOSED_AT,
    LISTING_WITH_CONTENT,
    REPORTED_CLOSED_AT,
)
from recommender.services.db.pending_erasures import build_not_erased_condition
from recommender.services.db.sql import Cursor, open_snapshot
from recommender.services.db.trade_outcomes import load_trade_outcomes

# Aggregates that pack any number of events into one row, for `unpack_events`.
PACKED_EVENTS = """
    string_agg(record, ''), string_agg(timestamptz_send(timestamp), ''),
    (json_agg(query) FILTER (WHERE query IS NOT NULL OR filters IS NOT NULL))::text,
    (json_agg(filters::text) FILTER (WHERE query IS NOT NULL OR filters IS NOT NULL))::text"""
_DESCRIPTION = f"left(description, {DESCRIPTION_PREFIX_LENGTH})"
# The alias renames the first column, so that `key` refers to the outer query's listing.
_OWN_CONTENT = "recommender_listingcontent content(content_key) WHERE content_key = key"
# A current row as it is served, and any state as the marketplace reported it.
STATE_COLUMNS = build_listing_columns(
    ENGINE_FIELDS,
    price=CURRENT_PRICE,
    closed_at=EFFECTIVE_CLOSED_AT,
    description=f"(SELECT {_DESCRIPTION} FROM {_OWN_CONTENT})",
    embedding=f"(SELECT sketch FROM {_OWN_CONTENT})",
)
_REPORTED_COLUMNS = build_listing_columns(
    ENGINE_FIELDS, closed_at=REPORTED_CLOSED_AT, description=_DESCRIPTION, embedding="sketch"
)
# The age of an ended listing, before the latest event, at which training and serving stop reading
# each field. Histories and the ranker's examples compare photos, but not descriptions.
_DESCRIPTION_MAX_AGE = timedelta(days=3)
_EMBEDDING_MAX_AGE = timedelta(days=45)
# The price model reads the descriptions of the latest sales, however long ago they ended.
_IS_RECENT_SALE = f"""description IS NOT NULL AND key IN (
    SELECT key FROM (
        SELECT key, least(ends_at, {EFFECTIVE_CLOSED_AT}) FROM recommender_listing
        WHERE sold_price > 0
        UNION ALL SELECT listing_key, timestamp FROM recommender_event
        WHERE type = {EventType.PURCHASE.value} AND amount > 0) sale(key, sale_time)
    GROUP BY key ORDER BY max(sale_time) DESC NULLS LAST LIMIT {MAX_TRAINING_SALE_COUNT})"""


def _build_recent_expression(expression: str, max_age: timedelta, or_else: str = "false") -> str:
    latest_time = "(SELECT least(max(timestamp), now()) FROM recommender_event)"
    cutoff = f"{latest_time} - interval '{max_age.days} days'"
    sold_out_at = "CASE WHEN quantity = 0 THEN coalesce(valid_from, written_at) END"
    ended_at = f"least(ends_at, {EFFECTIVE_CLOSED_AT}, {sold_out_at})"
    return f"CASE WHEN ({ended_at} < {cutoff}) IS NOT TRUE OR {or_else} THEN {expression} END"


_RECENT_LISTING_COLUMNS = build_listing_columns(
    ENGINE_FIELDS,
    closed_at=REPORTED_CLOSED_AT,
    description=_build_recent_expression(_DESCRIPTION, _DESCRIPTION_MAX_AGE, _IS_RECENT_SALE),
    embedding=_build_recent_expression("sketch", _EMBEDDING_MAX_AGE),
)

_EVENTS = f"recommender_event stored WHERE {build_not_erased_condition('stored')}"
_USERS = f"SELECT DISTINCT user_id FROM {_EVENTS}"
_ID_SPAN = "SELECT coalesce(max(id) - min(id), 0) FROM recommender_event"
_WINDOW_START = f"""SELECT timestamp FROM recommender_event
    WHERE type <> {EventType.IMPRESSION.value} AND timestamp < now()
    ORDER BY timestamp DESC OFFSET %s LIMIT 1"""
_EVENT_BATCH_SIZE = 250_000
_LISTING_BATCH_SIZE = 20_000


class StoredDataset(NamedTuple):
    dataset: Dataset
    cursor: str  # for `load_changes`
    event_count: int  # of every type


def load_dataset() -> tuple[Dataset, str]:
    """Return everything from one snapshot, for an evaluation, and the cursor for `load_changes`."""
    with open_snapshot() as cursor:
        position = _load_position(cursor)
        events = merge_event_batches(list(_iter_event_batches(cursor)))
        listings = merge_listing_batches(list(_iter_state_batches(cursor, _REPORTED_COLUMNS)))
        users = [user for (user,) in cursor.execute(_USERS)]
        user_ids = dict(zip(hash_ids(users).tolist(), users, strict=True))
        outcomes = load_trade_outcomes(cursor)
        return Dataset(load_categories(), listings, events, user_ids, outcomes), position


def load_bounded_dataset() -> StoredDataset:
    """Return what training and indexing need, from one snapshot.

    Only the newest `max_events_in_memory` events are in memory, and the others in the archive.
    Left out are impressions, user ids, and the large fields of listings that ended long ago.
    """
    with open_snapshot() as cursor:
        position = _load_position(cursor)
        window_start = _find_window_start(cursor)
        archive = None
        if np.isfinite(window_start):
            Path(settings.HOME_DIR).mkdir(mode=0o700, parents=True, exist_ok=True)
            archive = EventArchive(Path(settings.HOME_DIR))
        batches = []
        event_count = 0
        for batch in _iter_event_batches(cursor):
            event_count += len(batch)
            events = batch.drop_impressions()
            if archive is not None:
                is_old = events.time < window_start
                archive.append(events[is_old].drop_fingerprints())
                events = events[~is_old]
            batches.append(events)
        report_detail("sorting events")
        dataset = Dataset(
            categories=load_categories(),
            events=merge_event_batches(batches),
            listings=merge_listing_batches(
                list(_iter_state_batches(cursor, _RECENT_LISTING_COLUMNS))
            ),
            trade_outcomes=load_trade_outcomes(cursor),
            archive=archive,
        )
        return StoredDataset(dataset, position, event_count)


def _load_position(cursor: Cursor) -> str:
    return str(FeedPosition(*cursor.execute(f"SELECT {POSITION_COLUMNS}").fetchall()[0]))


def _find_window_start(cursor: Cursor) -> float:
    """Return the time of the oldest event to hold in memory, or -inf if all of them fit."""
    max_count = get_settings(TrainingOptions).max_events_in_memory
    if cursor.execute(_ID_SPAN).fetchall()[0][0] < max_count:
        return -np.inf
    rows = cursor.execute(_WINDOW_START, [max_count - 1]).fetchall()
    return rows[0][0].timestamp() if rows else -np.inf


def load_categories() -> list[Category]:
    rows = models.Category.objects.order_by("pk").values_list("category_id", "parent_id", "name")
    return [Category(*row) for row in rows]


def unpack_events(packed: Sequence[Any], interner: StringInterner) -> FingerprintedEvents:
    """Convert `packed`, one row of PACKED_EVENTS."""
    records, times, queries, filters = packed
    return decode_events(
        np.frombuffer(records or b"", EVENT_RECORD),
        np.frombuffer(times or b"", ">i8") + POSTGRES_EPOCH,
        orjson.loads(queries or "[]"),
        orjson.loads(filters or "[]"),
        interner,
    )


def decode_listing_rows(rows: Sequence[Sequence[Any]], interner: StringInterner) -> Listings:
    """Convert `rows` of STATE_COLUMNS."""
    return build_listings(_transpose_rows(rows), interner)


def _transpose_rows(rows: Sequence[Sequence[Any]]) -> dict[str, Sequence[Any]]:
    if not rows:
        return dict.fromkeys(ENGINE_FIELDS, ())
    return dict(zip(ENGINE_FIELDS, zip(*rows, strict=True), strict=False))


def _iter_event_batches(cursor: Cursor) -> Iterator[FingerprintedEvents]:
    next_id_query = "SELECT min(id) FROM recommender_event WHERE id >= %s"
    query = f"SELECT {PACKED_EVENTS} FROM {_EVENTS} AND id >= %s AND id < %s"
    stop = 0
    event_count = 0
    while (start := cursor.execute(next_id_query, [stop]).fetchall()[0][0]) is not None:
        stop = start + _EVENT_BATCH_SIZE
        packed = cursor.execute(query, [start, stop], binary=True).fetchall()[0]
        events = unpack_events(packed, StringInterner())  # a shared one would keep every query
        event_count += len(events)
        report_detail(f"{event_count:,} events")
        yield events


def _iter_state_batches(cursor: Cursor, listing_columns: str) -> Iterator[Listings]:
    interner = StringInterner()
    state_count = 0
    for columns, table in (
        (_REPORTED_COLUMNS, "recommender_revision"),
        (listing_columns, LISTING_WITH_CONTENT),
    ):
        cursor.execute(f"DECLARE states CURSOR FOR SELECT {columns} FROM {table}")
        while rows := cursor.execute(f"FETCH {_LISTING_BATCH_SIZE} states", binary=True).fetchall():
            state_count += len(rows)
            report_detail(f"{state_count:,} listings")
            yield build_state_batch(_transpose_rows(rows), interner)
        cursor.execute("CLOSE states")
