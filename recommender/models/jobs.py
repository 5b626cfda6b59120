"""The life cycle that uploads, training runs and evaluation runs share."""

from typing import Self

from django.db import models
from django.db.models import Expression
from django.utils import timezone

WORKER_DIED_MESSAGE = "The worker's process died, possibly because it ran out of memory."

# Values that each job model's `Status` uses with the same meaning.
_QUEUED = "queued"
_RUNNING = "running"
_FAILED = "failed"
_UNFINISHED = (_QUEUED, _RUNNING)


class JobQuerySet[Job: BackgroundJob](models.QuerySet[Job]):
    """Status transitions, each a single UPDATE that skips finished jobs.

    A redelivered task therefore cannot reopen a job, and the first final status is kept. Each
    transition also sets `fields`, and returns whether any job was updated.
    """

    def filter_unfinished(self) -> Self:
        return self.filter(status__in=_UNFINISHED)

    def mark_running(self, **fields: object) -> bool:
        return bool(self.filter_unfinished().update(status=_RUNNING, **fields))

    def mark_finished(self, status: str, **fields: object) -> bool:
        unfinished = self.filter_unfinished()
        return bool(unfinished.update(status=status, finished_at=timezone.now(), **fields))

    def mark_failed(self, message: str | Expression) -> bool:
        return self.mark_finished(_FAILED, message=message)


class BackgroundJob(models.Model):
    """A job's row. Subclasses define the fields `status`, `message` and `finished_at`."""

    class Meta:
        abstract = True

    @property
    def is_unfinished(self) -> bool:
        return self.serializable_value("status") in _UNFINISHED


def describe_exception(error: BaseException) -> str:
    """Return the message that a job stores for an unexpected `error`.

    >>> describe_exception(OSError("disk full"))
    'OSError: disk full'
    """
    return f"{type(error).__name__}: {error}"
