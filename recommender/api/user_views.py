"""The privacy endpoints. The handlers' docstrings are their descriptions in the OpenAPI schema."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.http import HttpRequest
from drf_spectacular.utils import OpenApiExample, extend_schema

from recommender.api.endpoint import Endpoint
from recommender.api.errors import ApiError
from recommender.api.ingest_views import NO_PARAMETERS, DeletionResponse
from recommender.api.openapi import (
    build_field_schema,
    build_object_schema,
    build_responses,
    build_type_schema,
)
from recommender.api.query_parameters import QueryParameter, QueryParser
from recommender.api.request_body import read_json_object
from recommender.files.schema import ID
from recommender.services.ingestion.json_ingest import parse_merge_time
from recommender.services.privacy import users

_USER_PARSER = QueryParser(
    QueryParameter(
        "user_id",
        "An account or a visitor id. What a merge has moved belongs to the account alone.",
        required=True,
        example="ann",
    )
)
_MERGE_IDS = {"from_user_id": "visitor-51c2", "to_user_id": "ann"}
_MERGE_FIELDS = {name: build_field_schema(ID) for name in _MERGE_IDS} | {
    "timestamp": build_type_schema(datetime)
    | {"description": "When the visitor signed in; now by default. It makes a retry idempotent."}
}


@dataclass
class MergeResponse:
    moved: int


@dataclass
class UserExport:
    user_id: str
    merged_user_ids: list[str]
    events: list[dict[str, Any]]
    impressions: list[dict[str, Any]]
    experiment_days: list[dict[str, Any]]
    batch_lists: list[str]  # the CSV rows that each unfinished batch job holds


class UserMergeView(Endpoint):
    scopes = {"POST": "write"}

    @extend_schema(
        operation_id="merge_users",
        summary="Merge a visitor into an account",
        tags=["People"],
        request={"application/json": build_object_schema(_MERGE_FIELDS, *_MERGE_IDS)},
        responses=build_responses(MergeResponse, "How many events moved.", 408, 413),
        examples=[OpenApiExample("sign-in", _MERGE_IDS, request_only=True)],
    )
    def post(self, request: HttpRequest) -> MergeResponse:
        """Call it at each sign-in. The visitor's events dated up to `timestamp` become the
        account's, even if they arrive late. Later events start a new history."""
        NO_PARAMETERS.parse_request(request)
        body = read_json_object(request, *_MERGE_FIELDS)
        for name in _MERGE_IDS:
            if type(body.get(name)) not in (str, int):
                raise ApiError(400, f"{name} is required, as a string.", name)
        visitor_id, account_id = (str(body[name]) for name in _MERGE_IDS)
        timestamp = body.get("timestamp")
        try:
            merged_at = None if timestamp is None else parse_merge_time(timestamp)
        except ValueError as error:
            raise ApiError(400, f"timestamp {error}.", "timestamp") from error
        return MergeResponse(users.merge_users(visitor_id, account_id, merged_at))


class UserExportView(Endpoint):
    scopes = {"GET": "erase"}

    @extend_schema(
        operation_id="export_user",
        summary="Export a user",
        tags=["People"],
        parameters=_USER_PARSER.to_openapi(),
        responses=build_responses(UserExport, "Oldest first."),
    )
    def get(self, request: HttpRequest) -> UserExport:
        """Every field of every event, the lists served, and the user's counts in experiments."""
        parameters = _USER_PARSER.parse_request(request)
        return UserExport(**users.export_user(**parameters, actor=self.actor))


class UserErasureView(Endpoint):
    scopes = {"DELETE": "erase"}

    @extend_schema(
        operation_id="erase_user",
        summary="Erase a user",
        tags=["People"],
        parameters=_USER_PARSER.to_openapi(),
        responses=build_responses(DeletionResponse, "How many events went."),
    )
    def delete(self, request: HttpRequest) -> DeletionResponse:
        """Takes effect at once; a task deletes what is left. Old events stay out."""
        parameters = _USER_PARSER.parse_request(request)
        return DeletionResponse(users.erase_user(**parameters, actor=self.actor))
