"""The ingest endpoints. The handlers' docstrings are their descriptions in the OpenAPI schema."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.http import HttpRequest
from django.utils import timezone
from drf_spectacular.utils import OpenApiExample, extend_schema

from recommender.api.endpoint import Endpoint
from recommender.api.errors import ApiError
from recommender.api.openapi import (
    OPTIONAL,
    ViewDecorator,
    build_batch_schema,
    build_field_schema,
    build_object_schema,
    build_responses,
    build_type_schema,
)
from recommender.api.query_parameters import QueryParameter, QueryParser
from recommender.api.request_body import read_json_object, read_json_rows
from recommender.conf import get_settings
from recommender.files.schema import CATEGORIES, EVENTS, ID, ITEMS, TableSchema
from recommender.options import BodyLimits
from recommender.services.ingestion import json_ingest, snapshots
from recommender.services.privacy import takedowns

NO_PARAMETERS = QueryParser()
_TAKEDOWN_PARSER = QueryParser(
    QueryParameter("item_id", "One listing.", example="lot-7"),
    QueryParameter("seller_id", "Or all of a seller's."),
)


@dataclass
class RejectedRow:
    index: int
    field: str | None
    message: str


@dataclass
class IngestResponse:
    accepted: int
    rejected: list[RejectedRow]
    ignored_fields: list[str]


@dataclass
class ItemsIngestResponse(IngestResponse):
    pending: list[str] = field(metadata=OPTIONAL)


@dataclass
class SnapshotResponse:
    closed: int
    reopened: int


@dataclass
class DeletionResponse:
    deleted: int


def _document_ingest_view(table: TableSchema, *example_rows: dict[str, Any]) -> ViewDecorator:
    return extend_schema(
        operation_id=f"send_{table.name}",
        summary=f"Send {table.name}",
        tags=["Data"],
        request={
            "application/json": build_batch_schema(table, get_settings(BodyLimits).max_batch_rows)
        },
        responses=build_responses(
            ItemsIngestResponse if table is ITEMS else IngestResponse,
            "The good rows are committed. `index` counts from 0.",
            408,
            413,
        ),
        examples=[OpenApiExample(table.name, list(example_rows), request_only=True)],
    )


def _read_batch(request: HttpRequest) -> list[object]:
    NO_PARAMETERS.parse_request(request)
    return read_json_rows(request)


def build_ingest_response(result: json_ingest.IngestResult) -> IngestResponse:
    rejected = [RejectedRow(row.index, row.field, row.message) for row in result.rejected]
    return IngestResponse(result.accepted, rejected, result.ignored_fields)


class CategoriesView(Endpoint):
    scopes = {"POST": "write"}

    @_document_ingest_view(
        CATEGORIES,
        {"category_id": "toys", "name": "Toys"},
        {"category_id": "toy-music", "parent_id": "toys", "name": "Musical toys"},
    )
    def post(self, request: HttpRequest) -> IngestResponse:
        """Adds or changes categories, in any order."""
        return build_ingest_response(json_ingest.ingest_categories(_read_batch(request)))


class ItemsView(Endpoint):
    scopes = {"POST": "write", "DELETE": "erase"}

    @_document_ingest_view(
        ITEMS,
        {"item_id": "lot-7", "title": "Baby piano", "category_id": "toy-music", "price": 12.5},
        {"item_id": "lot-7", "ends_at": "2040-01-01T18:00:00Z", "attributes": {"colour": "red"}},
    )
    def post(self, request: HttpRequest) -> IngestResponse:
        """Adds listings, or changes each field named unless it has a newer value.

        `null` clears a field. `pending`, if present, lists the ids whose rows wait for a title.
        """
        result = json_ingest.ingest_items(_read_batch(request))
        response = build_ingest_response(result)
        return (
            ItemsIngestResponse(**vars(response), pending=result.pending)
            if result.pending
            else response
        )

    @extend_schema(
        operation_id="delete_items",
        summary="Take listings down",
        tags=["Data"],
        parameters=_TAKEDOWN_PARSER.to_openapi(),
        responses=build_responses(DeletionResponse, "How many listings went."),
    )
    def delete(self, request: HttpRequest) -> DeletionResponse:
        """Deletes the text and the revisions. To end a listing, send its `closed_at` instead."""
        parameters = _TAKEDOWN_PARSER.parse_request(request)
        return DeletionResponse(takedowns.delete_listings(**parameters, actor=self.actor))


class EventsView(Endpoint):
    scopes = {"POST": "write"}

    @_document_ingest_view(
        EVENTS,
        {"event_id": "e1", "user_id": "ann", "type": "search", "query": "baby piano"},
        {"event_id": "e2", "user_id": "ann", "type": "bid", "item_id": "lot-7", "amount": 13},
    )
    def post(self, request: HttpRequest) -> IngestResponse:
        """Adds events. One without a `timestamp` needs an `event_id`, and is dated now."""
        return build_ingest_response(json_ingest.ingest_events(_read_batch(request)))


_SNAPSHOT_FIELDS = {
    "item_ids": {"type": "array", "items": build_field_schema(ID)},
    "taken_at": build_type_schema(datetime)
    | {"description": "When the ids were read. Newer listings and changes are spared."},
    "force": build_type_schema(bool) | {"description": "Close them even if it looks truncated."},
}


class SnapshotView(Endpoint):
    scopes = {"POST": "write"}

    @extend_schema(
        operation_id="send_snapshot",
        summary="Close what a full snapshot lacks",
        tags=["Data"],
        request={"application/json": build_object_schema(_SNAPSHOT_FIELDS, "item_ids")},
        responses=build_responses(
            SnapshotResponse, "How many listings were closed and reopened.", 408, 409, 413
        ),
        examples=[OpenApiExample("snapshot", {"item_ids": ["lot-7"]}, request_only=True)],
    )
    def post(self, request: HttpRequest) -> SnapshotResponse:
        """Takes the ids of all live listings. A snapshot that looks truncated gets 409."""
        NO_PARAMETERS.parse_request(request)
        body = read_json_object(request, *_SNAPSHOT_FIELDS)
        item_ids = body.get("item_ids")
        force = body.get("force", False)
        if not isinstance(item_ids, list) or not all(type(value) is str for value in item_ids):
            raise ApiError(400, "item_ids must be an array of strings.", "item_ids")
        if not isinstance(force, bool):
            raise ApiError(400, "force must be true or false.", "force")
        taken_at = _parse_taken_at(body["taken_at"]) if "taken_at" in body else None
        result = snapshots.ingest_snapshot(map(str.strip, item_ids), taken_at=taken_at, force=force)
        return SnapshotResponse(result.closed, result.reopened)


def _parse_taken_at(text: Any) -> float:
    """Return `text` as Unix time. Without an offset, it is in the site's time zone."""
    try:
        taken_at = datetime.fromisoformat(text)
        return (taken_at if taken_at.tzinfo else timezone.make_aware(taken_at)).timestamp()
    except (OverflowError, TypeError, ValueError) as error:
        raise ApiError(400, "taken_at must be an ISO 8601 timestamp.", "taken_at") from error
