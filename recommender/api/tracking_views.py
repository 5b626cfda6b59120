"""The endpoints for publishable keys. The handlers' docstrings are their OpenAPI descriptions."""

from collections.abc import Hashable
from typing import Any

from django.http import HttpRequest, HttpResponse
from drf_spectacular.utils import OpenApiExample, extend_schema
from rest_framework.exceptions import Throttled

from recommender.api.endpoint import Endpoint
from recommender.api.errors import ApiError
from recommender.api.ingest_views import NO_PARAMETERS, IngestResponse, build_ingest_response
from recommender.api.openapi import (
    EndpointSchema,
    Schema,
    build_field_schema,
    build_object_schema,
    build_responses,
    register_component,
)
from recommender.api.query_parameters import QueryParameter, QueryParser
from recommender.api.request_body import read_json_object
from recommender.conf import get_settings
from recommender.files.errors import quote_value
from recommender.files.schema import EVENTS, ID
from recommender.models import Scope
from recommender.options import KeyOptions
from recommender.services.ingestion import visitors
from recommender.services.ingestion.browser_events import (
    BROWSER_EVENT_FIELDS,
    BROWSER_EVENT_TYPES,
    ingest_browser_events,
)
from recommender.services.ingestion.visitors import Visitor
from recommender.services.runtime.process import get_runtime
from recommender.services.serving.api_keys import KeyGrant
from recommender.services.serving.origins import SAME_ORIGIN

MAX_EVENT_COUNT = 100
MAX_BODY_BYTES = 64 * 1024  # also the most that a browser sends while a page unloads
_VISITOR_EVENTS_PER_SECOND = 5
_VISITOR_BURST_EVENTS = 500
_KEY_PARSER = QueryParser(QueryParameter("key", "A publishable key."))
_PREFLIGHT_HEADERS = {
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "Content-Type",
    "Access-Control-Max-Age": "86400",
}


class PublishableKeySchema(EndpointSchema):
    security_name = "PublishableKey"
    security_scheme = {
        "type": "apiKey",
        "in": "query",
        "name": "key",
        "description": "A key with the `track` scope, used from one of its origins.",
    }


class PublicEndpoint(Endpoint):
    """Takes a publishable key in the URL, so that a browser needs no CORS preflight."""

    schema = PublishableKeySchema()
    scopes = {"POST": Scope.TRACK.value}
    grant: KeyGrant

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method == "OPTIONS":
            response = HttpResponse(status=204, headers=_PREFLIGHT_HEADERS)
        else:
            response = super().dispatch(request, *args, **kwargs)
        # No cookie is read and `admit_request` checks the origin, so any page may read the cause.
        response["Access-Control-Allow-Origin"] = "*"
        response["Access-Control-Expose-Headers"] = "Retry-After"
        return response

    def read_key(self, request: HttpRequest) -> str:
        if key := _KEY_PARSER.parse_request(request).get("key"):
            return str(key)
        raise ApiError(401, "Send a publishable key, as the parameter `key`.")

    def admit_request(self, request: HttpRequest, grant: KeyGrant) -> None:
        """Check the origin. Handlers apply the key's rate limit last, after the visitor's."""
        origin = request.headers.get("Origin", "")
        is_same_origin = origin.partition("://")[2] == request.get_host()
        is_listed = origin != SAME_ORIGIN and origin in grant.origins
        if not (is_listed or (is_same_origin and SAME_ORIGIN in grant.origins)):
            message = f"The Origin header {quote_value(origin)} is not among this key's origins."
            raise ApiError(403, message)
        self.grant = grant

    def require_anonymous_visitors(self) -> None:
        if self.grant.is_signed_only:
            raise ApiError(403, "This key takes only visitor tokens from POST visitors/sign.")


def _throttle_request(bucket: Hashable, rate: int, **limits: int) -> None:
    if wait_seconds := get_runtime().visitor_rate_limiter.acquire_tokens(bucket, rate, **limits):
        raise Throttled(wait_seconds)


class AnonymousVisitorView(PublicEndpoint):
    @extend_schema(
        operation_id="issue_visitor",
        summary="Get an anonymous visitor id",
        tags=["Tracking"],
        request=None,
        responses=build_responses(Visitor, "Valid for a year."),
    )
    def post(self, request: HttpRequest) -> Visitor:
        """Returns a random id and its token. Nothing is stored until it sends an event."""
        self.require_anonymous_visitors()
        _throttle_request(self.grant.key_id, get_settings(KeyOptions).new_visitor_rate_limit)
        return visitors.issue_anonymous_visitor()


_EVENT_SCHEMA = build_object_schema(
    {name: build_field_schema(EVENTS.fields[name]) for name in BROWSER_EVENT_FIELDS}
    | {"type": {"type": "string", "enum": list(BROWSER_EVENT_TYPES)}},
    "type",
)
_TRACK_FIELDS: dict[str, Schema] = {
    "visitor": {"type": "string", "description": "A visitor's `token`."},
    "events": {
        "type": "array",
        "items": register_component("BrowserEvent", _EVENT_SCHEMA),
        "minItems": 1,
        "maxItems": MAX_EVENT_COUNT,
    },
}


class TrackView(PublicEndpoint):
    @extend_schema(
        operation_id="track_events",
        summary="Send a browser's events",
        tags=["Tracking"],
        request={"application/json": build_object_schema(_TRACK_FIELDS, *_TRACK_FIELDS)},
        responses=build_responses(IngestResponse, "The good events are committed.", 408, 413),
    )
    def post(self, request: HttpRequest) -> IngestResponse:
        """Adds events under the visitor's id, dated now. A repeated `event_id` changes nothing.

        A 401 whose `field` is `visitor` means that the browser needs a new token.
        """
        body = read_json_object(request, *_TRACK_FIELDS, max_bytes=MAX_BODY_BYTES)
        events = body.get("events")
        if not isinstance(events, list) or not events:
            raise ApiError(400, "events must be a non-empty array of objects.", "events")
        if len(events) > MAX_EVENT_COUNT:
            message = f"events holds at most {MAX_EVENT_COUNT} events, got {len(events):,}."
            raise ApiError(413, message, "events")
        if not isinstance(body.get("visitor"), str):
            raise ApiError(400, "visitor is required, as a string.", "visitor")
        token = visitors.verify_token(body["visitor"])
        if token.is_anonymous:
            self.require_anonymous_visitors()
        _throttle_request(
            token.user_id,
            _VISITOR_EVENTS_PER_SECOND,
            count=len(events),
            capacity=_VISITOR_BURST_EVENTS,
        )
        self.apply_rate_limit(self.grant)
        visitors.check_token_not_revoked(token)
        return build_ingest_response(ingest_browser_events(token.user_id, events))


class VisitorSigningView(Endpoint):
    scopes = {"POST": "write"}

    @extend_schema(
        operation_id="sign_visitor",
        summary="Sign a user id for the tracker",
        tags=["Tracking"],
        request={
            "application/json": build_object_schema({"user_id": build_field_schema(ID)}, "user_id")
        },
        responses=build_responses(Visitor, "Valid for a day, or until an erasure.", 408, 413),
        examples=[OpenApiExample("account", {"user_id": "ann"}, request_only=True)],
    )
    def post(self, request: HttpRequest) -> Visitor:
        """Returns the token with which this user's browser can send events. Give it to no other."""
        NO_PARAMETERS.parse_request(request)
        user_id = read_json_object(request, "user_id").get("user_id")
        if type(user_id) not in (str, int):
            raise ApiError(400, "user_id is required, as a string.", "user_id")
        return visitors.sign_visitor(str(user_id))
