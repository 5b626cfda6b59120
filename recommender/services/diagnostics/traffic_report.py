"""Traffic, click-through and latency over a period, from the hourly totals."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.db.models import Max
from django.utils import timezone

from recommender.models import Event, EventHour, Listing
from recommender.services.analytics.traffic import (
    BUCKETS_PER_DOUBLING,
    aggregate_traffic,
    truncate_to_hour,
)
from recommender.services.db.sql import open_snapshot

# Sums by interval, and again by recommender. An hour's clicks and fallbacks count in its first
# latency bucket only.
_TOTALS_SQL = """
SELECT interval_start, endpoint, recommender, bucket, sum(count)::bigint,
    sum(clicked * (ordinal = 1)::int)::bigint, sum(fallbacks * (ordinal = 1)::int)::bigint
FROM recommender_listhour
    JOIN unnest(%s::timestamptz[], %s::timestamptz[]) AS hours (hour, interval_start) USING (hour),
    unnest(latency_buckets, latency_counts) WITH ORDINALITY AS latency (bucket, count, ordinal)
GROUP BY GROUPING SETS ((interval_start, bucket), (endpoint, recommender, bucket))"""


@dataclass
class TrafficTotals:
    events: int = 0
    lists: int = 0
    clicked: int = 0
    fallbacks: int = 0
    latency_histogram: Counter[int] = field(default_factory=Counter)  # list count by bucket

    def add_bucket(self, bucket: int, lists: int, clicked: int, fallbacks: int) -> None:
        self.latency_histogram[bucket] += lists
        self.lists += lists
        self.clicked += clicked
        self.fallbacks += fallbacks

    @property
    def click_through_percent(self) -> float | None:
        return 100 * self.clicked / self.lists if self.lists else None

    @property
    def fallback_percent(self) -> float | None:
        return 100 * self.fallbacks / self.lists if self.lists else None

    @property
    def median_ms(self) -> float | None:
        return self._compute_latency_quantile(0.5)

    @property
    def p95_ms(self) -> float | None:
        return self._compute_latency_quantile(0.95)

    def _compute_latency_quantile(self, quantile: float) -> float | None:
        cumulative_count = 0
        for bucket in sorted(self.latency_histogram):
            cumulative_count += self.latency_histogram[bucket]
            if cumulative_count >= quantile * self.lists:
                return float(2 ** (bucket / BUCKETS_PER_DOUBLING))
        return None


class TrafficReport(NamedTuple):
    total: TrafficTotals
    by_interval: dict[datetime, TrafficTotals]  # local hours for one day, or else local days
    by_recommender: list[tuple[str, str, TrafficTotals]]  # (endpoint, recommender, totals)
    counted_at: datetime | None


class DataFreshness(NamedTuple):
    last_event_at: datetime | None
    last_listing_at: datetime | None


def build_traffic_report(days: int) -> TrafficReport:
    """Summarize the last `days` days. `by_recommender` is sorted by descending list count."""
    aggregate_traffic(only_if_small=True)
    interval_by_hour = _map_hours_to_intervals(days)
    hours = list(interval_by_hour)
    total = TrafficTotals()
    by_interval = {interval: TrafficTotals() for interval in interval_by_hour.values()}
    by_recommender: dict[tuple[str, str], TrafficTotals] = defaultdict(TrafficTotals)
    with open_snapshot() as cursor:
        cursor.execute("SET LOCAL jit = off")
        rows = cursor.execute(_TOTALS_SQL, [hours, list(interval_by_hour.values())]).fetchall()
    for interval, endpoint, recommender, *counts in rows:
        if interval:
            total.add_bucket(*counts)
            by_interval[interval].add_bucket(*counts)
        else:
            by_recommender[endpoint, recommender].add_bucket(*counts)
    event_hours = EventHour.objects.filter(hour__range=(min(hours), max(hours)))
    for hour, event_count in event_hours.values_list("hour", "events"):
        total.events += event_count
        by_interval[interval_by_hour[hour]].events += event_count
    recommender_rows = [(*names, totals) for names, totals in by_recommender.items()]
    recommender_rows.sort(key=lambda row: -row[2].lists)
    counted_at = EventHour.objects.aggregate(at=Max("counted_at"))["at"]
    return TrafficReport(total, by_interval, recommender_rows, counted_at)


def load_data_freshness() -> DataFreshness:
    now = timezone.now()
    return DataFreshness(
        Event.objects.aggregate(at=Max("timestamp"))["at"],
        Listing.objects.filter(listed_at__lte=now).aggregate(at=Max("listed_at"))["at"],
    )


def _map_hours_to_intervals(days: int) -> dict[datetime, datetime]:
    """Map each hour of the last `days` days to its local midnight, or to itself for one day."""
    last_hour = truncate_to_hour(timezone.now())
    hours = [last_hour - timedelta(hours=offset) for offset in reversed(range(24 * days))]
    if days == 1:
        return {hour: hour for hour in hours}
    midnights = {hour: timezone.localtime(hour).replace(hour=0, minute=0, fold=0) for hour in hours}
    first_midnight = midnights[last_hour] - timedelta(days - 1)
    return {
        hour: midnight.astimezone(UTC)
        for hour, midnight in midnights.items()
        if midnight >= first_midnight
    }
