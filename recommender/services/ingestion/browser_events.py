"""Stores events from a browser, which chooses neither their user nor their time."""

import secrets
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.utils import timezone

from recommender.files.encoding.duplicates import CONFLICTING_EVENT_ID
from recommender.files.rejection import Rejection
from recommender.services.ingestion.json_ingest import IngestResult, ingest_indexed_events
from recommender.services.privacy.hashing import hash_text

BROWSER_EVENT_TYPES = (
    "view",
    "category_view",
    "search",
    "watch",
    "unwatch",
    "dismiss",
    "impression",
)
BROWSER_EVENT_FIELDS = (
    "type",
    "item_id",
    "category_id",
    "query",
    "filters",
    "request_id",
    "event_id",
)
_MAX_ECHOED_NAME_LENGTH = 60


def ingest_browser_events(user_id: str, events: Sequence[Any]) -> IngestResult:
    """Store `events` under `user_id`, dated now and a microsecond apart to keep their order."""
    first_time = timezone.now() - timedelta(microseconds=len(events))
    rejections = []
    rows_by_index = {}
    for index, event in enumerate(events):
        if rejection := _find_rejection(index, event):
            rejections.append(rejection)
            continue
        rows_by_index[index] = event | {
            "user_id": user_id,
            "timestamp": (first_time + timedelta(microseconds=index)).isoformat(),
            "event_id": _scope_event_id(user_id, event.get("event_id")),
        }
    rejections += [
        rejection
        for rejection in ingest_indexed_events(list(rows_by_index.items()))
        if rejection.message != CONFLICTING_EVENT_ID  # a retry, which has a later timestamp
    ]
    rejections.sort(key=lambda rejection: rejection.index)
    return IngestResult(len(events) - len(rejections), rejections, [])


def _find_rejection(index: int, event: object) -> Rejection | None:
    if not isinstance(event, dict):
        return Rejection(index, None, "must be a JSON object")
    for name in event:
        if name not in BROWSER_EVENT_FIELDS:
            message = f"is not allowed; the fields are {', '.join(BROWSER_EVENT_FIELDS)}"
            return Rejection(index, name[:_MAX_ECHOED_NAME_LENGTH], message)
    if event.get("type") not in BROWSER_EVENT_TYPES:
        return Rejection(index, "type", f"must be one of {', '.join(BROWSER_EVENT_TYPES)}")
    return None


def _scope_event_id(user_id: str, event_id: object) -> str:
    """Return an id that cannot collide with those of the site's backend or of other visitors."""
    if event_id is None or event_id == "":
        return f"browser-{secrets.token_hex(16)}"
    return f"browser-{hash_text(f'{user_id}\0{event_id}')[:32]}"
