"""Validates and stores rows given as JSON objects. Each call commits before it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa
from django.conf import settings

from recommender.conf import get_settings
from recommender.files.merging.listing_writes import ListingUpdates
from recommender.files.merging.rows import convert_to_rows
from recommender.files.parsing.raw_batch import convert_json_objects
from recommender.files.parsing.validation import ValidationContext, validate_batch
from recommender.files.parsing.values import MICROSECONDS_PER_SECOND, ValueParser, get_current_time
from recommender.files.rejection import Rejection
from recommender.files.schema import CATEGORIES, EVENTS, ITEMS, TableSchema
from recommender.options import IngestOptions
from recommender.services.ingestion.catalogue_writes import write_categories, write_listings
from recommender.services.ingestion.embedding_store import load_embedding_dimension
from recommender.services.ingestion.event_writes import (
    build_event_batches,
    list_event_rejections,
    write_events,
)


@dataclass(frozen=True)
class IngestResult:
    accepted: int  # including rows that changed nothing
    rejected: list[Rejection]
    ignored_fields: list[str]
    pending: list[str] = field(default_factory=list)  # item ids stored until a title arrives


def ingest_categories(rows: Sequence[object]) -> IngestResult:
    batch = _validate_rows(CATEGORIES, rows)
    rejections: list[Rejection] = []
    write_categories(convert_to_rows(batch.table), rejections.append)
    return _build_result(batch, rejections)


def ingest_items(rows: Sequence[object]) -> IngestResult:
    batch = _validate_rows(ITEMS, rows)
    updates: dict[str, ListingUpdates] = {}
    for row in convert_to_rows(batch.table):
        updates.setdefault(
            row["item_id"], ListingUpdates(row["item_id"], [], batch.now)
        ).rows.append(row)
    clock_skew = round(get_settings(IngestOptions).clock_skew_seconds * MICROSECONDS_PER_SECOND)
    result = write_listings(list(updates.values()), batch.now, clock_skew)
    return replace(_build_result(batch, result.rejections), pending=result.pending_item_ids)


def ingest_events(rows: Sequence[object]) -> IngestResult:
    batch = _validate_rows(EVENTS, rows)
    if not len(batch.table):
        return _build_result(batch, [])
    (events,) = build_event_batches(batch.table)
    result = write_events(events, default_time=batch.now)
    return _build_result(batch, list_event_rejections(batch.table, [result]))


def ingest_indexed_events(indexed_rows: Sequence[tuple[int, object]]) -> list[Rejection]:
    """Store events derived from another format. A rejection has the index given with its row."""
    return [
        replace(rejection, index=indexed_rows[rejection.index][0])
        for rejection in ingest_events([row for _, row in indexed_rows]).rejected
    ]


def parse_merge_time(value: object) -> datetime:
    """Parse `value` like an event's timestamp, or raise ValueError."""
    microseconds = ValueParser(ZoneInfo(settings.TIME_ZONE)).parse_time(str(value))
    merged_at = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)
    max_skew = timedelta(seconds=get_settings(IngestOptions).clock_skew_seconds)
    if merged_at > datetime.now(UTC) + max_skew:
        raise ValueError(f"{merged_at.isoformat()} is in the future; check its time zone")
    return merged_at


class _ValidatedBatch(NamedTuple):
    row_count: int
    table: pa.Table  # the valid rows
    rejections: list[Rejection]
    ignored_fields: list[str]
    now: int  # microseconds


def _validate_rows(schema: TableSchema, rows: Sequence[object]) -> _ValidatedBatch:
    parser = ValueParser(ZoneInfo(settings.TIME_ZONE))
    now = get_current_time()
    context = ValidationContext(parser, now, get_settings(IngestOptions).clock_skew_seconds)
    raw_batch = convert_json_objects(schema, enumerate(rows))
    if "embedding" in raw_batch.columns:
        context.embedding_dimension.value = load_embedding_dimension()
    table, rejections = validate_batch(schema, raw_batch, context)
    return _ValidatedBatch(len(rows), table, rejections, raw_batch.ignored_fields, now)


def _build_result(batch: _ValidatedBatch, write_rejections: list[Rejection]) -> IngestResult:
    rejected = sorted(batch.rejections + write_rejections, key=lambda row: row.index)
    return IngestResult(batch.row_count - len(rejected), rejected, batch.ignored_fields)
