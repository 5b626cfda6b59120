import subprocess
import sys
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from recommender.core.structures.arrays import DAY
from recommender.models import Impression, TaskFailure
from recommender.services.analytics import traffic
from recommender.services.diagnostics import traffic_report
from recommender.services.ingestion.time_shift import shift_times
from recommender.tasks.console import count_traffic


def create_impressions(count, *, seconds_ago, latency=lambda n: 2.0, **fields):
    fields |= {"endpoint": "recommendations", "recommender": "tfidf", "item_ids": ["lamps-0"]}
    shown_at = timezone.now() - timedelta(seconds=seconds_ago)
    Impression.objects.bulk_create(
        Impression(
            request_id=f"{seconds_ago}-{n}", shown_at=shown_at, latency_ms=latency(n), **fields
        )
        for n in range(count)
    )


def post_click(api, request_id, seconds_ago=0):
    event = {"item_id": "lamps-0", "request_id": request_id, "timestamp": time.time() - seconds_ago}
    api.post_rows("events", {"user_id": "bo", **event})


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
def test_totals_cover_only_the_selected_period(api, superuser_client, settings, zone):
    settings.TIME_ZONE = zone
    create_impressions(100, seconds_ago=60, latency=lambda n: n + 1.0)
    create_impressions(25, seconds_ago=3 * DAY, fallback="no_history")
    create_impressions(7, seconds_ago=40 * DAY)
    post_click(api, "60-1")
    day = superuser_client.get("/admin/?days=1").context
    total = day["traffic"].total
    assert (total.lists, total.click_through_percent, total.fallback_percent) == (100, 1.0, 0.0)
    assert (total.median_ms, total.p95_ms) == pytest.approx((50, 95), rel=0.05)
    assert (total.events, day["live_listing_count"], len(day["traffic"].by_interval)) == (
        43,
        90,
        24,
    )
    month = superuser_client.get("/admin/?days=30").context
    assert (month["traffic"].total.fallback_percent, len(month["traffic"].by_interval)) == (
        20.0,
        30,
    )
    assert sorted(month["charts"][0].chart.series["Lists"])[-3:] == [0, 25, 100]


def test_reaggregation_includes_late_clicks_old_events_and_shifted_times(api):
    create_impressions(4, seconds_ago=3600)
    before = traffic_report.build_traffic_report(30).total
    post_click(api, "3600-1")
    post_click(api, None, seconds_ago=20 * DAY)
    after = traffic_report.build_traffic_report(30).total
    assert (after.lists, after.clicked, after.events) == (4, 1, before.events + 2)
    shift_times(-int(15 * DAY))
    assert traffic_report.build_traffic_report(7).total.lists == 0
    assert traffic_report.build_traffic_report(30).total.events == before.events + 1


def test_large_aggregation_is_deferred_to_the_worker_with_a_warning(
    api, superuser_client, monkeypatch
):
    monkeypatch.setattr(traffic, "_MAX_INLINE_IMPRESSIONS", 3)
    create_impressions(4, seconds_ago=60)
    assert "figures are behind" in superuser_client.get("/admin/").text
    count_traffic()
    page = superuser_client.get("/admin/")
    assert "figures are behind" not in page.text
    assert page.context["traffic"].total.lists == 4


def test_failed_task_is_recorded(superuser_client, monkeypatch):
    monkeypatch.setattr(traffic, "aggregate_traffic", lambda: 1 / 0)
    count_traffic.apply()
    assert TaskFailure.objects.get().message.startswith("ZeroDivisionError")
    assert superuser_client.get("/admin/").context["failure_count"] == 1


def test_the_admin_loads_without_the_numerical_stack():
    heavy_modules = {"numba", "gensim", "sklearn", "scipy", "duckdb", "pyarrow"}
    code = f"import sys, django; django.setup(); print(*{heavy_modules} & set(sys.modules))"
    environment = {"DJANGO_SETTINGS_MODULE": "tests.support.settings"}
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, check=True
    )
    assert not result.stdout.strip()
