"""The life cycle of training runs: one at a time, each with a recorded outcome."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import Error, connection
from django.db.models import TextField, Value
from django.db.models.functions import Concat
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.utils.formats import date_format

from recommender.conf import get_settings
from recommender.models import TrainingRun
from recommender.models.jobs import describe_exception
from recommender.options import GateOptions
from recommender.services.db.locks import LockId, acquire_lock, is_lock_held
from recommender.services.registry.version_errors import VersionSupersededError

logger = logging.getLogger(__name__)

Status = TrainingRun.Status

_INTERRUPTED_MESSAGE = (
    "Interrupted: its process was killed or ran out of memory, or lost the database."
)
_QUEUED_MESSAGE = "Waiting for the training or redaction that is under way, and starting after it"
_MAX_ATTEMPTS = 2  # limits the redelivery of a task that kills its worker


def execute_run(
    run: TrainingRun,
    work: Callable[[], None],
    *,
    is_scheduled: bool,
    progress: Callable[[str], object],
) -> None:
    """Wait for earlier runs, then call `work`, which must end by calling `finish_run` on `run`.

    If `work` raises, `run` is marked as failed. It is skipped if its task has already completed or
    used up its attempts. With `is_scheduled`, it is also skipped if a run of the same kind is
    unfinished, so that a frequent schedule builds no backlog.
    """
    mark_interrupted_runs_failed()
    if is_scheduled and (same := TrainingRun.objects.filter_unfinished().filter(kind=run.kind)):
        finish_run(run, Status.SKIPPED, f"{same[0]} is already doing the same work.")
        return
    with _acquire_training_lock(run, progress):
        _mark_runs_failed(_list_run_ids(Status.RUNNING))
        if skip_reason := _get_skip_reason(run.task_id):
            finish_run(run, Status.SKIPPED, skip_reason)
            return
        run.status = Status.RUNNING
        run.message = "Starting"
        run.started_at = timezone.now()
        run.save()
        try:
            work()
        except VersionSupersededError as error:
            finish_run(run, Status.SKIPPED, f"{error} This run's model was discarded.")
        except Exception as error:
            logger.exception("Training failed")
            _record_failure(run, f"{run.message}: {describe_exception(error)}")
        except BaseException:
            _record_failure(run, f"{run.message}: stopped before it finished.")
            raise


@contextmanager
def _acquire_training_lock(run: TrainingRun, progress: Callable[[str], object]) -> Iterator[None]:
    """Hold LockId.TRAINING, which is granted in order of request. Meanwhile `run` is queued."""
    with acquire_lock(LockId.TRAINING_QUEUE, shared=True):
        if is_lock_held(LockId.TRAINING):
            run.status = Status.QUEUED
            run.message = _QUEUED_MESSAGE
            run.save()
            progress(run.message)
        with acquire_lock(LockId.TRAINING):
            yield


def finish_run(run: TrainingRun, status: str, message: str) -> None:
    run.status = status
    run.message = message
    run.finished_at = timezone.now()
    run.save()


@dataclass(frozen=True)
class RejectionStreak:
    """The candidates that the gate has rejected since a full training was last activated."""

    count: int
    started_at: datetime

    @property
    def is_overdue(self) -> bool:
        max_duration = timedelta(days=get_settings(GateOptions).gate_hold_days)
        return timezone.now() - self.started_at >= max_duration

    def __str__(self) -> str:
        since = date_format(timezone.localtime(self.started_at), "j M Y")
        return (
            f"The gate has rejected {self.count} candidate{pluralize(self.count)} since {since}, "
            "so the live model has not learned from newer events."
        )


def load_rejection_streak() -> RejectionStreak | None:
    full_runs = TrainingRun.objects.filter(kind=TrainingRun.Kind.FULL)
    activated_id = full_runs.filter(status=Status.ACTIVATED).values_list("pk", flat=True).first()
    rejected_runs = full_runs.filter(status=Status.REJECTED, pk__gt=activated_id or 0)
    first_run = rejected_runs.last()
    return RejectionStreak(rejected_runs.count(), first_run.started_at) if first_run else None


def mark_interrupted_runs_failed() -> None:
    """Finish the runs whose lock no process holds. Call it before listing runs."""
    if (running_ids := _list_run_ids(Status.RUNNING)) and not is_lock_held(LockId.TRAINING):
        _mark_runs_failed(running_ids)
    if (queued_ids := _list_run_ids(Status.QUEUED)) and not is_lock_held(LockId.TRAINING_QUEUE):
        # Skipped, so that a redelivery of its task keeps all attempts.
        TrainingRun.objects.filter(pk__in=queued_ids).mark_finished(
            Status.SKIPPED, message="Its process stopped while it was queued."
        )


def _list_run_ids(status: str) -> list[int]:
    return list(TrainingRun.objects.filter(status=status).values_list("pk", flat=True))


def _mark_runs_failed(run_ids: Iterable[int]) -> None:
    message = Concat("message", Value(f": {_INTERRUPTED_MESSAGE}"), output_field=TextField())
    TrainingRun.objects.filter(pk__in=run_ids).mark_failed(message)


def _get_skip_reason(task_id: str) -> str:
    """Return why a new run must be skipped, or "" if it can start."""
    started_runs = TrainingRun.objects.exclude(status__in=[Status.QUEUED, Status.SKIPPED])
    earlier_runs = list(started_runs.filter(task_id=task_id)) if task_id else []
    failed_runs = [run for run in earlier_runs if run.status == Status.FAILED]
    if len(failed_runs) < len(earlier_runs):
        return f"Delivered twice: run {earlier_runs[0].pk} was the same task."
    if len(failed_runs) >= _MAX_ATTEMPTS:
        return f"This task has failed {len(failed_runs)} times already."
    return ""


def _record_failure(run: TrainingRun, message: str) -> None:
    if connection.errors_occurred:
        connection.close_if_unusable_or_obsolete()
    try:
        finish_run(run, Status.FAILED, message)
    except Error:
        logger.warning("The database is down; the run will be marked as interrupted later")
