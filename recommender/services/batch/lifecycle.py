"""The options and states of a batch job, and the deletion of its personal data."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Exists, Max, OuterRef, QuerySet
from django.dispatch import receiver
from django.utils import timezone

from recommender.models import BatchJob, BatchList
from recommender.services.db.locks import is_lock_held
from recommender.services.hooks import cleaning_up
from recommender.services.signals import user_erased, users_merged

# Shorter than a day, so that a daily job never continues the previous day's.
RESUME_HOURS = 6
_JOB_RETENTION = timedelta(days=90)
_ROWS_PER_SHARD = 5000
_MAX_USERS_PER_SHARD = 250
_DELETE_BATCH_SIZE = 2000


class BatchError(Exception):
    """The job cannot start or continue. The message names the cause."""


@dataclass(frozen=True)
class BatchOptions:
    """Stored as JSON. Only a command with equal options resumes a job."""

    n: int = 20
    active_days: int | None = None
    listed_after: float | None = None  # Unix time
    exclude_seen: bool = False
    users_digest: str = ""  # of the ids in --users; empty without that option

    @property
    def shard_size(self) -> int:
        """The number of users whose lists are computed, and held in memory, at once."""
        return min(_MAX_USERS_PER_SHARD, _ROWS_PER_SHARD // self.n)


def get_command_lock(output_path: str) -> str:
    """Return the name of the lock that a command holds while it runs."""
    return f"batch to {output_path}"


def is_interrupted(job: BatchJob) -> bool:
    """Return whether the command of the unfinished `job` has exited."""
    return job.is_unfinished and not is_lock_held(get_command_lock(job.output_path))


def filter_unfinished(job_id: int) -> QuerySet[BatchJob]:
    return BatchJob.objects.filter(pk=job_id).filter_unfinished()


def finish_job(job_id: int, status: str, **fields: object) -> bool:
    """Set `status` and `fields`, unless the job has finished already, and delete its lists."""
    is_updated = BatchJob.objects.filter(pk=job_id).mark_finished(status, **fields)
    delete_finished_lists()
    return is_updated


def delete_finished_lists() -> None:
    """Delete the lists of every finished job, including those that a killed process left."""
    has_lists = Exists(BatchList.objects.filter(job=OuterRef("pk")))
    for job in BatchJob.objects.filter(has_lists, finished_at__isnull=False):
        # In short transactions, because an erasure waits for the rows that one has deleted.
        while last := job.lists.aggregate(Max("position"))["position__max"]:
            job.lists.filter(position__gt=last - _DELETE_BATCH_SIZE).delete()


@receiver(cleaning_up)
def expire_jobs(**_: object) -> None:
    """Fail the interrupted jobs that are too old to resume, and delete old jobs."""
    now = timezone.now()
    old_jobs = BatchJob.objects.filter(created_at__lt=now - timedelta(hours=RESUME_HOURS))
    for job in filter(is_interrupted, old_jobs.filter_unfinished()):
        message = f"The command was interrupted, and not run again within {RESUME_HOURS} hours."
        finish_job(job.pk, BatchJob.Status.FAILED, message=message)
    delete_finished_lists()
    BatchJob.objects.filter(finished_at__lt=now - _JOB_RETENTION).delete()


@receiver(user_erased)
def _delete_user_lists(user_id: str, **_: object) -> None:
    BatchList.objects.filter(user_id=user_id).delete()


@receiver(users_merged)
def _reset_merged_lists(from_user_id: str, to_user_id: str, **_: object) -> None:
    """Both histories have changed, and the visitor's list must not reveal the account's."""
    lists = BatchList.objects.filter(user_id__in=[from_user_id, to_user_id])
    lists.update(csv_rows=None, item_keys=b"", quoted_keys=b"")
