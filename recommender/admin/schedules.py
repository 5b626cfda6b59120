"""Celery beat's schedules, in the console's style."""

import json
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from celery import current_app
from django.contrib import admin, messages
from django.contrib.admin.models import LogEntry
from django.contrib.admin.options import get_content_type_for_model
from django.core.exceptions import ValidationError
from django.db.models import Prefetch, QuerySet, TextField
from django.db.models.functions import Cast
from django.http import HttpRequest
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import format_html
from django_celery_beat import admin as _  # noqa: F401 (registers the pages that are removed below)
from django_celery_beat import models

from recommender.admin import cells
from recommender.admin.base import BaseAdmin, list_missing_permissions
from recommender.admin.schedule_form import FIELDS_BY_TIMING, ScheduleForm
from recommender.services.schedules.status import load_status
from recommender.services.schedules.task_runs import load_recent_runs
from recommender.services.schedules.time_zones import list_time_zones
from recommender.services.schedules.validation import (
    ScheduleError,
    find_schedule_error,
    validate_timing,
)

_MAX_RUN_COUNT = 10
_QUEUED_LOG_MESSAGE = "Queued a run."
_MAX_QUEUED_AGE = timedelta(days=1)
_CLOCK_TOLERANCE = timedelta(seconds=1)  # between a computed due time and beat's record of it

admin.site.unregister(
    [
        models.PeriodicTask,
        models.CrontabSchedule,
        models.IntervalSchedule,
        models.ClockedSchedule,
        models.SolarSchedule,
    ]
)


# The permissions, besides those on periodic tasks, that a user needs to schedule or run each task.
# They match the pages that start the same work. Any other task needs a superuser.
TASK_PERMISSIONS: dict[str, list[str]] = {
    "evaluation.abandon_run": ["evaluation.add_evaluationrun"],
    "evaluation.divide_run": ["evaluation.add_evaluationrun"],
    "evaluation.play_shard": ["evaluation.add_evaluationrun"],
    "recommender.abandon_upload": ["add_upload"],
    "recommender.clean_up": [],
    "recommender.compact": [],
    "recommender.compute_batch_shards": ["view_batchjob"],
    "recommender.count_coverage": ["change_experiment"],
    "recommender.count_experiments": ["change_experiment"],
    "recommender.count_traffic": [],
    "recommender.embed_listings": [],
    "recommender.import_upload": ["add_upload"],
    "recommender.rebuild_category_similarities": ["add_modelversion"],
    "recommender.rebuild_clusters": ["add_modelversion"],
    "recommender.redact_versions": [],
    "recommender.refresh_experiment": ["change_experiment"],
    "recommender.retrain": ["add_modelversion"],
    "recommender.scrub_deleted_data": [],
    "recommender.train_stage": ["add_modelversion"],
}


def _find_permission_error(request: HttpRequest, task_name: str) -> str | None:
    """Return why the user may not schedule or run `task_name`, or None if they may."""
    if task_name not in TASK_PERMISSIONS:
        return None if request.user.is_superuser else f"Only a superuser can manage {task_name}."
    if missing := list_missing_permissions(request, TASK_PERMISSIONS[task_name]):
        return f"To manage {task_name}, you need these permissions: {', '.join(missing)}."
    return None


class _PermissionCheckedForm(ScheduleForm):
    request: HttpRequest  # set by `PeriodicTaskAdmin.get_form`

    def clean_task(self) -> str:
        task_name: str = self.cleaned_data["task"]
        if error := _find_permission_error(self.request, task_name):
            raise ValidationError(error)
        return task_name


