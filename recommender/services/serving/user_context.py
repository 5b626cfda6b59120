"""Loads the history, feedback and recent impressions of a batch of users, in one query."""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recommender.conf import get_settings
from recommender.core.context.ranking_request import RankingRequest
from recommender.core.data.dataset import FEEDBACK_TYPES, Events, EventType
from recommender.core.data.feedback import (
    FEEDBACK_LIMIT,
    NO_DISMISSALS,
    Dismissals,
    Feedback,
    apply_feedback,
)
from recommender.core.data.parameters import Parameters
from recommender.core.index.filters import NO_FILTER, ItemFilter
from recommender.core.postprocessing.fatigue import IMPRESSION_DTYPE, Fatigue
from recommender.core.structures.arrays import DAY, Keys
from recommender.core.structures.hashing import NO_KEY, hash_id
from recommender.core.structures.interleaving import BatchLoader
from recommender.files.encoding.event_records import (
    HAS_TEXT_OFFSET,
    StringInterner,
    create_empty_events,
    sort_and_deduplicate,
)
from recommender.files.parsing.values import MICROSECONDS_PER_SECOND
from recommender.options import FatigueOptions
from recommender.services.changefeed.stored_dataset import PACKED_EVENTS, unpack_events
from recommender.services.db.copy_rows import POSTGRES_EPOCH
from recommender.services.db.pending_erasures import build_erased_until
from recommender.services.db.statements import PreparedStatement

type _Row = tuple[Any, ...]

_NO_EVENTS = sort_and_deduplicate(create_empty_events())
_NO_FATIGUE = Fatigue(np.zeros(0, np.int64), np.zeros(0, np.int64))
# Fatigue is computed from the newest rows of each kind.
_MAX_SERVED_LISTS = 60
_MAX_VIEWABLE_IMPRESSIONS = 600
_MAX_SEEN_EVENTS = 100_000  # the newest events that `load_seen_keys` reads

# Only IS FALSE matches the index: "= false" is rewritten to "<>".
_IS_INTERACTION = f"(type = {EventType.IMPRESSION.value}) IS FALSE"
_IS_FEEDBACK = f"type IN ({', '.join(str(member.value) for member in FEEDBACK_TYPES)})"
_FEEDBACK_DTYPE = np.dtype([("listing", ">i8"), ("time", ">i8"), ("type", ">i2")])
_ERASED_UNTIL = build_erased_until("(SELECT %(user)s::text)")


def _build_text_column(column: str) -> str:
    """Return SQL that reads `column` from the covering index, or from the table if it is long."""
    return f"""CASE WHEN get_byte(record, {HAS_TEXT_OFFSET}) = 0 THEN NULL
        WHEN short_query IS NOT NULL OR short_filters IS NOT NULL THEN short_{column}
        ELSE (SELECT {column}::text FROM recommender_event WHERE {_IS_INTERACTION}
            AND (user_id, timestamp, listing_key, fingerprint)
                = (own.user_id, own.timestamp, own.listing_key, own.fingerprint))
        END AS {column}"""


