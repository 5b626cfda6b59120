"""Loads a user's events, and finds the most active users."""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import orjson

from recommender.core.data.dataset import FEEDBACK_TYPES, NON_INTERACTION_TYPES, Events, EventType
from recommender.core.data.feedback import Feedback, apply_feedback
from recommender.core.structures.hashing import NO_KEY
from recommender.models import Event, Listing
from recommender.services.db.pending_erasures import build_not_erased_condition
from recommender.services.db.sql import open_cursor

_HISTORY_LIMIT = 200  # of a user's newest events
_ACTIVITY_SAMPLE_SIZE = 5000  # of the site's newest events
_VERBS = {
    EventType.VIEW: "Viewed",
    EventType.CATEGORY_VIEW: "Browsed",
    EventType.SEARCH: "Searched for",
    EventType.WATCH: "Watched",
    EventType.BID: "Bid on",
    EventType.PURCHASE: "Bought",
    EventType.CART: "Added to cart",
    EventType.CONTACT: "Asked about",
    EventType.DISMISS: "Dismissed",
    EventType.UNWATCH: "Stopped watching",
}
_BROWSING_TYPES = (EventType.VIEW, EventType.CATEGORY_VIEW, EventType.SEARCH)
# The condition matches the expression in the index event_by_user, which avoids a sort.
_EVENTS_SQL = f"""
SELECT timestamp, type, listing_key, item_id, category_id, query, filters::text, amount, request_id
FROM recommender_event
WHERE user_id = %(user)s AND (type = {EventType.IMPRESSION.value}) IS FALSE
    AND {build_not_erased_condition("recommender_event")}"""
_HISTORY_SQL = f"{_EVENTS_SQL} ORDER BY timestamp DESC LIMIT (SELECT {_HISTORY_LIMIT})"
_ACTIONS_SQL = f"""{_EVENTS_SQL} AND type NOT IN {tuple(map(int, _BROWSING_TYPES))}
    AND %(listing)s IN (listing_key, {NO_KEY})
ORDER BY timestamp DESC"""


@dataclass(frozen=True)
class HistoryEvent:
    timestamp: datetime
    type: int
    listing_key: int
    item_id: str | None
    category_id: str | None
    query: str | None
    filters_json: str | None
    amount: float | None
    request_id: str | None

    @property
    def verb(self) -> str:
        return _VERBS[EventType(self.type)]

    def is_repeated_by(
        self,
        request_id: str,
        item_id: str = "",
        category_id: str = "",
        query: str = "",
        filters: dict[str, str] | None = None,
    ) -> bool:
        """A click from another list is not a repeat, because it is attributed to that list."""
        subject = (self.item_id or "", self.category_id or "", self.query or "")
        return (
            subject == (item_id, category_id, query)
            and orjson.loads(self.filters_json or "{}") == (filters or {})
            and request_id in ("", self.request_id)
        )


class EffectiveHistory(NamedTuple):
    events: list[HistoryEvent]  # newest first
    dismissed_keys: set[int]  # of listings


def load_recent_events(user_id: str) -> list[HistoryEvent]:
    """Return the newest events of `user_id`, newest first, without impressions."""
    return _load_events(_HISTORY_SQL, user=user_id)


def load_actions(user_id: str, listing_key: int = NO_KEY) -> list[HistoryEvent]:
    """Return all events of `user_id` other than browsing, newest first, on one listing or any."""
    return _load_events(_ACTIONS_SQL, user=user_id, listing=listing_key)


def _load_events(sql: str, **params: Any) -> list[HistoryEvent]:
    if not params["user"]:
        return []
    with open_cursor() as cursor:
        return [HistoryEvent(*row) for row in cursor.execute(sql, params)]


def drop_withdrawn_events(events: list[HistoryEvent]) -> EffectiveHistory:
    """Apply the unwatches and dismissals among `events`, newest first, as the engine does."""
    columns = _convert_to_columns(events[::-1])
    is_feedback = np.isin(columns.type, FEEDBACK_TYPES)
    feedback = columns[is_feedback]
    kept, dismissals = apply_feedback(
        columns[~is_feedback], Feedback(feedback.listing, feedback.time, feedback.type)
    )
    kept_events = set(
        zip(kept.listing.tolist(), kept.time.tolist(), kept.type.tolist(), strict=True)
    )
    return EffectiveHistory(
        [
            event
            for event in events
            if (event.listing_key, event.timestamp.timestamp(), event.type) in kept_events
        ],
        set(dismissals.keys.tolist()),
    )


def _convert_to_columns(events: list[HistoryEvent]) -> Events:
    """Fill the three columns that `apply_feedback` reads, and zero the others."""
    columns: dict[str, Any] = {field.name: np.zeros(len(events)) for field in fields(Events)}
    return replace(
        Events(**columns),
        time=np.array([event.timestamp.timestamp() for event in events]),
        type=np.array([event.type for event in events], np.int8),
        listing=np.array([event.listing_key for event in events], np.int64),
    )


def load_event_listings(events: Iterable[HistoryEvent]) -> dict[str, Listing]:
    """Return the stored listings of `events` by item id, in the same order."""
    item_ids = dict.fromkeys(event.item_id for event in events if event.item_id)
    listings = Listing.objects.in_bulk(item_ids)
    return {item_id: listings[item_id] for item_id in item_ids if item_id in listings}


def find_active_users(count: int, *, is_eligible: Callable[[str], bool]) -> list[str]:
    """Return up to `count` user ids, ranked by recent bids and purchases, then other events."""
    recent_events = (
        Event.objects.exclude_erased()
        .order_by("-timestamp")
        .values_list("user_id", "type")[:_ACTIVITY_SAMPLE_SIZE]
    )
    scores: Counter[str] = Counter()
    for user_id, event_type in recent_events:
        if event_type not in NON_INTERACTION_TYPES and is_eligible(user_id):
            is_trade = event_type in (EventType.BID, EventType.PURCHASE)
            scores[user_id] += _ACTIVITY_SAMPLE_SIZE if is_trade else 1
    return [user_id for user_id, _ in scores.most_common(count)]
