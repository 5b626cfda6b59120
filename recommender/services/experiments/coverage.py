"""Click-through rate of alternatives, by the share of the user's query that a title covers."""

# ruff: noqa: S608 - SQL is built from constants, never from input

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Max, QuerySet, Sum
from django.dispatch import receiver
from django.utils import timezone

from recommender.models.experiments import CoverageTally
from recommender.services.analytics.attribution import OUTCOMES_JOIN_SQL
from recommender.services.db.sql import open_cursor
from recommender.services.experiments.user_days import iterate_day_starts
from recommender.services.signals import times_shifted

COVERAGE_BANDS = ("None", "Under half", "Half or more", "All")
SIMILARITY_BANDS = ("0 to 0.2", "0.2 to 0.4", "0.4 to 0.6", "0.6 to 0.8", "0.8 to 1")
REPORT_PERIOD = timedelta(days=90)
MIN_SHOWN_COUNT = 100  # with fewer listings shown, a point has no lift

_RECOUNT_WINDOW = timedelta(days=1)  # clicks can arrive this long after their impression
_SIMILARITY_BAND_COUNT = len(SIMILARITY_BANDS)
_AGGREGATE_DAY_SQL = f"""
INSERT INTO recommender_coveragetally AS stored
    (placement, recommender, coverage_band, similarity_band, shown, clicked, day, counted_at)
SELECT placement, recommender, (coverage > 0)::int + (coverage >= 0.5)::int + (coverage >= 1)::int,
    greatest(0, least({_SIMILARITY_BAND_COUNT - 1}, floor(similarity * {_SIMILARITY_BAND_COUNT}))),
    count(*), count(*) FILTER (WHERE item_id = ANY(clicked_ids)), %(day)s, %(now)s
FROM recommender_impression shown, {OUTCOMES_JOIN_SQL},
    unnest(item_ids, coverages, similarities) AS listed (item_id, coverage, similarity)
WHERE coverages IS NOT NULL AND item_id IS NOT NULL
    AND shown_at >= %(start)s AND shown_at < %(start)s + interval '24 hours'
GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
ON CONFLICT (day, placement, recommender, coverage_band, similarity_band) DO UPDATE SET
    shown = greatest(stored.shown, excluded.shown),
    clicked = greatest(stored.clicked, excluded.clicked), counted_at = excluded.counted_at"""


@dataclass(frozen=True)
class CoveragePoint:
    shown: int
    clicked: int
    lift: float | None  # in percent, over the mean click-through of the placement

    @property
    def click_through(self) -> float:
        return 100 * self.clicked / self.shown if self.shown else 0.0


@dataclass(frozen=True)
class CoverageCurves:
    """Each curve has one point for each of COVERAGE_BANDS."""

    overall: list[CoveragePoint]
    by_similarity: dict[str, list[CoveragePoint]]


def aggregate_coverage() -> None:
    """Update the daily counts since the last run, and delete those older than REPORT_PERIOD."""
    now = timezone.now()
    last_run = get_last_aggregation_time()
    since = last_run - _RECOUNT_WINDOW if last_run else now - REPORT_PERIOD
    with open_cursor() as cursor:
        for start in iterate_day_starts(since, now):
            cursor.execute(_AGGREGATE_DAY_SQL, {"day": start.date(), "start": start, "now": now})
    CoverageTally.objects.exclude(pk__in=_get_recent_counts()).delete()


def get_last_aggregation_time() -> datetime | None:
    latest: datetime | None = CoverageTally.objects.aggregate(latest=Max("counted_at"))["latest"]
    return latest


def list_placement_recommenders(limit: int = 20) -> list[tuple[str, str]]:
    """Return up to `limit` (placement, recommender) pairs, by descending listings shown."""
    totals = _get_recent_counts().values("placement", "recommender").annotate(total=Sum("shown"))
    return [(row["placement"], row["recommender"]) for row in totals.order_by("-total")[:limit]]


def compute_coverage_curves(placement: str, recommender: str) -> CoverageCurves:
    """Return the curves of `recommender` at `placement`, over the last REPORT_PERIOD."""
    rows = (
        _get_recent_counts()
        .filter(placement=placement, recommender=recommender)
        .values_list("coverage_band", "similarity_band")
        .annotate(Sum("shown"), Sum("clicked"))
    )
    shown_counts = Counter[tuple[int, int]]()
    click_counts = Counter[tuple[int, int]]()
    for coverage_band, similarity_band, shown, clicked in rows:
        shown_counts[coverage_band, similarity_band] = shown
        click_counts[coverage_band, similarity_band] = clicked
    mean_rate = click_counts.total() / max(1, shown_counts.total())

    def build_curve(similarity_bands: Sequence[int]) -> list[CoveragePoint]:
        points = []
        for coverage_band in range(len(COVERAGE_BANDS)):
            shown = sum(shown_counts[coverage_band, band] for band in similarity_bands)
            clicked = sum(click_counts[coverage_band, band] for band in similarity_bands)
            has_lift = mean_rate and shown >= MIN_SHOWN_COUNT
            lift = 100 * (clicked / shown / mean_rate - 1) if has_lift else None
            points.append(CoveragePoint(shown, clicked, lift))
        return points

    return CoverageCurves(
        overall=build_curve(range(_SIMILARITY_BAND_COUNT)),
        by_similarity={name: build_curve([band]) for band, name in enumerate(SIMILARITY_BANDS)},
    )


def _get_recent_counts() -> QuerySet[CoverageTally]:
    return CoverageTally.objects.filter(day__gte=(timezone.now() - REPORT_PERIOD).date())


@receiver(times_shifted)
def _delete_coverage_counts(**_: object) -> None:
    CoverageTally.objects.all().delete()