# The limit is hidden from the planner, which would otherwise sort all of a user's events
# whenever the average user has fewer. With feedback, the history is not reduced, because an older
# event may cancel a dismissal.
_HISTORY_SQL = f"""
SELECT {PACKED_EVENTS} FROM (
    SELECT record, timestamp, {_build_text_column("query")}, {_build_text_column("filters")}
    FROM recommender_event own
    WHERE user_id = account AND {_IS_INTERACTION} AND NOT {_IS_FEEDBACK}
        AND timestamp >= history_start
    ORDER BY timestamp DESC, listing_key DESC
    FETCH FIRST (history_limit) ROWS WITH TIES
) newest"""
# The users, limits and times are hidden from the planner, so that one plan suits every batch, and
# its cost estimate never turns on JIT compilation.
_USERS_SQL = f"""
SELECT
    (SELECT string_agg(sightings, '') FROM (
        SELECT sightings FROM recommender_impression
        WHERE user_id = account AND (sightings IS NULL) IS FALSE AND shown_at > since
        ORDER BY shown_at DESC LIMIT (SELECT {_MAX_SERVED_LISTS})) served),
    (SELECT string_agg(int8send(listing_key) || float8send(date_part('epoch', timestamp)), '')
    FROM (
        SELECT listing_key, timestamp FROM recommender_event
        WHERE user_id = account AND (type = {EventType.IMPRESSION.value}) IS TRUE
            AND timestamp > since
        ORDER BY timestamp DESC LIMIT (SELECT {_MAX_VIEWABLE_IMPRESSIONS})) viewable),
    feedback, history.*
FROM unnest((SELECT %(users)b::text[])) WITH ORDINALITY requested(account, ordinal),
    LATERAL (
        SELECT coalesce({build_erased_until("account")}, '-infinity') AS erased_until OFFSET 0
    ) erasure,
    LATERAL (
        SELECT string_agg(
            int8send(listing_key) || timestamptz_send(timestamp) || int2send(type), '')
        FROM (
            SELECT listing_key, timestamp, type FROM recommender_event
            WHERE user_id = account AND {_IS_FEEDBACK} AND timestamp > erased_until
            ORDER BY timestamp DESC LIMIT (SELECT {FEEDBACK_LIMIT})) newest
    ) packed(feedback),
    LATERAL (
        SELECT greatest(to_timestamp(%(since)s), erased_until) AS since,
            greatest(CASE WHEN feedback IS NULL THEN to_timestamp(%(oldest)s) END,
                erased_until + interval '1 microsecond') AS history_start,
            CASE WHEN feedback IS NULL THEN %(limit)s::bigint ELSE %(full_limit)s::bigint END
                AS history_limit
        OFFSET 0
    ) bounds,
    LATERAL ({_HISTORY_SQL}) history
ORDER BY ordinal"""
_USERS_QUERY = PreparedStatement(_USERS_SQL)
_SEEN_KEYS_QUERY = PreparedStatement(f"""
SELECT string_agg(int8send(listing_key), '') FROM (
    SELECT DISTINCT listing_key FROM (
        SELECT listing_key FROM recommender_event
        WHERE user_id = (SELECT %(user)s::text) AND {_IS_INTERACTION} AND NOT {_IS_FEEDBACK}
            AND timestamp > (SELECT greatest('-infinity', {_ERASED_UNTIL}))
        ORDER BY timestamp DESC LIMIT (SELECT {_MAX_SEEN_EVENTS})) newest
    WHERE listing_key <> {NO_KEY}) seen""")


@dataclass(frozen=True)
class UserContext:
    user_id: str = ""  # the requested user_id; empty for an anonymous request
    history: Events = _NO_EVENTS
    fatigue: Fatigue = _NO_FATIGUE
    # The history before `apply_feedback`, or None if a limit may have cut older events off
    all_events: Events | None = _NO_EVENTS
    dismissals: Dismissals = NO_DISMISSALS

    @property
    def key(self) -> int:
        return hash_id(self.user_id)

    def build_ranking_request(
        self, now: float, n: int = RankingRequest.n, item_filter: ItemFilter = NO_FILTER
    ) -> RankingRequest:
        return RankingRequest(self.key, self.history, now, n, item_filter, self.dismissals)


class _LoadOptions(NamedTuple):
    history_limit: int
    history_seconds: float
    load_impressions: bool
    now: float

    @property
    def full_limit(self) -> int:
        """The number of a user's newest events that can cancel a dismissal."""
        return max(self.history_limit, get_settings(Parameters).history_limit)


def load_user_context(
    user_id: str,
    history_limit: int,
    now: float,
    *,
    load_impressions: bool = True,
    history_seconds: float = np.inf,
) -> UserContext:
    """Load the newest `history_limit` events of `user_id` from `history_seconds` before `now`.

    With `load_impressions`, also compute the user's fatigue. An empty `user_id` costs no query,
    and interleaved calls with equal options share one.
    """
    if not user_id or "\0" in user_id:
        return UserContext()
    options = _LoadOptions(history_limit, history_seconds, load_impressions, now)
    return _decode_user(user_id, _ROW_LOADER.load((user_id, options)), options)


