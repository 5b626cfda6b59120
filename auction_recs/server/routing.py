"""Assigns each request to a pool. A new API endpoint needs no entry: its scope decides."""

from enum import StrEnum
from functools import lru_cache
from urllib.parse import parse_qs

from django.urls import Resolver404, resolve

from auction_recs.middleware import API_PREFIX, PROBE_PATHS

_MAX_LIST_BODY_BYTES = 256 * 1024
_MAX_SMALL_WRITE_BYTES = 16 * 1024  # about 150 events
_EVENTS_PATH = f"{API_PREFIX}events"
# Their cost does not follow from the size of the body.
_BULK_PATHS = {
    API_PREFIX + route for route in ("items/snapshot", "segment/v1/batch", "users/export")
}


class PoolName(StrEnum):
    LISTS = "lists"
    EVENTS = "events"
    TRACKING = "tracking"
    AUDIENCE = "audience"
    PROBES = "probes"
    WRITES = "writes"
    BULK = "bulk"
    PAGES = "pages"


def select_pool(method: str, path: str, query_string: str, body_size: int) -> PoolName:
    if not path.startswith(API_PREFIX):
        return PoolName.PROBES if path in PROBE_PATHS else PoolName.PAGES
    scope = _get_required_scope(method, path)
    if scope == "track":  # anyone can send these, so they share a queue with nothing else
        return PoolName.TRACKING
    if scope == "audience":  # takes as long as dozens of lists
        return PoolName.AUDIENCE
    if scope == "read":
        return PoolName.LISTS if body_size <= _MAX_LIST_BODY_BYTES else PoolName.BULK
    if body_size > _MAX_SMALL_WRITE_BYTES or path in _BULK_PATHS:
        return PoolName.BULK
    if method == "DELETE" and "seller_id" in parse_qs(query_string):  # any number of listings
        return PoolName.BULK
    return PoolName.EVENTS if path == _EVENTS_PATH else PoolName.WRITES


@lru_cache(maxsize=64)
def _get_required_scope(method: str, path: str) -> str | None:
    try:
        view_class = getattr(resolve(path).func, "view_class", None)
    except Resolver404:
        return None
    scopes: dict[str, str | None] = getattr(view_class, "scopes", {})
    return scopes.get({"HEAD": "GET", "OPTIONS": "POST"}.get(method, method))
