"""Whether each schedule works, judged by what the workers recorded."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from recommender.models import TaskRun
from recommender.services.schedules.task_runs import load_recent_runs
from recommender.services.schedules.validation import find_schedule_error

_OVERDUE_AFTER = timedelta(hours=1)


@dataclass(frozen=True)
class ScheduleStatus:
    error: str  # why it cannot run, or ""
    last_run: TaskRun | None
    due_at: datetime | None  # the first due time after `last_run`; None if disabled or invalid

    @property
    def is_overdue(self) -> bool:
        return self.due_at is not None and timezone.now() - self.due_at > _OVERDUE_AFTER

    @property
    def is_failing(self) -> bool:
        has_failed = self.last_run is not None and self.last_run.status == TaskRun.Status.FAILED
        return bool(self.error) or self.is_overdue or has_failed


def load_status(schedule: PeriodicTask) -> ScheduleStatus:
    error = find_schedule_error(schedule)
    last_run = next(iter(load_recent_runs(schedule, 1)), None)
    if error or not schedule.enabled:
        return ScheduleStatus(error, last_run, None)
    times = (schedule.date_changed, schedule.start_time, last_run.started_at if last_run else None)
    return ScheduleStatus(error, last_run, _compute_due_time(schedule, max(filter(None, times))))


def list_failing_schedules() -> list[PeriodicTask]:
    """Return the enabled schedules that are invalid or overdue, or whose last run failed."""
    schedules = PeriodicTask.objects.filter(enabled=True).order_by("name")
    return [schedule for schedule in schedules if load_status(schedule).is_failing]


def _compute_due_time(schedule: PeriodicTask, after: datetime) -> datetime:
    if schedule.crontab:
        after = after.astimezone(schedule.crontab.timezone)
    remaining: timedelta = schedule.schedule.remaining_estimate(after)
    # Adding to a later reading of the clock gives a time just after the due one, never before.
    return timezone.now() + remaining
