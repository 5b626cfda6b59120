"""Error responses, which all have one shape: {"error": {"code", "message", "field"}}."""

import logging
from dataclasses import dataclass
from http import HTTPStatus
from math import ceil

import orjson
from django.db import InterfaceError, OperationalError
from django.http import HttpResponse, UnreadablePostError
from rest_framework.exceptions import APIException

from recommender.files.errors import DataError
from recommender.services.db.server import ReadOnlyDatabaseError
from recommender.services.ingestion.snapshots import TruncatedSnapshotError
from recommender.services.ingestion.visitors import VisitorTokenError
from recommender.services.lists import UnknownListingError
from recommender.services.serving.pagination import CursorError

logger = logging.getLogger(__name__)

DATABASE_UNAVAILABLE = "The database is unavailable. Retry in a moment."
DATABASE_READ_ONLY = "The database is read-only. Retry in a moment."
ERROR_CODES = {
    400: "invalid",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    408: "timeout",
    409: "conflict",
    413: "too_large",
    429: "rate_limited",
    500: "internal",
    503: "unavailable",
}


@dataclass
class ErrorDetail:
    code: str
    message: str
    field: str | None


@dataclass
class ErrorResponse:
    error: ErrorDetail


class ApiError(Exception):
    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.field = field


def build_json_response(content: object, status: int = 200) -> HttpResponse:
    body = orjson.dumps(content, option=orjson.OPT_UTC_Z)
    return HttpResponse(body, content_type="application/json", status=status)


def build_error_response(cause: Exception) -> HttpResponse:
    """Return the response for `cause`, and log it unless it is a client error."""
    error = _convert_to_api_error(cause)
    body = ErrorResponse(ErrorDetail(ERROR_CODES[error.status], error.message, error.field))
    response = build_json_response(body, error.status)
    if error.status == HTTPStatus.UNAUTHORIZED:
        response["WWW-Authenticate"] = "Bearer"
    if error.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        response["Retry-After"] = ceil(getattr(cause, "wait", None) or 1)
    return response


def _convert_to_api_error(cause: Exception) -> ApiError:
    match cause:
        case ApiError():
            return cause
        case APIException() if cause.status_code in ERROR_CODES:
            return ApiError(cause.status_code, str(cause.detail))
        case CursorError():
            return ApiError(400, str(cause), "cursor")
        case VisitorTokenError():
            return ApiError(401, str(cause), "visitor")
        case TruncatedSnapshotError():
            return ApiError(409, str(cause), "item_ids")
        case UnknownListingError():
            return ApiError(404, str(cause), "item_id")
        case DataError() | UnreadablePostError():
            return ApiError(400, str(cause))
        case OperationalError() | InterfaceError():
            logger.warning("A database error failed a request: %s", cause)
            is_read_only = isinstance(cause, ReadOnlyDatabaseError)
            return ApiError(503, DATABASE_READ_ONLY if is_read_only else DATABASE_UNAVAILABLE)
    logger.error("A request failed", exc_info=cause)
    return ApiError(500, "Internal server error. The server log has the cause.")
