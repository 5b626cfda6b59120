"""Records each execution of a task, and prevents a second execution of the same task id."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from enum import Enum, auto
from typing import NamedTuple

from django.db.models import OuterRef, Subquery
from django.dispatch import receiver
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from recommender.models import TaskRun
from recommender.services.db.locks import is_lock_held, try_lock
from recommender.services.hooks import cleaning_up

_RETENTION = timedelta(days=14)  # above the largest `redeliver_seconds`
_MAX_MESSAGE_LENGTH = 2000
_INTERRUPTED_MESSAGE = "Interrupted: its worker was stopped or killed."


class TaskOutcome(NamedTuple):
    """A task may return this, for its schedule's page. Any other value counts as done."""

    status: str = TaskRun.Status.DONE
    message: str = ""


class Claim(Enum):
    GRANTED = auto()
    RUNNING_ELSEWHERE = auto()
    FINISHED = auto()


@contextmanager
def claim_task(task_id: str, schedule_name: str | None) -> Iterator[Claim]:
    """Yield whether this process may execute `task_id`. If so, no other may during the block.

    The claim is a session-level lock, so it ends with its process, and a redelivery can resume.
    """
    with try_lock(task_id) as is_acquired:
        if not is_acquired:
            yield Claim.RUNNING_ELSEWHERE
        elif TaskRun.objects.filter(pk=task_id, finished_at__isnull=False).exists():
            yield Claim.FINISHED
        else:
            schedules = PeriodicTask.objects.filter(name=schedule_name)
            TaskRun(task_id, schedule_id=schedules.values_list("pk", flat=True).first()).save()
            yield Claim.GRANTED


def finish_task(task_id: str, outcome: TaskOutcome) -> None:
    message = outcome.message[:_MAX_MESSAGE_LENGTH].replace("\0", "")
    TaskRun.objects.filter(pk=task_id).mark_finished(outcome.status, message=message)


def load_recent_runs(schedule: PeriodicTask, run_count: int) -> list[TaskRun]:
    """Return the newest runs. An interrupted one reads as failed, but stays open for redelivery."""
    runs = TaskRun.objects.filter(schedule_id=schedule.pk)[:run_count]
    for run in runs:
        if run.is_unfinished and not is_lock_held(run.task_id):
            run.refresh_from_db()  # it may have just finished
            if run.is_unfinished:
                run.status = TaskRun.Status.FAILED
                run.message = _INTERRUPTED_MESSAGE
    return list(runs)


@receiver(cleaning_up)
def _delete_old_runs(**_: object) -> None:
    """Keep the newest run of each schedule, however rarely it is due."""
    newest_run = TaskRun.objects.filter(schedule=OuterRef("pk")).values("pk")[:1]
    kept_ids = PeriodicTask.objects.annotate(run_id=Subquery(newest_run)).exclude(run_id=None)
    old_runs = TaskRun.objects.filter(started_at__lt=timezone.now() - _RETENTION)
    old_runs.exclude(pk__in=kept_ids.values("run_id")).delete()
