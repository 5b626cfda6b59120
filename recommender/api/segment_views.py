"""Segment's batch endpoint. The handler's docstring is its description in the OpenAPI schema."""

from base64 import b64decode
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.http import HttpRequest
from drf_spectacular.utils import OpenApiExample, extend_schema

from recommender.api.endpoint import Endpoint
from recommender.api.errors import ApiError
from recommender.api.ingest_views import NO_PARAMETERS, RejectedRow
from recommender.api.openapi import build_object_schema, build_responses, build_type_schema
from recommender.api.request_body import read_free_form_object
from recommender.services.ingestion.segment import ingest_segment_batch

_MAX_BODY_BYTES = 2**20  # also when decompressed; Segment's own limit is 500 KB
_MAX_MESSAGE_COUNT = 2500  # as at Segment
_BATCH_SCHEMA = {"type": "array", "items": build_type_schema(dict), "maxItems": _MAX_MESSAGE_COUNT}
_EXAMPLE_MESSAGE = {
    "type": "track",
    "messageId": "m1",
    "userId": "ann",
    "event": "Product Viewed",
    "properties": {"product_id": "lot-7"},
}


@dataclass
class SegmentResponse:
    accepted: int
    ignored: int
    rejected: list[RejectedRow]


class SegmentBatchView(Endpoint):
    scopes = {"POST": "write"}

    @cached_property
    def _body(self) -> dict[str, Any]:
        return read_free_form_object(self.request, _MAX_BODY_BYTES)

    def read_key(self, request: HttpRequest) -> str:
        """Segment's libraries send the key as a Basic user name, or as `writeKey` in the body."""
        scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                return b64decode(credentials).decode().partition(":")[0]
            except ValueError as error:
                raise ApiError(401, "The Basic credentials are not UTF-8 in Base64.") from error
        has_body_key = not scheme and request.META.get("CONTENT_LENGTH") not in (None, "", "0")
        if has_body_key and isinstance(key := self._body.get("writeKey"), str):
            return key
        return super().read_key(request)

    @extend_schema(
        operation_id="send_segment_batch",
        summary="Send a batch in Segment's format",
        tags=["Tracking"],
        request={"application/json": build_object_schema({"batch": _BATCH_SCHEMA}, "batch")},
        responses=build_responses(SegmentResponse, "The counts are of messages.", 408, 413),
        examples=[OpenApiExample("view", {"batch": [_EXAMPLE_MESSAGE]}, request_only=True)],
    )
    def post(self, request: HttpRequest) -> SegmentResponse:
        """Stores e-commerce events once for each `messageId`; `identify` and `alias` merge users.

        Other messages are ignored. The body may be compressed with gzip.
        """
        NO_PARAMETERS.parse_request(request)
        if not isinstance(messages := self._body.get("batch"), list):
            raise ApiError(400, "batch must be an array of messages.", "batch")
        if len(messages) > _MAX_MESSAGE_COUNT:
            cause = f"batch holds at most {_MAX_MESSAGE_COUNT:,} messages, got {len(messages):,}."
            raise ApiError(413, cause, "batch")
        result = ingest_segment_batch(messages)
        rejected = [RejectedRow(row.index, row.field, row.message) for row in result.rejected]
        return SegmentResponse(result.accepted, result.ignored, rejected)
