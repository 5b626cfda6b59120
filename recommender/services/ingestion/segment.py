"""Converts messages in Segment's format to events and merges, and stores them."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from django.utils import timezone

from recommender.files.errors import DataError
from recommender.files.rejection import Rejection
from recommender.files.schema import ID
from recommender.models import Alias
from recommender.services.ingestion.json_ingest import ingest_indexed_events, parse_merge_time
from recommender.services.privacy.id_validation import validate_id
from recommender.services.privacy.users import merge_users

logger = logging.getLogger(__name__)

type JsonObject = dict[str, Any]

_PRODUCT_EVENT_TYPES = {
    "product viewed": "view",
    "product clicked": "view",
    "product added": "cart",
    "wishlist product added to cart": "cart",
    "product added to wishlist": "watch",
    "product removed from wishlist": "unwatch",
    # Segment's e-commerce specification has no name for these three.
    "bid placed": "bid",
    "product dismissed": "dismiss",
    "seller contacted": "contact",
}
# Version 2 of the specification keeps these names of version 1 as aliases.
_EVENT_NAME_ALIASES = {
    "viewed product": "product viewed",
    "clicked product": "product clicked",
    "added product": "product added",
    "completed order": "order completed",
    "viewed product category": "product list viewed",
}
_VISITOR_ID_FIELDS = {"identify": "anonymousId", "alias": "previousId"}


@dataclass(frozen=True)
class SegmentResult:
    """Each message of a batch is accepted, ignored or rejected."""

    accepted: int
    ignored: int
    rejected: list[Rejection]


class _InvalidMessageError(Exception):
    def __init__(self, field: str | None, message: str) -> None:
        super().__init__(message)
        self.field = field


class _Merge(NamedTuple):
    visitor_id: str
    merged_at: datetime | None
    message_index: int
    account_id: str
    is_identify: bool


def ingest_segment_batch(messages: Sequence[object]) -> SegmentResult:
    """Store the events of `messages`, and then apply their merges."""
    events: list[tuple[int, JsonObject]] = []
    merges = []
    rejections = []
    ignored_count = 0
    for index, value in enumerate(messages):
        try:
            message = _require_object(None, value)
            if message.get("type") == "track" and (rows := _convert_track(message)):
                events += [(index, row) for row in rows]
            elif merge := _convert_merge(index, message):
                merges.append(merge)
            else:
                ignored_count += 1
        except _InvalidMessageError as error:
            rejections.append(Rejection(index, error.field, str(error)))
    rejections += _store_events(events) + _apply_merges(merges)
    first_rejections = {rejection.index: rejection for rejection in reversed(rejections)}
    rejected = sorted(first_rejections.values(), key=attrgetter("index"))
    if rejected:  # Segment's libraries discard the response; the causes may quote personal data
        counts = dict(Counter(rejection.field for rejection in rejected))
        logger.warning("Rejected Segment messages, counted by invalid field: %s", counts)
    return SegmentResult(len(messages) - ignored_count - len(rejected), ignored_count, rejected)


def _convert_track(message: JsonObject) -> list[JsonObject]:
    """Return the event rows of a `track` message; none if its event has no equivalent."""
    if not isinstance(name := message.get("event"), str):
        raise _InvalidMessageError("event", "is required, as a string")
    properties = _require_object("properties", message.get("properties") or {})
    name = " ".join(name.lower().split())
    if not (rows := _convert_properties(_EVENT_NAME_ALIASES.get(name, name), properties)):
        return []
    message_id = _get_first(message, "messageId")
    common_fields = {
        "user_id": _get_first(message, "userId", "anonymousId"),
        "timestamp": _get_timestamp(message),
        "request_id": properties.get("request_id"),
        "currency": (properties.get("currency") or None) if "amount" in rows[0] else None,
    }
    # Each row gets a copy of these, so a long value would multiply the size of the body.
    for field, value in (common_fields | {"messageId": message_id}).items():
        if len(str(value)) > ID.max_length:
            raise _InvalidMessageError(field, f"is longer than {ID.max_length} characters")
    return [
        common_fields
        | row
        | {"event_id": None if message_id is None else f"segment:{message_id}:{row_index}"}
        for row_index, row in enumerate(rows)
    ]


def _convert_properties(name: str, properties: JsonObject) -> list[JsonObject]:
    if event_type := _PRODUCT_EVENT_TYPES.get(name):
        return [_convert_product(event_type, properties)]
    category = {"category_id": _get_first(properties, "category_id", "category")}
    match name:
        case "order completed":
            return _convert_products("purchase", properties)
        case "products searched":
            return [{"type": "search", "query": properties.get("query"), **category}]
        case "product list filtered" if filters := _convert_filters(properties):
            query = properties.get("query")
            return [{"type": "search", "query": query, "filters": filters, **category}]
        case "product list viewed" if properties.get("request_id"):
            return _convert_products("impression", properties)
        case "product list viewed" if category["category_id"] is not None:
            return [{"type": "category_view", **category}]
    return []


def _convert_products(event_type: str, properties: JsonObject) -> list[JsonObject]:
    if not (products := _require_objects("products", properties)):
        raise _InvalidMessageError("products", "is required")
    return [_convert_product(event_type, product) for product in products]


def _convert_product(event_type: str, product: JsonObject) -> JsonObject:
    row = {"type": event_type, "item_id": _get_first(product, "product_id", "id", "sku")}
    if request_id := product.get("request_id"):
        row["request_id"] = request_id
    if event_type in ("bid", "purchase"):
        row["amount"] = _get_first(product, "amount", "price")
    return row


def _convert_filters(properties: JsonObject) -> dict[str, list[Any]]:
    filters: dict[str, list[Any]] = {}
    for entry in _require_objects("filters", properties):
        if not isinstance(entry.get("type"), str):
            raise _InvalidMessageError("filters", "must each have a type and a value")
        value = entry.get("value")
        filters.setdefault(entry["type"], []).extend(value if isinstance(value, list) else [value])
    return filters


def _convert_merge(index: int, message: JsonObject) -> _Merge | None:
    """Return None unless `message` is an `alias`, or an `identify` with both of its ids."""
    if not isinstance(message_type := message.get("type"), str):
        raise _InvalidMessageError("type", "is required, as a string")
    if not (visitor_field := _VISITOR_ID_FIELDS.get(message_type)):
        return None
    ids = {name: _get_first(message, name) for name in (visitor_field, "userId")}
    if message_type == "identify" and None in ids.values():
        return None
    for name, value in ids.items():
        if type(value) not in (str, int):
            raise _InvalidMessageError(name, "is required, as a string")
    timestamp = _get_timestamp(message)
    try:
        merged_at = None if timestamp is None else parse_merge_time(timestamp)
    except ValueError as error:
        raise _InvalidMessageError("timestamp", str(error)) from error
    visitor_id, account_id = (str(value).strip() for value in ids.values())
    return _Merge(visitor_id, merged_at, index, account_id, message_type == "identify")


def _store_events(events: list[tuple[int, JsonObject]]) -> list[Rejection]:
    """Mixed currencies reject only the trades, because a client drops a batch that gets a 400."""
    try:
        return ingest_indexed_events(events)
    except DataError as error:  # validation raises it before any write
        message = str(error)
    priced_indexes = {index for index, row in events if row.get("amount") or row["currency"]}
    rejections = [Rejection(index, "currency", message) for index in priced_indexes]
    other_events = [(index, row) for index, row in events if index not in priced_indexes]
    return rejections + ingest_indexed_events(other_events)


def _apply_merges(merges: list[_Merge]) -> list[Rejection]:
    """Sites call `identify` on every page, so of a run of equal merges only the last is applied."""
    now = timezone.now()  # follows the default timestamp of the batch's events
    merges = sorted(merge._replace(merged_at=merge.merged_at or now) for merge in merges)
    runs = groupby(merges, attrgetter("visitor_id", "account_id", "is_identify"))
    rejections = []
    for run in sorted((list(run) for _, run in runs), key=_get_last_merge_order):
        try:
            _apply_merge(run[-1])
        except DataError as error:
            rejections += [Rejection(merge.message_index, None, str(error)) for merge in run]
    return rejections


def _get_last_merge_order(run: list[_Merge]) -> tuple[datetime | None, int]:
    return run[-1].merged_at, run[-1].message_index


def _apply_merge(merge: _Merge) -> None:
    """An `anonymousId` usually comes from a cookie, so it may not take an account's history."""
    visitor_id = validate_id("anonymousId" if merge.is_identify else "previousId", merge.visitor_id)
    may_be_forged = merge.is_identify and visitor_id != merge.account_id
    if may_be_forged and Alias.objects.filter(to_user_id=visitor_id).exists():
        raise DataError("anonymousId is the id of an account; use alias to merge two accounts")
    merge_users(visitor_id, merge.account_id, merge.merged_at)


def _get_timestamp(message: JsonObject) -> Any:
    """`sentAt` differs on each retry, so it is not used to correct the sender's clock."""
    return _get_first(message, "timestamp", "originalTimestamp")


def _get_first(fields: JsonObject, *names: str) -> Any:
    """Return the first value of `names` that is neither null nor empty, or else None."""
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)


def _require_object(name: str | None, value: object) -> JsonObject:
    if not isinstance(value, dict):
        raise _InvalidMessageError(name, "must be a JSON object")
    return value


def _require_objects(name: str, properties: JsonObject) -> list[JsonObject]:
    values = properties.get(name) or []
    if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
        raise _InvalidMessageError(name, "must be an array of objects")
    return values