@admin.register(models.PeriodicTask)
class PeriodicTaskAdmin(BaseAdmin):
    form = _PermissionCheckedForm
    list_display = ["name", "render_timing", "render_last_run", "render_next_run"]
    list_filter = ["enabled"]
    search_fields = ["name", "task"]
    ordering = ["name"]
    actions = ["run_tasks", "enable_tasks", "disable_tasks"]
    empty_message = "A schedule runs a task at set times, at an interval, or once."
    denial_cause = "A schedule also needs the permissions for its task's own action."
    conditional_fields = {
        name: f"timing == '{timing}'"
        for timing, names in FIELDS_BY_TIMING.items()
        for name in names
    }

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        """Load a crontab with an unknown time zone as None, since loading it would raise."""
        crontabs = models.CrontabSchedule.objects.alias(zone=Cast("timezone", TextField()))
        prefetch = Prefetch("crontab", crontabs.filter(zone__in=list_time_zones()))
        schedules: QuerySet[Any] = super().get_queryset(request)
        return schedules.prefetch_related(prefetch)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        is_read_only = obj and not self.has_change_permission(request, obj)
        timing_fields = ["render_timing"] if is_read_only else ["timing", *self.conditional_fields]
        fields_by_title = {
            "Status": ["render_next_run", "render_runs"] if obj else [],
            "Task": ["name", "task", "kwargs", "args", "enabled", "description"],
            "Timing": timing_fields,
            "Limits": ["queue", "expire_seconds", "start_time", "expires"],
        }
        return [(title, {"fields": fields}) for title, fields in fields_by_title.items() if fields]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["render_timing", "render_next_run", "render_runs"]

    @admin.display(description="runs")
    def render_timing(self, schedule: models.PeriodicTask) -> str:
        timing = ""
        with suppress(ScheduleError):  # `render_next_run` shows it
            validate_timing(schedule)
            timing = schedule.crontab.human_readable if schedule.crontab else schedule.scheduler
        return format_html('{}<br><span class="c-note">{}</span>', timing, schedule.task)

    @admin.display(description="last run")
    def render_last_run(self, schedule: models.PeriodicTask) -> str:
        run = next(iter(load_recent_runs(schedule, 1)), None)
        queued_at = _load_manual_queue_time(schedule)
        is_queued = queued_at is not None and (run is None or run.started_at < queued_at)
        if is_queued:
            note = "No worker has started it yet."
            state = cells.render_state("queued", timestamp=queued_at, note=note)
        elif run:
            note = cells.truncate_text(run.message)
            state = cells.render_state(run.status, timestamp=run.started_at, note=note)
        else:
            state = "Never"
        is_busy = is_queued or bool(run and run.is_unfinished)
        return cells.render_polled(f"last-run-{schedule.pk}", state, is_busy=is_busy)

    @admin.display(description="next run")
    def render_next_run(self, schedule: models.PeriodicTask) -> str | None:
        status = load_status(schedule)
        if status.error:
            return cells.render_state("invalid", note=status.error)
        if status.due_at is None:
            return cells.render_badge("disabled")
        if schedule.last_run_at and schedule.last_run_at + _CLOCK_TOLERANCE >= status.due_at:
            note = "Beat sent it, and no worker has started it."
            state = "overdue" if status.is_overdue else "queued"
            return cells.render_state(state, timestamp=status.due_at, note=note)
        if status.is_overdue:
            return cells.render_state(
                "overdue", timestamp=status.due_at, note="Beat has not sent it."
            )
        return cells.render_timestamp(status.due_at)

    @admin.display(description="recent runs")
    def render_runs(self, schedule: models.PeriodicTask) -> str:
        runs = load_recent_runs(schedule, _MAX_RUN_COUNT)
        return render_to_string("admin/console/task_runs.html", {"runs": runs})

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        has_permission: bool = super().has_change_permission(request, obj)
        return has_permission and not (obj and _find_permission_error(request, obj.task))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Django also calls this for each row that "Delete selected" would delete."""
        has_permission: bool = super().has_delete_permission(request, obj)
        return has_permission and not (obj and _find_permission_error(request, obj.task))

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form_class: Any = super().get_form(request, *args, **kwargs)  # a new class for each call
        form_class.request = request
        return form_class

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        form.save_timing()
        super().save_model(request, obj, form, change)

    @admin.action(description="Run now", permissions=["change"])
    def run_tasks(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        if not self._check_schedules(request, queryset, must_be_valid=True):
            return
        for schedule in queryset:
            # Logged first, so that the run's start cannot precede the entry.
            entry = self.log_change(request, schedule, _QUEUED_LOG_MESSAGE)
            if not self.enqueue_task(
                request,
                current_app.tasks[schedule.task],
                *json.loads(schedule.args or "[]"),
                kwargs=json.loads(schedule.kwargs or "{}"),
                queue=schedule.queue or None,
                headers={"periodic_task_name": schedule.name},
            ):
                entry.delete()
                return
            self.message_user(
                request, f"“{schedule.name}” is queued. Its last run will show the outcome."
            )

    @admin.action(description="Enable", permissions=["change"])
    def enable_tasks(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        if self._check_schedules(request, queryset, must_be_valid=True):
            self._set_enabled(request, queryset, is_enabled=True)

    @admin.action(description="Disable", permissions=["change"])
    def disable_tasks(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        if self._check_schedules(request, queryset, must_be_valid=False):
            self._set_enabled(request, queryset, is_enabled=False)

    def _set_enabled(self, request: HttpRequest, queryset: QuerySet[Any], is_enabled: bool) -> None:
        """Use `update`, because `save` refuses an invalid row. Due times count from now."""
        row_count = queryset.exclude(enabled=is_enabled).update(
            enabled=is_enabled, last_run_at=None, date_changed=timezone.now()
        )
        models.PeriodicTasks.update_changed()
        verb = "Enabled" if is_enabled else "Disabled"
        self.message_user(request, f"{verb} {row_count} schedule{pluralize(row_count)}.")

    def _check_schedules(
        self, request: HttpRequest, queryset: QuerySet[Any], *, must_be_valid: bool
    ) -> bool:
        """Return whether an action may proceed on all of `queryset`. If not, show why."""
        has_error = False
        for schedule in queryset:
            error = _find_permission_error(request, schedule.task)
            if must_be_valid and not error:
                error = find_schedule_error(schedule)
            if error:
                self.message_user(request, f"{schedule.name}: {error}", messages.ERROR)
                has_error = True
        return not has_error


def _load_manual_queue_time(schedule: models.PeriodicTask) -> datetime | None:
    """Return when "Run now" last queued `schedule`, if within `_MAX_QUEUED_AGE`."""
    entries = LogEntry.objects.filter(
        content_type=get_content_type_for_model(schedule),
        object_id=str(schedule.pk),
        change_message=_QUEUED_LOG_MESSAGE,
        action_time__gte=timezone.now() - _MAX_QUEUED_AGE,
    )
    return entries.values_list("action_time", flat=True).first()