def load_user_contexts(
    user_ids: Sequence[str], history_limit: int, now: float, *, load_impressions: bool = True
) -> list[UserContext]:
    """Return `load_user_context` for each of `user_ids`, which must be valid, with one query."""
    options = _LoadOptions(history_limit, np.inf, load_impressions, now)
    rows = _load_rows([(user_id, options) for user_id in user_ids])
    return [
        _decode_user(user_id, row, options) for user_id, row in zip(user_ids, rows, strict=True)
    ]


def _load_rows(requests: list[tuple[str, _LoadOptions]]) -> list[_Row]:
    """Return the row of _USERS_SQL for each user id and its options."""
    rows_by_options = {}
    for options in {options for _, options in requests}:
        user_ids = [user_id for user_id, other in requests if other == options]
        rows_by_options[options] = iter(_USERS_QUERY.fetch_rows(_build_params(user_ids, options)))
    return [next(rows_by_options[options]) for _, options in requests]


_ROW_LOADER = BatchLoader(_load_rows)


def _build_params(user_ids: list[str], options: _LoadOptions) -> dict[str, object]:
    fatigue = get_settings(FatigueOptions)
    uses_fatigue = options.load_impressions and fatigue.fatigue_visits
    return {
        "users": user_ids,
        "limit": options.history_limit,
        "full_limit": options.full_limit,
        "since": options.now - fatigue.fatigue_days * DAY if uses_fatigue else np.inf,
        "oldest": options.now - options.history_seconds,
    }


def _decode_user(user_id: str, row: _Row, options: _LoadOptions) -> UserContext:
    served, viewable, packed_feedback, *packed_events = row
    events = _NO_EVENTS
    if packed_events[0]:
        events = sort_and_deduplicate(unpack_events(packed_events, StringInterner()))
    history = _select_newest(events, options.history_limit, options.now - options.history_seconds)
    fatigue = Fatigue.from_impressions(
        served=np.frombuffer(served or b"", IMPRESSION_DTYPE),
        viewable=np.frombuffer(viewable or b"", IMPRESSION_DTYPE),
        history=history,
        now=options.now,
        min_sessions=get_settings(FatigueOptions).fatigue_visits,
    )
    is_complete = len(history) < options.history_limit and options.history_seconds == np.inf
    all_events = history if is_complete else None
    if not packed_feedback:
        return UserContext(user_id, history, fatigue, all_events)
    feedback = _decode_feedback(packed_feedback)
    full_history = _select_newest(events, options.full_limit)
    is_reduced = len(history) < len(full_history)
    history, dismissals = apply_feedback(history, feedback)
    if is_reduced:
        _, dismissals = apply_feedback(full_history, feedback)
    return UserContext(user_id, history, fatigue, all_events, dismissals)


def _select_newest(events: Events, limit: int, min_time: float = -np.inf) -> Events:
    start = max(len(events) - limit, int(events.time.searchsorted(min_time)))
    return events[start:] if start else events


def load_seen_keys(user: UserContext) -> Keys:
    """Return the keys, possibly repeated, of the listings on which `user` has an event.

    This costs a query only if `user.history` is incomplete.
    """
    if (events := user.all_events) is not None:
        return np.compress(events.listing != NO_KEY, events.listing)
    (packed_keys,) = _SEEN_KEYS_QUERY.fetch_rows({"user": user.user_id})[0]
    return np.frombuffer(packed_keys or b"", ">i8").astype(np.int64)


def _decode_feedback(packed: bytes) -> Feedback:
    """Convert `packed`, which has records of _FEEDBACK_DTYPE in any order."""
    records = np.frombuffer(packed, _FEEDBACK_DTYPE)
    records = records[np.lexsort((records["listing"], records["time"]))]
    times = (records["time"] + POSTGRES_EPOCH) / MICROSECONDS_PER_SECOND
    return Feedback(records["listing"].astype(np.int64), times, records["type"].astype(np.int8))
