"""Reads JSON request bodies, and rejects oversized ones before they are parsed."""

import gzip
import json
import zlib
from collections.abc import Iterable
from io import BytesIO
from itertools import chain
from typing import Any

import orjson
from django.http import HttpRequest

from recommender.api.errors import ApiError
from recommender.conf import get_settings
from recommender.options import BodyLimits

_MAX_NESTING_DEPTH = 6
# Limits the value count too, because a parsed value takes several times the memory of its text.
_BYTES_PER_VALUE = 16
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)  # for a search faster than a regex
_LONG_INTEGER = b"0" * 19  # may exceed 64 bits


def read_json_rows(request: HttpRequest) -> list[object]:
    """Return the body of `request`, which must be an array of at most `max_batch_rows` values."""
    rows = _parse_body(request)
    max_rows = get_settings(BodyLimits).max_batch_rows
    if not isinstance(rows, list):
        raise ApiError(400, "The body must be a JSON array of objects.")
    if len(rows) > max_rows:
        raise ApiError(413, f"A batch holds at most {max_rows:,} rows, got {len(rows):,}.")
    return rows


def read_json_object(
    request: HttpRequest, *allowed_keys: str, max_bytes: int | None = None
) -> dict[str, Any]:
    """Return the body of `request`, which must be an object with only `allowed_keys`."""
    content = _parse_body(request, max_bytes)
    if not isinstance(content, dict) or not content.keys() <= set(allowed_keys):
        raise ApiError(400, f"The body must be a JSON object with only {', '.join(allowed_keys)}.")
    return content


def read_free_form_object(request: HttpRequest, max_bytes: int) -> dict[str, Any]:
    """Return the body of `request`: an object of any keys and depth, optionally in gzip."""
    body = _read_body(request, max_bytes)
    if request.headers.get("Content-Encoding", "").lower() == "gzip":
        try:
            body = gzip.GzipFile(fileobj=BytesIO(body)).read(max_bytes + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise ApiError(400, f"The body is not valid gzip: {error}") from error
        if len(body) > max_bytes:
            raise build_too_large_error(max_bytes)
    content = _parse_json(body, max_bytes)
    if not isinstance(content, dict):
        raise ApiError(400, "The body must be a JSON object.")
    return json.loads(body) if _has_long_integer(body) else content


def _parse_body(request: HttpRequest, max_bytes: int | None = None) -> object:
    max_bytes = max_bytes or get_settings(BodyLimits).max_body_bytes
    body = _read_body(request, max_bytes)
    content = _parse_json(body, max_bytes)
    _check_nesting_depth(content)
    return json.loads(body) if isinstance(content, list) and _has_long_integer(body) else content


def _parse_json(body: bytes, max_bytes: int) -> object:
    max_values = max_bytes // _BYTES_PER_VALUE
    if sum(map(body.count, b",[{")) > max_values:
        raise ApiError(413, f"A body holds at most {max_values:,} values.")
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise ApiError(400, f"The body is not JSON in UTF-8: {error}") from error


def _has_long_integer(body: bytes) -> bool:
    """Return whether orjson may round an integer in `body` to a float."""
    return _LONG_INTEGER in body.translate(_DIGITS_TO_ZERO)


def _check_nesting_depth(content: object) -> None:
    containers = _select_containers([content])
    for _ in range(_MAX_NESTING_DEPTH):
        children = (node.values() if type(node) is dict else node for node in containers)
        containers = _select_containers(chain.from_iterable(children))
    if containers:
        raise ApiError(400, f"The body is nested more than {_MAX_NESTING_DEPTH} levels deep.")


def _select_containers(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if type(value) is dict or type(value) is list]


def build_too_large_error(max_bytes: int) -> ApiError:
    return ApiError(413, f"A body holds at most {max_bytes:,} bytes. Send smaller batches.")


def _read_body(request: HttpRequest, max_bytes: int) -> bytes:
    content_length = request.META.get("CONTENT_LENGTH", "")
    if content_length and int(content_length) > max_bytes:
        raise build_too_large_error(max_bytes)
    # Under a plain WSGI server, Django treats a chunked or streamed HTTP/2 body as empty.
    is_streamed = not content_length and (
        "HTTP_TRANSFER_ENCODING" in request.META or "wsgi.input_terminated" in request.META
    )
    stream = request.META["wsgi.input"] if is_streamed else request
    body: bytes = stream.read(max_bytes + 1)
    if len(body) > max_bytes:
        raise build_too_large_error(max_bytes)
    return body
