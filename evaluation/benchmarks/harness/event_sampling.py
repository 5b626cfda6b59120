"""Samples users, views, searches and sessions from the stored events."""

from typing import Any, NamedTuple

import numpy as np

from evaluation.benchmarks.harness.workspace import BenchmarkConfig, BenchmarkError
from recommender.core.data.dataset import EventType
from recommender.files.schema import EVENT_TYPES
from recommender.services.db.sql import open_cursor

_MIN_BATCH_SIZE = 1000
_SAMPLED_EVENTS = """unnest(%b::bigint[]) WITH ORDINALITY sample (id, sample_index),
    LATERAL (SELECT * FROM recommender_event WHERE id = sample.id OFFSET 0) event"""
_PRECEDING_SEARCH = f"""(
    SELECT query FROM recommender_event search
    WHERE user_id = event.user_id AND (type = {EventType.IMPRESSION.value}) IS FALSE
        AND timestamp BETWEEN event.timestamp - interval '30 minutes' AND event.timestamp
        AND query IS NOT NULL ORDER BY timestamp DESC LIMIT 1)"""  # noqa: S608
# A bid or a purchase would change its listing for later runs, so it is replayed as a view.
_REPLAYED_TYPES = dict(enumerate(EVENT_TYPES)) | {
    EventType.BID.value: "view",
    EventType.PURCHASE.value: "view",
}
_LATEST_SESSIONS = f"""
SELECT user_id, NOT EXISTS (
    SELECT FROM recommender_event WHERE user_id = session.user_id
        AND (type = {EventType.IMPRESSION.value}) IS FALSE AND timestamp < started_at), events
FROM (
    SELECT user_id, min(timestamp) AS started_at, json_agg(json_strip_nulls(json_build_object(
        'type', type, 'item_id', item_id, 'category_id', category_id, 'query', query,
        'filters', filters)) ORDER BY timestamp) AS events
    FROM (
        SELECT * FROM recommender_event WHERE id <= %s AND type <> {EventType.IMPRESSION.value}
        ORDER BY timestamp DESC LIMIT %s) latest
    GROUP BY user_id, session_id) session
ORDER BY random()"""  # noqa: S608


class SampledSession(NamedTuple):
    user_id: str
    is_first_visit: bool  # the user has no earlier event
    events: list[dict[str, Any]]  # oldest first, as `POST events` takes them, without user or time


class SampledView(NamedTuple):
    user_id: str
    item_id: str
    query: str  # the user's last search in the preceding 30 minutes, or ""


def sample_sessions(config: BenchmarkConfig, event_count: int) -> list[SampledSession]:
    """Return the sessions of the log's last `event_count` events, in random order."""
    last_event_id = config.stage_records["database"]["last_event"]
    with open_cursor() as cursor:
        rows = cursor.execute(_LATEST_SESSIONS, [last_event_id, event_count]).fetchall()
    sessions = [SampledSession(*row) for row in rows]
    for session in sessions:
        for event in session.events:
            event["type"] = _REPLAYED_TYPES[event["type"]]
    return sessions


def sample_users(config: BenchmarkConfig, count: int) -> list[str]:
    return [user_id for (user_id,) in _sample_events(config, count, "user_id")]


def sample_searches(config: BenchmarkConfig, count: int) -> list[str]:
    return [query for (query,) in _sample_events(config, count, "query", "query IS NOT NULL")]


def sample_views(
    config: BenchmarkConfig, count: int, *, with_searches: bool = True
) -> list[SampledView]:
    """Return `count` events on listings. Without `with_searches`, every `query` is empty."""
    query_column = f"coalesce({_PRECEDING_SEARCH}, '')" if with_searches else "''"
    rows = _sample_events(config, count, f"user_id, item_id, {query_column}", "item_id > ''")
    return [SampledView(*row) for row in rows]


def _sample_events(
    config: BenchmarkConfig, count: int, columns: str, condition: str = "true"
) -> list[tuple[Any, ...]]:
    """Return the SQL `columns` of `count` random events that satisfy the SQL `condition`."""
    rng = np.random.default_rng()  # unseeded, so that a run cannot profit from the last one's cache
    last_event_id = config.stage_records["database"]["last_event"]
    sql = f"SELECT {columns} FROM {_SAMPLED_EVENTS} WHERE {condition} ORDER BY sample_index"  # noqa: S608
    rows: list[tuple[Any, ...]] = []
    with open_cursor() as cursor:
        while len(rows) < count:
            ids = rng.integers(1, last_event_id + 1, max(count // 2, _MIN_BATCH_SIZE)).tolist()
            if not (batch := cursor.execute(sql, [ids]).fetchall()):
                raise BenchmarkError(f"Too few events satisfy `{condition}`.")
            rows += batch
    return rows[:count]
