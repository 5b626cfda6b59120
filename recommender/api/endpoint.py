"""The base view of the API: authentication, rate limiting, error handling and metrics."""

from http import HTTPStatus
from time import monotonic
from typing import Any, ClassVar

from django.db import connection
from django.http import HttpRequest, HttpResponse
from rest_framework.exceptions import MethodNotAllowed, Throttled
from rest_framework.views import APIView

from recommender.api.errors import (
    DATABASE_UNAVAILABLE,
    ApiError,
    build_error_response,
    build_json_response,
)
from recommender.api.openapi import EndpointSchema
from recommender.services.runtime import metrics
from recommender.services.runtime.process import get_runtime
from recommender.services.serving.api_keys import (
    KeyGrant,
    acquire_rate_limit_token,
    authenticate_key,
)


class Endpoint(APIView):
    """A handler takes Django's request, and returns a response or a value that orjson serializes.

    There is one authentication scheme and one format, so DRF's negotiation is bypassed.
    """

    schema: Any = EndpointSchema()
    scopes: ClassVar[dict[str, str | None]]  # the scope that each method needs; None needs no key
    works_without_database: ClassVar[bool] = False
    actor = ""  # the `KeyGrant.actor` of this request

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        started_at = monotonic()
        try:
            response = self._handle_request(request, started_at)
        except Exception as error:  # noqa: BLE001 - build_error_response logs server errors
            response = build_error_response(error)
            if response.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
                response["Allow"] = ", ".join(self.scopes)
            elif response.status_code == HTTPStatus.SERVICE_UNAVAILABLE:
                _back_off_if_disconnected(started_at)
        response["Cache-Control"] = "no-store"
        route = request.resolver_match.url_name if request.resolver_match else None
        metrics.observe_request(route or "other", response.status_code, monotonic() - started_at)
        return response

    def require_database(self, now: float) -> None:
        """Fail fast with 503 if the monotonic time `now` is within the connection backoff."""
        if now < get_runtime().database_retry_at:
            raise ApiError(503, DATABASE_UNAVAILABLE)

    def read_key(self, request: HttpRequest) -> str:
        scheme, _, key = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() != "bearer" or not key:
            raise ApiError(401, "Send an API key, as `Authorization: Bearer KEY`.")
        return str(key)

    def admit_request(self, request: HttpRequest, grant: KeyGrant) -> None:
        """Raise an error if `request` may not proceed, although `grant` has the required scope."""
        self.apply_rate_limit(grant)

    def apply_rate_limit(self, grant: KeyGrant) -> None:
        if wait_seconds := acquire_rate_limit_token(grant):
            raise Throttled(wait_seconds)

    def _handle_request(self, request: HttpRequest, now: float) -> HttpResponse:
        method = "GET" if request.method == "HEAD" else request.method or ""
        if method not in self.scopes:
            raise MethodNotAllowed(method)
        if scope := self.scopes[method]:
            self._authorize_request(request, scope, now)
        content = getattr(self, method.lower())(request)
        return content if isinstance(content, HttpResponse) else build_json_response(content)

    def _authorize_request(self, request: HttpRequest, scope: str, now: float) -> None:
        key = self.read_key(request)
        if not self.works_without_database:
            self.require_database(now)
        grant = authenticate_key(key.strip(), allow_stale=self.works_without_database)
        if grant is None:
            raise ApiError(401, "This API key is unknown or revoked.")
        if scope not in grant.scopes:
            raise ApiError(403, f"This endpoint requires an API key with the {scope} scope.")
        self.admit_request(request, grant)
        self.actor = grant.actor


def handle_not_found(request: HttpRequest) -> HttpResponse:
    return build_error_response(ApiError(404, "There is no such endpoint. /api/docs/ lists them."))


def _back_off_if_disconnected(started_at: float) -> None:
    """Attempt no connection for as long again as the request from `started_at` took to fail.

    An unresponsive host makes each attempt wait for a timeout, and the requests queued behind it.
    """
    if connection.connection is None:
        runtime = get_runtime()
        now = monotonic()
        runtime.database_retry_at = max(runtime.database_retry_at, now + (now - started_at))
