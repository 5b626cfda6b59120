"""The admin's index page, and the list of failed tasks."""

from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils import timezone

from recommender.admin import cells
from recommender.admin.base import ReadOnlyAdmin, has_permissions
from recommender.admin.overview_charts import build_traffic_charts
from recommender.admin.periods import build_period_context
from recommender.admin.permissions import VIEW_OVERVIEW
from recommender.models import ModelVersion, TaskFailure, TrainingRun
from recommender.services.diagnostics import traffic_report
from recommender.services.registry.recommenders_in_use import get_default_recommender
from recommender.services.registry.text_model_cache import describe_text_model, get_text_model_name
from recommender.services.schedules.status import list_failing_schedules
from recommender.services.training.runs import load_rejection_streak, mark_interrupted_runs_failed

_STALE_AFTER = timedelta(minutes=15)  # three missed runs of the count_traffic task


def build_dashboard_context(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    """Extend the index page's `context`. This is Unfold's DASHBOARD_CALLBACK."""
    if not has_permissions(request, VIEW_OVERVIEW):
        return context | {"title": "Overview"}
    from recommender.services import live  # slow import
    from recommender.services.diagnostics.catalogue import count_live_listings

    period = build_period_context(request)
    days = period["days"]
    traffic = traffic_report.build_traffic_report(days)
    now = timezone.now()
    mark_interrupted_runs_failed()
    status = live.get_status()
    return context | {
        "title": "Overview",
        **period,
        "traffic": traffic,
        "is_stale": not traffic.counted_at or now - traffic.counted_at > _STALE_AFTER,
        "charts": build_traffic_charts(traffic, "H:i" if days == 1 else "j M"),
        "live_listing_count": count_live_listings(),
        "status": status,
        "text_model_notice": describe_text_model(status.text_model),
        "is_text_model_missing": status.text_model is None and get_text_model_name() is not None,
        "freshness": traffic_report.load_data_freshness(),
        "version": ModelVersion.get_active(),
        "default_recommender": get_default_recommender(),
        "last_run": TrainingRun.objects.exclude(status=TrainingRun.Status.SKIPPED).first(),
        "rejection_streak": load_rejection_streak(),
        "failing_schedules": list_failing_schedules(),
        "failure_count": TaskFailure.objects.filter(failed_at__gte=now - timedelta(days)).count(),
    }


@admin.register(TaskFailure)
class TaskFailureAdmin(ReadOnlyAdmin):
    list_display = ["task", "render_failed_at", "message"]
    fields = ["task", "failed_at", "message"]
    actions = ["delete_selected"]
    empty_message = "No task has failed in the last 30 days."

    @admin.display(description="failed", ordering="failed_at")
    def render_failed_at(self, failure: TaskFailure) -> str | None:
        return cells.render_timestamp(failure.failed_at)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permissions(request, "delete_taskfailure")
