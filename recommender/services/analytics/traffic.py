"""Hourly totals of lists and events, so that the overview never scans a large table."""

# ruff: noqa: S608 - statements are built from constants, never from input

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.dispatch import receiver
from django.utils import timezone

from recommender.models import Event, EventHour, Impression, ListHour
from recommender.services.analytics.attribution import OUTCOMES_JOIN_SQL
from recommender.services.db.sql import TRAFFIC_LOCK, Cursor, open_cursor
from recommender.services.signals import times_shifted

RETENTION_PERIOD = timedelta(days=31)
BUCKETS_PER_DOUBLING = 8  # of the latency histogram, so a percentile is within 5%

_CLICK_WINDOW = timedelta(hours=2)  # a list is aggregated again for this long, for late clicks
# The most rows that are aggregated while an admin page loads.
_MAX_INLINE_IMPRESSIONS = 3000
_MAX_INLINE_EVENTS = 100_000

_AGGREGATE_LISTS_SQL = f"""
INSERT INTO recommender_listhour
    (hour, endpoint, recommender, lists, fallbacks, clicked, latency_buckets, latency_counts)
SELECT hour, endpoint, recommender, sum(lists), sum(fallbacks), sum(clicked),
    array_agg(bucket), array_agg(lists)
FROM (
    SELECT date_bin('1 hour', shown_at, 'epoch') AS hour, endpoint, recommender,
        round(ln(greatest(latency_ms, 0.01)) / ln(2) * {BUCKETS_PER_DOUBLING}) AS bucket,
        count(*) AS lists, count(*) FILTER (WHERE fallback <> '') AS fallbacks,
        sum(clicked::int) AS clicked
    FROM recommender_impression shown, {OUTCOMES_JOIN_SQL}
    WHERE shown_at >= %s GROUP BY 1, 2, 3, 4) buckets
GROUP BY 1, 2, 3"""
# The current hour always gets a row, which stores the checkpoint.
_AGGREGATE_EVENTS_SQL = """
INSERT INTO recommender_eventhour (hour, events, counted_at, last_event)
SELECT hour, sum(events), %(now)s, %(last_event_id)s FROM (
    SELECT date_bin('1 hour', timestamp, 'epoch') AS hour, count(*) AS events
    FROM recommender_event WHERE timestamp >= %(since)s GROUP BY 1
    UNION ALL SELECT date_bin('1 hour', %(now)s, 'epoch'), 0) hours
GROUP BY hour"""
_OLDEST_NEW_EVENT_SQL = """
SELECT min(timestamp) FROM (
    SELECT timestamp FROM recommender_event WHERE id > %s AND id <= %s OFFSET 0) new_events"""


class _Checkpoint(NamedTuple):
    """How far the last aggregation got. The field names are columns of `EventHour`."""

    counted_at: datetime
    last_event: int  # an event id


def aggregate_traffic(*, only_if_small: bool = False) -> bool:
    """Recompute the totals of every hour that may have changed, and return True.

    Return False if another process is doing so, or with `only_if_small` if it would be slow.
    """
    with transaction.atomic(), open_cursor() as cursor:
        cursor.execute(f"SELECT pg_try_advisory_xact_lock({TRAFFIC_LOCK})")
        if not cursor.fetchall()[0][0]:
            return False
        cursor.execute("SET LOCAL jit = off")
        now = timezone.now()
        first_hour = truncate_to_hour(now - RETENTION_PERIOD)
        checkpoint = _load_checkpoint() or _Checkpoint(first_hour, 0)
        last_event_id = Event.objects.order_by("-id").values_list("id", flat=True).first() or 0
        if only_if_small and last_event_id - checkpoint.last_event > _MAX_INLINE_EVENTS:
            return False
        lists_since = max(first_hour, truncate_to_hour(checkpoint.counted_at - _CLICK_WINDOW))
        # An import adds events to hours that are already aggregated.
        oldest_new_event = _find_oldest_event_time(cursor, checkpoint.last_event, last_event_id)
        events_since = max(first_hour, min(lists_since, truncate_to_hour(oldest_new_event or now)))
        if only_if_small and _exceeds_inline_limits(lists_since, events_since):
            return False
        ListHour.objects.exclude(hour__gte=first_hour, hour__lt=lists_since).delete()
        cursor.execute(_AGGREGATE_LISTS_SQL, [lists_since])
        EventHour.objects.exclude(hour__gte=first_hour, hour__lt=events_since).delete()
        params = {"since": events_since, "now": now, "last_event_id": last_event_id}
        cursor.execute(_AGGREGATE_EVENTS_SQL, params)
    return True


def truncate_to_hour(timestamp: datetime) -> datetime:
    return timestamp.astimezone(UTC).replace(minute=0, second=0, microsecond=0)


def _load_checkpoint() -> _Checkpoint | None:
    row = EventHour.objects.order_by("-counted_at").values_list(*_Checkpoint._fields).first()
    return _Checkpoint(*row) if row else None


def _find_oldest_event_time(cursor: Cursor, after_id: int, last_id: int) -> datetime | None:
    """Return the oldest timestamp of the events with ids in (`after_id`, `last_id`]."""
    cursor.execute(_OLDEST_NEW_EVENT_SQL, [after_id, last_id])
    timestamp: datetime | None = cursor.fetchall()[0][0]
    return timestamp


def _exceeds_inline_limits(lists_since: datetime, events_since: datetime) -> bool:
    impressions = Impression.objects.filter(shown_at__gte=lists_since).order_by("shown_at")
    events = Event.objects.filter(timestamp__gte=events_since).order_by("timestamp")
    return bool(
        impressions.values("shown_at")[_MAX_INLINE_IMPRESSIONS : _MAX_INLINE_IMPRESSIONS + 1]
        or events.values("timestamp")[_MAX_INLINE_EVENTS : _MAX_INLINE_EVENTS + 1]
    )


@receiver(times_shifted)
def _reset_checkpoint(**_: object) -> None:
    """Make the next aggregation recompute every hour."""
    EventHour.objects.all().delete()
